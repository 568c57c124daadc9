import json
import struct
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation
from tool_files import MODELS, write_colmap_binary, write_colmap_rig, write_colmap_text, write_metashape, write_opensfm

from panorai_graph.errors import InputError
from panorai_graph.formats.colmap_library import pycolmap
from panorai_graph.formats.reconstructions import read_model
from panorai_graph.geometry.cameras import Fisheye, Panorama, Pinhole
from panorai_graph.geometry.lenses import Lens
from panorai_graph.geometry.poses import Pose

NAMES = ["a/1.jpg", "a/2.jpg", "a/10.jpg", "hall é #4.jpg"]
POSES = Pose(np.random.default_rng(0).normal(size=(4, 3)) * 5, Rotation.random(4, random_state=0).as_matrix())
PANORAMA = Panorama(64, 32)
EYE = "1 0 0 0 0 1 0 0 0 0 1 0 0 0 0 1"


def rays(most_deg):
    """Bearings, their angles off axis, and their directions about it."""
    angle, turn = np.random.default_rng(1).uniform([0.01, 0], [np.radians(most_deg), 2 * np.pi], (300, 2)).T
    turn = np.column_stack([np.cos(turn), np.sin(turn)])
    return np.column_stack([turn * np.sin(angle)[:, None], np.cos(angle)]), angle, turn


def bent(points, radial, p1=0, p2=0):
    """Brown's distortion, with p1 and p2 in OpenCV's order."""
    (x, y), r2 = points.T, (points**2).sum(1)
    gain = 1 + sum(k * r2**n for n, k in enumerate(radial, 1))
    return np.column_stack(
        [x * gain + 2 * p1 * x * y + p2 * (r2 + 2 * x * x), y * gain + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)]
    )


def assert_projects(camera, bearings, expected, within=1e-6):
    inside = ((expected > 0) & (expected < [camera.width, camera.height])).all(1)
    pixels, imaged = camera.pixels(bearings[inside])
    assert isinstance(camera, Lens | Panorama) and inside.sum() > 50 and imaged.all()
    assert np.abs(pixels - expected[inside]).max() < within
    assert np.abs(camera.bearings(pixels) - bearings[inside]).max() < 1e-5


def saved(path, document):
    path.write_text(document if isinstance(document, str) else json.dumps(document))
    return path


def edited(path, change):
    change(document := json.loads(path.read_text()))
    return saved(path, document)


@pytest.mark.parametrize("camera", [PANORAMA, Pinhole(64, 48, 1, 1.2, 0.45), Fisheye.inscribed(64, 48, 200)], ids=repr)
@pytest.mark.parametrize("form", MODELS)
def test_every_format_gives_the_names_cameras_and_poses(tmp_path, form, camera):
    captures = read_model(MODELS[form](tmp_path, NAMES, camera, POSES)).captures
    assert [capture.name for capture in captures] == NAMES
    assert np.allclose(Pose.stack([capture.pose for capture in captures]).rows(), POSES.rows(), atol=1e-12, rtol=0)
    assert np.allclose(captures[0].camera.grid(), camera.grid(), atol=1e-7)
    assert len(read_model(tmp_path).captures) == 4


@pytest.mark.parametrize("model", [name for name in pycolmap.CameraModelId.__members__ if name != "INVALID"])
def test_every_colmap_camera_projects_as_colmap_does(tmp_path, model):
    theirs = pycolmap.Camera.create_from_model_name(1, model, 500.0, 1200, 900)
    parameters, extra = theirs.params, theirs.extra_params_idxs()
    parameters[theirs.principal_point_idxs() + theirs.focal_length_idxs()[1:]] += 7
    terms = {"FOV": [0.9], "EUCM": [0.6, 1.1], "DIVISION": [-0.2], "OPENCV": [-0.05, 0.01, 1e-3, -2e-3]}
    terms["RAD_TAN_THIN_PRISM_FISHEYE"] = [0.4, -0.5, 0.1, 0.2, -0.1, 0.02, 4e-4, -2e-4, -5e-4, 1e-4, 3e-4, -1e-4]
    parameters[extra] = terms.get(model, [0.02, -0.003, 0.001, -0.0005, 2e-4, 1e-4, 3e-4, -2e-4][: len(extra)])
    theirs.params = parameters
    reconstruction = pycolmap.Reconstruction()
    reconstruction.add_camera_with_trivial_rig(theirs)
    reconstruction.add_image_with_trivial_frame(pycolmap.Image("a.jpg", camera_id=1, image_id=1), pycolmap.Rigid3d())
    reconstruction.write_binary(tmp_path)
    bearings, fitted = rays(75)[0], model in ("FOV", "RAD_TAN_THIN_PRISM_FISHEYE")
    camera = read_model(tmp_path).captures[0].camera
    assert_projects(camera, bearings, theirs.img_from_cam(bearings), 0.25 if fitted else 1e-6)


