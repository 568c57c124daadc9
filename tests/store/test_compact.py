import os
import re
from pathlib import Path

import pytest
from helpers import column, value

import panorai_graph
from panorai_graph import InputError, SiteError
from panorai_graph.compute.objects.reduction_stage import KNOWN, WINDOWS
from panorai_graph.store import files
from panorai_graph.store.blobs import Blob
from panorai_graph.store.history import REMEMBERED
from panorai_graph.store.store import Store


def freed(site, **options):
    return {row["item"]: row["files"] for row in site.compact(**options).to_pylist() if row["files"]}


def size(site):
    return sum(path.stat().st_size for path in site.path.glob("*/**/*") if path.is_file())


def photo(store, data):
    with store.staging() as staging, store.commit("test", staging) as commit:
        commit.put("examples", [{"id": "a", "picture": staging.add(Blob.of(data, ""))}])


def test_history_stays_until_it_is_dropped_and_the_live_site_never_changes(stored):
    def answers(site, *queries):
        return [sorted(map(str, Store(site.path).snapshot(site.version).rows(sql))) for sql in queries]

    head, bytes_before = stored.version, size(stored)
    windows = WINDOWS.replace("?", "(SELECT list(id) FROM stored.objects)")
    live = ["FROM objects", "FROM events", "FROM reviews", "FROM stored.objects", KNOWN, windows]
    now, then = answers(stored, *live), answers(stored.at(9), "FROM stored.sightings")
    assert sum(stored.compact()["bytes"].to_pylist()) == bytes_before - size(stored) > 0
    assert answers(stored.at(9), "FROM stored.sightings") == then != [[]]
    ended = "SELECT count(*) FROM history.hypotheses WHERE _to NOTNULL"
    assert value(stored, ended)
    stored.compact(drop_before=head)
    assert not value(stored, ended)
    assert answers(stored, *live) == now
    with pytest.raises(InputError, match=f"dropped .* the oldest is {head}"):
        stored.at(head - 1)
    assert not freed(stored, drop_before=head) and stored.version == head + 2
    assert stored.review("undo", value(stored, "SELECT id FROM objects WHERE tag = 'V-102'"))["tag"].to_pylist() == [
        "V-101"
    ]


def test_every_table_whose_ended_rows_are_read_has_a_rule_for_dropping():
    root = Path(panorai_graph.__file__).parents[1]
    sources = [path for top in ("panorai_graph", "ingest", "compute", "queries") for path in (root / top).rglob("*.py")]
    read = {name for path in sources for name in re.findall(r"(?:FROM|JOIN) history\.(\w+)", path.read_text("utf-8"))}
    assert read == set(REMEMBERED)


def test_a_reader_keeps_its_files_and_blobs_through_a_drop(site):
    store = Store(site.path)
    photo(store, b"old")
    reader = store.snapshot()
    photo(store, b"new")
    site.compact(drop_before=2)
    assert reader.blobs.path(*reader.column("SELECT picture FROM stored.examples")).read_bytes() == b"old"
    del reader
    assert freed(site) == {"tables": 2, "blobs": 1}


def test_a_writer_keeps_its_staging_and_a_blob_that_it_found_in_the_site(site):
    store = Store(site.path)
    with store.staging() as staging, store.commit("test", staging):
        staging.add(Blob.of(b"stray", ""))
    with store.staging() as staging:
        names = [staging.add(Blob.of(data, "")) for data in (b"stray", b"new")]
        assert freed(site) == {"blobs": 1}
        with store.commit("test", staging) as commit:
            commit.put("examples", [{"id": name, "picture": name} for name in names])
    assert column(site, "SELECT picture FROM stored.examples") == names
    assert not len(site.verify())


def test_leftovers_go_but_a_training_can_still_go_on(site):
    kept = ["checkpoints/splat-1/new.safetensors", "notes.txt"]
    junk = ["checkpoints/old.safetensors", "checkpoints/splat-1/0.npy", "staging-a/b", "tables/a.parquet", "blobs/ab/c"]
    for path in (site.path / name for name in kept + junk):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    os.utime(site.path / junk[0], (0, 0))
    assert freed(site) == {"tables": 1, "blobs": 1, "staging": 1, "checkpoints": 2}
    assert [name for name in kept + junk if (site.path / name).exists()] == kept


def test_a_damaged_table_file_is_never_merged_and_costs_no_blob(site, monkeypatch):
    monkeypatch.setattr(files, "FILES_A_TIER", 2)
    photo(store := Store(site.path), b"a")
    (path,) = site.path.glob("tables/*")
    path.write_bytes(path.read_bytes().replace(b"parquet-cpp", b"parquet-cqq"))  # it still reads
    photo(store, b"b")
    with pytest.raises(SiteError, match=f"{path.name} is altered"):
        site.compact(drop_before=2)
    assert site.verify()["holds"].to_pylist() == ["examples"]
    assert len(list(site.path.glob("blobs/*/*"))) == 2
