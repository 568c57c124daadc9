"""Fitting what a network guessed from one photo to the points that the view is known to see."""

from collections.abc import Mapping

import numpy as np

from panorai_graph.geometry.cameras import Camera
from panorai_graph.geometry.rasters import Raster, grid_of
from panorai_graph.geometry.sphere import length, unit
from panorai_graph.geometry.types import Array, Floats
from panorai_graph.geometry.windows import Window

FACES = [Window(lon, lat, 110, 110) for lon, lat in [(0, 0), (90, 0), (180, 0), (-90, 0), (0, 90), (0, -90)]]
LEAST_POINTS = 8
BEYOND = 3.0  # times the farthest known point; past it, a guess is sky or a fit's extrapolation


def aligned(
    arrays: Mapping[str, Array], camera: Camera, photo: Raster, tracks: Floats | None, dense: Floats
) -> tuple[Floats, float | None] | None:
    """Range on the photo's pixels (0 for none), and its median relative error at the tracks. None if nothing fixes it.

    `tracks` and `dense` are points (N, 3) in camera axes. Without tracks, the network's own scale stands.
    """
    points, grid = dense if tracks is None else np.concatenate([tracks, dense]), grid_of(photo.camera)
    if "faces" in arrays:
        inverse = _blended(arrays["faces"], bool(arrays["metric"]), grid, points)
    else:
        ranges, support = (arrays[name].reshape(camera.height, camera.width) for name in ("range", "support"))
        guess = Raster(camera, support / np.where(support, ranges, 1), support)
        (inverse, valid), (at, known) = guess.warp(grid), guess.nearest(unit(points))
        share = Raster(camera, guess.support.astype(np.float32), guess.support).warp(grid)[0]
        inverse = valid * inverse / np.maximum(share, 1e-6)
        inverse /= np.median(at[known] * length(points[known])) if known.any() else 1
    support = photo.support & (inverse > (1 / (BEYOND * length(points).max()) if len(points) else 0))
    if not support.any():
        return None
    ranges = (support / np.where(support, inverse, 1)).astype(np.float32)
    if tracks is None:
        return ranges, None
    found, known = Raster(photo.camera, ranges, support).nearest(unit(tracks))
    if known.sum() < LEAST_POINTS:
        return None
    return ranges, float(np.median(np.abs(found[known] / length(tracks[known]) - 1)))


def _blended(faces: Floats, metric: bool, grid: Floats, points: Floats) -> Floats:
    """Inverse range from each face's inverse z, which is known only up to a scale and a shift of its own.

    The faces with most points go first. One with too few is fitted to its overlap with those before it.
    """
    total, weights = np.zeros((2, *grid.shape[:2]), np.float32)
    pairs = sorted(zip(FACES, faces, strict=True), key=lambda pair: -pair[0].contains(unit(points)).sum())
    for window, values in pairs:
        face = Raster(window.camera(*values.shape[::-1]), np.nan_to_num(values.astype(np.float32)), np.isfinite(values))
        local, own = grid @ window.cam_from_window.astype(np.float32), points @ window.cam_from_window
        (guess, inside), (at, known) = face.warp(local), face.nearest(unit(own))
        x, y = at[known], 1 / own[known, 2]
        if len(x) < 4 * LEAST_POINTS and (overlap := np.flatnonzero(inside & (weights > 0.01))[::37]).size:
            x = np.append(x, guess.take(overlap))
            y = np.append(y, total.take(overlap) / weights.take(overlap) / local[..., 2].take(overlap))
        if len(x) < LEAST_POINTS and not (metric and not len(points)):
            continue
        scale, shift = _line(x, y) if len(x) >= LEAST_POINTS else (1.0, 0.0)
        reach = (
            np.abs(local[..., :2]).max(-1) / np.maximum(local[..., 2], 1e-6) / np.tan(np.radians(window.hfov_deg / 2))
        )
        weight = inside * np.maximum(1 - reach, 0) ** 2
        total += weight * (scale * guess + shift) * local[..., 2]
        weights += weight
    inverse: Floats = total / np.maximum(weights, 1e-30)
    return inverse


def _line(x: Floats, y: Floats) -> tuple[float, float]:
    """y ≈ scale · x + shift, by reweighting towards Cauchy's loss on the relative error."""
    size = max(np.abs(x).mean(), 1e-30)
    rows, weights = np.column_stack([x / size, np.ones(len(x))]) / y[:, None], y / (y + np.median(y))
    for _ in range(12):
        line = np.linalg.lstsq(rows * weights[:, None], weights)[0]
        errors = np.abs(rows @ line - 1)
        weights = 1 / np.hypot(1, errors / (1.5 * np.median(errors) + 1e-6)) * y / (y + np.median(y))
    return float(line[0] / size), float(line[1])