@pytest.mark.parametrize("write", ["write_text", "write_binary"])
def test_colmap_rigs_and_tracks_are_read(tmp_path, write):
    pycolmap.set_random_seed(0)
    options = pycolmap.SyntheticDatasetOptions(num_rigs=1, num_cameras_per_rig=2, num_frames_per_rig=3, num_points3D=30)
    getattr(theirs := pycolmap.synthesize_dataset(options), write)(tmp_path)
    captures = read_model(tmp_path).captures
    assert len({capture.station for capture in captures}) == 3 and len({capture.lens for capture in captures}) == 2
    for capture in captures:
        points = np.array([theirs.point3D(int(track)).xyz for track in capture.tracks["tracks"]])
        assert len(points) == theirs.find_image_with_name(capture.name).num_points3D
        assert np.allclose(capture.pose.bearings_to(points)[0], capture.tracks["bearings"], atol=1e-6)


def test_a_colmap_project_may_be_named_by_any_part_and_gives_its_largest_model(tmp_path, caplog):
    write_colmap_binary(tmp_path, NAMES, PANORAMA, POSES)
    (tmp_path / "sparse/0").rename(tmp_path / "sparse/1")
    write_colmap_text(tmp_path, NAMES[:2], PANORAMA, POSES[:2])
    (tmp_path / "images").mkdir()
    for part, count in {"": 4, "sparse": 4, "sparse/0": 2, "sparse/1/points3D.bin": 4}.items():
        model = read_model(tmp_path / part)
        assert (len(model.captures), model.photos, model.metric) == (count, tmp_path / "images", False)
        assert model.captures[0].station is None
    assert "2 separate models" in caplog.text


@pytest.mark.parametrize("part", ["cameras", "images", "rigs", "frames"])
def test_a_damaged_colmap_file_is_refused_by_name(tmp_path, part):
    file = write_colmap_rig(tmp_path, NAMES[:2], PANORAMA, POSES[:2]) / f"sparse/0/{part}.bin"
    whole = file.read_bytes()
    for data in *(whole[:end] for end in range(0, len(whole), 7)), struct.pack("<Q", 2**60) + whole[8:], whole + b"x":
        file.write_bytes(data)
        with pytest.raises(InputError, match=f"{part}.bin"):
            read_model(tmp_path)


