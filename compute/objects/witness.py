"""A view as a witness: what it scores in a direction, and whether it can see a point."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.types import Bools, Floats, Ints
from panorai_graph.geometry.windows import sample_windows

DEPTH_SLACK = 0.06  # of the range: a surface this much nearer is still the point's own
SPARSE_SLACK = 0.15  # the same for neighbouring tracks, which may lie further along a slanted surface
SPARSE_REACH = np.radians(10)  # tracks further from a direction say nothing about it
SPARSE_NEIGHBOURS = 4


@dataclass(frozen=True)
class Sight:
    """Points as one view has them. One that is neither `clear` nor `hidden` is unknown."""

    bearings: Floats
    ranges: Floats
    clear: Bools
    hidden: Bools


@dataclass(frozen=True)
class Box:
    """From an outside detector, as a window."""

    concept: int
    window: Floats
    score: float
    encoder: str | None
    embedding: list[float] | None


@dataclass(frozen=True)
class Classes:
    """A classifier's best classes and their scores, side by side in `raster` (H, W, 2 K)."""

    encoder: str
    count: int
    raster: Raster

    def describe(self, bearings: Floats) -> Floats:
        """An embedding of some directions: the root of their mean class distribution."""
        classes, scores = np.split(self.raster.nearest(bearings)[0], 2, axis=-1)
        return np.sqrt(np.bincount(classes.ravel(), scores.ravel(), self.count))


@dataclass(frozen=True)
class Witness:
    pose: Pose
    scores: Raster  # a full panorama (H, W, concepts); NaN for a concept that its CAM cannot speak of
    depth: Raster | None  # in the frame's unit
    bearings: Floats  # of the tracks that it observes
    ranges: Floats
    boxes: list[Box]  # they are painted into `scores` too
    classes: Classes | None

    def utility(self, windows: Floats, concepts: Ints) -> Floats:
        """For each window (N, 2): its share of its concept's score over the view, and its share of the view."""
        bearings, areas = sample_windows(windows, 12)
        values, valid = self.scores.nearest(bearings)
        inside = np.stack(
            [(values[np.arange(len(windows)), :, concepts] * areas).sum(1), (valid * areas).sum(1)], axis=1
        )
        totals = np.stack([self.masses[concepts], np.full(len(windows), self.masses[-1])], axis=1)
        shares: Floats = np.minimum(inside / np.where(totals > 0, totals, np.nan), 1)
        return shares

    @cached_property
    def areas(self) -> Floats:
        """Steradians of a score pixel in each row."""
        camera = self.scores.camera
        areas: Floats = -np.diff(np.cos(np.linspace(0, np.pi, camera.height + 1))) * 2 * np.pi / camera.width
        return areas

    @cached_property
    def masses(self) -> Floats:
        """Each concept's score summed over the sphere, and last the supported solid angle."""
        values = self.scores.values
        by_column = self.areas.astype(np.float32) @ values.reshape(len(values), -1)
        return np.append(by_column.reshape(values.shape[1:]).sum(0), self.areas @ self.scores.support.sum(1))

    def score(self, bearings: Floats) -> Floats:
        """Scores (N, concepts); NaN where there is no evidence."""
        values, valid = self.scores.nearest(bearings)
        return np.where(valid[..., None], values, np.nan)

    def look(self, points: Floats) -> Sight:
        """Line of sight by depth where there is some, and elsewhere by the tracks around each direction."""
        bearings, ranges = self.pose.bearings_to(points)
        clear, hidden, unknown = np.zeros(len(points), bool), np.zeros(len(points), bool), np.ones(len(points), bool)
        if self.depth:
            surface, known = self.depth.nearest(bearings)
            hidden = known & (surface < ranges * (1 - DEPTH_SLACK))
            clear, unknown = known & ~hidden, ~known
        if unknown.any() and len(self.ranges):
            near = self._directions.query(bearings[unknown], SPARSE_NEIGHBOURS, distance_upper_bound=SPARSE_REACH)[1]
            found = near < len(self.ranges)
            nearer = np.append(self.ranges, np.inf)[near] < ranges[unknown, None] * (1 - SPARSE_SLACK)
            clear[unknown] = (found.sum(1) >= 2) & ~nearer.any(1)
            hidden[unknown] = nearer[:, 0] & (2 * nearer.sum(1) > found.sum(1))
        return Sight(bearings, ranges, clear, hidden)

    def components(self, concept: int, level: float) -> Raster:
        """Labels of the connected regions that score at least `level`, joined over the seam; 0 elsewhere.

        Unsupported pixels score 0, so they belong to none.
        """
        count, labels = cv2.connectedComponents((self.scores.values[..., concept] >= level).view(np.uint8))
        joins = _touching(labels[:, 0], labels[:, -1])
        if len(joins):
            graph = coo_array((np.ones(len(joins), bool), tuple(joins.T)), shape=(count, count))
            labels = connected_components(graph, directed=False)[1][labels]
        return Raster(self.scores.camera, labels, self.scores.support)

    @cached_property
    def _directions(self) -> KDTree:
        return KDTree(self.bearings)


def _touching(left: Ints, right: Ints) -> Ints:
    """Pairs of labels that meet between two columns, diagonally too."""
    pairs = np.stack(
        [np.concatenate([left, left[1:], left[:-1]]), np.concatenate([right, right[:-1], right[1:]])], axis=1
    )
    meeting: Ints = pairs[pairs.all(1)]
    return meeting
