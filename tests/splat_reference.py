"""The plain references for splatting: every Gaussian at every pixel, in float64, with autograd. And test scenes."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from panorai_graph.geometry.gaussians import Gaussians
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.sphere import unit
from panorai_graph.splatting.blending import DARK, FAINT, SOLID
from panorai_graph.splatting.projection import BLUR, Cloud, project
from panorai_graph.splatting.tiles import tiles_of

POSE = Pose(np.array([0.3, -0.2, 0.1]), Rotation.from_rotvec([0.4, -1.1, 0.7]).as_matrix())


def scattered(count, seed=0, *, size=0.25, degree=1, bearings=None):
    """All round POSE, the first ones on its poles, its seam and its axis. Some are needles, and some are opaque."""
    rng = np.random.default_rng(seed)
    if bearings is None:
        bearings = np.vstack([np.eye(3), -np.eye(3), unit(rng.normal(size=(count - 6, 3)))])
    means = POSE.centre + POSE.rays(bearings) * rng.uniform(2, 5, (count, 1))
    log_scales = np.log(size) + rng.uniform(-2.5, 0.5, (count, 3))
    harmonics = rng.normal(0, 0.4, (count, (degree + 1) ** 2, 3))
    return Gaussians(means, log_scales, rng.normal(size=(count, 4)), rng.normal(1, 3, count), harmonics)


def projected(gaussians, camera, projection, device="cpu"):
    tiles = tiles_of(camera, projection, torch.device(device))
    cloud = Cloud.of(gaussians, torch.device(device))
    return project(cloud, POSE, camera.pixel_angle, projection, tiles.charted), tiles


def composite(squares, opacities, colours, ranges, centres):
    """Sums (5, ...) from each Gaussian's squared distance and range (N, ...) at each pixel, nearest centre first."""
    light, sums = torch.ones_like(squares[0]), 0
    for n in centres.argsort().tolist():
        alpha = (opacities[n] * torch.exp(-squares[n] / 2)).clamp_max(SOLID)
        alpha = alpha * ((alpha >= FAINT) & (ranges[n] > 0) & (light >= DARK))
        sums = sums + alpha * light * torch.stack([*(c.expand_as(light) for c in colours[:, n]), ranges[n], light**0])
        light = light * (1 - alpha)
    return sums


def blended(splats, rays):
    """What a rasteriser must give for splats (ROWS, N) and rays (T, 3, PIXELS)."""
    splats = splats.double()
    a, b, c = torch.einsum("vin,tip->vntp", splats[:9].view(3, 3, -1), rays.double())
    d = splats[9, :, None, None] * (a * a + b * b) + c * c + 1e-12
    return composite((a * a + b * b) / d, splats[10], splats[11:14], splats[14, :, None, None] * c / d, splats[14])


def traced(gaussians, camera):
    """Sums (H, W, 5) of Gaussians of degree 0 from POSE, each at the point of every ray where it is densest."""
    offsets, rays = gaussians.means - POSE.centre, POSE.rays(camera.grid())
    centres = np.linalg.norm(offsets, axis=1)
    axes = Rotation.from_quat(gaussians.quaternions, scalar_first=True).as_matrix()
    variances = np.exp(2 * gaussians.log_scales) + BLUR * (camera.pixel_angle * centres[:, None]) ** 2
    precision = np.einsum("nik,nk,njk->nij", axes, 1 / variances, axes)
    towards = np.einsum("nij,nj,hwi->nhw", precision, offsets, rays, optimize=True)
    ranges = towards / np.einsum("nij,hwi,hwj->nhw", precision, rays, rays, optimize=True)
    squares = np.einsum("ni,nij,nj->n", offsets, precision, offsets)[:, None, None] - towards * ranges
    colours = np.maximum(0.5 + gaussians.harmonics[:, 0].T / np.sqrt(4 * np.pi), 0)
    sums = composite(*map(torch.tensor, (squares, gaussians.opacities, colours, ranges, centres)))
    return sums.permute(1, 2, 0).numpy() * camera.support()[..., None]


def check_rasteriser(backend, camera, projection, count, device="cpu"):
    """Its lists, its sums and its gradients against the reference."""
    seen, tiles = projected(scattered(count), camera, projection, device)
    shown = seen.prints[12] > 0
    splats, prints = seen.splats[:, shown].contiguous(), seen.prints[:, shown].contiguous()
    starts, members = backend.assign(prints, splats[-1], tiles.levels)
    assert 0 < len(members) < 0.5 * count * len(tiles.rays)
    sums = backend.forward(splats, starts, members, tiles.rays)
    plain = splats.double().requires_grad_()
    expected = blended(plain, tiles.rays)
    # Where an alpha is within rounding of a limit, the two may fall on either side of it.
    alike = ((sums - expected).abs() <= 5e-4 * (1 + expected.abs())).all(0)
    assert alike.double().mean().item() > 0.995
    assert (sums - expected)[[0, 1, 2, 4]].abs().max() < 0.01
    assert expected[4].max() > 0.99
    wanted = torch.randn(sums.shape, generator=torch.Generator().manual_seed(0)).to(device) * alike
    gradient = backend.backward(splats, starts, members, tiles.rays, sums, wanted)
    (expected * wanted).sum().backward()
    errors = (gradient - plain.grad).norm(dim=1) / plain.grad.norm(dim=1)
    assert errors.max() < 0.02, errors
