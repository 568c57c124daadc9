"""Refitting each anchor of a cluster to what its fellow views agree on."""

import numpy as np

from panorai_graph.compute.anchors.association import Affinities, Cluster
from panorai_graph.compute.anchors.cues import carry
from panorai_graph.compute.anchors.families import Families
from panorai_graph.compute.anchors.regions import Regions, holds
from panorai_graph.compute.objects.evidence import Evidence
from panorai_graph.geometry.groups import split_by, sum_by
from panorai_graph.geometry.sphere import lon_lat, tangent_axes
from panorai_graph.geometry.types import Bools, Floats, Ints
from panorai_graph.geometry.windows import sample_windows
from panorai_graph.settings import Anchors

SIDE = 12  # samples across a window
WIDER = 1.3  # than the anchor, so that other views can add to it
PARTNERS = 4  # that vote on each anchor


def refit(
    evidence: Evidence,
    regions: Regions,
    families: Families,
    clusters: list[Cluster],
    links: Affinities,
    min_score: float,
    options: Anchors,
) -> tuple[Ints, Floats]:
    """The anchors of the standing clusters of several views, and their consensus windows (N, 4).

    A direction stays when at least half of the weighted votes put it on the object. A view that cannot see it abstains.
    """
    members: list[int] = []
    ballots = []
    for cluster in clusters:
        for region, anchor in (
            cluster.anchors.items() if cluster.suppressed_by is None and len(cluster.views) > 1 else ()
        ):
            partners = sorted(
                ((links[region][other], other) for other in cluster.anchors if other in links[region]), reverse=True
            )
            ballots += [(len(members), other, weight) for weight, other in partners[:PARTNERS]]
            members.append(anchor)
    anchors, (row, voter, weight) = np.array(members, int), np.array(ballots).reshape(-1, 3).T
    row, own, windows = row.astype(int), families.region[anchors], families.window[anchors]
    bearings, areas = sample_windows(np.column_stack([windows[:, :2], np.minimum(windows[:, 2:] * WIDER, 160)]), SIDE)
    on, points = np.zeros(areas.shape, bool), np.full(bearings.shape, np.nan)
    for view, rows in enumerate(split_by(regions.view[own], len(evidence.poses))):
        witness = evidence.witness(view)
        on[rows] = holds(witness, regions.window[own[rows]], regions.concept[own[rows]], bearings[rows], min_score)[0]
        if witness.depth:
            ranges, known = witness.depth.nearest(bearings[rows])
            points[rows] = (
                witness.pose.centre + witness.pose.rays(bearings[rows]) * np.where(known, ranges, np.nan)[..., None]
            )
    lifted = np.isfinite(points[..., 0]).any(1)[row]
    row, voter, weight = row[lifted], voter[lifted].astype(int), weight[lifted, None]
    visible, landed, _ = carry(evidence, regions, points[row], voter, np.ones(len(row), bool), min_score)
    agreed = on + sum_by(row, weight * landed, len(anchors)) >= (1 + sum_by(row, weight * visible, len(anchors))) / 2
    return anchors, np.where(agreed.any(1)[:, None], _fit(bearings, areas, agreed, options), windows)


def _fit(bearings: Floats, areas: Floats, agreed: Bools, options: Anchors) -> Floats:
    weights = areas * agreed + 1e-30
    centres = (bearings * weights[..., None]).sum(1)
    local = bearings @ tangent_axes(centres)
    offsets = np.abs(np.arctan2(local[..., :2], local[..., 2:]))
    order = offsets.argsort(1)
    covered = np.take_along_axis(weights[..., None], order, 1).cumsum(1) / weights.sum(1)[:, None, None]
    quantile = (covered >= (1 + options.coverage) / 2).argmax(1)[:, None]
    half = np.degrees(np.take_along_axis(np.take_along_axis(offsets, order, 1), quantile, 1)[:, 0])
    fov = np.clip(2 * (half + options.margin_deg), options.min_fov_deg, options.max_fov_deg)
    return np.column_stack([*np.degrees(lon_lat(centres)), fov])
