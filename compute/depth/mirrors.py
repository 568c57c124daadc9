"""Mirrors. Every view agrees on the room behind one, so only its likeness to the real room gives it away."""

import cv2
import numpy as np

from panorai_graph.compute.depth.matching import Matched
from panorai_graph.geometry.rasters import Raster, grid_of
from panorai_graph.geometry.sphere import length, unit
from panorai_graph.geometry.types import Bools, Floats

LEAST_NODES = 60  # that repeat the real room
LEAST_SHARE = 0.3  # of the nodes behind the plane that can be compared
WINDOW = (7, 7)


def mirrored(matched: Matched, measured: Bools, photo: Raster, walls: Floats) -> Bools:
    """The patches behind a large plane whose points, reflected in it, fall on measured points that look the same."""
    found, inverse = np.zeros_like(measured), matched.inverse
    points, normals = grid_of(matched.camera)[measured] / inverse[measured, None], unit(matched.planes[measured])
    grey = cv2.GaussianBlur(cv2.cvtColor(photo.values, cv2.COLOR_RGB2GRAY).astype(np.float32), (0, 0), 1)
    nodes, real = np.flatnonzero(measured), Raster(matched.camera, np.dstack([inverse, grey]), measured)
    for wall in walls:
        beyond = points @ wall - 1
        # A surface square to the plane, as a floor is, can be its own reflection.
        rows = np.flatnonzero((beyond > 0.1) & (np.abs(normals @ unit(wall)) > 0.4))[::8]
        if _landing(real, points[rows], wall)[1].sum() * 8 < LEAST_NODES:
            continue
        rows = np.flatnonzero(beyond > 0.1)
        theirs, landed, seen = _landing(real, points[rows], wall)
        upright = np.abs(normals[rows] @ unit(wall)) > 0.4
        layers = np.zeros((4, measured.size), np.float32)
        layers[:, nodes[rows]] = theirs, landed & upright, seen & upright, np.ones(len(rows))
        image, landing, asked, behind = layers.reshape(4, *measured.shape)
        alike = landing * (_correlation(grey, image, landing) > 0.75)
        count, patch = cv2.connectedComponents(cv2.dilate(behind.astype(np.uint8), np.ones((5, 5), np.uint8)))
        repeats, compared = (np.bincount(patch.ravel(), flags.ravel(), count) for flags in (alike, asked))
        for label in np.flatnonzero((repeats >= LEAST_NODES) & (repeats >= LEAST_SHARE * compared)):
            found |= cv2.morphologyEx((patch == label).view(np.uint8), cv2.MORPH_CLOSE, np.ones((15, 15), np.uint8)) > 0
    return found


def _landing(real: Raster, points: Floats, wall: Floats) -> tuple[Floats, Bools, Bools]:
    """Of the points' reflections: the grey there, whether a surface is there, and whether the view could tell."""
    reflected = points - np.outer(2 * (points @ wall - 1) / (wall @ wall), wall)
    values, known = real.nearest(unit(reflected))
    ratio = values[:, 0] * length(reflected)
    return values[:, 1], known & (np.abs(ratio - 1) < 0.06), known & (ratio < 1.06)


def _correlation(a: Floats, b: Floats, weights: Floats) -> Floats:
    """Over a window around each node; 0 where less than half of it has weight."""
    total = cv2.blur(weights, WINDOW)
    ma, mb, aa, bb, ab = (cv2.blur(weights * x, WINDOW) / np.maximum(total, 1e-6) for x in (a, b, a * a, b * b, a * b))
    scores: Floats = (total > 0.5) * (ab - ma * mb) / np.sqrt(np.abs((aa - ma * ma + 1) * (bb - mb * mb + 1)) + 1e-6)
    return scores
