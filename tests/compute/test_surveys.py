"""A second and a third visit to a hall, from supplied poses, tracks, CAMs and depth."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from changes import Thing, build, outcomes, second_walk, write_visits
from halls import CONDITIONS, write_hall
from helpers import column, computed, edit_arrays, value
from scipy.spatial.transform import Rotation
from scoring import pose_error, poses_of
from typer.testing import CliRunner

import panorai_graph
from panorai_graph.cli import app
from panorai_graph.errors import InputError
from panorai_graph.geometry.cameras import Panorama
from panorai_graph.geometry.poses import POSE, Pose, Similarity
from panorai_graph.store.store import Store
from panorai_graph.synthetic import survey
from panorai_graph.synthetic.plant import walk
from panorai_graph.synthetic.raycast import Shape

pytestmark = pytest.mark.xdist_group("surveys")

LENGTH = 20.0
DRUM, TANK, PIPE = Thing("drum", 2.5, 2.6), Thing("tank", 6, -3.2, (0.7, 2)), Thing("pipe", 7, 1, (4.2, 4))
STORY = [
    ("moved", DRUM, DRUM.shifted(6, 0.2)),
    ("moved", TANK, TANK.shifted(0.8, 0)),
    ("removed", Thing("tank", 5.5, 3.6, (0.8, 3)), None),
    ("added", None, Thing("tank", 2.5, -3, (0.5, 1.2))),
    ("removed", Thing("valve", 10, -2.6), None),
    ("added", None, Thing("cabinet", 10, -2.6)),
    ("unchanged", *[Thing("cabinet", 11, 3)] * 2),
    ("unchanged", PIPE, PIPE),
    ("not_observed", Thing("drum", 15.5, 4), None),
]


def right(changes):
    return outcomes(changes, STORY, LENGTH) == [(change, change) for change, _, _ in STORY]


def kinds(changes):
    return {row["object"]: row["change"] for row in changes.to_pylist()}


def named(changes, change, concept):
    (name,) = (name for name, kind in kinds(changes).items() if kind == change and name.startswith(concept))
    return name


@pytest.fixture(scope="module")
def visits(tmp_path_factory):
    return [visit[2] for visit in write_visits(tmp_path_factory.mktemp("visits"), STORY, 0, LENGTH, (8, 5), 2500)]


@pytest.fixture(scope="module")
def once(tmp_path_factory, visits):
    site = panorai_graph.open(tmp_path_factory.mktemp("once") / "a.site", create=True)
    site.ingest(**visits[0], survey="a")
    assert "presence" not in computed(site.run("reduction"))
    return site


@pytest.fixture(scope="module")
def twice(tmp_path_factory, once, visits):
    """The second survey is blind to pipes, and its first run takes no two things to be alike."""

    def blind(_, arrays):
        arrays["scores"][arrays["channels"] == "pipe"] = 0

    site = copy(once, folder := tmp_path_factory.mktemp("twice"))
    site.ingest(**visits[1] | {"cams": edit_arrays(visits[1]["cams"], folder / "blind", blind)}, survey="b")
    site.run("reduction", settings={"presence.size_tolerance": 1e-6})
    site.run("reduction", settings={"presence.size_tolerance": 0.2})
    return site


@pytest.fixture(scope="module")
def found(twice):
    return twice.changes("a", "b")


def copy(site, folder):
    return panorai_graph.open(shutil.copytree(site.path, folder / "copy.site"))


def test_added_removed_moved_replaced_and_unvisited_things_are_told_apart(found):
    assert right(found)


def test_the_register_keeps_a_moved_objects_id_and_marks_removals(once, twice):
    rows = json.loads(CliRunner().invoke(app, ["changes", str(twice.path), "a", "b", "--format", "json"]).stdout)
    (drum,) = (row for row in rows if (row["concept"], row["change"]) == ("drum", "moved"))
    assert drum["distance"] == pytest.approx(6, abs=0.3)
    assert value(twice, "select survey from views where name = ?", drum["view_after"]) == "b"
    places = [value(site, "select x from objects where id = ?", drum["object"]) for site in (once, twice)]
    assert places == pytest.approx([2.5, 8.5], abs=0.3)
    gone = sorted(row["object"] for row in rows if row["change"] == "removed")
    assert column(twice, "select id from objects where removed_in = 'b' order by id") == gone


def test_reviews_shape_the_changes(twice, found, tmp_path):
    site = copy(twice, tmp_path)
    old, new, valve = named(found, "removed", "tank"), named(found, "added", "tank"), named(found, "removed", "valve")
    site.review("merge", old, new)
    site.review("reject", valve)
    rows = {row["object"]: row for row in site.changes("a", "b").to_pylist()}
    assert [rows[name]["change"] for name in (old, new, valve) if name in rows] == ["moved"]
    assert column(site, "select object from removals") == [valve]


def test_parts_share_the_fate_of_what_was_split_and_no_review_hides_a_move(once, found, visits, tmp_path):
    site, (gone, stays) = copy(once, tmp_path), (named(found, *k) for k in (("removed", "tank"), ("unchanged", "pipe")))
    drum, tank = (named(found, "moved", concept) for concept in ("drum", "tank"))
    parts = {name: site.review("split", name, value="2")["id"].to_pylist() for name in (gone, stays, drum)}
    site.review("reject", tank)
    site.map(**visits[1], survey="b")
    changes = kinds(site.changes("a", "b"))
    assert [changes[part] for name in (gone, stays) for part in parts[name]] == ["removed"] * 2 + ["unchanged"] * 2
    assert (changes[drum], changes[tank]) == ("moved", "moved")
    removed = set(column(site, "select id from objects where removed_in = 'b'"))
    assert removed >= {*parts[gone], *parts[drum]}
    assert removed.isdisjoint([*site.plan()["object"].to_pylist(), *site.near(tank, limit=50)["id"].to_pylist()])


def test_a_plan_neither_walks_nor_looks_through_a_wall_that_a_later_survey_saw_from_afar(site, tmp_path):
    hall = build([Thing("drum", 3, 2.6), Thing("tank", 21, -3, (0.6, 2))], 30.0)
    site.map(**write_hall(tmp_path / "a", hall, CONDITIONS["clean"], 1, 10, 2000)[0])
    assert all(row["route"] for row in site.plan(max_range=6).to_pylist())
    hall.add(None, (0.6, 0.6, 0.6), (Shape.BOX, (15, 0, 5), (0.1, 12, 5), np.eye(3)))
    later = write_hall(tmp_path / "b", hall, CONDITIONS["clean"], 2, 2, 1000, lambda *_: walk(hall, 12, 5)[:2])[0]
    site.map(**later, survey="b")
    first, second = site.plan().to_pylist()
    assert (first["x"] < 15) != (second["x"] < 15)
    assert second["route"] is None


def test_a_third_survey_brings_things_back_and_leaves_the_past_alone(twice, found, visits, tmp_path):
    site = copy(twice, tmp_path)
    before = kinds(found)
    site.ingest(**visits[0], survey="c")
    with pytest.raises(InputError, match="Do `run` first"):
        site.changes("b", "c")
    assert computed(site.run("reduction"))["presence"] == 4
    assert kinds(site.changes("c", "b")) == before
    added = sorted(name for name, kind in before.items() if kind == "added")
    assert column(site, "select [object, survey] from removals order by 1") == [[name, "c"] for name in added]


def test_a_thing_that_one_survey_fails_to_recognise_is_no_change(found):
    (pipe,) = (row for row in found.to_pylist() if row["concept"] == "pipe")
    assert (pipe["change"], pipe["reason"]) == ("unchanged", "b has its surface, but does not recognise it")


def test_a_move_that_shows_only_in_a_later_run_merges_the_newer_id(twice, found):
    heirs = column(twice, "select target from stored.successions where kind = 'merged' order by 1")
    assert heirs == [named(found, "moved", "drum"), named(found, "moved", "tank")]


def test_surveys_without_depth_in_frames_of_their_own_compare_once_joined(site, visits, tmp_path, caplog):
    points = ["point,x,y,z,view"]
    for name, options, scale in zip("ab", visits, (0.4, 3), strict=True):
        site.ingest(**options | {"depth": None, "units": None}, survey=name)
        rows = site.sql(f"select name, {', '.join(POSE)} from views where survey = ?", name).to_pylist()
        points += ["{name},{x},{y},{z},{name}".format(**row) for row in rows]
        move = Similarity(scale, Rotation.from_euler("z", scale).as_matrix(), np.full(3, scale))
        poses = move.poses(Pose.from_rows(np.array([[row[key] for key in POSE] for row in rows]))).rows()
        own = [
            dict(zip(POSE, pose, strict=True)) | {"view": row["name"]} for row, pose in zip(rows, poses, strict=True)
        ]
        with Store(site.path).commit("test") as commit:
            commit.put("poses", [row | {"frame": f"walk-{name}"} for row in own])
    site.run("reduction")
    apart = site.at(site.version)
    (control := tmp_path / "control.csv").write_text("\n".join(points))
    site.scale(control=control)
    assert computed(site.run("reduction")) == {"presence": 2, "reduction": 1}
    site.run("presence", settings={"presence.views": 4})
    assert right(site.changes("a", "b"))
    assert "A run is pending" in caplog.text
    with pytest.raises(InputError, match="not joined"):
        apart.changes("a", "b")


def test_mistaken_surveys_are_named_with_the_fix(twice):
    with pytest.raises(InputError, match="'z' is not a survey"):
        twice.changes("a", "z")
    with pytest.raises(InputError, match="two different"):
        twice.changes("a", "a")


def test_photos_of_a_changed_hall_walked_backwards_join_the_first_frame(site, tmp_path):
    truth = {}
    for name, place, count in (("a", walk, 5), ("b", second_walk, 4)):
        plant = build([row[1 + (name == "b")] for row in STORY if row[1 + (name == "b")]], LENGTH)
        poses = place(replace(plant, length=12.0 if name == "a" else 19.0), count, count)
        site.ingest(survey.write_photos(tmp_path / name, plant, poses, Panorama(768, 384)), survey=name)
        site.run("neighbours")
        names = column(site, "select name from views where survey = ? order by name", name)
        truth |= {view: poses[number] for number, view in enumerate(names)}
    assert column(site, "select view_count from frames") == [9]
    assert pose_error(poses_of(site), truth)[0] < 0.002
    assert value(site, "select count(*) from history.stage_runs where id = 'triangulate:walk-1/a'") == 1
    pairs = "select view, unnest(neighbours) as other from stored.neighbours"
    sql = f"select a.survey = b.survey from ({pairs}), stored.views a, stored.views b"
    assert set(column(site, f"{sql} where (a.name, b.name) = (view, other)")) == {True}
