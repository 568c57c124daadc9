"""Learning a concept from a few marks, as a linear probe on stored appearance features."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.special import expit

from panorai_graph.compute.objects.witness import DEPTH_SLACK
from panorai_graph.geometry.cameras import Camera
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.rasters import Raster, grid_of
from panorai_graph.geometry.sphere import unit
from panorai_graph.geometry.types import Bools, Floats

FINE = 2  # marks are read at this many places across a patch
RING = 3  # patches around a mark that show what it is not
RIDGE = 2e-3
MOST = 1500  # features kept of each kind


@dataclass(frozen=True)
class Sights:
    """Unit features (N, D) of what is the concept, and of what is known not to be."""

    positives: Floats
    negatives: Floats


def marked(features: Raster, depth: Raster, camera: Camera, box: Floats) -> tuple[Floats, Floats]:
    """Bearings on the thing in a pixel box, or at a point, and bearings around it. A box holds background too."""
    grid = grid_of(features.camera.resized(FINE * features.camera.width, FINE * features.camera.height))
    pixels, middle, half = camera.pixels(grid)[0], (box[:2] + box[2:]) / 2, (box[2:] - box[:2]) / 2
    offsets, step = pixels - middle, features.camera.pixel_angle / FINE / camera.pixel_angle
    if camera.wraps:
        offsets[..., 0] = (offsets[..., 0] + camera.width / 2) % camera.width - camera.width / 2
    lit = features.cells(grid)[1] & camera.pixels(grid)[1]
    reach = (np.abs(offsets) / np.maximum(half, 0.75 * step)).max(-1)
    inside = lit & (reach <= 1)
    if not inside.any():
        return np.empty((0, 3)), np.empty((0, 3))
    looks = unit(features.between(grid.reshape(-1, 3))).reshape(*lit.shape, -1)
    if not half.any():
        inside = _grown(inside, lit & (looks @ unit(looks[inside].mean(0)) > 0.62))
    ring = lit & ~_wider(inside, FINE // 2) & _wider(inside, RING * FINE)
    if half.any() and ring.any():
        # The middle is the thing and the ring is not; the rest of the box goes with whichever it resembles.
        core = inside & (reach <= max(0.6, reach[inside].min()))
        ranges, known = depth.nearest(grid)
        behind = known & (ranges > 1.6 * np.quantile(ranges[core & known], 0.3)) if (core & known).any() else ~lit
        for _ in range(2):
            weights, bias = fit(looks[core & ~behind], looks[ring], np.ones(ring.sum()))
            core = inside & ~behind & (looks @ weights + bias > 0) | core & (reach == reach[core & ~behind].min())
        inside = core & ~behind
    return grid[inside], grid[ring]


def _wider(flags: Bools, steps: int) -> Bools:
    wider: Bools = ndimage.maximum_filter(flags, 2 * steps + 1, mode=("nearest", "wrap"))
    return wider


def _grown(seed: Bools, alike: Bools) -> Bools:
    while ((grown := seed | (_wider(seed, 1) & alike)) != seed).any():
        seed = grown
    return seed


def carried(bearings: Floats, depth: Raster, pose: Pose, other_depth: Raster, other: Pose) -> Floats:
    """The same surface points as bearings in another view, where that one sees them."""
    ranges, known = depth.nearest(bearings)
    towards, distances = other.bearings_to(pose.centre + pose.rays(bearings[known]) * ranges[known, None])
    surface, measured = other_depth.nearest(towards)
    there: Floats = towards[measured & (np.abs(surface / distances - 1) < DEPTH_SLACK)]
    return there


def learn(sights: Sights, background: Floats) -> tuple[Floats, float]:
    """Weights and bias of the logit. `background` is unlabelled, so what looks just like the examples is left out."""
    typical = unit(sights.positives.mean(0) - background.mean(0))
    others = np.vstack([sights.negatives, background])
    known = np.arange(len(others)) < len(sights.negatives)
    shares = np.where(known, 0.5 / max(known.sum(), 1), 0.5 / (~known).sum())
    kept = known | (others @ typical < np.quantile(sights.positives @ typical, 0.3))
    return fit(sights.positives, others[kept], shares[kept], against=8.0)


def fit(positives: Floats, negatives: Floats, shares: Floats, against: float = 1.0) -> tuple[Floats, float]:
    """Ridge logistic regression by Newton's method. The negatives together weigh `against` times the positives."""
    rows = np.vstack([positives, negatives]).astype(np.float32)
    rows = np.column_stack([rows, np.full(len(rows), 3, np.float32)])  # so the bias is hardly shrunk
    truth = np.arange(len(rows)) < len(positives)
    mass = np.append(np.full(len(positives), 1 / len(positives)), against * shares / shares.sum()).astype(np.float32)
    weights, ridge = np.zeros(rows.shape[1], np.float32), RIDGE * np.eye(rows.shape[1])
    for _ in range(8):
        odds = expit(rows @ weights)
        scaled = rows * np.sqrt(mass * odds * (1 - odds))[:, None]
        weights -= np.linalg.solve(scaled.T @ scaled + ridge, rows.T @ (mass * (odds - truth)) + ridge @ weights)
    return weights[:-1], float(3 * weights[-1])
