"""Lenses and rigs, from photos to poses."""

import json

import numpy as np
import pytest
from helpers import column, computed, value
from PIL import Image
from scipy.spatial.transform import Rotation
from scoring import pose_error, poses_of

from panorai_graph.geometry.cameras import Fisheye, camera_from_json
from panorai_graph.geometry.lenses import Lens
from panorai_graph.geometry.poses import UNMOVED, Pose
from panorai_graph.geometry.sphere import angle_between, length
from panorai_graph.synthetic.plant import walk
from panorai_graph.synthetic.render import render


def mount(centre, *degrees):
    return Pose(np.array(centre, float), Rotation.from_euler("xyz", degrees, degrees=True).as_matrix())


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, quality=92, **options)


def test_a_roughly_stated_dual_fisheye_is_refined_and_shares_its_poses(site, plant, tmp_path):
    poses, back = walk(plant, 12, 1, turn_deg=20)[:5], mount((0, 0, 0), 1.5, 179, -1)
    lens = Lens(640, 640, 0.3, 0.3, 0.504, 0.497, "equidistant", radial=(-0.02,), fov_deg=198)
    for k in range(5):
        save(tmp_path / f"in/{k}.jpg", np.hstack([render(plant, poses[k] @ m, lens).colour for m in (UNMOVED, back)]))
    site.ingest(
        sorted((tmp_path / "in").iterdir())[:4],
        camera="dual-fisheye:180",
        settings={"lenses.stations": 4, "features.keypoints": 2000},
    )
    site.run("register")
    site.ingest(tmp_path / "in/4.jpg", camera="dual-fisheye:180")
    counts = computed(site.run("triangulate"))
    assert (counts["features"], "lenses" in counts) == (2, False)

    truth = {f"{k}.jpg#{name}": poses[k] @ m for k in range(5) for name, m in (("front", UNMOVED), ("back", back))}
    position, turn = pose_error(found := poses_of(site), truth)
    assert position < 2e-3
    assert turn < 0.3
    np.testing.assert_allclose(found["4.jpg#back"].centre, found["4.jpg#front"].centre, atol=1e-9)
    assert value(site, "select station from views where name = '3.jpg#back'") == "3.jpg#front"
    refined = camera_from_json(value(site, "select camera from views where name = '0.jpg#back'"))
    assert np.degrees(angle_between(refined.grid(), lens.grid())[lens.support()].mean()) < 0.3
    assert value(site, "select count(*) from observations where bz < 0") > 20

    site.withdraw("1.jpg#back")
    assert "features" not in computed(site.run("register"))
    assert np.array_equal(poses_of(site)["1.jpg#front"].rows(), found["1.jpg#front"].rows())


def test_a_calibrated_rig_gives_metres_and_places_a_lens_that_saw_nothing(site, plant, tmp_path):
    poses, lens = walk(plant, 12, 2, turn_deg=20)[:5], Lens.of(Fisheye(600, 600, 200))
    mounts = [UNMOVED, mount((0.15, 0, -0.1), 0, 90, 0), mount((-0.15, 0.05, -0.1), 0, -90, 0)]
    intrinsics = {
        "fx": 600 * lens.fx,
        "fy": 600 * lens.fy,
        "cx": 299.5,
        "cy": 299.5,
        "k1": 0,
        "k2": 0,
        "k3": 0,
        "k4": 0,
    }
    calibration = {
        "T_imu_cam": [dict(zip(["px", "py", "pz", "qw", "qx", "qy", "qz"], m.rows(), strict=True)) for m in mounts],
        "intrinsics": [{"camera_type": "kb4", "intrinsics": intrinsics}] * 3,
        "resolution": [[600, 600]] * 3,
    }
    (tmp_path / "rig.json").write_text(json.dumps({"value0": calibration}))
    truth = {f"cam{n}/{k}.jpg": poses[k] @ m for k in range(5) for n, m in enumerate(mounts)}
    for name, pose in truth.items():
        save(tmp_path / "in" / name, render(plant, pose, lens).colour * (name != "cam1/2.jpg"))
    site.ingest(tmp_path / "in", camera=tmp_path / "rig.json")
    site.run("place", settings={"match.sequence": 2, "features.keypoints": 2000})
    found = poses_of(site)
    assert pose_error(found, truth)[0] < 1e-3
    assert column(site, "select mode from frames") == ["metric_3d"]
    path = length(found["cam0/4.jpg"].centre - found["cam0/0.jpg"].centre)
    assert path == pytest.approx(length(poses.centre[4] - poses.centre[0]), rel=0.02)
    assert value(site, "select camera->>'fov_deg' from views where name = 'cam0/0.jpg'")[:3] in ("199", "198", "197")


def test_a_real_rig_gives_metric_depth_from_one_instant(site, data):
    site.ingest(data / "fisheye-rig", camera=data / "fisheye-rig/calibration.json")
    assert column(site, "select count(mask) from views") == [4]
    site.run("depth", settings={"stereo.width": 768})
    assert column(site, "select mode from frames") == ["metric_3d"]
    depth = site.depth("cam3/0.jpg")

    def around(x, y):
        box = tuple(slice(int((at - 0.03) * len(depth.range)), int((at + 0.03) * len(depth.range))) for at in (y, x))
        return np.median(depth.range[box][depth.support[box]])

    keyboard, wall = around(0.5, 0.62), around(0.15, 0.5)
    assert 0.6 < keyboard < 1.1 < wall < 2.5
    assert depth.support.mean() > 0.2


def test_phone_photos_join_panoramas_upright_and_refined(site, plant, poses, photos, tmp_path):
    own, lens = walk(plant, 24, 2, turn_deg=20)[:5], Lens(600, 800, 0.95, 0.7125, radial=(-0.05,))
    exif = Image.Exif()
    exif[0x0112], exif.get_ifd(0x8769)[0xA405] = 6, 26  # the true focal length is 24.7 mm
    for k in range(5):
        save(tmp_path / f"phone/IMG {k}.JPG", np.rot90(render(plant, own[k], lens).colour), exif=exif)
    site.ingest(photos[:5], tmp_path / "phone")
    site.run("register")
    truth = {photos[k].name: poses[k] for k in range(5)} | {f"IMG {k}.JPG": own[k] for k in range(5)}
    position, turn = pose_error(poses_of(site), truth)
    assert position < 3e-3
    assert turn < 0.6
    assert camera_from_json(value(site, "select camera from lenses")).fx == pytest.approx(0.95, rel=0.02)
