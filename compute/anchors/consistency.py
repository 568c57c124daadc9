"""Tying hypotheses to the regions that views found by themselves, and how well two views agree on each."""

from collections import Counter, defaultdict
from itertools import combinations

import numpy as np

from panorai_graph.compute.anchors.cues import compare
from panorai_graph.compute.anchors.regions import Regions
from panorai_graph.compute.objects.evidence import Evidence
from panorai_graph.compute.objects.hypothesis import Hypothesis
from panorai_graph.geometry.groups import split_by
from panorai_graph.geometry.types import Floats
from panorai_graph.geometry.windows import depth_in
from panorai_graph.settings import Anchors

SAMPLED = 16  # of a hypothesis's tracks, to find its region in a view that observes none


def regions_under(
    evidence: Evidence, regions: Regions, found: list[Hypothesis], views: list[list[int]]
) -> list[dict[int, int]]:
    """For each hypothesis, its region in each of its `views`: the one with most of its tracks, or else over most."""
    by_track: dict[int, list[int]] = defaultdict(list)
    for region, tracks in enumerate(regions.tracks):
        for track in tracks.tolist():
            by_track[track].append(region)
    view_of, concept_of = regions.view.tolist(), regions.concept.tolist()
    under: list[dict[int, int]] = []
    wanted: dict[int, list[int]] = defaultdict(list)
    for number, (hypothesis, asked) in enumerate(zip(found, views, strict=True)):
        counts = Counter(
            r
            for track in hypothesis.tracks.tolist()
            for r in by_track.get(track, ())
            if concept_of[r] == hypothesis.concept
        )
        best = {view_of[region]: region for region, _ in sorted(counts.items(), key=lambda item: (item[1], -item[0]))}
        under.append({view: best[view] for view in asked if view in best})
        for view in asked if len(hypothesis.tracks) else ():
            wanted[view] += [] if view in best else [number]
    for view, own in enumerate(split_by(regions.view, len(evidence.poses))):
        if len(own) and (numbers := wanted[view]):
            tracks = [found[n].tracks[np.arange(SAMPLED) * len(found[n].tracks) // SAMPLED] for n in numbers]
            bearings = evidence.poses[view].bearings_to(evidence.points[np.concatenate(tracks)])[0]
            inside = (
                (depth_in(regions.window[own], bearings[None]) >= 0).reshape(len(own), len(numbers), SAMPLED).mean(2)
            )
            inside *= regions.concept[own, None] == [found[n].concept for n in numbers]
            for number, shares in zip(numbers, inside.T, strict=True):
                if shares.max() >= 0.5:
                    under[number][view] = int(own[(shares - 1e-3 * regions.areas[own].sum(1)).argmax()])
    return under


def best_pairs(found: list[Hypothesis], most: int) -> list[tuple[int, int, int]]:
    """(hypothesis, view, view) among each one's best confirming views."""
    return [(n, a, b) for n, h in enumerate(found) for a, b in combinations(sorted(h.confirming[:most].tolist()), 2)]


def consistency(
    evidence: Evidence,
    regions: Regions,
    found: list[Hypothesis],
    under: list[dict[int, int]],
    asked: list[tuple[int, int, int]],
    min_score: float,
    options: Anchors,
) -> Floats:
    """A row for each (hypothesis, view, view), with the columns of CONSISTENCY.

    Transfer and appearance compare the views' own regions. The hypothesis's windows share one set of points, so
    comparing those would prove nothing.
    """
    table = np.full((len(asked), 8), np.nan)
    triples, by_track = np.array(asked, int).reshape(-1, 3), split_by(evidence.track, evidence.track.max(initial=0) + 1)
    for hypothesis, rows in zip(found, split_by(triples[:, 0], len(found)), strict=True):
        if not len(rows):
            continue
        views, ends = np.unique(triples[rows, 1:], return_inverse=True)
        tracks = hypothesis.tracks[hypothesis.tracks < len(by_track)]  # samples have no observations
        seen = np.concatenate([np.empty(0, int), *(by_track[track] for track in tracks.tolist())])
        seen = seen[np.isin(evidence.view[seen], views)]
        errors, at = np.full((len(views), len(tracks) + 1), np.nan), np.searchsorted(tracks, evidence.track[seen])
        errors[np.searchsorted(views, evidence.view[seen]), at] = evidence.errors[seen]
        sizes = np.isfinite(errors).sum(1)[ends.reshape(-1, 2)]
        both = np.sort(errors[ends.reshape(-1, 2)].mean(1))  # NaN sorts last
        shared = np.isfinite(both).sum(1)
        residual = (
            both[np.arange(len(rows)), np.maximum(shared - 1, 0) // 2] + both[np.arange(len(rows)), shared // 2]
        ) / 2
        either, smaller = (np.where(count > 0, count, np.nan) for count in (sizes.sum(1) - shared, sizes.min(1)))
        table[rows, :5] = np.column_stack([shared, shared / either, shared / smaller, residual, np.exp(-residual)])
    pairs = np.array([(under[n].get(a, -1), under[n].get(b, -1)) for n, a, b in asked], int).reshape(-1, 2)
    cues = compare(evidence, regions, pairs[known := pairs.min(1) >= 0], min_score, options)
    table[known, 5:] = np.column_stack([cues.transfer_iou, cues.angular_overlap, cues.embedding_cosine])
    return table
