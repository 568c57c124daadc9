from dataclasses import replace

import numpy as np
import pytest
from helpers import column, computed, edit_arrays, value
from PIL import Image
from rooms import errors_of, maps_of, write_room
from scipy.ndimage import map_coordinates

import panorai_graph
from panorai_graph.compute.depth import patchmatch
from panorai_graph.compute.depth.cubes import cube_of
from panorai_graph.compute.depth.matching import motions_to, node_axes
from panorai_graph.formats.ply import read_cloud
from panorai_graph.geometry.cameras import Fisheye, Panorama, Pinhole
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.sphere import unit
from panorai_graph.synthetic import survey
from panorai_graph.synthetic.plant import build_plant, walk
from panorai_graph.synthetic.raycast import cast
from panorai_graph.synthetic.render import render
from panorai_graph.synthetic.rooms import build_room, room_walk

ROOM = build_room(11)
POSES = room_walk(ROOM, 11)[:4]
SMALL = Panorama(640, 320)


def with_depth(site, photos, files, **options):
    site.ingest(photos, **files, **options)
    site.run("depth")
    return site


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    folder = tmp_path_factory.mktemp("room")
    return with_depth(panorai_graph.open(folder / "site", create=True), *write_room(folder, ROOM, POSES))


def test_the_kernel_scores_as_plain_numpy_does_on_the_panoramas_themselves():
    camera, nodes, radius = Panorama(512, 256), Panorama(24, 12), 0.03
    seen = [render(ROOM, POSES[view], camera) for view in (0, 1)]
    # Smooth pictures, so that it does not matter on which raster they are sampled.
    points = [POSES[v].centre + seen[v].range[..., None] * POSES[v].rays(camera.grid()) for v in (0, 1)]
    greys = [np.rint(128 + 100 * np.sin(3 * p @ [1, 0.7, 0.4]) * np.cos(3 * p @ [-0.3, 1, 0.8])) for p in points]
    cubes = [cube_of(Raster(camera, np.dstack([g] * 3).astype(np.uint8), camera.support())) for g in greys]
    floor = POSES.world_from_cam[0].T @ [0, 0, -1 / POSES.centre[0, 2]]
    axes, motion = node_axes(nodes), motions_to(POSES[1:2], POSES[0])
    ahead = axes[:, :, 0] @ floor > 0.25
    taps = axes[:, :, None, 0] + radius * np.einsum("tk,hwtc->hwkc", patchmatch.PATCH, axes[:, :, 1:])

    def read(view, directions):
        pixels = camera.pixels(unit(directions))[0] - 0.5
        return map_coordinates(greys[view], [pixels[..., 1], pixels[..., 0]], order=1, mode="grid-wrap")

    means = []
    for plane in (floor, 1.3 * floor):
        a, b = read(0, taps), read(1, taps @ motion[0, :, :3].T + (taps @ plane)[..., None] * motion[0, :, 3])
        weights = 1 / (patchmatch.LIKE**2 + (a - a[..., :1]) ** 2)
        weights /= weights.sum(-1, keepdims=True)
        a, b = (x - (weights * x).sum(-1, keepdims=True) for x in (a, b))
        va, vb = ((weights * x * x).sum(-1) + patchmatch.NOISE for x in (a, b))
        expected = np.maximum((weights * a * b).sum(-1) / np.maximum(np.sqrt(va * vb), 0.4 * (va + vb)), 0) ** 4
        planes, scores = np.tile(plane.astype(np.float32), (12, 24, 1)), np.empty((12, 24), np.float32)
        layout = np.array([[0, cubes[0].side], [len(cubes[0].quads), cubes[1].side]])
        quads = np.concatenate([cube.quads for cube in cubes])
        patchmatch.improve(planes, scores, axes, radius, quads, layout, motion, 0.0, 0, 0)
        assert np.abs(scores - expected)[ahead].mean() < 0.03
        means.append(scores[ahead].mean())
    assert means[0] > 0.7 > 0.4 > means[1]


