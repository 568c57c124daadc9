"""Which of a view's matches its neighbours bear out, from what each of them matched by itself."""

from dataclasses import dataclass

import cv2
import numpy as np

from panorai_graph.compute.depth.matching import Matched
from panorai_graph.geometry.cameras import Camera
from panorai_graph.geometry.rasters import Raster, areas_of, grid_of
from panorai_graph.geometry.sphere import dot, length
from panorai_graph.geometry.types import Bools, Floats

AGREED = 0.7  # of a node's width: how far the two views' points may lie apart, as either sees the other's
LEAST_PARALLAX = 1.7  # in nodes; with less, a point is only known to be far away
OWN_CONTRAST = 0.15  # of the strongest in its patch
SPECK = 12  # nodes; smaller islands of matches are chance


@dataclass(frozen=True)
class Neighbour:
    motion: Floats  # [R t] (3, 4), from the view's axes to its own
    matched: Matched
    photo: Raster  # RGB on its nodes


@dataclass(frozen=True)
class Checked:
    """By node (H, W). What is `far` matches as well, but beyond the reach of the baselines."""

    measured: Bools
    far: Bools
    agreeing: Floats  # how many neighbours bear it out


def check(matched: Matched, photo: Raster, neighbours: list[Neighbour]) -> Checked:
    """`photo` is finer than the nodes."""
    asked, node = matched.sure & _marked(photo, matched), matched.camera.pixel_angle
    bearings, inverse = grid_of(matched.camera)[asked], matched.inverse[asked]
    agreeing, parallax = np.zeros((2, len(bearings)), np.float32)
    for neighbour in neighbours:
        other, turned, shift = neighbour.matched, bearings @ neighbour.motion[:, :3].T, neighbour.motion[:, 3]
        towards = turned + inverse[:, None] * shift
        size = length(towards)
        planes, known = Raster(other.camera, other.planes, other.sure).nearest(towards / size[:, None])
        # Inverse ranges from the neighbour, times the part of the baseline that lies across the sight, are angles.
        across = np.sqrt(np.maximum(shift @ shift - dot(turned, shift) ** 2, 0)) / size
        apart = np.abs(dot(planes, towards) - inverse)
        slack = AGREED * max(node, other.camera.pixel_angle) + 0.005 * inverse * across
        agrees = known & (apart * across < slack) & (apart < 0.06 * inverse + node / length(shift) / 2)
        agreeing += agrees
        parallax = np.maximum(parallax, agrees * inverse * across)
    counts, wide = np.zeros((2, *asked.shape), np.float32)
    counts[asked], wide[asked] = agreeing, parallax
    measured = without_specks(wide >= LEAST_PARALLAX * node, matched.inverse, matched.camera)
    distant = matched.inverse * max(length(neighbour.motion[:, 3]) for neighbour in neighbours) < LEAST_PARALLAX * node
    return Checked(
        measured, without_specks((counts > 0) & distant, np.ones_like(counts), matched.camera), counts * measured
    )


def _marked(photo: Raster, matched: Matched) -> Bools:
    """The nodes with a mark of their own. Plain paint beside an edge matches only by that edge, and takes its range."""
    size = matched.camera.width, matched.camera.height
    spread = cv2.morphologyEx(photo.values, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    own = cv2.resize(cv2.cvtColor(spread, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)
    marked: Bools = own >= OWN_CONTRAST * cv2.dilate(own, np.ones((5, 5), np.uint8))
    return marked


def without_specks(kept: Bools, inverse: Floats, camera: Camera) -> Bools:
    """Without the islands smaller than SPECK whole nodes. An island ends at a step in range of 6%."""
    logs = np.log(np.clip(inverse / np.median(inverse[kept] if kept.any() else 1), 1e-6, 1e6))
    levels, large = np.where(kept, 1000 * logs, -32768).astype(np.int16), np.zeros_like(kept)
    # Near a panorama's poles, many nodes share one patch.
    for crowd in (1, 2, 4, 8, 16, 48):
        crowded = areas_of(camera) * crowd < 1.4 * camera.pixel_angle**2
        levels = np.asarray(cv2.filterSpeckles(levels, -32768, crowd * SPECK, 60)[0], np.int16)
        large = np.where(crowded | (crowd == 1), levels > -32768, large)
    return large
