import json
import re
import shutil

import numpy as np
import pytest
from helpers import cli, column, computed, places, value
from PIL import Image
from scipy.spatial.transform import Rotation
from scoring import confirmed, plant_f1

import panorai_graph
from panorai_graph import InputError
from panorai_graph.cli.output import Format, show
from panorai_graph.formats.ply import read_cloud
from panorai_graph.geometry.cameras import Panorama
from panorai_graph.geometry.poses import POSE, Similarity
from panorai_graph.store.store import Store
from panorai_graph.synthetic.survey import view_name


def turned(scale, radians, *shift):
    return Similarity(scale, Rotation.from_euler("z", radians).as_matrix(), np.array(shift, float))


GRID = turned(1, 0.3, 512_345.678, 6_123_456.789, 412.5)
OWN = {"walk-1": turned(0.4, 1, 0, 0, 0), "walk-2": turned(0.7, -2, 1, 2, 3)}
# On the floor and the walls, each with the views that it is picked in.
MARKS = {"A": ([3, -1, 0], [0, 1]), "B": ([13, 1, 0], [8, 9]), "C": ([7, 6.5, 7], [2, 3, 4, 5])}
MARKS |= {"D": ([10, -6.5, 7], [6, 7]), "E": ([8, 0, 9.5], [4, 5])}


def put(site, table, rows):
    with Store(site.path).commit("test") as commit:
        commit.put(table, rows)


@pytest.fixture(scope="module")
def _walks(tmp_path_factory, supplied, poses):
    """The hall as two scale-free frames, of the even and of the odd views, as if they had been registered apart."""
    site = panorai_graph.open(tmp_path_factory.mktemp("walks") / "walks.site", create=True)
    site.ingest(**supplied | {"units": None})
    for first, (frame, move) in enumerate(OWN.items()):
        rows = [dict(zip(POSE, row, strict=True)) for row in move.poses(poses).rows()]
        put(site, "poses", [rows[k] | {"view": view_name(k), "frame": frame} for k in range(first, 10, 2)])
    site.run()
    return site


@pytest.fixture
def walks(_walks, tmp_path):
    return panorai_graph.open(shutil.copytree(_walks.path, tmp_path / "walks.site"))


