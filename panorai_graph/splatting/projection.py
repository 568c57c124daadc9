"""Gaussians as one camera sees them: the splats of `blending`, and their footprints.

`ray` and `unscented` take a Gaussian's greatest density along each ray, as 3DGUT does. `jacobian` flattens it with
the Jacobian of the equidistant projection, as Fisheye-GS does. No such plane holds a whole panorama, so there each
Gaussian is flattened on the plane that touches the sphere at its own bearing, which has no seam and no pole.
"""

from dataclasses import dataclass
from math import isqrt

import numpy as np
import torch
from torch import Tensor

from panorai_graph.geometry.gaussians import FLAT, Gaussians, shading
from panorai_graph.geometry.poses import Pose
from panorai_graph.splatting.blending import FAINT
from panorai_graph.splatting.tiles import NOWHERE

BLUR = 0.3  # the variance that is added to every splat, in pixels², as in 3DGS
WIDEST = 3.0  # radians; a flattened splat with a larger radius stands for a Gaussian around the camera


def _rotation_terms() -> np.ndarray:
    """(3, 3, 16): a rotation's entries as sums of the products of its unit quaternion's."""
    terms, eye = np.zeros((3, 3, 4, 4)), np.eye(3)
    terms[..., 0, 0] = eye
    terms[..., 1:, 1:] = 2 * np.einsum("ik,jl->ijkl", eye, eye) - np.einsum("ij,kl->ijkl", eye, eye)
    terms[..., 0, 1:] = -2 * np.cross(eye[:, None], eye[None])
    return terms.reshape(3, 3, 16)


TERMS = _rotation_terms()


@dataclass(frozen=True)
class Cloud:
    """`Gaussians` as float32 tensors."""

    means: Tensor  # (3, N)
    log_scales: Tensor  # (3, N)
    quaternions: Tensor  # (4, N)
    logits: Tensor  # (N,)
    base: Tensor  # (3, N), the harmonics of degree 0
    rest: Tensor  # (K, 3, N), the others

    @classmethod
    def of(cls, gaussians: Gaussians, device: torch.device) -> "Cloud":
        *shape, harmonics = vars(gaussians).values()
        parts = (np.moveaxis(part, 0, -1) for part in (*shape, harmonics[:, 0], harmonics[:, 1:]))
        return cls(*(torch.tensor(np.ascontiguousarray(part, np.float32), device=device) for part in parts))

    def gaussians(self) -> Gaussians:
        *shape, base, rest = (np.moveaxis(part.detach().cpu().numpy(), -1, 0).copy() for part in vars(self).values())
        return Gaussians(shape[0], shape[1], shape[2], shape[3], np.concatenate([base[:, None], rest], axis=1))


@dataclass(frozen=True)
class Projected:
    splats: Tensor  # (ROWS, N)
    prints: Tensor  # (13, N), as `blending.touches` reads them once transposed
    points: Tensor  # (3, N), the centres in camera axes
    axes: Tensor  # (3, 3, N): each Gaussian's own axes, in the camera's
    deviations: Tensor  # (3, N) along those, with the blur
    cutoffs: Tensor  # (N,): how many deviations out it still shows


def axes_of(quaternions: Tensor, world_from_cam: np.ndarray) -> Tensor:
    """(3, 3, N): axis i of each Gaussian, in camera axes."""
    products = (quaternions[:, None] * (quaternions / _dot(quaternions, quaternions))).reshape(16, -1)
    terms = np.einsum("wc,wiq->icq", world_from_cam, TERMS).reshape(9, 16)
    return (quaternions.new_tensor(terms) @ products).view(3, 3, -1)


def project(
    cloud: Cloud, pose: Pose, pixel_angle: float, projection: str, charted: bool, gains: Tensor | None = None
) -> Projected:
    """`gains` (3,) multiply the colours."""
    offsets = cloud.means - cloud.means.new_tensor(pose.centre)[:, None]
    points = offsets.new_tensor(pose.world_from_cam.T.copy()) @ offsets
    squared = _dot(points, points) + 1e-24
    ranges = squared.sqrt()
    bearings, axes = points / ranges, axes_of(cloud.quaternions, pose.world_from_cam)
    deviations = torch.add((2 * cloud.log_scales).exp(), squared, alpha=BLUR * pixel_angle**2).sqrt()
    opacities, angles = cloud.logits.sigmoid(), deviations / ranges
    cutoffs = (2 * (opacities.detach() / FAINT).clamp_min(1).log()).sqrt()
    if projection == "jacobian":
        shape, prints = _flattened(bearings, axes * angles[:, None], cutoffs, charted)
    else:
        shape, prints = _along_rays(bearings, axes, angles, cutoffs)
    colours = _colours(cloud, offsets / ranges)
    splats = torch.cat([*shape, opacities[None], colours if gains is None else colours * gains[:, None], ranges[None]])
    return Projected(splats, prints, points.detach(), axes.detach(), deviations.detach(), cutoffs)


