"""From groups of tracks to hypotheses: each view's verdict, then a state and its reasons."""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial import KDTree

from panorai_graph.compute.objects.evidence import Evidence, Votes, nearness, vote
from panorai_graph.compute.objects.grouping import Groups, group_tracks
from panorai_graph.compute.objects.witness import Witness
from panorai_graph.geometry.groups import best_by, max_by, mean_by, split_by
from panorai_graph.geometry.rasters import grid_of
from panorai_graph.geometry.sphere import dot, length, unit
from panorai_graph.geometry.types import Array, Bools, Floats, Ints
from panorai_graph.geometry.windows import windows_around
from panorai_graph.settings import Hypotheses

CORE = 0.6  # of a group's best score; tracks below it are the CAM's halo on the floor or wall around the object
# What a group needs in order to count inside a stronger group's component:
SOLID = 5  # pieces
PEER = 0.5  # of that group's best score
LEAST_OWN = 0.3  # share of its pieces that the stronger group does not cover
FRONT = 1.25  # ratio of ranges past which it stands in front, and so is not covered
LEAST_CLEAR = 0.3  # of its pieces, for a view to speak against an object


@dataclass
class Hypothesis:
    """`views`, `verdicts`, `scores` and `windows` (N, 4) are columns. Without `tracks` it is a bearing in one view."""

    concept: int
    score: float
    views: Ints
    verdicts: Array
    scores: Floats
    windows: Floats
    reasons: list[str]
    tracks: Ints = field(default_factory=lambda: np.empty(0, int))
    centre: Floats | None = None
    box: Floats | None = None  # (2, 3)

    @property
    def state(self) -> str:
        return "ambiguous" if "contested" in self.reasons else "proposed" if self.reasons else "confirmed"


@dataclass(frozen=True)
class Testimony:
    """A row for each pair of a group and a view near it."""

    group: Ints
    view: Ints
    score: Floats  # NaN when no part of the group is in sight
    clear: Floats  # shares of the group's pieces
    hidden: Floats
    host: Ints  # the strongest group in the CAM component under it, which may be itself
    own: Floats  # share of its pieces in sight that no stronger group in that component covers
    window: Floats

    def __getitem__(self, rows: Ints) -> "Testimony":
        return Testimony(*(column[rows] for column in vars(self).values()))


def hypothesise(evidence: Evidence, options: Hypotheses) -> list[Hypothesis]:
    votes = vote(evidence, options)
    groups = _cores(group_tracks(evidence, votes, options), votes)
    count, points = len(groups.concepts), evidence.points[votes.tracks[groups.track]]
    score = votes.scores[groups.track, groups.concepts[groups.group]]
    # Each piece counts once, since keypoints crowd on texture.
    weights = score**2 / np.bincount(groups.piece)[groups.piece]
    centres = mean_by(groups.group, points, weights, count)
    contested = mean_by(groups.group, (votes.candidate.sum(1) > 1)[groups.track] * 1.0, weights, count) > 0.5
    testimony, unexplained = _hear(evidence, votes, groups, centres, np.bincount(groups.group, weights, count), options)
    members, said = split_by(groups.group, count), split_by(testimony.group, count)
    pieces = np.bincount(groups.group, 1 / np.bincount(groups.piece)[groups.piece], count).round()
    peaks = max_by(groups.group, score, count, 0)
    hypotheses = []
    for group in range(count):
        rows, heard, concept = members[group], testimony[said[group]], int(groups.concepts[group])
        offsets = evidence.poses.centre[heard.view] - centres[group]
        verdicts = _verdicts(heard, length(offsets), _width(points[rows]), options)
        confirms, judges = verdicts == "confirms", np.isin(verdicts, ["confirms", "contradicts"])
        weight = nearness(np.zeros(judges.sum(), int), length(offsets[judges]), 1)
        independent = _independent(unit(offsets[confirms]), options)
        # In a stronger group's component, only a solid group that scores as well as that one is an object of its own.
        hosts = heard.host[confirms]
        solid = (pieces[group] >= SOLID) & (peaks[group] >= PEER * peaks[hosts]) & (heard.own[confirms] >= LEAST_OWN)
        doubts = {
            "contested": contested[group],
            "few_tracks": len(rows) < options.min_tracks,
            "few_views": independent < options.min_views,
            "contradicted": weight @ confirms[judges] < options.min_agreement * weight.sum(),
            "shadowed": independent >= options.min_views > ((hosts == group) | solid).sum(),
        }
        reasons = [reason for reason, holds in doubts.items() if holds]
        mean = float(np.average(heard.score[judges], weights=weight)) if judges.any() else float(score[rows].mean())
        columns = heard.view, verdicts, np.where(judges, heard.score, np.nan), heard.window
        box = np.array([points[rows].min(0), points[rows].max(0)])
        hypotheses.append(
            Hypothesis(concept, mean, *columns, reasons, votes.tracks[groups.track[rows]], centres[group], box)
        )
    return hypotheses + unexplained


def _cores(groups: Groups, votes: Votes) -> Groups:
    score = votes.scores[groups.track, groups.concepts[groups.group]]
    core = score >= CORE * max_by(groups.group, score, len(groups.concepts), 0)[groups.group]
    return Groups(
        groups.track[core], np.unique(groups.piece[core], return_inverse=True)[1], groups.group[core], groups.concepts
    )


