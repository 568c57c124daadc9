from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from splat_reference import POSE, check_rasteriser, projected, scattered, traced

from panorai_graph.geometry.cameras import Fisheye, Panorama, Pinhole
from panorai_graph.geometry.gaussians import shading
from panorai_graph.geometry.lenses import Lens
from panorai_graph.geometry.poses import Similarity
from panorai_graph.geometry.sphere import bearings_at, unit
from panorai_graph.splatting import cpu
from panorai_graph.splatting.projection import Cloud, project
from panorai_graph.splatting.rendering import blend, render

pytestmark = pytest.mark.xdist_group("splats")  # one worker compiles the kernels
CPU = torch.device("cpu")
CAMERAS = {
    "panorama": Panorama(100, 50),
    "cropped": Panorama(70, 30, left=0.7, top=0.0, across=0.6, down=0.5),
    "fisheye": Fisheye.inscribed(75, 61, 200),
    "lens": Lens(64, 64, 0.25, 0.25, projection="double_sphere", sphere=(-0.2, 0.6, 1.0), fov_deg=220),
    "pinhole": Pinhole(61, 43, 0.4, 0.57),
}


def sums_of(gaussians, camera, projection):
    seen, tiles = projected(gaussians, camera, projection)
    return tiles.joined(blend(seen, tiles, projection).numpy())


@pytest.mark.parametrize("projection", ["ray", "jacobian"])
@pytest.mark.parametrize("name", ["panorama", "fisheye", "pinhole"])
def test_sums_and_gradients_are_those_of_the_reference(name, projection):
    check_rasteriser(cpu, CAMERAS[name], projection, 200)


@pytest.mark.parametrize("name", CAMERAS)
def test_every_ray_meets_the_gaussians_on_it_behind_the_lens_and_at_the_seam_and_poles(name):
    gaussians = scattered(150, 1, degree=0)
    errors = np.abs(sums_of(gaussians, CAMERAS[name], "ray") - traced(gaussians, CAMERAS[name]))
    assert errors[..., [0, 1, 2, 4]].max() < 0.01
    assert errors.mean() < 2e-4


@pytest.mark.parametrize("projection", ["unscented", "jacobian"])
@pytest.mark.parametrize("camera", [Panorama(256, 128), Fisheye.inscribed(160, 160, 200), Pinhole(96, 64, 0.6, 0.9)])
def test_the_papers_projections_agree_with_rays_on_small_gaussians(camera, projection):
    rim = bearings_at(np.radians([93.0, -96, 99]), np.zeros(3))
    bearings = np.vstack([np.eye(3), -np.eye(3), rim, unit(np.random.default_rng(0).normal(size=(300, 3)))])
    gaussians = scattered(len(bearings), 2, size=0.04, degree=0, bearings=bearings)
    found, expected = sums_of(gaussians, camera, projection)[..., 4], sums_of(gaussians, camera, "ray")[..., 4]
    assert expected.max() > 0.8
    assert np.abs(found - expected).max() < 0.06


def test_sigma_points_cut_off_the_ends_of_a_long_gaussian_that_the_lens_bends():
    gaussians, camera = scattered(200, 3, size=0.3, degree=0), Panorama(512, 256)
    lost = sums_of(gaussians, camera, "ray")[..., 4] - sums_of(gaussians, camera, "unscented")[..., 4]
    assert lost.min() > -2e-3
    assert 0 < (lost > 2e-3).mean() < 0.02


@pytest.mark.parametrize("projection", ["ray", "jacobian"])
@pytest.mark.parametrize("name", ["panorama", "fisheye"])
def test_the_projections_gradients_are_those_of_its_values(name, projection):
    cloud = Cloud.of(scattered(12, degree=0, bearings=unit(np.random.default_rng(0).normal(size=(12, 3)))), CPU)
    parts = [part.double().requires_grad_() for part in (cloud.means, cloud.log_scales, cloud.quaternions)]

    def splats(*shape):
        moved = Cloud(*shape, cloud.logits.double(), cloud.base.double(), cloud.rest.double())
        return project(moved, POSE, 0.01, projection, name == "fisheye" and projection == "jacobian").splats

    assert torch.autograd.gradcheck(splats, parts, fast_mode=True)


def test_the_harmonics_are_orthonormal_with_the_signs_of_3dgs_files():
    camera = Panorama(200, 100)
    terms = np.stack(shading(camera.grid().reshape(-1, 3).T, 3))
    assert np.allclose(terms * camera.solid_angles().ravel() @ terms.T, np.eye(15), atol=2e-3)
    signs = np.sign(shading(unit(np.array([0.9, 0.3, 2.0])), 3))
    assert signs.tolist() == [-1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1]  # (-1) to the power of the order


def test_moved_gaussians_look_the_same_from_a_camera_that_moves_with_them():
    gaussians, camera = scattered(100, degree=3), CAMERAS["panorama"]
    motion = Similarity(7.0, Rotation.from_rotvec([1, -2, 0.5]).as_matrix(), np.array([10.0, -30, 5]))
    before = render(Cloud.of(gaussians, CPU), camera, POSE)
    after = render(Cloud.of(gaussians.moved(motion), CPU), camera, motion.poses(POSE))
    assert np.abs(before.colour.astype(int) - after.colour).max() <= 2
    assert np.allclose(7 * before.range[before.support], after.range[before.support], rtol=0.01)


def test_tiles_that_are_not_wanted_stay_empty_and_no_gaussians_draw_nothing():
    seen, tiles = projected(scattered(200), CAMERAS["panorama"], "ray")
    wanted = torch.arange(len(tiles.rays)) % 3 == 0
    assert torch.equal(blend(seen, tiles, "ray", wanted), blend(seen, tiles, "ray") * wanted[:, None])
    assert not render(Cloud.of(scattered(10)[:0], CPU), CAMERAS["fisheye"], POSE).alpha.any()


def test_threads_may_render_at_once():
    cloud = Cloud.of(scattered(200), CPU)
    with ThreadPoolExecutor(4) as pool:
        pictures = list(pool.map(lambda _: render(cloud, CAMERAS["panorama"], POSE).colour, range(8)))
    assert all(np.array_equal(picture, pictures[0]) and picture.any() for picture in pictures)
