"""Planes for what stereo cannot measure, such as plain paint, where the measured points around it bear one out."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from panorai_graph.compute.depth.checking import Checked, Neighbour
from panorai_graph.compute.depth.cubes import cube_bearings
from panorai_graph.compute.depth.matching import Matched, node_axes
from panorai_graph.compute.depth.rays import UNKNOWN, choose_planes
from panorai_graph.geometry.rasters import Raster, grid_of
from panorai_graph.geometry.sphere import unit
from panorai_graph.geometry.types import Floats

LEAP = 0.2  # radians; the most that a ray needs to know of the free space ahead


def fill(
    matched: Matched, checked: Checked, photo: Raster, neighbours: list[Neighbour], walls: Floats
) -> tuple[Floats, Floats]:
    """For the unmeasured nodes: planes with their bonus (H, W, 4), and merits (H, W); 0 where none is believed."""
    camera, grid, known = matched.camera, grid_of(matched.camera), checked.measured | checked.far
    cells = cube_bearings(round(1.2 / camera.pixel_angle), 1.0).reshape(-1, 3)
    (node, taken), colours = Raster(camera, known, known).cells(cells), photo.values.astype(np.float32)
    if not taken.any():
        return np.zeros((*known.shape, 4), np.float32), np.zeros_like(matched.inverse)
    anchors = np.dstack([grid, matched.inverse, np.zeros_like(matched.inverse), colours]).reshape(-1, 8).take(node, 0)
    tree = KDTree(cells[taken], balanced_tree=False, compact_nodes=False)
    gaps, nearest = tree.query(cells[~taken], eps=0.5, distance_upper_bound=LEAP)
    anchors[~taken, :5] = np.column_stack([anchors[taken][nearest % taken.sum(), :4], np.minimum(gaps, LEAP)])
    some = anchors[taken][::5]
    others = np.array([_seen_by(neighbour, cells, some) for neighbour in neighbours], np.float32)
    motions, holes = np.array([neighbour.motion for neighbour in neighbours]), photo.support & ~known
    return choose_planes(holes, node_axes(camera), colours, anchors, walls, others, motions)


def _seen_by(neighbour: Neighbour, cells: Floats, anchors: Floats) -> Floats:
    """A neighbour's row of `others`. The measured points give its exposure against the view's."""
    photo, other, motion = neighbour.photo, neighbour.matched, neighbour.motion
    theirs, both = photo.nearest(unit(anchors[:, :4] @ motion.T))
    gain = np.median((anchors[both, 5:] + 1) / (theirs[both] + np.float32(1)), axis=0) if both.any() else 1
    (node, inside), box = photo.cells(cells), np.ones((3, 3), np.uint8)
    least, most = (spread(photo.values, box).reshape(-1, 3).take(node, 0) * gain for spread in (cv2.erode, cv2.dilate))
    # The nearest match around a cell, so that seeing past an edge is not taken for seeing through.
    sure = np.where(cv2.erode(other.sure.view(np.uint8), box), cv2.dilate(other.inverse, box), UNKNOWN)
    return np.column_stack([least, most, sure.take(node), inside])
