"""A view as a witness: what it scores in a direction, and whether it can see a point."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from panorai_graph.geometry.cameras import Panorama
from panorai_graph.geometry.groups import max_by
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.types import Bools, Floats, Ints
from panorai_graph.geometry.windows import sample_windows

DEPTH_SLACK = 0.06  # of the range: a surface this much nearer is still the point's own
SPARSE_SLACK = 0.15  # the same for neighbouring tracks, which may lie further along a slanted surface
SPARSE_REACH = np.radians(10)  # tracks further from a direction say nothing about it
SPARSE_GRID = Panorama(256, 128)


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
    taught: list[int]  # the concepts whose scores come from a probe
    features: Callable[[], Raster] | None  # its appearance, which is large and so read on use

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
    def layers(self) -> Floats:
        """The scores as (concepts, H, W)."""
        return np.ascontiguousarray(self.scores.values.transpose(2, 0, 1))

    @cached_property
    def areas(self) -> Floats:
        """Steradians of a score pixel in each row."""
        camera = self.scores.camera
        areas: Floats = -np.diff(np.cos(np.linspace(0, np.pi, camera.height + 1))) * 2 * np.pi / camera.width
        return areas

    @cached_property
    def masses(self) -> Floats:
        """Each concept's score summed over the sphere, and last the supported solid angle."""
        return np.append(self.layers.sum(2), [self.scores.support.sum(1)], axis=0) @ self.areas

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
        if unknown.any():
            (nearest, typical), known = (part.T for part in self._surfaces.nearest(bearings[unknown]))
            clear[unknown] = known & (nearest >= ranges[unknown] * (1 - SPARSE_SLACK))
            hidden[unknown] = known & (typical < ranges[unknown] * (1 - SPARSE_SLACK))
        return Sight(bearings, ranges, clear, hidden)

    def components(self, concept: int, level: float) -> Raster:
        """Labels of the connected regions that score at least `level`, joined over the seam; 0 elsewhere.

        Unsupported pixels score 0, so they belong to none.
        """
        count, labels = cv2.connectedComponents((self.layers[concept] >= level).view(np.uint8))
        if len(joins := _touching(labels[:, 0], labels[:, -1])):
            root = np.arange(count, dtype=labels.dtype)
            for left, right in set(map(tuple, joins.tolist())):
                root[root == max(root[left], root[right])] = min(root[left], root[right])
            labels = root.take(labels)
        return Raster(self.scores.camera, labels, self.scores.support)

    @cached_property
    def _surfaces(self) -> Raster:
        """Around each direction, the least range of the observed tracks, and their median."""
        grid, pad = SPARSE_GRID, SPARSE_GRID.width // 16
        cells = Raster(grid, np.empty(0), grid.support()).cells(self.bearings)[0]
        ranges = -max_by(cells, -self.ranges, grid.width * grid.height, -np.inf).astype(np.float32)
        ranges = np.pad(ranges.reshape(grid.height, -1), ((0, 0), (pad, pad)), mode="wrap")
        empty = np.isinf(ranges)
        distance, owner = cv2.distanceTransformWithLabels(
            empty.view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
        )
        filled = np.append(np.float32(0), ranges[~empty])[owner.astype(np.intp)]
        values = np.dstack([cv2.erode(filled, np.ones((5, 5), np.uint8)), cv2.medianBlur(filled, 5)])
        return Raster(grid, values[:, pad:-pad].copy(), distance[:, pad:-pad] * grid.pixel_angle < SPARSE_REACH)


def _touching(left: Ints, right: Ints) -> Ints:
    """Pairs of labels that meet between two columns, diagonally too."""
    pairs = np.stack(
        [np.concatenate([left, left[1:], left[:-1]]), np.concatenate([right, right[:-1], right[1:]])], axis=1
    )
    meeting: Ints = pairs[pairs.all(1)]
    return meeting
