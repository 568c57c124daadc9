"""One fold: the whole method without a view's semantics, and then its predictions measured in that view."""

from dataclasses import replace

import numpy as np

from panorai_graph.compute.anchors.consistency import consistency, regions_under
from panorai_graph.compute.anchors.cues import compare, neighbouring
from panorai_graph.compute.anchors.regions import find_regions
from panorai_graph.compute.objects.evidence import Evidence
from panorai_graph.compute.objects.fusion import Cues, reduce_hypotheses
from panorai_graph.compute.objects.hypotheses_stage import find_hypotheses
from panorai_graph.compute.objects.hypothesis import Hypothesis
from panorai_graph.compute.objects.loading import StoredEvidence
from panorai_graph.compute.objects.witness import Witness
from panorai_graph.geometry.rasters import grid_of
from panorai_graph.geometry.sphere import length
from panorai_graph.geometry.types import Floats, Ints
from panorai_graph.geometry.windows import depth_in
from panorai_graph.settings import Settings
from panorai_graph.store.schema import CONSISTENCY, UTILITY, WINDOW
from panorai_graph.store.snapshot import Row


def predict(blind: StoredEvidence, settings: Settings) -> list[Hypothesis]:
    """What `hypotheses`, `anchors` and `reduction` make of this evidence, with the site's thresholds."""
    evidence, names, min_score = blind.load(), blind.names, settings.hypotheses.min_score
    found = [replace(h, id=names.identify(h)) for h in find_hypotheses(blind, evidence, settings)]
    regions = find_regions(evidence, min_score, settings.anchors)
    ids, under = (
        regions.ids(names.views),
        regions_under(evidence, regions, found, [h.confirming.tolist() for h in found]),
    )
    pairs = compare(evidence, regions, neighbouring(evidence, regions, settings.anchors), min_score, settings.anchors)
    cues = Cues(
        {h.id: {view: ids[region] for view, region in own.items()} for h, own in zip(found, under, strict=True)},
        dict(zip(ids, regions.areas.sum(1).tolist(), strict=True)),
        {
            (ids[a], ids[b]): (iou, cosine)
            for (a, b), iou, cosine in zip(pairs.regions, pairs.transfer_iou, pairs.embedding_cosine, strict=True)
        },
        blind.verified,
    )
    margin = settings.hypotheses.window_margin_deg
    return reduce_hypotheses(found, names.points, evidence.poses, cues, settings.reduction, margin)[0]


def measure(stored: StoredEvidence, view: int, found: list[Hypothesis], settings: Settings) -> tuple[Row, list[Row]]:
    """The fold's row of `folds`, and its rows of `fold_hypotheses`."""
    evidence, names = stored.load(), stored.names
    located, witness = [h for h in found if len(h.tracks)], evidence.witness(view)
    rows = [
        (row := names.row(h)) | {"hypothesis": row["id"], "occluded": "occluded" in h.verdicts[h.views == view]}
        for h in located
    ]
    shown = [k for k, h in enumerate(located) if view in h.views and not rows[k]["occluded"]]
    visible, concepts = [located[k] for k in shown], np.array([located[k].concept for k in shown], int)
    windows = np.array([h.windows[h.views == view][0] for h in visible]).reshape(-1, 4)
    centres = witness.pose.bearings_to(np.array([h.centre for h in visible]).reshape(-1, 3))[0]
    scores = witness.score(centres)[np.arange(len(shown)), concepts]
    partners, agreement = _against_partners(evidence, view, visible, settings)
    numbers = np.column_stack(
        [windows, witness.utility(windows, concepts), scores, _percentiles(witness, concepts, scores), agreement]
    )
    columns = [*WINDOW, *UTILITY, "centre_score", "centre_percentile", *CONSISTENCY]
    for k, partner, values in zip(shown, partners, numbers.tolist(), strict=True):
        rows[k] |= {column: value for column, value in zip(columns, values, strict=True) if not np.isnan(value)}
        rows[k]["partner"] = None if partner == view else names.views[partner]
    states = [h.state for h in located]
    counts = {state: states.count(state) for state in ("confirmed", "ambiguous", "proposed")}
    sure = np.array([h.state == "confirmed" for h in visible], bool)
    return {
        **counts,
        "bearing_only": len(found) - len(located),
        **_coverage(witness, windows[sure], concepts[sure]),
    }, rows


def _against_partners(
    evidence: Evidence, view: int, found: list[Hypothesis], settings: Settings
) -> tuple[list[int], Floats]:
    """Each hypothesis's confirming view nearest to the held-out one, and the consistency of the two."""
    distances, min_score = length(evidence.poses.centre - evidence.poses.centre[view]), settings.hypotheses.min_score
    partners = [min(h.confirming.tolist(), key=distances.__getitem__, default=view) for h in found]
    regions = find_regions(evidence, min_score, settings.anchors)
    under = regions_under(evidence, regions, found, [[view, partner] for partner in partners])
    asked = [(number, view, partner) for number, partner in enumerate(partners)]
    table = consistency(evidence, regions, found, under, asked, min_score, settings.anchors)
    table[np.array(partners, int) == view] = np.nan
    return partners, table


def _percentiles(witness: Witness, concepts: Ints, scores: Floats) -> Floats:
    areas = witness.areas[:, None] * witness.scores.support
    ranks = [
        (np.sign(score - witness.scores.values[..., c]) * areas).sum()
        for c, score in zip(concepts, scores, strict=True)
    ]
    shares: Floats = (np.array(ranks) / max(areas.sum(), 1e-30) + 1) / 2
    return shares


def _coverage(witness: Witness, windows: Floats, concepts: Ints) -> Row:
    """Of the union of each concept's windows: the share of all scores inside, and the mean share of the sphere."""
    values, support = witness.scores.values, witness.scores.support
    grid, inside = grid_of(witness.scores.camera).reshape(1, -1, 3), np.zeros(values.shape, bool)
    for window, concept in zip(windows, concepts, strict=True):
        inside[..., concept] |= depth_in(window[None], grid).reshape(support.shape) >= 0
    areas, mass = (witness.areas[:, None] * support)[..., None], np.nansum(witness.masses[:-1])
    if not mass:
        return {}
    cost = (inside * areas).sum() / areas.sum() / max(len(set(concepts.tolist())), 1)
    return {"mass_recall": np.nansum(values * inside * areas) / mass, "sphere_fraction": cost}
