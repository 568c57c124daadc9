import shutil

import cv2
import numpy as np
import pytest
from helpers import column, computed, value
from PIL import Image
from scipy.spatial.transform import Rotation
from scoring import pose_error, poses_of

from panorai_graph import StageError
from panorai_graph.compute.registration.adjustment import Sights, adjust
from panorai_graph.compute.registration.levelling import level
from panorai_graph.geometry.cameras import Fisheye, Panorama
from panorai_graph.geometry.poses import UNMOVED, Pose, Similarity, align_poses
from panorai_graph.geometry.sphere import unit
from panorai_graph.synthetic import survey
from panorai_graph.synthetic.plant import build_plant, walk
from panorai_graph.synthetic.raycast import cast
from panorai_graph.synthetic.render import render

ROWS = "select name, frame, x, y, z, qw, qx, qy, qz from views order by name"


def named(poses):
    return {f"{survey.view_name(view)}.jpg": poses[view] for view in range(len(poses))}


def test_a_walk_registers_level_and_a_new_photo_does_not_move_it(site, photos, poses):
    site.ingest(photos[:9])
    site.run("register")
    before = site.sql(ROWS)
    site.ingest(photos[9])
    counts = computed(site.run("triangulate"))
    assert counts["features"] == 1
    assert "mount" not in counts
    assert site.sql(ROWS).slice(0, 9) == before
    position, turn = pose_error(poses_of(site), named(poses))
    assert position < 5e-4
    assert turn < 0.05
    assert align_poses(Pose.stack(list(poses_of(site).values())), poses).rotation[2, 2] > np.cos(np.radians(0.5))
    assert value(site, "select share from stored.mounts") < 0.01
    assert column(site, "select distinct source from tracks") == ["refined"]

    old = poses_of(site)
    site.run("register", settings={"features.keypoints": 1500})
    assert column(site, "select id from frames") == ["walk-1"]
    assert 0 < max(np.abs(pose.centre - old[name].centre).max() for name, pose in poses_of(site).items()) < 0.02


def test_photos_in_no_order_register(site, photos, poses, tmp_path):
    order = np.random.default_rng(0).permutation(10)
    for new, old in enumerate(order):
        shutil.copy(photos[old], tmp_path / photos[new].name)
    site.ingest(tmp_path)
    site.run("register")
    assert pose_error(poses_of(site), named(poses[order]))[0] < 5e-4


def test_supplied_poses_are_kept_and_other_photos_join_them(site, photos, poses, tmp_path):
    far = Similarity(1.0, Rotation.random(rng=0).as_matrix(), np.array([5e5, 6e6, 0])).poses(poses)
    site.ingest(photos, poses=survey.write_poses(tmp_path / "poses.csv", far[:7]))
    site.run("triangulate")
    assert column(site, "select distinct frame from views") == ["supplied"]
    errors = np.abs(Pose.stack(list(poses_of(site).values())).centre - far.centre)
    assert errors[:7].max() < 1e-6
    assert errors.max() < 0.02
    assert value(site, "select count(*) from tracks") > 1000


def test_walks_that_do_not_connect_get_frames_of_their_own(site, photos, tmp_path):
    elsewhere = build_plant(9, outdoors=True)
    survey.write_photos(tmp_path / "yard", elsewhere, walk(elsewhere, 12, 9)[:4], Panorama(1024, 512))
    Image.new("RGB", (1024, 512), "grey").save(tmp_path / "yard" / "lens cap.png")
    site.ingest(photos[:5], tmp_path / "yard")
    site.run("register")
    assert column(site, "select view_count from frames order by id") == [5, 4]
    assert "keypoints" in value(site, "select reason from views where status = 'unregistered'")


def test_two_photos_register(site, photos):
    site.ingest(photos[3:5])
    site.run("triangulate")
    assert value(site, "select count(*) from tracks") > 100


def test_turning_on_the_spot_stops_before_fusion_with_advice(site, photos, tmp_path):
    for shift in (0, 200, 500):
        Image.fromarray(np.roll(Image.open(photos[0]), shift, axis=1)).save(tmp_path / f"{shift}.png")
    with pytest.raises(StageError, match=r"(?s)0 of 3 views.*200\.png.*Move 1 to 2 m"):
        site.map(tmp_path)
    assert not column(site, "select id from stage_runs where stage in ('cams', 'hypotheses')")


