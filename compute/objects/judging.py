"""From groups of tracks to hypotheses: each view's verdict, then a state and its reasons."""

from collections import defaultdict

import numpy as np

from panorai_graph.compute.objects.evidence import Evidence, Votes, nearness, vote
from panorai_graph.compute.objects.grouping import Groups, group_tracks
from panorai_graph.compute.objects.hearing import Testimony, hear
from panorai_graph.compute.objects.hypothesis import Hypothesis
from panorai_graph.geometry.groups import max_by, mean_by, split_by
from panorai_graph.geometry.sphere import dot, length, unit
from panorai_graph.geometry.types import Array, Floats
from panorai_graph.geometry.windows import centres_of, depth_in
from panorai_graph.settings import Hypotheses

CORE = 0.6  # of a group's best score; tracks below it are the CAM's halo on the floor or wall around the object
# What a group needs in order to count inside a stronger group's component:
SOLID = 5  # pieces
PEER = 0.5  # of that group's best score
LEAST_OWN = 0.3  # share of its pieces that the stronger group does not cover
LEAST_CLEAR = 0.3  # of its pieces, for a view to speak against an object


def hypothesise(evidence: Evidence, options: Hypotheses) -> list[Hypothesis]:
    votes = vote(evidence, options)
    groups = _cores(group_tracks(evidence, votes, options), votes)
    count, points = len(groups.concepts), evidence.points[votes.tracks[groups.track]]
    score = votes.scores[groups.track, groups.concepts[groups.group]]
    # Each piece counts once, since keypoints crowd on texture.
    weights = score**2 / np.bincount(groups.piece)[groups.piece]
    centres = mean_by(groups.group, points, weights, count)
    contested = mean_by(groups.group, (votes.candidate.sum(1) > 1)[groups.track] * 1.0, weights, count) > 0.5
    testimony, unexplained = hear(evidence, votes, groups, centres, np.bincount(groups.group, weights, count), options)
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
        independent = independent_views(unit(offsets[confirms]), options)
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
        tracks = np.sort(votes.tracks[groups.track[rows]])
        hypotheses.append(Hypothesis(concept, mean, reasons, *columns, heard.utility, tracks, centres[group]))
    _doubt_reflections(hypotheses, evidence)
    return hypotheses + unexplained


def _doubt_reflections(found: list[Hypothesis], evidence: Evidence) -> None:
    """What every view has wholly inside one other object, and far behind it, is a reflection in that one's glass."""
    confirmed, shown = [hypothesis for hypothesis in found if not hypothesis.reasons], defaultdict(list)
    for hypothesis in confirmed:
        for view in hypothesis.confirming.tolist():
            shown[hypothesis.concept, view].append(hypothesis)
    for inner in confirmed:
        views = inner.views[inner.verdicts == "confirms"]
        own, stations = inner.windows[inner.verdicts == "confirms"], evidence.poses.centre[views]
        for outer in shown[inner.concept, views[0]]:
            behind = length(stations - inner.centre) > 2 * length(stations - outer.centre)
            if behind.all() and np.isin(views, outer.confirming).all():
                windows = outer.windows[np.searchsorted(outer.views, views)]
                if (depth_in(windows, centres_of(own)[:, None]) > 0.2).all() and (own[:, 2:] < windows[:, 2:]).all():
                    inner.reasons = ["shadowed"]


def _cores(groups: Groups, votes: Votes) -> Groups:
    score = votes.scores[groups.track, groups.concepts[groups.group]]
    core = score >= CORE * max_by(groups.group, score, len(groups.concepts), 0)[groups.group]
    return Groups(
        groups.track[core], np.unique(groups.piece[core], return_inverse=True)[1], groups.group[core], groups.concepts
    )


def _width(points: Floats) -> float:
    """The second-longest extent: a pipe is as hard to see as it is thin."""
    spreads = np.linalg.eigvalsh(np.cov(points.T, bias=True).reshape(3, 3))
    return float(np.sqrt(12 * max(spreads[1], 0)))


def _verdicts(heard: Testimony, ranges: Floats, width: float, options: Hypotheses) -> Array:
    confirms = (heard.score >= options.min_score) & (heard.hidden < 1 - LEAST_CLEAR / 2)
    too_small = (width < np.radians(options.min_size_deg) * ranges) & (ranges > ranges[confirms].max(initial=0))
    contradicts = (heard.clear >= LEAST_CLEAR) & (heard.score < options.min_score) & ~too_small
    return np.select([confirms, contradicts, heard.hidden >= 0.5], ["confirms", "contradicts", "occluded"], "unseen")


def independent_views(directions: Floats, options: Hypotheses) -> int:
    """How many of these directions differ, counted no further than is needed."""
    found = 0
    while len(directions) and found < options.min_views:
        directions, found = (
            directions[dot(directions, directions[0]) < np.cos(np.radians(options.independent_deg))],
            found + 1,
        )
    return found