def test_a_textured_room_is_measured_within_two_percent_in_site_units(room):
    errors = errors_of(maps_of(room, 4), ROOM, POSES)
    assert errors["abs_rel"] < 0.015
    assert errors["delta_1_all"] > 0.97
    assert room.depth("view0000.jpg").range.shape == (512, 1024)
    assert computed(room.run("depth")) == {}
    assert "run:stereo:view0001.jpg" in room.lineage("depth:view0000.jpg")["node"].to_pylist()


def test_plain_walls_are_filled_and_marked_less_sure(site, tmp_path):
    plain = build_room(11, plain_walls=True)
    with_depth(site, *write_room(tmp_path, plain, POSES))
    filled, measured = (errors_of(maps_of(site, 4, least), plain, POSES) for least in (0, 0.5))
    assert measured["coverage"] < 0.6 < 0.8 < filled["delta_1_all"]
    assert measured["abs_rel"] < 0.025


def test_sky_and_vehicle_stay_unsupported(site, tmp_path):
    yard = build_plant(5, length=14, outdoors=True)
    poses = walk(yard, 6, 5, height=2.2)
    photos = survey.write_photos(tmp_path / "photos", yard, poses, SMALL, on_vehicle=True)
    with_depth(site, photos, {"poses": survey.write_poses(tmp_path / "poses.csv", poses)})
    truth, support = render(yard, poses[3], SMALL, on_vehicle=True).range, site.depth("view0003.jpg").support
    assert support[np.isinf(truth)].mean() < 0.04
    assert support[truth < 1.3].mean() < 0.02
    assert support[(truth > 3) & (truth < 12)].mean() > 0.75


def test_the_room_in_a_mirror_is_not_taken_for_depth(site, tmp_path):
    camera = Panorama(1024, 512)
    (photos, files), wall, glass = write_room(tmp_path, ROOM, POSES), ROOM.width / 2, []
    for view, path in enumerate(sorted(photos.iterdir())):
        seen, rays = render(ROOM, POSES[view], camera), POSES[view].rays(camera.grid())
        x, y, z = np.moveaxis(POSES.centre[view] + seen.range[..., None] * rays, -1, 0)
        glass.append(
            (np.abs(y - wall) < 1e-3) & (np.abs(x - POSES.centre[1:3, 0].mean()) < 1.6) & (np.abs(z - 1.5) < 0.9)
        )
        # The wall itself shrinks to a speck, so that every solid keeps its number and with it its texture.
        solids = [s if s.centre[1] < wall else replace(s, half=s.half * 1e-6) for s in ROOM.solids]
        image = cast(solids, POSES.centre[view] * [1, -1, 1] + [0, 2 * wall, 0], rays * [1, -1, 1], camera.pixel_angle)[
            2
        ]
        Image.fromarray(np.where(glass[-1][..., None], 0.9 * image, seen.colour).astype(np.uint8)).save(
            path, quality=92
        )
    with_depth(site, photos, files)
    depth, truth = site.depth("view0001.jpg"), render(ROOM, POSES[1], camera).range
    assert glass[1].sum() > 3000
    assert (depth.support & (depth.range > 1.1 * truth))[glass[1]].mean() < 0.05
    assert depth.support[~glass[1]].mean() > 0.95


@pytest.mark.parametrize(
    ("spec", "camera"), [("fisheye:200", Fisheye(600, 600, 200)), ("pinhole:90", Pinhole(480, 360, 0.5, 2 / 3))]
)
def test_any_lens_gets_depth_on_its_own_pixels(site, tmp_path, spec, camera):
    sideways = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
    poses = Pose(np.array([[x, -0.8, 1.5] for x in (3, 3.6, 4.2, 4.8)]), np.array([sideways] * 4))
    with_depth(site, *write_room(tmp_path, ROOM, poses, camera), camera=spec)
    errors = errors_of(maps_of(site, 4), ROOM, poses, camera)
    assert errors["abs_rel"] < 0.03
    assert errors["delta_1_all"] > 0.75