def test_fisheyes_take_the_same_path_and_use_rays_behind_the_lens_plane(site, plant, tmp_path):
    poses = walk(plant, 12, 1, turn_deg=20)[:6]
    site.ingest(survey.write_photos(tmp_path / "f", plant, poses, Fisheye(800, 800, 200)), camera="fisheye:200")
    site.run("triangulate")
    assert pose_error(poses_of(site), named(poses))[0] < 2e-3
    assert value(site, "select count(*) from observations where bz < 0") > 20

    before = site.sql(ROWS)
    site.withdraw("view0000.jpg")  # which its lens and its mount were learnt from
    assert "features" not in computed(site.run("register"))
    assert site.sql(ROWS) == before.slice(1)
    assert not computed(site.run("register"))


def test_a_vehicle_is_found_and_kept_out_of_tracks(site, tmp_path):
    yard = build_plant(4, length=32, width=16, outdoors=True)
    poses, camera = walk(yard, 8, 4, height=2.1, turn_deg=6), Panorama(1440, 720)
    site.ingest(survey.write_photos(tmp_path / "yard", yard, poses, camera, on_vehicle=True))
    site.run("triangulate")
    assert pose_error(poses_of(site), named(poses))[0] < 2e-3
    vehicle = render(yard, poses[0], camera, on_vehicle=True).range < render(yard, poses[0], camera).range
    share = camera.solid_angles()[vehicle].sum() / (4 * np.pi)
    assert 0.9 * share < value(site, "select share from stored.mounts") < 1.4 * share
    u, v = camera.pixels(np.array(column(site, 'select [bx, "by", bz] from observations')))[0].astype(int).T
    assert vehicle[v, u].mean() < 0.002


def test_a_real_street_registers_without_its_swaying_vehicle(site, data):
    site.ingest(data / "street-three")
    site.run("triangulate")
    assert value(site, "select count(*) from views where status = 'ok'") == 3
    assert 0.03 < value(site, "select share from stored.mounts") < 0.15
    assert value(site, "select count(*) from observations o where o.by > 0.7 and bz > 0 and bx between -0.6 and 0") == 0


def test_a_corridor_of_identical_bays_is_not_folded_onto_itself(site, data, tmp_path):
    video = cv2.VideoCapture(str(data / "formats/video-360/richoh1_0_3.mp4"))
    for number in range(600):
        frame = video.read()[1]
        if number % 45 == 0:
            cv2.imwrite(str(tmp_path / f"{number:03}.png"), frame)
    site.ingest(tmp_path)
    site.run("triangulate")
    steps = np.diff(column(site, "select [x, y, z] from views where status = 'ok' order by name"), axis=0)
    assert len(steps) == 13
    assert (steps @ unit(steps.sum(0)) > 0.5).all()


def test_adjustment_recovers_disturbed_poses_despite_outliers(poses):
    rng = np.random.default_rng(0)
    points = rng.uniform((0, -6, 0), (16, 6, 6), (300, 3))
    track, view = np.divmod(np.arange(3000), 10)
    bearings = poses[view].bearings_to(points[track])[0] + rng.normal(0, 1e-5, (3000, 3))
    bearings[::37] += 0.01
    free = np.arange(10) >= 2
    shake = rng.normal(0, 0.01, (2, 10, 3)) * free[:, None]
    start = Pose(poses.centre + shake[0], poses.world_from_cam @ Rotation.from_rotvec(shake[1]).as_matrix())
    alone = Pose.stack([UNMOVED] * 3000)
    sights = Sights.of(track, view, alone, unit(bearings), np.ones(3000))
    found, _ = adjust(start, free, points + rng.normal(0, 0.02, points.shape), sights)
    assert np.abs(found.centre - poses.centre).max() < 1e-3


def test_levelling_takes_out_a_tilt_that_all_photos_share(plant):
    poses, rays = walk(plant, 8, turn_deg=0), unit(np.random.default_rng(0).normal(size=(8000, 3)))
    points = poses.centre[4] + cast(plant.solids, poses.centre[4], rays)[0][:, None] * rays
    tilted = Pose(poses.centre, poses.world_from_cam @ Rotation.from_euler("x", 12, degrees=True).as_matrix())
    assert level(tilted, points).rotation[2, 2] > np.cos(np.radians(0.3))
