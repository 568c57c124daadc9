"""A scene's tracks and witnesses, and what the witnesses say of each track."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from panorai_graph.compute.objects.witness import Witness
from panorai_graph.geometry.groups import max_by, mean_by, nearest_in, split_by, sum_by
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.sphere import length
from panorai_graph.geometry.types import Array, Floats, Ints
from panorai_graph.settings import Hypotheses

VOTERS = 24  # nearest views asked about a point that they do not observe


@dataclass(frozen=True)
class Evidence:
    """`track` to `errors` are the observations. `witness` loads a view, so not all are in memory at once."""

    points: Floats
    poses: Pose
    concepts: int
    track: Ints
    view: Ints
    bearings: Floats
    errors: Floats  # degrees
    witness: Callable[[int], Witness]
    owned: list[
        Ints
    ]  # by view, the samples of its depth. `points` has them after the tracks, and they vote as tracks do

    def near(self, points: Floats, most: int) -> Iterator[tuple[int, Ints]]:
        """Each view, with the points for which it is among the `most` nearest."""
        nearest = nearest_in(self._stations, points.reshape(-1, 3), most)
        for view, rows in enumerate(split_by(nearest.ravel(), len(self.poses))):
            yield view, rows // nearest.shape[1]

    @cached_property
    def by_view(self) -> list[Ints]:
        """Each view's rows among the observations."""
        return split_by(self.view, len(self.poses))

    @cached_property
    def _stations(self) -> KDTree:
        return KDTree(self.poses.centre)


@dataclass(frozen=True)
class Votes:
    """The candidate tracks, and one row for each view that sees one of them, sorted by view."""

    tracks: Ints  # into the evidence's points
    scores: Floats  # (tracks, concepts)
    candidate: Array  # (tracks, concepts) bool
    reach: Floats  # (tracks,) range from the second-nearest view that sees it
    track: Ints  # into `tracks`
    view: Ints


def vote(evidence: Evidence, options: Hypotheses) -> Votes:
    """Every view that sees a point counts, for it or against it, and near views count most."""
    by_view, samples = evidence.by_view, []
    scores = np.empty((len(evidence.track), evidence.concepts), np.float32)
    for view, rows in enumerate(by_view):
        witness, owned = evidence.witness(view), evidence.owned[view]
        scores[rows] = witness.score(evidence.bearings[rows])
        samples.append(
            owned[(witness.score(witness.pose.bearings_to(evidence.points[owned])[0]) >= options.min_score).any(1)]
        )
    tracks = np.unique(np.concatenate([evidence.track[(scores >= options.min_score).any(1)], *samples]))
    number = np.full(len(evidence.points), -1)
    number[tracks] = np.arange(len(tracks))
    parts = []
    for view, near in evidence.near(evidence.points[tracks], VOTERS):
        rows = by_view[view][number[evidence.track[by_view[view]]] >= 0]
        observed = number[evidence.track[rows]]
        others, witness = np.setdiff1d(near, observed), evidence.witness(view)
        sight = witness.look(evidence.points[tracks[others]])
        seen = np.concatenate([observed, others[sight.clear]])
        parts.append(
            (seen, np.full(len(seen), view), np.concatenate([scores[rows], witness.score(sight.bearings[sight.clear])]))
        )
    track, views, scores = (np.concatenate(column) for column in zip(*parts, strict=True))
    ranges = length(evidence.points[tracks[track]] - evidence.poses.centre[views])
    means = np.nan_to_num(mean_by(track, scores, nearness(track, ranges, len(tracks)), len(tracks)))
    judges = sum_by(track, ~np.isnan(scores), len(tracks))
    # One positive view is enough only where no other view has evidence at all.
    backed = sum_by(track, scores >= options.min_score, len(tracks)) >= np.clip(judges, 1, 2)
    best = means.max(1, keepdims=True, initial=0)
    candidate = backed & (means >= options.min_score) & (means >= best - options.ambiguity_margin)
    return Votes(tracks, means, candidate, _reach(track, ranges, len(tracks)), track, views)


def nearness(group: Ints, ranges: Floats, count: int) -> Floats:
    """Weights that fall with the square of the range, as an object's solid angle does.

    The nearest view counts no more than the second, so that no single view decides.
    """
    weights: Floats = np.minimum(_reach(group, ranges, count)[group] / np.maximum(ranges, 1e-300), 1) ** 2
    return weights


def _reach(group: Ints, ranges: Floats, count: int) -> Floats:
    """Each group's second-least range, or its only one."""
    nearest = -max_by(group, -ranges, count, -np.inf)
    second = -max_by(group, np.where(ranges > nearest[group], -ranges, -np.inf), count, -np.inf)
    return np.where(np.isfinite(second), second, nearest)
