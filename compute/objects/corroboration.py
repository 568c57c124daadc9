"""What other views say of a recognised object: they confirm it when their features there are like its crops'."""

from dataclasses import replace

import numpy as np

from panorai_graph.compute.objects.evidence import Evidence
from panorai_graph.compute.objects.hypothesis import Hypothesis
from panorai_graph.compute.objects.judging import LEAST_CLEAR
from panorai_graph.compute.objects.witness import Witness
from panorai_graph.geometry.groups import evenly, mean_by, split_by
from panorai_graph.geometry.sphere import unit
from panorai_graph.geometry.types import Floats, Ints
from panorai_graph.geometry.windows import windows_around
from panorai_graph.settings import Hypotheses

SAME, OTHER = 0.6, 0.35  # cosines of a view's features with those of the cropped views: it shows the same, or not
OUTLINE = 200  # samples that stand for an object in a view


def corroborate(evidence: Evidence, found: list[Hypothesis], real: int, options: Hypotheses) -> list[Hypothesis]:
    """With a verdict from each near view. Points from number `real` on are samples."""
    outlines = [evidence.points[own[evenly(len(own), OUTLINE)]] for own in (h.tracks[h.tracks >= real] for h in found)]
    cropped = split_by(np.concatenate([h.views for h in found]), len(evidence.poses))
    owners, concepts = (
        np.repeat(np.arange(len(found)), [len(h.views) for h in found]),
        np.array([h.concept for h in found]),
    )
    pairs, numbers, seen = [], [], []
    for view, near in evidence.near(np.array([h.centre for h in found]), options.max_views):
        if len(near := np.union1d(near, owners[cropped[view]])):
            measures, features = _measure(evidence.witness(view), [outlines[k] for k in near], concepts[near], options)
            pairs.append(np.column_stack([near, np.full(len(near), view)]))
            numbers.append(measures)
            seen += features
    (owner, views), table = np.concatenate(pairs).T, np.concatenate(numbers)
    return [
        _judged(hypothesis, views[rows], table[rows], [seen[row] for row in rows], options)
        for hypothesis, rows in zip(found, split_by(owner, len(found)), strict=True)
    ]


def _measure(
    witness: Witness, outlines: list[Floats], concepts: Ints, options: Hypotheses
) -> tuple[Floats, list[Floats | None]]:
    """For each outline: its shares shown, clear and hidden, its window and utility; and its mean feature, if any."""
    count, owner = len(outlines), np.repeat(np.arange(len(outlines)), [len(points) for points in outlines])
    sight, shown = witness.look(np.concatenate(outlines)), np.zeros(len(owner), bool)
    means: list[Floats | None] = [None] * count
    if witness.features:
        features, known = witness.features().nearest(sight.bearings)
        shown = known & ~sight.hidden
        means = list(unit(np.nan_to_num(mean_by(owner, features, 1.0 * shown, count))))
    shares = mean_by(
        owner, 1.0 * np.column_stack([shown, shown & sight.clear, sight.hidden]), np.ones(len(owner)), count
    )
    windows = windows_around(owner, sight.bearings, count, options.window_margin_deg)
    return np.column_stack([shares, windows, witness.utility(windows, concepts)]), means


def _judged(
    found: Hypothesis, views: Ints, table: Floats, seen: list[Floats | None], options: Hypotheses
) -> Hypothesis:
    (shown, clear, hidden), windows, cropped = table[:, :3].T, table[:, 3:7], np.searchsorted(views, found.views)
    usual = unit(np.sum([vector for row in cropped if (vector := seen[row]) is not None], axis=0))
    alike = np.array([np.nan if vector is None else vector @ usual for vector in seen])
    large = windows[:, 2:].min(1) - 2 * options.window_margin_deg >= options.min_size_deg
    confirms, contradicts = (
        (shown >= LEAST_CLEAR) & (alike >= SAME),
        (clear >= 2 * LEAST_CLEAR) & (alike < OTHER) & large,
    )
    verdicts = np.select([confirms, contradicts, hidden >= 0.5], ["confirms", "contradicts", "occluded"], "unseen")
    scores = np.where(confirms | contradicts, found.score * alike.clip(0) ** 2, np.nan)
    verdicts[cropped], scores[cropped] = found.verdicts, found.scores
    outvoted = np.sum(verdicts == "confirms") < options.min_agreement * np.isfinite(scores).sum()
    reasons = found.reasons + ["contradicted"] * int(outvoted)
    return replace(
        found, views=views, verdicts=verdicts, scores=scores, windows=windows, utility=table[:, 7:], reasons=reasons
    )