def pixel(pose, point, width=2048):
    return "{:.2f},{:.2f}".format(*Panorama(width, width // 2).pixels(pose.bearings_to(np.array(point))[0])[0])


def table(path, header, rows):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return path


def controls(folder, poses, change=lambda name, place: place, marks=MARKS):
    rows = [
        [name, *change(name, GRID.points(np.array(point, float))), view_name(view), pixel(poses[view], point)]
        for name, (point, views) in marks.items()
        for view in views
    ]
    return table(folder / "control.csv", "point,x,y,z,view,u,v", rows)


def centres(site):
    return np.array(column(site, "select [x, y, z] from views order by name"))


def frame(site, name="walk-1"):
    return site.sql("from frames where id = ?", name).to_pylist()[0]


def test_lengths_give_metres_and_the_newest_rules(walks, poses):
    before, metres = walks.version, np.linalg.norm(poses.centre[0] - poses.centre[8])
    walks.scale(distance=1000 * metres, units="mm", between=("view0000", "view0008"))
    assert frame(walks)["scale"] == pytest.approx(2.5)
    assert column(walks, "select mode from frames order by id") == ["metric_3d", "scale_free_3d"]
    assert frame(walks.at(before))["scale"] == 1
    walks.scale(distance=1000 * metres, units="mm", between=("view0008", "view0000"))
    version = walks.version

    a, b = MARKS["A"][0], MARKS["C"][0]
    ends = f"view0000@{pixel(poses[0], a)}", f"view0002@{pixel(poses[2], b)}+view0006@{pixel(poses[6], b)}"
    for _ in range(2):
        rows = walks.scale(distance=np.linalg.norm(np.subtract(a, b)), between=ends)
    assert walks.version == version + 1
    assert frame(walks)["scale"] == pytest.approx(2.5, rel=0.002)
    assert sorted(rows["used"].to_pylist()) == [False, True]

    walks.scale(height=1.6, frame="walk-2")
    assert frame(walks, "walk-2")["scale"] == pytest.approx(1 / 0.7, rel=0.01)
    assert column(walks, "select space from frames order by id") == list(OWN)
    assert not computed(walks.run("place"))
    walks.scale(forget=True, frame="walk-1")
    assert column(walks, "select mode from frames order by id") == ["scale_free_3d", "metric_3d"]
    name = value(walks, "select min(id) from objects where frame = 'walk-1' and state = 'confirmed'")
    assert not [text for text in walks.explain(name)["text"].to_pylist() if text.endswith((" m.", " m²."))]


def test_control_points_join_two_walks_until_they_are_forgotten(walks, plant, poses, tmp_path):
    apart, version = walks.sql("select id, frame, view_count from objects order by id"), walks.version
    done = cli("scale", walks.path, "--control", controls(tmp_path, poses), "--format", "json")
    rows = json.loads(done.stdout)
    assert len(rows) == 10
    assert max(row["residual"] for row in rows) < 0.02
    assert walks.version == version + 1
    np.testing.assert_allclose(centres(walks), GRID.points(poses.centre), atol=0.02, rtol=0)

    assert computed(walks.run()) == {"reduction": 1}
    assert len(places(walks)) == len(plant.concepts)
    assert plant_f1([(kind, (place - GRID.shift) @ GRID.rotation) for kind, place in confirmed(walks)], plant) == 1
    views = walks.views("tank-1")["view"].to_pylist()
    assert {int(view[-1]) % 2 for view in views} == {0, 1}
    assert len(views) == value(walks, "select view_count from objects where id = 'tank-1'")
    merged = column(walks, "select node from events where reason = 'its evidence now belongs to tank-1'")
    assert [walks.history(name)["kind"].to_pylist()[-1] for name in merged] == ["merged"]
    assert len(walks.near("tank-1", limit=99)) == value(walks, "select count(x) - 1 from objects")
    assert "statement" in walks.lineage("tank-1")["kind"].to_pylist()
    assert len(walks.to_networkx(["statement", "view"]).edges) == 12
    assert "walk-1, walk-2 are on one grid" in " ".join(walks.explain("tank-1")["text"].to_pylist())

    walks.scale(forget=True)
    assert computed(walks.run()) == {"reduction": 1}
    assert walks.sql("select id, frame, view_count from objects order by id") == apart
    assert walks.history(merged[0])["kind"].to_pylist()[-2:] == ["split", "confirmed"]


def test_a_grid_in_the_millions_keeps_millimetres(mapped, poses, tmp_path, capsys):
    points = "select [x, y, z] from (select id, x, y, z from tracks union all select id, x, y, z from objects)"
    points += " where x notnull order by id"
    before, near = np.array(column(mapped, points)), mapped.near("tank-1")["distance"].to_pylist()
    rows = [[k, *1000 * GRID.points(poses.centre[k]), view_name(k)] for k in (0, 3, 6, 9)]
    mapped.scale(control=table(tmp_path / "c.csv", "point,x,y,z,view", rows), units="mm")
    np.testing.assert_allclose(column(mapped, points), GRID.points(before), atol=1e-5, rtol=0)
    assert mapped.near("tank-1")["distance"].to_pylist() == pytest.approx(near, abs=1e-6)
    for form in Format:
        show(mapped.sql("select y from views where name = 'view0003'"), form)
        printed = re.search(r"[\d.]+", capsys.readouterr().out)[0]
        assert float(printed) == pytest.approx(GRID.points(poses.centre[3])[1], abs=1e-3)
    mapped.export("cloud", tmp_path / "c.ply")
    across = ((read_cloud(tmp_path / "c.ply") - GRID.shift) @ GRID.rotation)[:, 1]
    assert np.median(np.abs(across[across > 6.45] - 6.5)) < 0.01


def test_a_distance_on_a_tied_frame_changes_only_its_scale(walks, poses, tmp_path, caplog):
    walks.scale(control=controls(tmp_path, poses))
    tied, metres = frame(walks), np.linalg.norm(poses.centre[0] - poses.centre[8])
    walks.scale(distance=1.005 * metres, between=("view0000", "view0008"))
    assert (frame(walks)["qz"], frame(walks)["grid"]) == (tied["qz"], "plant")
    assert frame(walks)["scale"] == pytest.approx(1.005 * 2.5)
    np.testing.assert_allclose(centres(walks), GRID.points(poses.centre), atol=0.06, rtol=0)
    walks.scale(distance=2 * metres, between=("view0000", "view0008"))
    assert frame(walks)["space"] == "walk-1"
    assert "off the plant grid" in caplog.text
    walks.scale(control=tmp_path / "control.csv")
    assert frame(walks) == tied


def test_mistakes_change_nothing(walks, poses, tmp_path):
    version, line = walks.version, {str(x): ([x, 0, 0], [2, 4]) for x in (4, 6, 8)}
    mistakes = {
        "Give one of": lambda: {"distance": 3},
        "no usable length": lambda: {"height": float("nan")},
        "not a unit": lambda: {"height": 1, "units": "yd"},
        "with --frame": lambda: {"height": 1.6},
        "Did you mean 'view0": lambda: {"distance": 3, "between": ("view00", "view0002")},
        "one frame": lambda: {"distance": 3, "between": ("view0000", "view0001")},
        "next to no distance": lambda: {"distance": 3, "between": ("view0000", "view0000")},
        "2048×1024": lambda: {"distance": 3, "between": ("view0000@5000,9", "view0002")},
        "not show one point": lambda: {"distance": 3, "between": ("view0000@50,100+view0002@90,900", "view0004")},
        "nothing is undone": lambda: {"forget": True},
        "mirror image": lambda: {"control": controls(tmp_path, poses, lambda _, place: place[[1, 0, 2]])},
        r"put out B by (1\.9|2\.0)": lambda: {"control": controls(tmp_path, poses, lambda n, p: p + (n == "B") * 1.15)},
        "on one line": lambda: {"control": controls(tmp_path, poses, marks=line)},
    }
    for message, options in mistakes.items():
        with pytest.raises(InputError, match=message):
            walks.scale(**options())
    assert walks.version == version


def positions(points):
    return [{"view": view_name(k), "metric": True, **dict(zip("xyz", p, strict=True))} for k, p in enumerate(points)]


def test_positions_place_frames_past_a_wrong_row_but_not_in_a_mirror(walks, poses, caplog):
    true = GRID.points(poses.centre)
    put(walks, "positions", positions(true + 3 * np.eye(10)[4, :, None]))
    assert computed(walks.run("place")) == {"place": 1}
    np.testing.assert_allclose(centres(walks), true, atol=1e-5, rtol=0)
    assert column(walks, "select name from residuals where not used") == ["view0004"]
    assert "as far off: view0004" in caplog.text
    put(walks, "positions", positions(true[:, [1, 0, 2]]))
    walks.run("place")
    assert column(walks, "select distinct mode from frames") == ["scale_free_3d"]
    assert "mirror image" in caplog.text


def test_supplied_metres_join_a_tied_frame_only_where_they_meet_it(walks, poses):
    put(walks, "positions", positions(GRID.points(poses.centre)))
    put(walks, "placements", [{"frame": "supplied", "metric": True, "scale": 1} | dict.fromkeys(POSE, 0) | {"qw": 1}])
    for given, space in ((poses, "supplied"), (GRID.poses(poses), "plant")):
        rows = [dict(zip(POSE, row, strict=True)) for row in given.rows()]
        put(walks, "poses", [rows[k] | {"view": view_name(k), "frame": "supplied"} for k in range(1, 10, 2)])
        walks.run("place")
        assert frame(walks, "supplied")["space"] == space
        np.testing.assert_allclose(centres(walks)[1::2], given.centre[1::2], atol=1e-6, rtol=0)


def degrees(points):
    return np.column_stack([45 + points[:, 1] / 111_131.78, 9 + points[:, 0] / 78_846.84])


def test_gps_gives_metres_only_when_it_can_be_trusted(walks, poses):
    def placed(points):
        fixes = [{"view": view_name(k), "latitude": a, "longitude": o} for k, (a, o) in enumerate(degrees(points))]
        put(walks, "gps", fixes)
        walks.run("place")
        return frame(walks)

    assert "only 1 different fixes" in placed(0 * poses.centre)["note"]
    assert "wander" in placed(np.random.default_rng(0).normal(0, 20, (10, 3)))["note"]
    assert frame(walks)["mode"] == "scale_free_3d"
    assert not len(walks.sql("from gps_origin"))

    found, before = placed(10 * poses.centre), centres(walks)
    assert (found["scale"], found["grid"], found["space"]) == (pytest.approx(25, rel=1e-4), "gps", "walk-1")
    np.testing.assert_allclose((before - before[0])[:, :2], 10 * (poses.centre - poses.centre[0])[:, :2], atol=0.01)
    origin = walks.sql("from gps_origin")
    placed(10 * poses.centre + [0, 40, 0])
    assert walks.sql("from gps_origin") == origin
    assert len(origin) == 1
    np.testing.assert_allclose(centres(walks) - before, [[0, 40, 0]] * 10, atol=0.01)

    with Store(walks.path).commit("test") as commit:
        commit.add("metric_frames", walks.sql("select 'walk-1' as frame"))
    walks.run("place")
    assert [frame(walks)[key] for key in ("scale", "scaled_by", "placed_by")] == [1, "rig", "gps"]


def test_photos_take_gps_then_positions_then_what_is_said_through_a_new_registration(site, photos, poses, tmp_path):
    poses = poses[:4]
    for path, (latitude, longitude) in zip(photos, degrees(20 * poses.centre), strict=False):
        exif = Image.Exif()
        angles = [(int(angle), 0, round(angle % 1 * 3600, 4)) for angle in (latitude, longitude)]
        exif[0x8825] = {1: "N", 2: angles[0], 3: "E", 4: angles[1]}
        Image.open(path).save(tmp_path / path.name, exif=exif, quality=95)
    site.ingest(tmp_path, settings={"features.keypoints": 1500})
    site.run("place")
    np.testing.assert_allclose(np.diff(centres(site), axis=0), 20 * np.diff(poses.centre, axis=0), atol=0.3)

    rows = [[path.name, *centre] for path, centre in zip(photos, GRID.points(poses.centre), strict=False)]
    site.ingest(poses=table(tmp_path / "p.csv", "name,x,y,z", rows), units="m")
    assert computed(site.run("place")) == {"place": 1}
    np.testing.assert_allclose(centres(site), GRID.points(poses.centre), atol=0.01, rtol=0)

    scale = frame(site)["scale"]
    site.scale(height=3.2)
    assert frame(site)["scale"] == pytest.approx(2 * scale, rel=0.03)
    before = centres(site)
    assert computed(site.run("place", settings={"features.keypoints": 1200}))["register"] == 1
    np.testing.assert_allclose(centres(site), before, atol=0.03, rtol=0)
