"""The parts of a training, each against a plain statement of what it should do."""

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree
from splat_reference import POSE, scattered

from panorai_graph.compute.splats import densifying
from panorai_graph.compute.splats.losses import KNEE, Target, loss_of
from panorai_graph.compute.splats.model import LOGIT, SCALES, Model
from panorai_graph.compute.splats.scoring import psnr, ssim
from panorai_graph.compute.splats.seeding import Seeds, gaussians_on, thinned
from panorai_graph.geometry.cameras import Panorama, Pinhole
from panorai_graph.geometry.poses import rotation_from_quaternion
from panorai_graph.geometry.rasters import Raster
from panorai_graph.splatting.rendering import render

pytestmark = pytest.mark.xdist_group("splats")
CPU = torch.device("cpu")


def generator():
    return torch.Generator().manual_seed(0)


def test_the_loss_and_its_gradient_are_those_of_autograd_and_masked_pixels_have_none():
    def draw(*shape, random=generator()):  # noqa: B008
        return torch.rand(shape, generator=random, dtype=torch.float64)

    sums, photo, behind = draw(5, 7, 64).requires_grad_(), draw(3, 7, 64), draw(3)
    weights, nearness = draw(7, 64) * (draw(7, 64) > 0.3), draw(7, 64) * (draw(7, 64) > 0.5)
    loss, gradient = loss_of(sums.detach(), Target(photo, weights, nearness), behind, 0.2, 0.5)

    picture = torch.where(weights > 0, sums[:3] + behind[:, None, None] * (1 - sums[4]), photo)
    x, y = picture.mean(2), photo.mean(2)
    covariance = ((picture - x[..., None]) * (photo - y[..., None])).mean(2)
    alike = (2 * x * y + 1e-4) / (x * x + y * y + 1e-4) * (2 * covariance + 9e-4)
    alike = alike / (picture.var(2, correction=0) + photo.var(2, correction=0) + 9e-4)
    apart = KNEE * torch.log1p((sums[3] * nearness - sums[4]).abs() / KNEE) * (nearness > 0)
    each = 0.8 * (picture - photo).abs().mean(0) + 0.2 * (1 - alike).mean(0)[:, None] + 0.5 * apart
    (expected := (weights * each).sum()).backward()
    assert torch.allclose(loss, expected)
    assert torch.allclose(gradient, sums.grad)
    assert not gradient[:, weights == 0].any()


def test_drawing_polar_tiles_less_often_leaves_their_mean_weight():
    weights = torch.linspace(0.05, 1, 50)[:, None].expand(-1, 64)
    target, random = Target(weights, weights, None), generator()
    drawn = torch.stack([target.sampled(random).weights[:, 0] for _ in range(2000)])
    assert torch.allclose(drawn.mean(0), weights[:, 0], atol=0.04)
    assert (drawn > 0).float().mean() < 0.7


def test_scores_are_the_usual_ones_and_ignore_what_is_masked():
    rng = np.random.default_rng(0)
    photo = rng.integers(40, 200, (40, 80, 3), np.uint8)
    picture, support = (photo + rng.integers(0, 30, photo.shape)).astype(np.uint8), np.zeros((40, 80), bool)
    assert psnr(photo + 5, Raster(Panorama(80, 40), photo, ~support)) == pytest.approx(20 * np.log10(255 / 5))

    x, y = picture / 255, photo / 255

    def mean(values):  # cut at 11 pixels, and over what lies in the picture
        sums = [gaussian_filter(v, (1.5, 1.5, 0), mode=["constant", "wrap", "wrap"], radius=5) for v in (values, x**0)]
        return sums[0] / sums[1]

    spread = mean(x * x) - mean(x) ** 2 + mean(y * y) - mean(y) ** 2
    expected = (2 * mean(x) * mean(y) + 1e-4) / (mean(x) ** 2 + mean(y) ** 2 + 1e-4)
    expected *= (2 * (mean(x * y) - mean(x) * mean(y)) + 9e-4) / (spread + 9e-4)
    assert ssim(picture, Raster(Panorama(80, 40), photo, ~support)) == pytest.approx(expected.mean())

    support[:25] = True
    truth, spoilt = Raster(Pinhole(80, 40, 1, 2), photo, support), picture * support[..., None]
    assert (psnr(spoilt, truth), ssim(spoilt, truth)) == (psnr(picture, truth), ssim(picture, truth))


def model_of(count):
    gaussians = scattered(count, size=0.15)
    return Model.of(gaussians, np.linalg.norm(gaussians.means - POSE.centre, axis=1), CPU)


def test_relocation_revives_the_dead_fills_the_count_and_keeps_the_picture():
    model, camera = model_of(300), Panorama(256, 128)
    model.values[LOGIT, :60] = -9
    before = render(model.cloud(), camera, POSE).alpha
    densifying.relocate(model, 400, torch.ones(300), generator())
    assert len(model) == 400
    assert model.values[LOGIT].sigmoid().min() > densifying.DEAD
    after = render(model.cloud(), camera, POSE).alpha
    assert after.sum() == pytest.approx(before.sum(), rel=0.1)
    assert np.abs(after - before).sum() < 0.3 * before.sum()


def test_only_strained_gaussians_are_cloned_or_split_within_the_budget():
    model = model_of(100)
    model.values[LOGIT], model.values[SCALES] = 0, torch.where(torch.arange(100) < 50, -6.0, -1.0)
    model.values[LOGIT, 99] = -9
    strain = torch.zeros(100)
    strain[[0, 1, 60, 61, 62, 99]] = torch.tensor([1, 1, 1, 1, 0.5, 1])
    densifying.clone_and_split(model, 103, strain, generator())
    sizes, counts = model.values[SCALES][0].round(decimals=2).unique(return_counts=True)
    assert sizes.tolist() == pytest.approx([-6, -1.47, -1])
    assert counts.tolist() == [52, 4, 47]


def test_seeds_are_thinned_to_the_count_finer_near_the_cameras_and_lie_flat():
    rng, centres = np.random.default_rng(0), np.array([[5e5, 4e6, 101.5]])
    points = centres + np.column_stack([rng.uniform(-8, 8, (40_000, 2)), np.full(40_000, -1.5)])
    seeds = Seeds(points, np.zeros((40_000, 3), np.uint8), np.zeros(40_000, int), np.ones(40_000))
    kept = thinned(seeds, centres, 2000, rng)
    gaps, ranges = KDTree(kept.points).query(kept.points, 2)[0][:, 1], np.linalg.norm(kept.points - centres, axis=1)
    assert len(kept) == 2000
    assert np.median(gaps[ranges > 7]) > 2 * np.median(gaps[ranges < 2.5])
    gaussians = gaussians_on(kept, centres, np.zeros((1, 3)))
    thinnest = rotation_from_quaternion(gaussians.quaternions)[np.arange(2000), :, gaussians.log_scales.argmin(1)]
    assert np.abs(thinnest[:, 2]).min() > 0.999
