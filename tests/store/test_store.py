import random
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import panorai_graph
from panorai_graph import InputError, SiteError
from panorai_graph.store import files
from panorai_graph.store.blobs import Blob
from panorai_graph.store.store import Store

WRITER = """
import pathlib, sys
from panorai_graph.store.store import Store
store = Store(pathlib.Path(sys.argv[1]))
for _ in range(10_000):
    with store.commit("test") as commit:
        commit.put("settings", [{"key": "n", "value": str(commit.version)}])
        commit.put("surveys", [{"name": "n", "number": commit.version}])
    print(flush=True)
"""


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "it's [a]=b*.site", create=True)


def contents(snapshot):
    return snapshot.mapping("SELECT key, value FROM stored.settings")


def put(store, **values):
    with store.commit("test") as commit:
        commit.put("settings", [{"key": key, "value": value} for key, value in values.items()])


def test_every_version_reads_as_it_was_written_through_compactions(store, monkeypatch):
    monkeypatch.setattr(files, "FILES_A_TIER", 3)
    rng, states = random.Random(0), [{}]
    for step in range(25):
        state = dict(states[-1])
        with store.commit("test") as commit:
            gone, new = rng.sample("abcde", 2)
            state.pop(gone, None)
            state[new] = str(step)
            commit.delete("settings", [gone])
            commit.put("settings", [{"key": new, "value": str(step)}])
        states.append(state)
    assert [contents(store.snapshot(version)) for version in range(26)] == states
    spans = store.snapshot().rows("FROM history.settings")
    assert {r["key"]: r["value"] for r in spans if r["_from"] <= 12 < (r["_to"] or 99)} == states[12]


def test_merged_files_outlive_their_readers_and_then_go(store, monkeypatch):
    monkeypatch.setattr(files, "FILES_A_TIER", 3)
    put(store, a="1")
    reader = store.snapshot()
    put(store, b="2")
    put(store, c="3")
    assert contents(reader) == {"a": "1"}
    monkeypatch.setattr(files, "GRACE_S", -1)
    put(store, d="4")
    assert len(list((store.root / "tables").iterdir())) == 2
    assert contents(store.snapshot(2)) == {"a": "1", "b": "2"}


def test_a_failed_or_empty_commit_leaves_nothing(store):
    put(store, a="1")
    before = sorted(store.root.rglob("*"))
    with pytest.raises(ZeroDivisionError), store.staging() as staging, store.commit("test", staging) as commit:
        commit.put("settings", [{"key": "a", "value": staging.add(Blob.of(b"x", ""))}])
        raise ZeroDivisionError
    put(store, a="1")
    assert store.head() == 1
    assert sorted(store.root.rglob("*")) == before


def test_writers_take_turns(store):
    def count(_):
        with store.commit("test") as commit:
            commit.put("settings", [{"key": "n", "value": str(int(contents(commit.before).get("n", 0)) + 1)}])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(12)))
    assert contents(store.snapshot()) == {"n": "12"}


def test_no_reader_sees_half_a_commit_even_when_the_writer_is_killed(store):
    def whole():
        snapshot = store.snapshot()
        assert (
            snapshot.column("SELECT value::INT FROM stored.settings UNION ALL SELECT number FROM surveys")
            == [snapshot.version] * 2
        )

    rng = random.Random(0)
    for _ in range(4):
        with subprocess.Popen([sys.executable, "-c", WRITER, store.root], stdout=subprocess.PIPE) as writer:
            try:
                writer.stdout.readline()
                for _ in range(5):
                    whole()
                time.sleep(rng.uniform(0, 0.05))
            finally:
                writer.kill()
        whole()
    assert not len(panorai_graph.open(store.root).verify())


def test_verify_names_missing_and_altered_files(mapped):
    assert not len(mapped.verify())
    table, blob = next(mapped.path.glob("tables/tracks-*")), next(mapped.path.glob("blobs/*/*"))
    table.write_bytes(table.read_bytes()[:-9])
    blob.unlink()
    found = {(mapped.path / row["file"], row["problem"]) for row in mapped.verify().to_pylist()}
    assert found == {(table, "altered"), (blob, "missing")}
    with pytest.raises(SiteError, match="verify"):
        mapped.sql("select * from tracks")


def test_what_is_not_a_site_of_this_format_is_refused(store, tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "a.jpg").touch()
    with pytest.raises(SiteError, match="not a site"):
        Store(tmp_path / "photos", create=True)
    with pytest.raises(InputError, match="no version 1"):
        store.snapshot(1)
    sqlite3.connect(store.root / "catalog.sqlite").execute("PRAGMA user_version = 99").connection.close()
    with pytest.raises(SiteError, match="format 99"):
        Store(store.root)