def _along_rays(bearings: Tensor, axes: Tensor, angles: Tensor, cutoffs: Tensor) -> tuple[list[Tensor], Tensor]:
    """Where a Gaussian is a unit ball, a and b lie across the line to its centre, and c along it."""
    whiten = (axes / angles[:, None]).unbind()
    centre = torch.stack([_dot(row, bearings) for row in whiten])
    k = 1 / _dot(centre, centre)
    toward = centre * k.sqrt()
    a, b, c = (_mix(weights, whiten) for weights in (*_across(toward), centre * k))
    with torch.no_grad():
        outside = 1 - k * cutoffs**2  # not positive when the camera is inside what shows of the Gaussian
        sine = cutoffs * angles.amax(0)
        chord = torch.where(sine < 1, sine * (2 / (1 + (1 - sine**2).clamp_min(0).sqrt())).sqrt(), 2)
        radius = torch.where((outside > 0) & (cutoffs > 0), chord, NOWHERE)
        prints = torch.cat([a, b, c * (cutoffs * outside.clamp_min(1e-6).rsqrt()), bearings, radius[None]])
    return [a, b, c, k[None]], prints


def _flattened(bearings: Tensor, spread: Tensor, cutoffs: Tensor, charted: bool) -> tuple[list[Tensor], Tensor]:
    """`spread` (3, 3, N) are the axes, as long as the deviations over the range."""
    if charted:
        x, y, z = bearings
        side, one, zero = (x * x + y * y + 1e-10).sqrt(), torch.ones_like(x), torch.zeros_like(x)
        stretch = torch.atan2(side, z) / side
        bend = (z - stretch) / side**2
        slopes = (
            torch.stack([stretch + bend * x * x, bend * x * y, -x]),
            torch.stack([bend * x * y, stretch + bend * y * y, -y]),
        )
        centre = torch.stack([stretch * x, stretch * y, one])
        right, down = torch.stack([one, zero, -centre[0]]), torch.stack([zero, one, -centre[1]])
        c = torch.stack([zero, zero, one])
    else:
        slopes = right, down = _across(bearings)
        c = centre = bearings
    # The covariance on the plane is that of these two rows; Gram-Schmidt whitens it without cancellation.
    first, second = ((spread * slope).sum(1) for slope in slopes)
    wide = _dot(first, first)
    lean = _dot(first, second) / wide
    upright = second - lean * first
    a, b = right * wide.rsqrt(), (down - lean * right) * _dot(upright, upright).rsqrt()
    with torch.no_grad():
        radius = cutoffs * (wide + _dot(second, second)).sqrt()
        radius = torch.where((radius < WIDEST) & (cutoffs > 0), radius, NOWHERE)
        prints = torch.cat([a, b, c * cutoffs, centre, radius[None]])
    return [a, b, c, torch.zeros_like(wide)[None]], prints


def _colours(cloud: Cloud, sights: Tensor) -> Tensor:
    colours = 0.5 + FLAT * cloud.base
    if len(cloud.rest):
        # A Gaussian should not move for its colour's sake.
        terms = torch.stack(shading(sights.detach(), isqrt(len(cloud.rest) + 1) - 1))
        colours = colours + (cloud.rest * terms[:, None]).sum(0)
    return colours.relu()


def _across(directions: Tensor) -> tuple[Tensor, Tensor]:
    """Two unit vectors (3, N) at right angles to each other and to unit `directions` (Duff and others, 2017)."""
    x, y, z = directions
    sign = torch.ones_like(z).copysign(z.detach())
    shrink = -1 / (sign + z)
    mixed, signed = x * y * shrink, sign * x
    return torch.stack([1 + signed * x * shrink, sign * mixed, -signed]), torch.stack(
        [mixed, sign + y * y * shrink, -y]
    )


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(0)


def _mix(weights: Tensor, rows: tuple[Tensor, ...]) -> Tensor:
    first, second, third = weights.unbind()
    return (first * rows[0]).addcmul(second, rows[1]).addcmul(third, rows[2])
