"""Regions: the CAM components and detector boxes of one view, found without looking at any other."""

from dataclasses import dataclass

import numpy as np

from panorai_graph.compute.objects.evidence import Evidence
from panorai_graph.compute.objects.witness import Witness
from panorai_graph.geometry.groups import max_by, split_by
from panorai_graph.geometry.rasters import grid_of
from panorai_graph.geometry.sphere import unit
from panorai_graph.geometry.types import Array, Bools, Floats, Ints
from panorai_graph.geometry.windows import centres_of, depth_in, sample_windows, windows_around
from panorai_graph.settings import Anchors

SIDE = 6
SAMPLES = SIDE * SIDE  # directions that stand for a region


@dataclass(frozen=True)
class Regions:
    """Columns, sorted by view."""

    view: Ints
    concept: Ints
    score: Floats
    supplied: Bools
    window: Floats  # (R, 4)
    samples: Floats  # (R, SAMPLES, 3) bearings
    areas: Floats  # (R, SAMPLES) steradians
    ranges: Floats  # (R, SAMPLES) from depth; NaN without
    range: Floats  # (R,) typical, from depth or else from its tracks; NaN without either
    centre: Floats  # (R, 3) in the world, at that range
    tracks: Array  # of arrays: those that its view observes inside it
    encoder: Array  # of names, or None
    embedding: Array  # of unit vectors, or None

    def __len__(self) -> int:
        return len(self.view)

    def ids(self, views: list[str]) -> list[str]:
        number = np.arange(len(self)) - np.searchsorted(self.view, self.view) + 1
        return [f"{views[view]}#{n}" for view, n in zip(self.view.tolist(), number.tolist(), strict=True)]

    @property
    def radius(self) -> Floats:
        """In world units."""
        radii: Floats = self.range * np.hypot(*np.tan(np.radians(np.minimum(self.window[:, 2:], 120).T) / 2))
        return radii


def find_regions(evidence: Evidence, min_score: float, options: Anchors) -> Regions:
    parts = [_of_view(evidence, view, min_score, options) for view in range(len(evidence.poses))]
    return Regions(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def holds(witness: Witness, windows: Floats, concepts: Ints, bearings: Floats, min_score: float) -> tuple[Bools, Bools]:
    """Whether each of a region's bearings (N, S, 3) is on it, and whether the view has evidence there at all."""
    values, valid = witness.scores.nearest(bearings)
    return valid & (values[np.arange(len(concepts)), :, concepts] >= min_score) & (
        depth_in(windows, bearings) >= 0
    ), valid


def _of_view(evidence: Evidence, view: int, min_score: float, options: Anchors) -> list[Array]:
    witness, rows = evidence.witness(view), evidence.by_view[view]
    found = [_boxes(witness), *(_components(witness, c, min_score, options) for c in range(evidence.concepts))]
    concept, score, window, samples, areas, inside = (np.concatenate(column) for column in zip(*found, strict=True))
    count, boxes = len(concept), witness.boxes
    ranges = np.full(areas.shape, np.nan)
    if witness.depth:
        measured, known = witness.depth.nearest(samples)
        ranges[known] = measured[known]
    typical, tracks = np.full(count, np.nan), np.empty(count, object)
    encoder, embedding = np.full(count, None), np.full(count, None)
    for k in range(count):
        tracks[k] = evidence.track[rows[inside[k]]]
        known = ranges[k, np.isfinite(ranges[k])]
        # The nearer third, since a window also holds what is behind the object.
        if len(near := np.sort(known if len(known) >= options.min_depth * SAMPLES else witness.ranges[inside[k]])):
            typical[k] = near[len(near) // 3]
        if k < len(boxes) and boxes[k].embedding:
            encoder[k], embedding[k] = boxes[k].encoder, unit(np.array(boxes[k].embedding))
        elif witness.classes:
            encoder[k], embedding[k] = witness.classes.encoder, unit(witness.classes.describe(samples[k]))
    centre = witness.pose.centre + witness.pose.rays(unit(samples.sum(1))) * typical[:, None]
    head = [np.full(count, view), concept, score, np.arange(count) < len(boxes), window, samples, areas]
    return [*head, ranges, typical, centre, tracks, encoder, embedding]


def _boxes(witness: Witness) -> list[Array]:
    windows = np.array([box.window for box in witness.boxes]).reshape(-1, 4)
    inside = depth_in(windows, witness.bearings[None]) >= 0
    labels = np.array([box.concept for box in witness.boxes], int), np.array([box.score for box in witness.boxes])
    return [*labels, windows, *sample_windows(windows, SIDE), inside]


def _components(witness: Witness, concept: int, min_score: float, options: Anchors) -> list[Array]:
    """Concept, peak, window, samples, their areas, and which observations fall inside, for each component."""
    labels = witness.components(concept, min_score)
    free = np.ones(labels.values.max() + 1, bool)
    boxed = np.array([box.window for box in witness.boxes if box.concept == concept]).reshape(-1, 4)
    free[0] = free[labels.nearest(centres_of(boxed))[0]] = False  # a box stands for the component under it
    pixels = np.flatnonzero(labels.values.ravel() > 0)
    pixels = pixels[free[labels.values.ravel()[pixels]]]
    numbers = np.flatnonzero(np.bincount(labels.values.ravel()[pixels]))
    component = np.searchsorted(numbers, labels.values.ravel()[pixels])
    row, column = np.divmod(pixels, labels.camera.width)
    bearings, areas, count = grid_of(labels.camera)[row, column], witness.areas[row], len(numbers)
    windows = windows_around(component, bearings, count, np.degrees(labels.camera.pixel_angle) / 2)
    # Golden-ratio steps, as even ones would fall in step with the rows of pixels.
    steps = (np.arange(SAMPLES) * 0.618034 + 0.3) % 1
    picks = np.array([rows[(steps * len(rows)).astype(int)] for rows in split_by(component, count)], int).reshape(
        -1, SAMPLES
    )
    shares = areas[picks] * (np.bincount(component, areas, count) / areas[picks].sum(1))[:, None]
    peaks = max_by(component, witness.scores.values[row, column, concept], count, 0)
    inside = labels.nearest(witness.bearings)[0] == numbers[:, None]
    return [np.full(count, concept), peaks, windows, bearings[picks].astype(float), shares, inside]
