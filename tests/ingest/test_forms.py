"""Other tools' poses, depth pictures, scans and videos, as `ingest` takes them."""

import shutil

import numpy as np
import pytest
from capture_files import write_e57, write_video
from helpers import column, places, value
from PIL import Image
from scipy.spatial.transform import Rotation
from scoring import poses_of
from surveys import filmed, names_of, write_depth_pictures, write_navvis, write_positions
from tool_files import MODELS

from panorai_graph import InputError
from panorai_graph.formats.optics import BACKWARDS
from panorai_graph.geometry.cameras import Fisheye, Panorama, Pinhole, camera_from_json
from panorai_graph.geometry.lenses import Lens
from panorai_graph.geometry.poses import UNMOVED, Pose, Similarity
from panorai_graph.synthetic import survey
from panorai_graph.synthetic.render import render

GRID = Similarity(1.0, np.eye(3), np.array([512_345.0, 6_123_456.0, 80.0]))


def assert_poses(site, truth, atol=1e-5):
    found = Pose.stack(list(poses_of(site).values()))
    np.testing.assert_allclose(found.centre, truth.centre, atol=atol, rtol=0)
    np.testing.assert_allclose(found.world_from_cam, truth.world_from_cam, atol=1e-5)


@pytest.mark.parametrize("form", [*MODELS, "navvis"])
def test_every_tools_poses_come_back_to_the_millimetre_on_a_plant_grid(site, photos, poses, tmp_path, form):
    far = GRID.poses(poses)
    if form == "navvis":
        site.ingest(photos, poses=write_navvis(tmp_path / "pano-poses.csv", far))
    else:
        site.ingest(photos, model=MODELS[form](tmp_path / "m", names_of(poses), Panorama(2048, 1024), far), units="m")
    assert_poses(site, far, 1e-4)
    assert column(site, "select mode from frames") == ["metric_3d"]
    assert camera_from_json(value(site, "select any_value(camera) from views")) == Panorama(1024, 512)


def test_a_model_gives_the_objects_that_a_table_gives(site, mapped, supplied, poses, tmp_path):
    model = MODELS["nerfstudio"](tmp_path / "m", names_of(poses), Panorama(2048, 1024), poses)
    site.map(**supplied | {"poses": None, "model": model})
    expected, found = places(mapped), places(site)
    assert found.keys() == expected.keys()
    assert max(np.abs(found[name] - expected[name]).max() for name in found) < 0.01


def test_a_model_finds_its_own_photos_and_follows_their_exif_turn(site, plant, poses, tmp_path):
    stored, upright = Pinhole(160, 120, 0.8, 1.0, 0.45, 0.5), poses[:3]
    sideways = upright @ Pose(np.zeros(3), Rotation.from_euler("z", 90, degrees=True).as_matrix())
    model = MODELS["colmap-text"](tmp_path / "project/sparse", names_of(sideways)[:2], stored, sideways[:2])
    (images := tmp_path / "project/images").mkdir()
    exif = Image.Exif()
    exif[0x0112] = 6
    for view, name in enumerate(names_of(sideways)):
        Image.fromarray(render(plant, sideways[view], stored).colour).save(images / name, exif=exif)
    site.ingest(model=model)
    assert_poses(site, upright[:2])
    (camera,) = map(camera_from_json, column(site, "select distinct camera from views"))  # the third has it too
    assert isinstance(camera, Lens)
    turned = np.rot90(render(plant, sideways[0], stored).range, -1)
    assert np.median(np.abs(render(plant, upright[0], camera).range / turned - 1)) < 1e-4


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        (lambda poses: poses.inverse().rows(), "the poses are cam_from_world"),
        (lambda poses: poses.rows() * [1, 1, 1, 1, -1, -1, -1], "the rotation is cam_from_world"),
        (lambda poses: poses.rows()[:, [0, 1, 2, 4, 5, 6, 3]], "order x, y, z, w"),
        (lambda poses: (poses @ Pose(np.zeros(3), np.diag([1.0, -1, -1]))).rows(), "OpenGL"),
    ],
)
def test_poses_in_another_convention_are_named_as_such(site, supplied, poses, tmp_path, caplog, change, advice):
    site.ingest(poses=survey.write_poses(tmp_path / "p.csv", Pose.from_rows(change(poses))), tracks=supplied["tracks"])
    site.run("triangulate")
    assert advice in caplog.text
    assert advice in value(site, "select any_value(reason) from views")


