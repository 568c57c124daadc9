"""From a view's matches and its neighbours' to its range map."""

from dataclasses import replace

import cv2
import numpy as np

from panorai_graph.compute.depth.checking import Neighbour, check, without_specks
from panorai_graph.compute.depth.filling import fill
from panorai_graph.compute.depth.matching import Matched
from panorai_graph.compute.depth.mirrors import mirrored
from panorai_graph.compute.depth.rays import BOUNDING
from panorai_graph.compute.depth.sky import find_sky
from panorai_graph.compute.depth.walls import large_planes
from panorai_graph.geometry.rasters import Raster, areas_of, grid_of
from panorai_graph.geometry.sphere import dot, unit
from panorai_graph.geometry.types import Floats
from panorai_graph.store.schema import FILLED, MEASURED

CLEAR_MERIT = 10.0


def finish(matched: Matched, photo: Raster, neighbours: list[Neighbour]) -> tuple[Floats, Floats]:
    """Range and confidence (H, W) on the pixels of `photo`; both are 0 where there is no range."""
    nodes, grid = photo.resized(matched.camera), grid_of(matched.camera)
    checked = check(matched, photo, neighbours)
    measured = checked.measured
    points = grid[measured] / matched.inverse[measured, None]
    walls = large_planes(points, unit(matched.planes[measured]), areas_of(matched.camera)[measured])
    # Beyond the room's outermost planes, one neighbour's word is more often chance than a window.
    beyond = matched.inverse < 0.75 * (grid @ walls[walls[:, 3] > BOUNDING, :3].T).max(-1, initial=0)
    real = ~mirrored(matched, measured, nodes, walls[:, :3])
    measured = measured & ~(beyond & (checked.agreeing < min(2, len(neighbours))))
    checked, nodes = replace(checked, measured=measured & real), replace(nodes, support=nodes.support & real)
    filled, merits = fill(matched, checked, nodes, neighbours, walls)
    planes: Floats = np.where(checked.measured[..., None], matched.planes, filled[..., :3])
    inverse = dot(planes, grid) * ~find_sky(nodes, checked.measured, (filled[..., 3] > 1) & (merits > CLEAR_MERIT))
    confidence = np.where(
        checked.measured,
        np.interp(checked.agreeing, [1, 4], [MEASURED + 0.1, 0.95]),
        np.interp(merits, [4, 20], [FILLED + 0.01, MEASURED - 0.05]),
    ).astype(np.float32) * without_specks(inverse > 0, inverse, matched.camera)
    size = photo.camera.width, photo.camera.height
    planes, confidence = (
        np.asarray(cv2.resize(x, size, interpolation=cv2.INTER_NEAREST_EXACT), np.float32) for x in (planes, confidence)
    )
    inverse = dot(planes, grid_of(photo.camera))
    support = photo.support & (confidence > 0) & (inverse > 0)
    return support / np.where(support, inverse, 1), support * confidence
