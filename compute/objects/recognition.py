"""Hypotheses from the groups that crops recognise, with each view's verdict on them."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit, logit

from panorai_graph.compute.depth.sampling import Samples
from panorai_graph.compute.objects.evidence import Evidence
from panorai_graph.compute.objects.hypothesis import Hypothesis
from panorai_graph.compute.objects.instances import Candidate, choose_instances
from panorai_graph.compute.objects.judging import LEAST_CLEAR, independent_views
from panorai_graph.compute.semantics.looks import Looks
from panorai_graph.geometry.groups import evenly, mean_by, split_by
from panorai_graph.geometry.sphere import length, unit
from panorai_graph.geometry.types import Floats, Ints
from panorai_graph.geometry.windows import centres_of, depth_in, windows_around
from panorai_graph.settings import Settings
from panorai_graph.store.schema import WINDOW

CONTESTED = 0.7  # logits; a rival concept this close on the same samples leaves both ambiguous
SLIGHT = (-2.3, -1.5), (-0.6, 0)  # logits by salience
SAME, OTHER = 0.6, 0.35  # cosines of a view's features with those of the verified views: it shows the same, or not
OUTLINE = 200  # samples that stand for an object in a view


def recognise(evidence: Evidence, samples: Samples, looks: Looks, settings: Settings) -> list[Hypothesis]:
    crops, options = split_by(looks.group, len(looks.members)), settings.verification
    odds = mean_by(looks.group, looks.odds.clip(-4, 6), np.ones(len(looks.group)), len(crops))
    # A group that hardly stands out is often a scrap of something else, so it must score better.
    odds += np.interp(looks.salience, *SLIGHT)[:, None]
    spacing = np.radians(settings.surfaces.spacing_deg) * length(samples.points - evidence.poses.centre[samples.owner])

    def candidate(group: int, column: int) -> Candidate:
        members, rows = looks.members[group], crops[group]
        numbers = np.median(spacing[members]), odds[group, column], looks.salience[group]
        return Candidate(
            group, members, samples.points[members], *map(float, numbers), looks.view[rows], looks.window[rows]
        )  # type: ignore[call-arg, arg-type]

    real = len(evidence.points) - len(samples.points)
    tracks, found, evidenced = KDTree(evidence.points[:real]), [], []
    for column, concept in enumerate(looks.concepts):
        likely = np.flatnonzero(odds[:, column] >= logit(options.min_score))
        # A group that another concept clearly explains better is that concept's.
        likely = likely[odds[likely, column] > odds[likely].max(1, initial=-np.inf) - CONTESTED]
        for parts in choose_instances([candidate(group, column) for group in likely.tolist()], evidence):
            best, members = parts[0], np.concatenate([_core(part) for part in parts])
            rows, points = crops[best.group], samples.points[members]
            scores, centre = expit(looks.odds[rows, column]), np.average(points, axis=0, weights=spacing[members] ** 2)
            agreeing = unit(evidence.poses.centre[looks.view[rows][scores >= options.min_score]] - centre)
            doubts = {
                "contested": np.sum(odds[best.group] > best.odds - CONTESTED) > 1
                and best.odds >= logit(options.sure_score),
                "few_views": independent_views(agreeing, settings.hypotheses) < min(settings.hypotheses.min_views, 3),
                "unsure": best.odds < logit(options.sure_score),
            }
            on = np.concatenate(
                [np.array(near, int) for near in tracks.query_ball_point(points, 0.7 * spacing[members])]
            )
            said = [
                {"view": view, "score": score, "rival": rival, **dict(zip(WINDOW, window, strict=True))}
                for view, score, rival, window in zip(
                    best.views.tolist(), scores, looks.rivals[rows, column], best.windows, strict=True
                )
            ]
            reasons, blank = [reason for reason, holds in doubts.items() if holds], np.empty(0)
            support = np.unique(np.concatenate([on, real + members]))
            found.append(
                Hypothesis(concept, float(expit(best.odds)), reasons, *[blank] * 5, support, centre, crops=said)
            )  # type: ignore[call-arg, arg-type, misc]
            evidenced.append(points[evenly(len(points), OUTLINE)])
    return _with_verdicts(evidence, found, evidenced, settings) if found else []


def _core(part: Candidate) -> Ints:
    """Without the few samples that stray, such as those of an edge that took the range of what is behind it."""
    apart = length(part.points - np.median(part.points, axis=0))
    core: Ints = part.samples[apart <= 1.25 * np.quantile(apart, 0.9)]
    return core


def _with_verdicts(
    evidence: Evidence, found: list[Hypothesis], outlines: list[Floats], settings: Settings
) -> list[Hypothesis]:
    """A view with a crop speaks through it. Another confirms when its features there are those of the views that do."""
    options, parts = settings.hypotheses, []
    cropped = [{crop["view"]: crop["score"] for crop in hypothesis.crops} for hypothesis in found]
    extra = split_by(np.array([view for own in cropped for view in own]), len(evidence.poses))
    owners = np.repeat(np.arange(len(found)), [len(own) for own in cropped])
    for view, near in evidence.near(np.array([hypothesis.centre for hypothesis in found]), options.max_views):
        if not len(near := np.union1d(near, owners[extra[view]])):
            continue
        witness, owner = evidence.witness(view), np.repeat(np.arange(len(near)), [len(outlines[k]) for k in near])
        sight, ones = witness.look(np.concatenate([outlines[k] for k in near])), np.ones(len(owner))
        shown, seen = np.zeros(len(owner), bool), [None] * len(near)
        if witness.features:
            features, shown = witness.features().nearest(sight.bearings)
            seen = list(
                unit(np.nan_to_num(mean_by(owner, features, ones * (shown := shown & ~sight.hidden), len(near))))
            )
        windows = windows_around(owner, sight.bearings, len(near), options.window_margin_deg)
        utility = witness.utility(windows, np.array([found[k].concept for k in near]))
        shares = (mean_by(owner, 1.0 * flags, ones, len(near)) for flags in (shown, shown & sight.clear, sight.hidden))
        parts += zip(near, [view] * len(near), *shares, windows, utility, seen, strict=True)
    judged = []
    for hypothesis, own, rows in zip(
        found, cropped, split_by(np.array([part[0] for part in parts]), len(found)), strict=True
    ):
        *columns, seen = zip(*(parts[row][1:] for row in rows), strict=True)
        views, shown, clear, hidden, windows, utility = map(np.array, columns)
        crop = np.array([own.get(view, np.nan) for view in views.tolist()])
        usual = unit(np.sum([vector for vector, score in zip(seen, crop, strict=True) if score >= 0], axis=0))
        alike = np.array([np.nan if vector is None else vector @ usual for vector in seen])
        confirms = (crop >= settings.verification.min_score) | (
            np.isnan(crop) & (shown >= LEAST_CLEAR) & (alike >= SAME)
        )
        large = windows[:, 2:].min(1) - 2 * options.window_margin_deg >= options.min_size_deg
        contradicts = (crop >= 0) | ((clear >= 2 * LEAST_CLEAR) & (alike < OTHER) & large)
        verdicts = np.select([confirms, contradicts, hidden >= 0.5], ["confirms", "contradicts", "occluded"], "unseen")
        scores = np.where(
            confirms | contradicts, np.where(np.isnan(crop), hypothesis.score * alike.clip(0) ** 2, crop), np.nan
        )
        outvoted = ["contradicted"] if confirms.sum() < options.min_agreement * (confirms | contradicts).sum() else []
        said = {"views": views, "verdicts": verdicts, "scores": scores, "windows": windows, "utility": utility}
        judged.append(replace(hypothesis, **said, reasons=hypothesis.reasons + outvoted))
    return judged


def unverified(found: list[Hypothesis], recognised: list[Hypothesis], verified: list[int]) -> list[Hypothesis]:
    """What the CAMs found. Of a verified concept, only a strong finding that no recognised object explains stays."""
    windows: dict[tuple[int, int], list[Floats]] = {}
    for hypothesis in recognised:
        for view, window in zip(hypothesis.views.tolist(), hypothesis.windows, strict=True):
            windows.setdefault((hypothesis.concept, view), []).append(window)
    kept = []
    for hypothesis in found:
        if hypothesis.concept not in verified:
            kept.append(hypothesis)
        elif hypothesis.state == "confirmed" or (hypothesis.reasons == ["no_tracks"] and hypothesis.score > 0.5):
            view = hypothesis.confirming[0]
            there, centre = (
                windows.get((hypothesis.concept, view)),
                centres_of(hypothesis.windows[hypothesis.views == view]),
            )
            if not there or depth_in(np.array(there), centre[None]).max() < 0:
                kept.append(replace(hypothesis, reasons=[*hypothesis.reasons, "unverified"]))
    return kept
