"""What each view says of the groups near it, and the CAM components that no group explains."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from panorai_graph.compute.objects.evidence import Evidence, Votes
from panorai_graph.compute.objects.grouping import Groups
from panorai_graph.compute.objects.hypothesis import Hypothesis
from panorai_graph.compute.objects.witness import Witness
from panorai_graph.geometry.groups import best_by, max_by, mean_by, split_by
from panorai_graph.geometry.rasters import grid_of
from panorai_graph.geometry.types import Bools, Floats, Ints
from panorai_graph.geometry.windows import windows_around
from panorai_graph.settings import Hypotheses

FRONT = 1.25  # ratio of ranges past which a point stands in front of another group, and so is not covered by it


@dataclass(frozen=True)
class Testimony:
    """A row for each pair of a group and a view near it."""

    group: Ints
    view: Ints
    score: Floats  # NaN when no part of the group is in sight
    clear: Floats  # shares of the group's pieces
    hidden: Floats
    host: Ints  # the strongest group in the CAM component under it, which may be itself
    own: Floats  # share of its pieces in sight that the host does not cover
    window: Floats
    utility: Floats

    def __getitem__(self, rows: Ints) -> "Testimony":
        return Testimony(*(column[rows] for column in vars(self).values()))


def hear(
    evidence: Evidence, votes: Votes, groups: Groups, centres: Floats, strength: Floats, options: Hypotheses
) -> tuple[Testimony, list[Hypothesis]]:
    """Every view's word on the groups near it, and its components that no group explains."""
    count, parts, unexplained = len(groups.concepts), [], []
    evenly, members = 1 / np.bincount(groups.piece)[groups.piece], split_by(groups.group, count)
    for view, near in evidence.near(centres, options.max_views):
        rows, witness = np.concatenate([np.empty(0, int), *(members[g] for g in near)]), evidence.witness(view)
        group, tracks = groups.group[rows], votes.tracks[groups.track[rows]]
        concept, sight = groups.concepts[group], witness.look(evidence.points[tracks])
        scores = witness.score(sight.bearings)[np.arange(len(rows)), concept]
        matched = np.isin(tracks, evidence.track[evidence.by_view[view]])
        clear, hidden = (matched | sight.clear) & ~np.isnan(scores), sight.hidden & ~matched
        even = evenly[rows]
        # Where line of sight is unknown, a view may still speak for an object, but not against it.
        heeded = clear | (~hidden & (scores >= options.min_score))
        mean = mean_by(group, scores, even * heeded / sight.ranges**2, count)
        labels = np.zeros(len(rows), int)
        for number in np.flatnonzero(witness.layers.max((1, 2)) >= options.min_score).tolist():
            components = witness.components(number, options.min_score)
            labels[concept == number] = components.nearest(sight.bearings[concept == number])[0]
            unexplained += _bearing_only(
                witness, view, number, components.values, labels[heeded & (concept == number)], options
            )
        shown = np.flatnonzero(heeded & (labels > 0))
        keys, component = np.unique((concept * (labels.max(initial=0) + 1) + labels)[shown], return_inverse=True)
        rank = strength[group[shown]].round(5)
        hosts = group[shown][best_by(component, rank, len(keys))][component]
        covered = _covered(sight.bearings[shown], sight.ranges[shown], component, group[shown] == hosts, options)
        host = np.append(hosts, -1)[best_by(group[shown], scores[shown], count)]
        own = mean_by(group[shown], 1.0 - covered, even[shown], count)
        shares = [mean_by(group, flags * 1.0, even, count) for flags in (clear, hidden)]
        windows = windows_around(group, sight.bearings, count, options.window_margin_deg)
        columns = [column[near] for column in (mean, *shares, host, own, windows)]
        parts.append([near, np.full(len(near), view), *columns, witness.utility(windows[near], groups.concepts[near])])
    return Testimony(*(np.concatenate(column) for column in zip(*parts, strict=True))), unexplained


def _covered(bearings: Floats, ranges: Floats, component: Ints, hosting: Bools, options: Hypotheses) -> Bools:
    """Whether each point lies, in this view, behind or beside the points of its component's host."""
    covered = np.zeros(len(bearings), bool)
    if not hosting.all():
        places = np.column_stack([bearings, 4 * component])  # a fourth coordinate keeps the components apart
        tree = KDTree(places[hosting], balanced_tree=False, compact_nodes=False)
        nearest = tree.query(places[~hosting], distance_upper_bound=np.radians(options.piece_deg))[1]
        covered[~hosting] = np.append(ranges[hosting], np.inf)[nearest] < FRONT * ranges[~hosting]
    return covered


def _bearing_only(
    witness: Witness, view: int, concept: int, labels: Ints, explained: Ints, options: Hypotheses
) -> list[Hypothesis]:
    free: Bools = np.ones(labels.max() + 1, bool)
    free[0] = free[explained] = False
    if not free.any() or not (inside := free.take(labels)).any():
        return []
    numbers, component = np.unique(labels[inside], return_inverse=True)
    windows = windows_around(component, grid_of(witness.scores.camera)[inside], len(numbers), options.window_margin_deg)
    peaks = max_by(component, witness.scores.values[inside, concept], len(numbers), 0)
    utility = witness.utility(windows, np.full(len(windows), concept))
    seen = np.array([view]), np.array(["confirms"])
    return [
        Hypothesis(concept, float(peaks[k]), ["no_tracks"], *seen, peaks[k, None], windows[k, None], utility[k, None])
        for k in range(len(windows))
    ]