def _hear(
    evidence: Evidence, votes: Votes, groups: Groups, centres: Floats, strength: Floats, options: Hypotheses
) -> tuple[Testimony, list[Hypothesis]]:
    """Every view's word on the groups near it, and its components that no group explains."""
    count, parts, unexplained = len(groups.concepts), [], []
    observed = split_by(evidence.view, len(evidence.poses))
    for view, near in evidence.near(centres, options.max_views):
        rows, witness = np.flatnonzero(np.isin(groups.group, near)), evidence.witness(view)
        group, tracks = groups.group[rows], votes.tracks[groups.track[rows]]
        concept, sight = groups.concepts[group], witness.look(evidence.points[tracks])
        scores = witness.score(sight.bearings)[np.arange(len(rows)), concept]
        matched = np.isin(tracks, evidence.track[observed[view]])
        clear, hidden = (matched | sight.clear) & ~np.isnan(scores), sight.hidden & ~matched
        even = 1 / np.bincount(groups.piece)[groups.piece[rows]]
        # Where line of sight is unknown, a view may still speak for an object, but not against it.
        heeded = clear | (~hidden & (scores >= options.min_score))
        mean = mean_by(group, scores, even * heeded / sight.ranges**2, count)
        labels = np.zeros(len(rows), int)
        for number in np.flatnonzero((witness.scores.values >= options.min_score).any((0, 1))).tolist():
            components = witness.components(number, options.min_score)
            labels[concept == number] = components.nearest(sight.bearings[concept == number])[0]
            unexplained += _bearing_only(witness, view, number, components.values, labels[concept == number], options)
        shown = np.flatnonzero(heeded & (labels > 0))
        keys, component = np.unique((concept * (labels.max(initial=0) + 1) + labels)[shown], return_inverse=True)
        rank = strength[group[shown]].round(5)
        covered = _covered(sight.bearings[shown], sight.ranges[shown], component, rank, options)
        hosts = group[shown][best_by(component, rank, len(keys))][component]
        host = np.append(hosts, -1)[best_by(group[shown], scores[shown], count)]
        own = mean_by(group[shown], 1.0 - covered, even[shown], count)
        shares = [mean_by(group, flags * 1.0, even, count) for flags in (clear, hidden)]
        windows = windows_around(group, sight.bearings, count, options.window_margin_deg)
        parts.append(
            [near, np.full(len(near), view), *(column[near] for column in (mean, *shares, host, own, windows))]
        )
    return Testimony(*(np.concatenate(column) for column in zip(*parts, strict=True))), unexplained


def _covered(bearings: Floats, ranges: Floats, component: Ints, strength: Floats, options: Hypotheses) -> Bools:
    """Whether each point lies, in this view, behind or beside a stronger group in the same CAM component."""
    covered = np.zeros(len(bearings), bool)
    for rows in split_by(component, component.max(initial=-1) + 1):
        for level in np.unique(strength[rows])[:-1]:
            own, stronger = rows[strength[rows] == level], rows[strength[rows] > level]
            gaps, nearest = KDTree(bearings[stronger]).query(bearings[own])
            covered[own] = (gaps < np.radians(options.piece_deg)) & (ranges[stronger[nearest]] < FRONT * ranges[own])
    return covered


def _bearing_only(
    witness: Witness, view: int, concept: int, labels: Ints, explained: Ints, options: Hypotheses
) -> list[Hypothesis]:
    free: Bools = np.ones(labels.max() + 1, bool)
    free[0] = free[explained] = False
    inside = free[labels]
    if not inside.any():
        return []
    numbers, component = np.unique(labels[inside], return_inverse=True)
    windows = windows_around(component, grid_of(witness.scores.camera)[inside], len(numbers), options.window_margin_deg)
    peaks = max_by(component, witness.scores.values[inside, concept], len(numbers), 0)
    return [
        Hypothesis(
            concept, peak, np.array([view]), np.array(["confirms"]), np.array([peak]), window[None], ["no_tracks"]
        )
        for peak, window in zip(peaks.tolist(), windows, strict=True)
    ]


def _width(points: Floats) -> float:
    """The second-longest extent: a pipe is as hard to see as it is thin."""
    spreads = np.linalg.eigvalsh(np.cov(points.T, bias=True).reshape(3, 3))
    return float(np.sqrt(12 * max(spreads[1], 0)))


def _verdicts(heard: Testimony, ranges: Floats, width: float, options: Hypotheses) -> Array:
    confirms = (heard.score >= options.min_score) & (heard.hidden < 1 - LEAST_CLEAR / 2)
    too_small = (width < np.radians(options.min_size_deg) * ranges) & (ranges > ranges[confirms].max(initial=0))
    contradicts = (heard.clear >= LEAST_CLEAR) & (heard.score < options.min_score) & ~too_small
    return np.select([confirms, contradicts, heard.hidden >= 0.5], ["confirms", "contradicts", "occluded"], "unseen")


def _independent(directions: Floats, options: Hypotheses) -> int:
    """How many of these directions differ, counted no further than is needed."""
    found = 0
    while len(directions) and found < options.min_views:
        directions, found = (
            directions[dot(directions, directions[0]) < np.cos(np.radians(options.independent_deg))],
            found + 1,
        )
    return found
