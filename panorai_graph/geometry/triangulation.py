"""Points from many rays, for all tracks at once.

Rays come as columns: `track` (M,) numbers each ray's track, `origins` and unit `rays` are (M, 3) in world axes.
"""

from dataclasses import dataclass

import numpy as np

from panorai_graph.geometry.groups import best_by, sum_by
from panorai_graph.geometry.sphere import angle_between, dot, length, unit
from panorai_graph.geometry.types import Bools, Floats, Ints


@dataclass(frozen=True)
class Triangulation:
    points: Floats  # (T, 3)
    parallax: Floats  # (T,) radians between the inlier rays that differ most
    inlier: Bools  # (M,) all False for a track whose rays agree on no point
    error: Floats  # (M,) radians between a ray and its point; past π/2, the point is behind the camera


def intersect(track: Ints, origins: Floats, rays: Floats, weights: Floats, count: int) -> Floats:
    """Points (count, 3) with the least weighted squared distance to their rays."""
    total = np.maximum(np.bincount(track, weights, count), 1e-300)
    weights = weights / total[track]
    # Solving about the mean origin keeps millimetres when coordinates are in the millions.
    middle = sum_by(track, origins * weights[:, None], count)
    offsets = origins - middle.take(track, axis=0)
    normal = (1 + 1e-12) * np.eye(3) - sum_by(track, np.einsum("mi,mj->mij", weights[:, None] * rays, rays), count)
    right = sum_by(track, weights[:, None] * (offsets - rays * dot(rays, offsets)[:, None]), count)
    points: Floats = middle + np.linalg.solve(normal, right[..., None])[..., 0]
    return points


def triangulate(track: Ints, origins: Floats, rays: Floats, max_error: float) -> Triangulation:
    """Points that minimise the angular error of their inlier rays. A bad ray is dropped, not its track."""
    count = int(track.max(initial=-1)) + 1
    inlier = np.ones(len(track), bool)
    points, error = _refine(track, origins, rays, inlier, count)
    spoilt = (np.bincount(track, error > max_error, count) > 0)[track]
    if spoilt.any():
        ids, subset = np.unique(track[spoilt], return_inverse=True)
        agreed = _consensus(subset, origins[spoilt], rays[spoilt], max_error, len(ids))
        points[ids], error[spoilt] = _refine(subset, origins[spoilt], rays[spoilt], agreed, len(ids))
        inlier[spoilt] = agreed & (error[spoilt] <= max_error)
    inlier &= (np.bincount(track, inlier, count) >= 2)[track]
    return Triangulation(points, parallax(track[inlier], rays[inlier], count), inlier, error)


def parallax(track: Ints, rays: Floats, count: int) -> Floats:
    """The widest angle (count,) between a track's lines of sight, by two farthest-point sweeps.

    Opposite rays lie on one line and fix no point, so they count as parallel.
    """
    widest = np.zeros(count)
    reference = rays[best_by(track, np.zeros(len(track)), count)[track]]
    for _ in range(2):
        alike = np.abs(dot(rays, reference))
        farthest = best_by(track, -alike, count)[track]
        widest[track], reference = np.arccos(np.minimum(alike[farthest], 1)), rays.take(farthest, axis=0)
    return widest


def condition(track: Ints, rays: Floats, count: int) -> Floats:
    """Condition numbers (count,) of Σ (I - d dᵀ), the matrix that intersecting a track's rays inverts."""
    spreads = np.linalg.eigvalsh(sum_by(track, np.eye(3) - rays[:, :, None] * rays[:, None, :], count))
    numbers: Floats = spreads[:, 2] / np.maximum(spreads[:, 0], 1e-16)
    return numbers


def epipolar_errors(baseline: Floats, rays_a: Floats, rays_b: Floats) -> Floats:
    """Roughly, the angle by which pairs of rays miss meeting ahead of both cameras. `baseline` leads from a to b."""
    along = unit(baseline)
    off_a, off_b = angle_between(rays_a, along), angle_between(rays_b, along)
    twist = angle_between(unit(np.cross(along, rays_a)), unit(np.cross(along, rays_b)))
    errors: Floats = np.hypot(twist * np.minimum(np.sin(off_a), np.sin(off_b)), np.maximum(off_a - off_b, 0))
    return errors


def _errors(points: Floats, origins: Floats, rays: Floats) -> Floats:
    return angle_between(unit(points - origins), rays)


def _refine(track: Ints, origins: Floats, rays: Floats, use: Bools, count: int) -> tuple[Floats, Floats]:
    """Weighting each ray by 1/range² turns its distance into an angle."""
    points = intersect(track, origins, rays, use.astype(float), count)
    for _ in range(2):
        ranges = length(points.take(track, axis=0) - origins)
        floor = 1e-3 * np.bincount(track, ranges, count)[track] + 1e-100
        points = intersect(track, origins, rays, use / np.maximum(ranges, floor) ** 2, count)
    return points, _errors(points[track], origins, rays)


def _consensus(track: Ints, origins: Floats, rays: Floats, max_error: float, count: int) -> Bools:
    """The rays that agree with the best of up to 12 two-ray guesses a track."""
    order = np.argsort(track, kind="stable")
    sizes = np.bincount(track, minlength=count)
    starts = np.cumsum(sizes) - sizes
    best, agreed = np.full(count, np.inf), np.zeros(len(track), bool)
    both = np.tile(np.arange(count), 2)
    for guess in range(12):
        first = guess * np.maximum(sizes // 12, 1) % sizes
        second = (first + np.maximum(sizes // (2 + guess // 4), 1)) % sizes
        pair = order[np.concatenate([starts + first, starts + second])]
        points = intersect(both, origins[pair], rays[pair], np.ones(2 * count), count)
        error = _errors(points[track], origins, rays)
        cost = np.bincount(track, np.minimum(error, max_error), count)
        better = cost < best
        best[better] = cost[better]
        agreed = np.where(better[track], error <= max_error, agreed)
    return agreed