@pytest.mark.parametrize("form", ["colmap-text", "opensfm", "nerfstudio", "metashape"])
def test_a_text_file_that_is_cut_short_is_refused(tmp_path, form):
    file = MODELS[form](tmp_path, NAMES, PANORAMA, POSES)
    file = file / "sparse/0/images.txt" if file.is_dir() else file
    lines = file.read_bytes().splitlines(keepends=True)
    file.write_bytes(b"".join(lines[: len(lines) // 2 + 1]))
    with pytest.raises(InputError, match=file.name):
        read_model(tmp_path)


def test_what_is_no_model_or_too_large_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a model"):
        read_model(tmp_path)
    with pytest.raises(InputError, match="EntitiesForbidden"):
        read_model(saved(tmp_path / "a.xml", '<!DOCTYPE d [<!ENTITY a "b">]><document>&a;</document>'))
    with (tmp_path / "a.xml").open("wb") as file:
        file.truncate(257 * 2**20)
    with pytest.raises(InputError, match="larger than 256 MB"):
        read_model(tmp_path / "a.xml")


@pytest.mark.parametrize(
    ("kind", "share", "radial", "more"),
    [
        ("perspective", 1, 2, ""),
        ("simple_radial", 1, 1, "c"),
        ("radial", 1, 2, "c"),
        ("brown", 1, 3, "cp"),
        ("dual", 0.3, 2, ""),
        ("fisheye", 0, 2, ""),
        ("fisheye_opencv", 0, 4, "c"),
        ("fisheye62", 0, 6, "cp"),
        ("fisheye624", 0, 6, "cps"),
    ],
)
def test_opensfm_cameras_project_as_opensfm_defines(tmp_path, kind, share, radial, more):
    k, p, s = [0.02, -3e-3, 1e-3, -2e-4, 1e-5, 1e-6][:radial], [1e-3, -2e-3], [1e-3, -2e-4, 3e-4, 1e-4]
    fields = {"projection_type": kind, "width": 900, "height": 1200} | ({"transition": share} if kind == "dual" else {})
    fields |= {"focal_x": 0.3, "focal_y": 0.31, "c_x": 0.01, "c_y": -0.02} if more else {"focal": 0.3}
    fields |= {f"k{n}": term for n, term in enumerate(k, 1)} | ({"p1": p[0], "p2": p[1]} if "p" in more else {})
    fields |= {f"s{n}": term for n, term in enumerate(s)} if "s" in more else {}
    file = edited(write_opensfm(tmp_path, NAMES, PANORAMA, POSES), lambda d: d[0]["cameras"].update(only=fields))
    bearings, angle, turn = rays(70 if share else 100)
    radius = (share * np.tan(angle) + (1 - share) * angle)[:, None]
    point = bent(turn * radius, k, *(p if "p" in more else ()))
    point += (radius**2 * s[::2] + radius**4 * s[1::2]) * ("s" in more)
    point = point * [0.3, 0.31] + [0.01, -0.02] if more else point * 0.3
    camera = read_model(file).captures[0].camera
    assert_projects(camera, bearings, point * 1200 + [450, 600], 0.25 if kind == "dual" else 1e-6)


@pytest.mark.parametrize(("scale", "dop", "metric"), [(1, 5, True), (8, 5, False), (0, 5, False), (1, 999999, False)])
def test_opensfm_is_metric_only_when_it_follows_its_gps(tmp_path, scale, dop, metric):
    def change(models):
        for shot, centre in zip(models[0]["shots"].values(), POSES.centre, strict=True):
            shot |= {"gps_position": (scale * centre).tolist(), "gps_dop": dop}

    assert read_model(edited(write_opensfm(tmp_path, NAMES, PANORAMA, POSES), change)).metric == metric


def test_opensfm_gives_its_largest_part_its_rigs_and_its_ground_control(tmp_path):
    def change(models):
        pairs = {str(n): {"rig_camera_ids": {NAMES[n]: "front", NAMES[n + 1]: "back"}} for n in (0, 2)}
        models[0] |= {"rig_instances": pairs, "reference_lla": {"latitude": 52.0, "longitude": 13.0}}
        models.insert(0, {"cameras": models[0]["cameras"], "shots": {"x.jpg": models[0]["shots"][NAMES[0]]}})

    model = read_model(edited(write_opensfm(tmp_path, NAMES, PANORAMA, POSES), change))
    assert [(c.station, c.lens) for c in model.captures] == [(n, side) for n in "02" for side in ("front", "back")]
    saved(tmp_path / "gcp_list.txt", "WGS84\n")
    assert (model.metric, read_model(tmp_path).metric) == (False, True)


def test_a_real_opensfm_model_sees_its_points(data):
    file = data / "formats/opensfm-perspective/reconstruction_example.json"
    points = np.array([point["coordinates"] for point in json.loads(file.read_text())[0]["points"].values()])
    seen = sum(c.camera.pixels(c.pose.bearings_to(points)[0])[1].astype(int) for c in read_model(file).captures)
    assert (seen >= 2).mean() > 0.99


def transforms(folder, frames=({},), **shared):
    frames = [
        {"file_path": f"images/{n}.jpg", "transform_matrix": np.eye(4).tolist()} | f for n, f in enumerate(frames)
    ]
    return saved(folder / "transforms.json", shared | {"frames": frames})


@pytest.mark.parametrize("model", ["OPENCV", "OPENCV_FISHEYE", "FISHEYE624"])
def test_nerfstudio_cameras_project_as_nerfstudio_defines(tmp_path, model):
    bearings, angle, turn = rays(60 if model == "OPENCV" else 100)
    k = [0.02, -3e-3, 1e-3, -1e-4]
    terms = dict(zip(["k1", "k2", "k3", "k4", "p1", "p2"], [*k, 4e-4, -2e-4], strict=True))
    point = bent(turn * (np.tan(angle) if model == "OPENCV" else angle)[:, None], k, 4e-4, -2e-4)
    if model == "FISHEYE624":
        terms = {"distortion_params": [*k, 0, 0, -2e-4, 4e-4, 0, 0, 0, 0]}
        point = bent(bent(turn * angle[:, None], k), [], 4e-4, -2e-4)
    file = transforms(
        tmp_path, [{}, {"fl_x": 310}], camera_model=model, w=1200, h=900, fl_x=9e3, fl_y=300, cx=590, **terms
    )
    camera = read_model(file).captures[1].camera
    assert_projects(camera, bearings, point * [310, 300] + [590, 450], 0.25 if model == "FISHEYE624" else 1e-6)


@pytest.mark.parametrize(("fx", "fy", "cx", "cy"), [(32, 32, 32, 16), (48, 64, 20, 10)])
def test_nerfstudio_panoramas_look_where_its_rays_do(tmp_path, fx, fy, cx, cy):
    moved = [[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, -1, 0]]
    fields = {"w": 64, "h": 32, "fl_x": fx, "fl_y": fy, "cx": cx, "cy": cy, "applied_transform": moved}
    (capture,) = read_model(transforms(tmp_path, camera_model="EQUIRECTANGULAR", **fields)).captures
    theta, phi = -np.pi * (50.5 - cx) / fx, np.pi * (0.5 + (4.5 - cy) / fy)
    expected = [-np.sin(theta) * np.sin(phi), np.cos(phi), -np.cos(theta) * np.sin(phi)]
    assert np.allclose(capture.pose.rays(capture.camera.grid()[4, 50]), expected)


def test_blender_frames_find_their_photos_and_their_size(tmp_path):
    file = transforms(tmp_path, [{"file_path": "./train/r_0"}], camera_angle_x=np.pi / 2)
    with pytest.raises(InputError, match='Add "w" and "h"'):
        read_model(file)
    (tmp_path / "train").mkdir()
    Image.new("RGB", (40, 20)).save(tmp_path / "train/r_0.png")
    (capture,), photos = read_model(file).captures, read_model(file).photos
    assert (capture.name, photos) == ("r_0.png", tmp_path / "train")
    assert np.allclose(capture.camera.grid(), Pinhole(40, 20, 0.5, 1).grid())


@pytest.mark.parametrize(
    "matrix", [np.diag([1, 1, -1, 1]), 2 * np.eye(4), np.eye(4) * np.nan, np.eye(4) + np.eye(4, k=-3)]
)
def test_a_matrix_that_is_no_pose_is_refused(tmp_path, matrix):
    with pytest.raises(InputError, match=r"transform_matrix of 0\.jpg"):
        read_model(transforms(tmp_path, [{"transform_matrix": matrix.tolist()}], w=8, h=8, fl_x=8))


def chunk(folder, sensors, cameras, rest=""):
    text = f"<document><chunk><sensors>{sensors}</sensors><cameras>{cameras}</cameras>{rest}</chunk></document>"
    return saved(folder / "cameras.xml", text)


def sensor(number, body="", kind="spherical"):
    return f'<sensor id="{number}" type="{kind}"><resolution width="1200" height="600"/>{body}</sensor>'


def view(number, label, more='sensor_id="0"', matrix=EYE):
    return f'<camera id="{number}" label="{label}" {more}>{matrix and f"<transform>{matrix}</transform>"}</camera>'


@pytest.mark.parametrize("kind", ["frame", "fisheye", "equidistant_fisheye", "equisolid_fisheye"])
def test_metashape_cameras_project_as_its_manual_defines(tmp_path, kind):
    terms = {
        "f": 300,
        "cx": 4,
        "cy": -6,
        "b1": 2,
        "b2": -1.5,
        "k1": 0.02,
        "k2": -3e-3,
        "k4": 1e-4,
        "p1": 1e-3,
        "p2": -2e-3,
    }
    tags = "".join(f"<{name}>{value}</{name}>" for name, value in terms.items())
    body = f'<calibration class="initial"><f>900</f></calibration><calibration class="adjusted">{tags}</calibration>'
    bearings, angle, turn = rays(60 if kind == "frame" else 105)
    radius = {"frame": np.tan(angle), "equisolid_fisheye": 2 * np.sin(angle / 2)}.get(kind, angle)
    x, y = bent(turn * radius[:, None], [0.02, -3e-3, 0, 1e-4], p1=-2e-3, p2=1e-3).T
    camera = read_model(chunk(tmp_path, sensor(0, body, kind), view(0, "a"))).captures[0].camera
    assert_projects(camera, bearings, np.column_stack([604 + 300 * x + 2 * x - 1.5 * y, 294 + 300 * y]))


def test_metashape_slaves_follow_their_masters_and_labels_find_their_photos(tmp_path):
    offset = "<rotation>0 0 1 0 1 0 -1 0 0</rotation><location>0.1 0 0</location>"
    master = view(0, "IMG.1", matrix="0 -1 0 5 1 0 0 0 0 0 1 0 0 0 0 1")
    slave = view(1, "IMG.1", 'sensor_id="1" master_id="0"', "")
    cameras = f'<group label="front">{master}</group><group label="side">{slave}</group>' + view(2, "lost", matrix="")
    cameras += view(3, "off", 'sensor_id="0" enabled="false"') + view(4, "apart", 'sensor_id="0" component_id="1"')
    for name in "front/IMG.1.jpg", "side/IMG.1.jpg", "lost.JPG":
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "photos" / name).touch()
    model = read_model(chunk(tmp_path, sensor(0) + sensor(1, offset), cameras))
    front, side, *rest = model.captures
    assert [c.name for c in model.captures] == ["front/IMG.1.jpg", "side/IMG.1.jpg", "lost.JPG", "off", "apart"]
    assert (model.photos, model.metric) == (tmp_path / "photos", False)
    assert front.station == side.station == "0" and front.lens != side.lens
    assert np.allclose([side.pose.centre, side.pose.world_from_cam[:, 2]], [[5, 0.1, 0], [0, 1, 0]])
    assert [(capture.pose, capture.station) for capture in rest] == [(None, None)] * 3


def test_a_georeferenced_chunk_comes_out_east_north_up(tmp_path):
    def geocentric(lat, lon, height):
        lat, lon = np.radians([lat, lon])
        across = 6378137**2 / np.hypot(6378137 * np.cos(lat), 6356752.314245 * np.sin(lat))
        ring = (across + height) * np.cos(lat)
        return [
            ring * np.cos(lon),
            ring * np.sin(lon),
            (across * (6356752.314245 / 6378137) ** 2 + height) * np.sin(lat),
        ]

    places = [(-30, 40, 100), (-30, 40.0001, 100), (-29.9999, 40, 100), (-30, 40, 105)]
    poses = replace(POSES, centre=np.array([geocentric(*place) for place in places]))
    model = read_model(write_metashape(tmp_path, NAMES, PANORAMA, poses))
    expected = [[0, 0, 100], [9.649, 0, 100], [0, 11.085, 100], [0, 0, 105]]
    assert model.metric and np.allclose([capture.pose.centre for capture in model.captures], expected, atol=1e-3)