def test_poses_that_are_just_wrong_get_no_such_advice(site, supplied, poses, tmp_path):
    site.ingest(poses=survey.write_poses(tmp_path / "p.csv", poses[::-1]), tracks=supplied["tracks"])
    site.run("triangulate")
    assert value(site, "select any_value(reason) from views").endswith("with the poses")


@pytest.mark.parametrize(("suffix", "divisor"), [(".png", 256), (".png", 4000), (".tif", None)])
def test_depth_pictures_come_back_in_metres(mapped, plant, poses, tmp_path, suffix, divisor):
    depth = write_depth_pictures(tmp_path / "d", plant, poses[:2], Panorama(256, 128), suffix, divisor or 1)
    mapped.ingest(depth=depth, depth_divisor=divisor)
    found, truth = mapped.depth("view0001"), render(plant, poses[1], Panorama(256, 128)).range
    assert np.median(np.abs(found.range - truth)[found.support]) < 0.002


def test_an_integer_depth_needs_its_unit_and_a_wrong_one_is_refused_with_the_ratio(
    site, mapped, supplied, plant, poses, tmp_path
):
    depth, before = (
        write_depth_pictures(tmp_path / "d", plant, poses[:3], Panorama(256, 128), ".png", 1000),
        mapped.version,
    )
    with pytest.raises(InputError, match=r"view0000\.png.*--depth-divisor"):
        mapped.ingest(depth=depth)
    with pytest.raises(InputError, match=r"is 3\.9\d* times the range of the tracks"):
        mapped.ingest(depth=depth, depth_divisor=256)
    assert mapped.version == before
    with pytest.raises(InputError, match=r"is 0\.(25|249)\d* times"):  # there are no tracks before the run
        site.map(**supplied | {"depth": depth}, depth_divisor=4000)
    assert len(site.map(depth=depth, depth_divisor=1000))


def test_z_depth_becomes_range_when_it_is_stated(site, plant, poses, tmp_path):
    camera = Pinhole(128, 96, 0.5, 2 / 3)
    depth = write_depth_pictures(tmp_path / "d", plant, poses[:1], camera, ".tif", along_axis=True)
    site.ingest(survey.write_photos(tmp_path / "p", plant, poses[:1], camera), camera="pinhole:90")
    site.ingest(depth=depth, z_depth=True)
    np.testing.assert_allclose(site.depth("view0000.jpg").range, render(plant, poses[0], camera).range, rtol=1e-4)


def test_scans_arrive_posed_in_metres_with_depth_and_only_once(site, plant, poses, tmp_path):
    scans = write_e57(tmp_path / "Hall 1.E57", plant, poses[:2], "pinhole", 256, shift=GRID.shift)
    site.ingest(scans)
    site.ingest(tmp_path)
    assert site.version == 1
    counts = "select [count(*), count(distinct station), count(d.view)] from views left join depths d on view = name"
    assert value(site, counts) == [12, 2, 12]
    assert column(site, "select mode from frames") == ["metric_3d"]
    assert value(site, "select min(y) from views") == pytest.approx(GRID.poses(poses[:2]).centre[:, 1].min(), abs=1e-4)


def test_the_pump_scan_gives_a_panorama_with_depth(site, data):
    site.ingest(data / "formats/e57-pye57")
    site.run("depth")
    depth = site.depth(value(site, "select name from views where photo notnull"))
    assert 2 < np.median(depth.range[depth.support]) < 4


def test_a_dual_fisheye_video_gives_stations_and_a_corrected_camera_reaches_them_all(site, plant, poses, tmp_path):
    film, lens = filmed(poses[:3]), Fisheye(160, 160, 200)
    frames = (np.hstack([render(plant, film[k] @ m, lens).colour for m in (UNMOVED, BACKWARDS)]) for k in range(13))
    video = write_video(tmp_path / "walk.MP4", frames)
    with pytest.raises(InputError, match="dual-fisheye"):
        site.ingest(video)
    site.ingest(video, camera="dual-fisheye:120")
    site.ingest(video, camera="dual-fisheye:200")
    assert column(site, "select distinct camera->>'fov_deg' from views") == ["200.0"]
    sizes = column(site, "select count(*) from views group by station")
    assert len(sizes) > 1
    assert set(sizes) == {2}