def test_a_new_photo_recomputes_only_the_views_near_it(site, tmp_path):
    hall = build_plant(4, length=30)
    photos, files = write_room(tmp_path, hall, walk(hall, 14, 4), SMALL)
    *first, last = sorted(photos.iterdir())
    with_depth(site, first, files, settings={"stereo.width": 256})
    site.ingest(last, **files)
    counts = computed(site.run("depth"))
    assert 1 < counts["stereo"] <= 5
    assert counts["depth"] <= 7


def test_supplied_depth_wins_and_measures_stereo(site, tmp_path):
    depth = survey.write_depth(tmp_path / "depth", ROOM, POSES, 640)
    (depth / "view0003.npz").unlink()
    depth = edit_arrays(depth, tmp_path / "mm", lambda _, arrays: arrays.update(range=1000 * arrays["range"]))
    with_depth(site, *write_room(tmp_path, ROOM, POSES, SMALL), depth=depth)
    assert column(site, "select view from depth_layers") == ["view0003.jpg"]
    rows = {(row["against"], row["scaling"]): row for row in site.evaluate("depth").to_pylist()}
    assert column(site, "select source from depths order by view") == ["supplied"] * 3 + ["stereo"]
    assert (rows["supplied", "none"]["views"], rows["tracks", "median"]["views"]) == (3, 4)
    assert 0 < rows["supplied", "none"]["abs_rel"] < 0.02
    assert rows["tracks", "none"]["median_rel"] < 0.02
    assert site.depth("view0000.jpg").confidence.min() == 1
    assert site.depth("view0000.jpg", "stereo").confidence.max() < 1


def test_a_change_of_unit_changes_the_ranges_and_recomputes_nothing(site, tmp_path):
    with_depth(site, *write_room(tmp_path, ROOM, POSES, SMALL), settings={"stereo.width": 256})
    before = site.depth("view0001.jpg").range
    site.ingest(units="ft")
    assert computed(site.run("depth")) == {}
    np.testing.assert_allclose(site.depth("view0001.jpg").range, 0.3048 * before, rtol=1e-5)


def test_the_cloud_lies_on_the_room_and_the_picture_shows_the_holes(room, tmp_path):
    count = room.export("cloud", tmp_path / "room.ply")["count"][0].as_py()
    points = read_cloud(tmp_path / "room.ply")
    assert len(points) == count > 100_000
    side = points[np.abs(points[:, 1] + ROOM.width / 2) < 0.15]
    assert np.median(np.abs(side[:, 1] + ROOM.width / 2)) < 0.02
    assert ((points[:, 2] > -0.1) & (np.abs(points[:, 1]) < ROOM.width / 2 + 0.15)).mean() > 0.995
    room.export("depth", tmp_path / "depth.png", view="view0000.jpg")
    assert (np.asarray(Image.open(tmp_path / "depth.png")).any(-1) == room.depth("view0000.jpg").support).all()
    for what, name, view in [("cloud", "a.png", None), ("depth", "a.png", None), ("depth", "a.png", "nobody")]:
        with pytest.raises(panorai_graph.InputError):
            room.export(what, tmp_path / name, view=view)
    assert value(room, "select count(*) from depths") == 4


def test_a_second_photo_from_the_same_spot_is_no_neighbour(site, tmp_path):
    poses = POSES[np.array([0, 1, 2, 1])]
    photos, files = write_room(tmp_path, ROOM, poses, SMALL)
    Image.open(photos / "view0001.jpg").save(photos / "view0003.jpg", quality=85)
    site.ingest(photos, **files)
    site.run("neighbours")
    assert value(site, "select neighbours from stored.neighbours where view = 'view0001.jpg'") == [
        "view0000.jpg",
        "view0002.jpg",
    ]
