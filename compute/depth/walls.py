"""The large planes among a view's measured points."""

import numpy as np

from panorai_graph.geometry.poses import nearest_rotation
from panorai_graph.geometry.sphere import dot, length, unit
from panorai_graph.geometry.types import Floats

ON_PLANE = 0.02  # of the range
MOST, SAMPLED, TRIED = 24, 2000, 360
LEAST_SHARE = 0.006  # of the points
SQUARE = np.cos(np.radians(5))
# Bonuses, in rays: for being large, and square or truly a surface; and for having nothing behind it too.
LARGE, OUTERMOST = 2.5, 2.0


def large_planes(points: Floats, normals: Floats, weights: Floats) -> Floats:
    """Planes q with q·x = 1 and a bonus for each (K, 4), by RANSAC over points (N, 3) drawn by weight.

    A plain wall has points only along its edges, where normals mean little, and any two edges span a false plane. So
    planes that are square to the room are tried too, and preferred.
    """
    if len(points) < 30:
        return np.empty((0, 4), np.float32)
    drawn = np.random.default_rng(0).choice(len(points), SAMPLED, p=weights / weights.sum(dtype=float))
    points, normals = points[drawn], normals[drawn]
    a, b, c = points[: 3 * TRIED].reshape(3, -1, 3)
    facing = [normals[:TRIED], unit(np.cross(b - a, c - a))]
    first = _greedy(points, normals, np.concatenate(facing), np.concatenate([a, a]), 8)
    if not len(first):
        return np.empty((0, 4), np.float32)
    axes = _room_axes(first, points, normals)
    facing += [*(np.tile(axis, (TRIED, 1)) for axis in axes), unit(np.cross(b - a, axes[0]))]
    planes = _greedy(points, normals, np.concatenate(facing), np.tile(a, (len(facing), 1)), MOST, axes)
    # The outermost points along the axes: of a bare ceiling, little more than its corners is measured.
    for axis in [*axes, *-axes]:
        reach = np.quantile(points @ axis, 0.997)
        if reach > 0 and not (length(planes * reach - axis) < 0.05).any():
            planes = np.vstack([planes, axis / reach])
    off, alike = planes @ points.T - 1, np.abs(unit(planes) @ normals.T) > 0.95
    surface = ((np.abs(off) < ON_PLANE) & alike).sum(1) / ((np.abs(off) < ON_PLANE).sum(1) + 20)
    real = np.where(np.abs(unit(planes) @ axes.T).max(1) > SQUARE, 1, np.interp(surface, [0.3, 0.7], [0, 1]))
    bonus = real * (LARGE + OUTERMOST * np.exp(-(off > 3 * ON_PLANE).mean(1) / 0.02))
    return np.column_stack([planes, bonus]).astype(np.float32)


def shell_of(points: Floats, normals: Floats) -> Floats:
    """The floor, walls and ceiling (K, 3) among points of even solid angle: wide planes with little behind them."""
    drawn = np.random.default_rng(0).permutation(len(points))[: SAMPLED // 2]
    points, normals = points[drawn], normals[drawn]
    planes = _greedy(points, normals, normals[: TRIED // 2], points[: TRIED // 2], 6)
    wide, open_ = _votes(planes, points, normals).sum(1), (planes @ points.T > 1 + 3 * ON_PLANE).sum(1)
    shell: Floats = planes[(wide > 0.025 * len(points)) & (open_ < 0.02 * len(points) + 0.25 * wide)]
    return shell


def _room_axes(planes: Floats, points: Floats, normals: Floats) -> Floats:
    """Three rows: the largest plane's normal, and the two along which most other normals lie."""
    main = unit(planes[0])
    level = unit(normals - np.outer(normals @ main, main))[np.abs(normals @ main) < 0.3][:500]
    level = level if len(level) else unit(np.cross(main, np.eye(3)[None, np.abs(main).argmin()]))
    other = level[(np.abs(2 * (level @ level.T) ** 2 - 1) > 0.99).sum(1).argmax()]
    axes = np.array([main, other, np.cross(main, other)])
    # Fitted planes are more exact than single normals.
    along = unit(planes) @ axes.T
    weights = np.sign(along) * (np.abs(along) > SQUARE) * _votes(planes, points, normals).sum(1)[:, None]
    return nearest_rotation(axes + weights.T @ unit(planes)).astype(np.float32)


def _greedy(
    points: Floats, normals: Floats, facing: Floats, through: Floats, most: int, axes: Floats | None = None
) -> Floats:
    offsets = dot(facing, through)
    apart = np.abs(offsets) > 0.05 * length(through)  # a plane through the camera holds a whole line of the picture
    planes = (facing[apart] / offsets[apart, None]).astype(np.float32)
    square = np.zeros(len(planes), bool) if axes is None else np.abs(facing[apart] @ axes.T).max(1) > 0.9999
    votes = _votes(planes, points, normals)
    totals, free = votes.sum(1), np.ones(len(points), np.float32)
    found: list[Floats] = []
    while len(found) < most and totals.max(initial=0) > LEAST_SHARE * len(points):
        best = (totals * (1 + 0.6 * square)).argmax()
        plane = planes[best]
        for _ in range(3):
            weights = _votes(plane[None], points, normals)[0] * free
            rows = points[weights > 0].astype(float) * np.sqrt(weights[weights > 0, None])
            # A pull against turning settles a fit to points on one line, and keeps a square plane nearly so.
            normal = unit(planes[best]).astype(float)
            pull = (0.02 if square[best] else 1e-4) * np.trace(rows.T @ rows) * (np.eye(3) - np.outer(normal, normal))
            plane = (
                np.linalg.lstsq(rows.T @ rows + pull, weights @ points)[0].astype(np.float32) if len(rows) else plane
            )
        found.append(plane)
        # An edge belongs to two walls, so only the points that also face the plane's way are used up.
        near = np.flatnonzero((np.abs(points @ plane - 1) < 1.5 * ON_PLANE) | (votes[best] > 0))
        spent = free[near] * np.where(np.abs(normals[near] @ unit(plane)) > 0.9, 1, 0.6).astype(np.float32)
        free[near] -= spent
        totals -= votes[:, near] @ spent
        totals[length(planes - plane) < 0.05 * length(plane)] = totals[best] = 0
    return np.array(found, np.float32).reshape(-1, 3)


def _votes(planes: Floats, points: Floats, normals: Floats) -> Floats:
    """(planes, points): 1 for a point that lies on the plane and faces its way, and less as it does not."""
    votes: Floats = np.maximum(1 - np.square(planes @ points.T - 1) / ON_PLANE**2, 0)
    votes *= np.float32(0.35) + np.float32(0.65) * (np.abs(unit(planes) @ normals.T) > 0.9)
    return votes
