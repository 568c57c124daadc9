"""Surveys that are cut into blocks. The blocks are made small here, so that a short hall has several."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from halls import CONDITIONS, write_hall
from helpers import column, computed, value
from scoring import confirmed, plant_f1

import panorai_graph
from panorai_graph.compute import blocks
from panorai_graph.compute.scenes import Scene
from panorai_graph.geometry.poses import POSE
from panorai_graph.shots import Shot
from panorai_graph.synthetic.plant import empty_plant
from panorai_graph.synthetic.survey import view_name

VIEWS = 30
SURE = "select id from objects where state = 'confirmed' order by id"
FOUND = "select concept, state, score, x, y, z, min_x, max_x, view_count, reasons from objects order by all"


def scene_at(centres):
    shots = [Shot(view_name(k), "a", "", None, None, None, "", view_name(k), None) for k in range(len(centres))]
    return Scene("f", "a", "", shots, [dict(zip(POSE, [*centre, 1, 0, 0, 0], strict=True)) for centre in centres])


def cut(scene):
    return {block.name: (tuple(block.names), block.rim) for block in blocks.blocks_in(scene)}


@pytest.mark.parametrize("width", [1, 40])
def test_each_view_is_in_one_core_and_a_new_one_changes_only_its_surroundings(width):
    centres = np.column_stack([*np.divmod(np.arange(1600), width), np.zeros(1600)])  # a grid, so full of ties
    scene = scene_at(centres)
    after = cut(scene)
    assert sorted(name for names, rim in after.values() for name in set(names) - rim) == scene.names
    assert max(len(names) for names, _ in after.values()) < 8 * blocks.CORE
    for view in (0, 333, 821):
        before = cut(replace(scene, shots=np.delete(scene.shots, view), rows=np.delete(scene.rows, view)))
        for name in (name for name in after if after[name] != before.get(name)):
            members = centres[[scene.names.index(member) for member in after[name][0]]]
            assert np.linalg.norm(members - centres[view], axis=1).min() < (40 if width == 1 else 8)


def test_a_block_reads_the_aisle_across_a_gap():
    along = np.arange(200) * 0.5
    scene = scene_at([(x, y, 0) for y in (0, 20) for x in along])
    for block in blocks.blocks_in(scene):
        centres = block.poses.centre
        for x, y, _ in centres[block.core]:
            assert np.linalg.norm(centres - [x, 20 - y, 0], axis=1).min() < 1


def long_hall(gone=None):
    """A tank every 4 m, and a pipe along the whole hall."""
    plant = empty_plant(60, 10)
    for k, x in enumerate(np.arange(4, 58, 4.0)):
        if x != gone:
            plant.tank(x, 3 * (-1) ** k, 0.8, 2)
    plant.pipe(30, 1.5, 4, 52, 0.25)
    return plant


@pytest.fixture(scope="module")
def hall(tmp_path_factory):
    folder, plant = tmp_path_factory.mktemp("hall"), long_hall()
    with pytest.MonkeyPatch.context() as patch:
        for name, small in {"WHOLE": 8, "CORE": 6, "RIM": 4, "ACROSS": 8}.items():
            patch.setattr(blocks, name, small)
        options = write_hall(folder, plant, CONDITIONS["clean"], 5, VIEWS, 3000)[0]
        (site := panorai_graph.open(folder / "whole.site", create=True)).map(**options)
        yield plant, options, site


def only(options, views, folder):
    """The ingest options for some of the views."""
    names, own = {view_name(view) for view in views}, {"units": "m"}
    for kind in ("cams", "depth"):
        own[kind] = shutil.copytree(
            options[kind], folder / kind, ignore=lambda _, files: [f for f in files if f[:8] not in names]
        )
    for kind in ("poses", "tracks"):
        head, *rows = options[kind].read_text().splitlines()
        (path := folder / f"{kind}.csv").write_text(
            "\n".join([head, *(r for r in rows if names & {*r.split(",")[:2]})])
        )
        own[kind] = path
    return own


def test_objects_at_borders_are_found_once_and_a_long_pipe_whole(hall):
    plant, _, site = hall
    assert value(site, "select count(*) from stage_runs where stage = 'fusion'") >= 4
    assert value(site, "select count(*) from stored.claims where share < 1") >= 6
    assert plant_f1(confirmed(site), plant) == 1
    (pipe,) = site.objects("pipe", "confirmed").to_pylist()
    assert pipe["max_x"] - pipe["min_x"] > 50
    assert pipe["view_count"] == len(set(site.views(pipe["id"])["view"].to_pylist())) > 25
    assert "fused from" in " ".join(site.explain(pipe["id"])["text"].to_pylist())


def test_blocks_share_no_row_and_lose_no_observation(hall, tmp_path, monkeypatch):
    _, options, site = hall
    for table in ("tracks", "hypotheses", "anchors", "anchor_clusters"):
        assert value(site, f"select count(*) - count(distinct id) from {table}") == 0
    assert column(site, "select cluster from anchors where cluster not in (select id from anchor_clusters)") == []
    monkeypatch.setattr(blocks, "WHOLE", 1000)
    (uncut := panorai_graph.open(tmp_path / "uncut.site", create=True)).ingest(**options)
    uncut.run("triangulate")
    sql = "select track, view, x, y, z from observations join tracks on id = track order by all"
    assert site.sql(sql).equals(uncut.sql(sql))


def test_surveys_in_blocks_are_compared(hall, tmp_path):
    site = panorai_graph.open(shutil.copytree(hall[2].path, tmp_path / "two.site"))
    site.ingest(**write_hall(tmp_path, long_hall(gone=16), CONDITIONS["clean"], 6, 20, 2000)[0], survey="later")
    site.run("reduction")
    changes = site.changes("first", "later").to_pylist()
    assert [(row["change"], round(row["x"])) for row in changes if row["change"] != "unchanged"] == [("removed", 16)]
    assert len(changes) == 15


@pytest.mark.parametrize("seed", [0, 1])
def test_any_order_of_ingest_with_mistakes_put_right_gives_the_same_objects(hall, site, tmp_path, seed):
    _, options, whole = hall
    rng, (head, *rows) = np.random.default_rng(seed), options["poses"].read_text().splitlines()
    first, rest = np.split(rng.permutation(VIEWS - 1), [5 + 5 * seed])
    (moved, copied), wrong = rng.choice(first, 2, replace=False), tmp_path / "wrong.csv"
    name, x, *others = rows[moved].split(",")
    wrong.write_text("\n".join([head, ",".join([name, str(float(x) + 0.2), *others]), "stray" + rows[copied][8:]]))
    site.ingest(**only(options, first, tmp_path / "first"))
    site.ingest(poses=wrong, cams=shutil.copy(options["cams"] / "view0000.npz", tmp_path / "stray.npz"), units="m")
    site.run("reduction")
    site.withdraw("stray")
    site.ingest(**only(options, [moved, *rest], tmp_path / "rest"))
    site.run("reduction")
    ids = column(site, SURE)
    site.ingest(**only(options, [VIEWS - 1], tmp_path / "last"))  # at one end, so the other stays as it is
    done = computed(site.run("reduction"))
    assert 0 < done["hypotheses"] < value(site, "select count(*) from stage_runs where stage = 'hypotheses'")
    assert site.sql(FOUND).equals(whole.sql(FOUND))
    assert column(site, SURE) == ids
