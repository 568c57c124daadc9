import json
import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation
from tool_files import write_colmap_text, write_nerfstudio

from panorai_graph.errors import InputError, SiteError
from panorai_graph.formats.colmap_library import pycolmap
from panorai_graph.formats.ply import read_cloud
from panorai_graph.formats.reconstructions import read_model
from panorai_graph.formats.reconstructions.datasets import free_file
from panorai_graph.geometry.cameras import Panorama, Pinhole, camera_from_json
from panorai_graph.geometry.poses import Pose

FORMS = ["colmap", "nerfstudio"]
NAMES = ["hall #1/a b.png", "c.png"]
POSES = Pose(np.array([[1e6, 2, 3], [1e6 + 1, 2, 3]]), Rotation.random(2, random_state=0).as_matrix())


def draw(folder, width, height, **options):
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[: height // 2, : width // 2] = 255
    for number, name in enumerate(NAMES):
        pixels[0, 0] = 255 - number  # equal photos would be one view
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / name, **options)
    return folder


def capture_named(out, name):
    return next(capture for capture in read_model(out).captures if capture.name == name)


def test_both_tools_get_the_poses_and_the_tracks(mapped, tmp_path):
    views = {
        row[0]: row[1:]
        for row in zip(*mapped.sql("SELECT name, x, y, z, qw, qx, qy, qz FROM views").to_pydict().values(), strict=True)
    }
    for form in FORMS:
        assert mapped.export(form, tmp_path / form)["count"].to_pylist() == [10]
        assert all(np.allclose(c.pose.rows(), views[c.name], atol=1e-12) for c in read_model(tmp_path / form).captures)
    points = np.column_stack(mapped.sql("SELECT x, y, z FROM tracks ORDER BY id").columns)
    assert np.array_equal(read_cloud(tmp_path / "nerfstudio/sparse_pc.ply"), points)
    model = pycolmap.Reconstruction(tmp_path / "colmap/sparse/0")
    model.update_point_3d_errors()
    assert model.is_valid() and model.num_points3D() == len(points)
    assert model.compute_num_observations() == len(mapped.sql("FROM observations"))
    assert np.median([point.error for point in model.points3D.values()]) < 1e-3 * model.camera(1).width


@pytest.mark.parametrize("form", FORMS)
def test_photos_are_turned_upright_and_masks_follow(site, tmp_path, form):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    draw(tmp_path / "in/images", 64, 48, exif=exif)
    site.ingest(
        model=write_nerfstudio(tmp_path / "in", NAMES, Pinhole(64, 48, 1, 1.3, 0.45), POSES),
        masks=draw(tmp_path / "masks", 48, 64),
    )
    site.export(form, out := tmp_path / "out")
    photo, mask = (Image.open(next((out / folder).glob("hall #1/a b.png*"))) for folder in ("images", "masks"))
    assert photo.size == mask.size == (48, 64) and ExifTags.Base.Orientation not in photo.getexif()
    assert np.array_equal(np.asarray(mask) > 0, (np.arange(64) < 32)[:, None] & (np.arange(48) < 24))
    # What was white in the stored photo is still white in the same direction of the world.
    capture = capture_named(out, "hall #1/a b.png.jpg")
    ray = POSES[0].rays(Pinhole(64, 48, 1, 1.3, 0.45).grid()[10, 20])
    pixel = capture.camera.pixels(capture.pose.bearings_to(POSES.centre[0] + ray)[0])[0]
    assert np.allclose(pixel, [48 - 10.5, 20.5], atol=1e-4) and photo.getpixel((37, 20))[0] > 240


