"""Hypotheses from the groups that crops recognise."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit, logit

from panorai_graph.compute.depth.sampling import Samples
from panorai_graph.compute.objects.corroboration import corroborate
from panorai_graph.compute.objects.evidence import Evidence
from panorai_graph.compute.objects.hypothesis import Hypothesis
from panorai_graph.compute.objects.instances import Candidate, choose_instances
from panorai_graph.compute.objects.judging import independent_views
from panorai_graph.compute.semantics.looks import Looks
from panorai_graph.compute.semantics.proposing import LOOKS
from panorai_graph.geometry.groups import mean_by, split_by
from panorai_graph.geometry.sphere import length, unit
from panorai_graph.geometry.types import Ints
from panorai_graph.geometry.windows import centres_of, depth_in
from panorai_graph.settings import Settings
from panorai_graph.store.schema import WINDOW

CONTESTED = 0.7  # logits; a rival concept this close on the same samples leaves both ambiguous
SLIGHT = (-2.3, -1.5), (-0.6, 0)  # logits by salience: a group that hardly stands out is often a scrap of something


def recognise(evidence: Evidence, samples: Samples, looks: Looks, settings: Settings) -> list[Hypothesis]:
    crops, options = split_by(looks.group, len(looks.members)), settings.verification
    odds = mean_by(looks.group, looks.odds.clip(-4, 6), np.ones(len(looks.group)), len(crops))
    odds += np.interp(looks.salience, *SLIGHT)[:, None]
    spacing = np.radians(settings.surfaces.spacing_deg) * length(samples.points - evidence.poses.centre[samples.owner])
    real, sure = len(evidence.points) - len(samples.points), logit(options.sure_score)
    tracks = KDTree(evidence.points[:real])

    def candidate(group: int, column: int) -> Candidate:
        members, rows = looks.members[group], crops[group]
        if samples.shell[members].mean() < 0.4:  # a thing that stands on the floor, without its shadow there
            members = members[~samples.shell[members]]
        numbers = float(np.median(spacing[members])), float(odds[group, column]), float(looks.salience[group])
        return Candidate(group, members, samples.points[members], *numbers, looks.view[rows], looks.window[rows])

    def hypothesis(parts: list[Candidate], column: int) -> Hypothesis:
        """It has the verdicts of its crops alone."""
        best, members = parts[0], np.concatenate([_core(part) for part in parts])
        points, scores = samples.points[members], expit(looks.odds[crops[best.group], column])
        centre, confirms = np.average(points, axis=0, weights=spacing[members] ** 2), scores >= options.min_score
        views = independent_views(unit(evidence.poses.centre[best.views[confirms]] - centre), settings.hypotheses)
        doubts = {
            "contested": best.odds >= sure and np.sum(odds[best.group] > best.odds - CONTESTED) > 1,
            "few_views": views < min(settings.hypotheses.min_views, LOOKS),
            "unsure": best.odds < sure,
        }
        said = zip(best.views.tolist(), scores, looks.rivals[crops[best.group], column], best.windows, strict=True)
        on = np.fromiter((k for near in tracks.query_ball_point(points, 0.7 * spacing[members]) for k in near), int)
        return Hypothesis(
            looks.concepts[column],
            float(expit(best.odds)),
            [reason for reason, holds in doubts.items() if holds],
            best.views,
            np.where(confirms, "confirms", "contradicts"),
            scores,
            best.windows,
            np.full((len(scores), 2), np.nan),
            np.union1d(on, real + members),
            centre,
            crops=[dict(zip(WINDOW, w, strict=True), view=view, score=p, rival=rival) for view, p, rival, w in said],
        )

    found = []
    for column in range(len(looks.concepts)):
        # A group that another concept clearly explains better is that concept's.
        likely = (odds[:, column] >= logit(options.min_score)) & (odds[:, column] > odds.max(1) - CONTESTED)
        objects = choose_instances([candidate(group, column) for group in np.flatnonzero(likely).tolist()], evidence)
        found += [hypothesis(parts, column) for parts in objects]
    return corroborate(evidence, found, real, settings.hypotheses) if found else []


def _core(part: Candidate) -> Ints:
    """Without the few samples that stray, such as those of an edge that took the range of what is behind it."""
    apart = length(part.points - np.median(part.points, axis=0))
    core: Ints = part.samples[apart <= 1.25 * np.quantile(apart, 0.9)]
    return core


def unverified(found: list[Hypothesis], recognised: list[Hypothesis], verified: list[int]) -> list[Hypothesis]:
    """What the CAMs found. Of a verified concept, only a strong finding that no recognised object explains stays."""
    windows, kept = defaultdict(list), []
    for hypothesis in recognised:
        for view, window in zip(hypothesis.views.tolist(), hypothesis.windows, strict=True):
            windows[hypothesis.concept, view].append(window)
    for hypothesis in found:
        if hypothesis.concept not in verified:
            kept.append(hypothesis)
        elif hypothesis.state == "confirmed" or (hypothesis.reasons == ["no_tracks"] and hypothesis.score > 0.5):
            view = hypothesis.confirming[0]
            there, centre = windows[hypothesis.concept, view], centres_of(hypothesis.windows[hypothesis.views == view])
            if not there or depth_in(np.array(there), centre[None]).max() < 0:
                kept.append(replace(hypothesis, reasons=[*hypothesis.reasons, "unverified"]))
    return kept
