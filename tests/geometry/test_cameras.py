import numpy as np
import pytest

from panorai_graph.formats.colmap_library import pycolmap
from panorai_graph.geometry.cameras import Fisheye, Panorama, Pinhole, camera_from_json
from panorai_graph.geometry.lenses import Lens
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.sphere import angle_between, bearings_at, tangent_axes, unit

CAMERAS = [
    Panorama(400, 200),
    Panorama(300, 100, left=0.8, top=0.2, across=0.75, down=0.5),
    Pinhole(320, 240, 0.8, 1.1, 0.48, 0.52),
    Fisheye.inscribed(320, 240, 200),
    Lens(320, 240, 0.8, 1.1, 0.48, 0.52, radial=(-0.2, 0.05, 0.01), rational=(0.02, 0, 0), tangential=(0.002, -0.001)),
    Lens(320, 240, 0.2, 0.27, 0.48, 0.52, "equidistant", radial=(0.03, -0.01, 0.002, -0.0003), fov_deg=205),
    Lens(300, 300, 0.185, 0.183, 0.5, 0.51, "double_sphere", (-0.28, 0.57, 1), fov_deg=215),
    Lens(300, 300, 0.3, 0.3, 0.5, 0.5, "equidistant", prism=(1e-3, 2e-4, -1e-3, 0), skew=(0.01, 0), fov_deg=190),
]
AWKWARD = unit(
    np.array([[0, 1, 0], [0, -1, 0], [0, 0, -1], [1e-12, 0, -1], [-1e-12, 0, -1], [0, 0, 1], [1e-9, 1, 0.0]])
)
BEARINGS = np.concatenate([unit(np.random.default_rng(0).normal(size=(4000, 3))), AWKWARD])


@pytest.mark.parametrize("camera", CAMERAS)
def test_bearing_survives_the_trip_through_pixels(camera):
    pixels, inside = camera.pixels(BEARINGS)
    assert inside.sum() > 100
    assert angle_between(camera.bearings(pixels[inside]), BEARINGS[inside]).max() < (
        1e-6 if isinstance(camera, Lens) else 1e-9
    )
    assert camera_from_json(camera.to_json()) == camera


@pytest.mark.parametrize("camera", CAMERAS)
def test_solid_angles_add_up_to_the_share_of_the_sphere_in_view(camera):
    sample = unit(np.random.default_rng(1).normal(size=(400_000, 3)))
    assert camera.solid_angles().sum() == pytest.approx(4 * np.pi * camera.pixels(sample)[1].mean(), rel=0.015)


@pytest.mark.parametrize(
    ("camera", "model", "params"),
    [
        (CAMERAS[0], "EQUIRECTANGULAR", [400, 200]),
        (CAMERAS[2], "PINHOLE", [256, 264, 153.6, 124.8]),
        (CAMERAS[3], "OPENCV_FISHEYE", [*[120 / np.radians(100)] * 2, 160, 120, 0, 0, 0, 0]),
        (CAMERAS[4], "FULL_OPENCV", [256, 264, 153.6, 124.8, -0.2, 0.05, 0.002, -0.001, 0.01, 0.02, 0, 0]),
        (CAMERAS[5], "OPENCV_FISHEYE", [64, 64.8, 153.6, 124.8, 0.03, -0.01, 0.002, -0.0003]),
    ],
)
def test_projection_agrees_with_pycolmap_where_that_is_valid(camera, model, params):
    bearings = BEARINGS[:4000] if camera.wraps else BEARINGS[(BEARINGS[:, 2] > 0.05) & camera.pixels(BEARINGS)[1]]
    oracle = pycolmap.Camera(model=model, width=camera.width, height=camera.height, params=params)
    np.testing.assert_allclose(camera.pixels(bearings)[0], oracle.img_from_cam(bearings), atol=1e-6)


def test_fisheye_sees_behind_its_lens_plane_up_to_its_rim():
    pixels, inside = Fisheye.inscribed(200, 200, 200).pixels(bearings_at(np.radians([95.0, 101]), np.zeros(2)))
    assert inside.tolist() == [True, False]
    np.testing.assert_allclose(pixels[0], [195, 100])


def test_a_lens_that_folds_back_shows_nothing_from_beyond_the_fold():
    lens = Lens(200, 200, 1, 1, radial=(-0.2,))  # the radius is 0 again at 66°
    assert lens.pixels(bearings_at(np.radians([20.0, 64, 66]), np.zeros(3)))[1].tolist() == [True, False, False]


@pytest.mark.parametrize("lens", [CAMERAS[4], CAMERAS[7]])
def test_a_turned_lens_sees_the_turned_picture(lens):
    pixels, inside = lens.pixels(BEARINGS)
    turned = lens.turned().pixels(BEARINGS[:, [1, 0, 2]] * (-1, 1, 1))[0]
    np.testing.assert_allclose(turned[inside], np.column_stack([lens.height - pixels[:, 1], pixels[:, 0]])[inside])


def test_tangent_axes_are_rotations_at_the_poles_too():
    axes = tangent_axes(BEARINGS)
    np.testing.assert_allclose(axes[..., 2], BEARINGS, atol=1e-9)
    np.testing.assert_allclose(axes @ axes.swapaxes(1, 2) - np.eye(3), 0, atol=1e-12)
    np.testing.assert_allclose(np.linalg.det(axes), 1)


def test_sampling_is_smooth_over_the_seam_and_the_poles():
    camera = Panorama(256, 128)
    values, valid = Raster(camera, camera.grid().astype(np.float32), camera.support()).warp(BEARINGS[None])
    assert valid.all()
    assert np.abs(values[0] - BEARINGS).max() < 0.013  # half a pixel, reached at the poles