@pytest.mark.parametrize(
    ("camera", "models", "lost"),
    [
        ("OPENCV 64 48 60 61 30 25 -0.1 0.02 0.001 0.002", ("OPENCV", "OPENCV"), ""),
        ("OPENCV_FISHEYE 64 48 17 17 32 24 0.01 0 0 0", ("OPENCV_FISHEYE", "OPENCV_FISHEYE"), "end at 90°"),
        ("FOV 64 48 40 40 32 24 0.9", ("OPENCV_FISHEYE", "OPENCV_FISHEYE"), ""),
        ("EUCM 64 48 30 30 32 24 0.6 1.1", ("EUCM", "OPENCV_FISHEYE"), ""),
    ],
)
def test_lenses_come_out_as_each_tools_nearest_model(site, tmp_path, caplog, camera, models, lost):
    write_colmap_text(tmp_path / "in", NAMES, Panorama(64, 32), POSES)
    (tmp_path / "in/sparse/0/cameras.txt").write_text(f"1 {camera}\n")
    draw(tmp_path / "in/images", 64, 48)
    site.ingest(model=tmp_path / "in")
    own = camera_from_json(site.sql("SELECT camera FROM views")[0][0].as_py())
    for form in FORMS:
        site.export(form, tmp_path / form)
        pixels = capture_named(tmp_path / form, "c.png").camera.pixels(own.grid())[0]
        assert np.abs(pixels - own.pixels(own.grid())[0]).max() < 0.05
        assert (tmp_path / form / "images/c.png").read_bytes() == (tmp_path / "in/images/c.png").read_bytes()
    written = json.loads((tmp_path / "nerfstudio/transforms.json").read_text())["camera_model"]
    assert (pycolmap.Reconstruction(tmp_path / "colmap/sparse/0").camera(1).model_name, written) == models
    assert lost in caplog.text if lost else not caplog.text


def test_a_cropped_panorama_keeps_its_directions(site, tmp_path, caplog):
    file = write_nerfstudio(tmp_path / "in", NAMES, Panorama(64, 16), POSES)
    file.write_text(json.dumps(json.loads(file.read_text()) | {"fl_x": 64, "fl_y": 64, "cx": -32, "cy": 16}))
    draw(tmp_path / "in/images", 64, 16)
    site.ingest(model=file)
    for form in FORMS:
        site.export(form, tmp_path / form)
    assert capture_named(tmp_path / "nerfstudio", "c.png").camera == Panorama(64, 16, 0.75, 0.25, 0.5, 0.25)
    assert capture_named(tmp_path / "colmap", "c.png.jpg").camera == Panorama(128, 64) and "padded" in caplog.text
    shown = np.zeros((64, 128), bool)
    shown[16:32, 96:] = shown[16:32, :32] = True
    assert np.array_equal(np.asarray(Image.open(tmp_path / "colmap/masks/c.png.jpg.png")) > 0, shown)
    white = np.argwhere(np.asarray(Image.open(tmp_path / "colmap/images/c.png.jpg"))[..., 0] > 127)
    assert [*white.min(0), *white.max(0)] == [16, 96, 23, 127]


def test_nerfstudio_gets_panoramas_or_other_photos_but_never_both(site, tmp_path, caplog):
    site.ingest(model=write_colmap_text(tmp_path / "a", NAMES, Panorama(64, 32), POSES), units="m")
    site.ingest(model=write_colmap_text(tmp_path / "b", ["flat.jpg"], Pinhole(64, 48, 1, 1.3), POSES[:1]), units="m")
    asked = [("colmap", None), ("nerfstudio", None), ("nerfstudio", "flat.jpg")]
    counts = [site.export(form, tmp_path / f"{form}-{view}", view=view)["count"][0].as_py() for form, view in asked]
    assert counts == [3, 2, 1] and "cannot mix" in caplog.text


def test_an_export_overwrites_nothing_and_leaves_nothing_half_written(site, tmp_path):
    with pytest.raises(InputError, match="No view has a pose"):
        site.export("colmap", tmp_path / "out")
    draw(tmp_path / "in/images", 64, 32)
    site.ingest(model=write_nerfstudio(tmp_path / "in", NAMES, Panorama(64, 32), POSES))
    with pytest.raises(InputError, match="not an empty folder"):
        site.export("colmap", tmp_path / "in")
    with pytest.raises(InputError, match=r"Did you mean 'c\.png'"):
        site.export("colmap", tmp_path / "out", view="d.png")
    shutil.rmtree(site.path / "blobs")
    with pytest.raises(SiteError):
        site.export("colmap", tmp_path / "out")
    assert not (tmp_path / "out").exists() and (tmp_path / "in/images/c.png").exists()


def test_any_view_name_becomes_a_file_of_its_own_inside_the_folder():
    taken, names = set(), ["walk.mp4#12", "../../up.jpg", "/UP.jpg", "C:\\a?\\b.JPEG", ".."]
    files = ["walk.mp4#12.jpg", "up.jpg", "UP-2.jpg", "C_/a_/b.JPEG", "view.jpg"]
    assert [free_file(name, b"\xff\xd8", taken) for name in names] == files