def test_a_stray_clip_among_photos_is_passed_over(site, photos, tmp_path, caplog):
    shutil.copy(photos[0], tmp_path)
    (tmp_path / "clip.MP4").write_text("no video")
    site.ingest(tmp_path)
    assert column(site, "select name from views") == [photos[0].name]
    assert "clip.MP4" in caplog.text


def test_a_pose_for_a_side_by_side_frame_places_both_lenses(site, poses, tmp_path):
    (tmp_path / "in").mkdir()
    for name in names_of(poses[:2]):
        Image.effect_noise((256, 128), 60).save(tmp_path / "in" / name)
    site.ingest(tmp_path / "in", camera="dual-fisheye:200", poses=survey.write_poses(tmp_path / "p.csv", poses[:2]))
    site.run("register")
    np.testing.assert_allclose(
        poses_of(site)["view0001.jpg#back"].world_from_cam, poses.world_from_cam[1] * [-1, 1, -1], atol=1e-6
    )
    site.ingest(poses=survey.write_poses(tmp_path / "p.csv", GRID.poses(poses[:2])))
    site.run("register")
    np.testing.assert_allclose(poses_of(site)["view0001.jpg#back"].centre, GRID.poses(poses).centre[1], atol=1e-4)
    with pytest.raises(InputError, match="cut into lenses"):
        site.ingest(tmp_path / "in", camera="equirectangular")


def test_photos_follow_the_poses_that_come_later(site, photos, poses, tmp_path):
    site.ingest(photos[:4])
    site.run("register")
    site.ingest(poses=survey.write_poses(tmp_path / "p.csv", poses[:3]))
    site.run("register")
    np.testing.assert_allclose(poses_of(site)[photos[3].name].centre, poses.centre[3], atol=0.03)
    site.ingest(poses=write_positions(tmp_path / "p.csv", names_of(poses[:4]), GRID.poses(poses[:4]).centre), units="m")
    site.run("place")
    np.testing.assert_allclose(poses_of(site)[photos[0].name].centre, GRID.poses(poses).centre[0], atol=0.03)


def test_a_model_without_a_unit_does_not_mix_with_metres(site, poses, tmp_path):
    model = MODELS["colmap-text"](tmp_path / "m", ["other.jpg"], Panorama(2048, 1024), poses[:1])
    site.ingest(model=model)
    with pytest.raises(InputError, match="earlier poses have no unit"):
        site.ingest(poses=write_navvis(tmp_path / "pano-poses.csv", poses))
    with pytest.raises(InputError, match="coordinates of its own"):
        site.ingest(model=model, survey="second")


def test_photos_take_the_calibration_that_came_before_them_and_their_mask_takes_it_too(site, plant, poses, tmp_path):
    camera = Pinhole(160, 120, 0.8, 1.0, 0.45, 0.5)
    site.ingest(model=MODELS["colmap-text"](tmp_path / "m", names_of(poses[:2]), camera, poses[:2]))
    folder = survey.write_photos(tmp_path / "later", plant, poses[:2], camera.resized(80, 60))
    Image.new("L", (40, 30), 255).save(folder / "mask.png")
    site.ingest(folder)
    cameras = value(site, "select distinct [camera, mask_camera] from stored.views")
    assert [camera_from_json(text) for text in cameras] == [Lens.of(camera).resized(*s) for s in ((80, 60), (40, 30))]


def test_z_depth_that_is_not_stated_is_noticed(site, supplied, plant, poses, tmp_path):
    camera = Pinhole(128, 96, 0.5, 2 / 3)
    depth = write_depth_pictures(tmp_path / "d", plant, poses[:4], camera, ".tif", along_axis=True)
    site.ingest(poses=supplied["poses"], tracks=supplied["tracks"])
    site.run("triangulate")
    with pytest.raises(InputError, match="Give --z-depth"):
        site.ingest(depth=depth, camera="pinhole:90")
    site.ingest(depth=depth, camera="pinhole:90", z_depth=True)
