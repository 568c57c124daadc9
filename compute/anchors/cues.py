"""How well two regions in different views agree. A cue that cannot be had is NaN; an observed 0 is evidence against."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from panorai_graph.compute.anchors.regions import Regions, holds
from panorai_graph.compute.objects.evidence import Evidence
from panorai_graph.compute.objects.witness import DEPTH_SLACK
from panorai_graph.geometry.groups import distinct_pairs, nearest_in, split_by
from panorai_graph.geometry.sphere import length
from panorai_graph.geometry.types import Bools, Floats, Ints
from panorai_graph.settings import Anchors

LEAST_TRACKS = 3  # that both views observe, for their Jaccard to mean anything


@dataclass(frozen=True)
class Pairs:
    """Columns over pairs of regions, the lower number first."""

    regions: Ints  # (P, 2)
    geometry: Floats
    transfer_iou: Floats
    angular_overlap: Floats
    track_jaccard: Floats
    embedding_cosine: Floats

    @property
    def affinity(self) -> Floats:
        """Geometry times the chance that some cue is right. NaN without a cue of place: looks alone link nothing."""
        placed = np.stack([self.transfer_iou, self.angular_overlap, self.track_jaccard])
        doubt = np.nanprod(1 - placed, axis=0) * (
            1 - np.nan_to_num(self.embedding_cosine).clip(0) * (np.nansum(placed, 0) > 0) / 2
        )
        return np.where(np.isnan(placed).all(0), np.nan, self.geometry * (1 - doubt))


def neighbouring(evidence: Evidence, regions: Regions, options: Anchors) -> Ints:
    """Pairs (P, 2) of regions of one concept, in nearby views, that may be in the same place."""
    by_view, radius, found = split_by(regions.view, len(evidence.poses)), regions.radius, [np.empty((0, 2), int)]
    stations = evidence.poses.centre
    near = nearest_in(KDTree(stations), stations, options.views + 1)
    for view, own in enumerate(by_view):
        others = np.concatenate([np.empty(0, int), *(by_view[other] for other in near[view] if other != view)])
        gaps = length(regions.centre[own, None] - regions.centre[others])
        i, j = np.nonzero(
            (gaps <= radius[own, None] + radius[others]) & (regions.concept[own, None] == regions.concept[others])
        )
        found.append(np.stack([own[i], others[j]], axis=1))
    return distinct_pairs(np.concatenate(found))


def compare(evidence: Evidence, regions: Regions, pairs: Ints, min_score: float, options: Anchors) -> Pairs:
    a, b = pairs.T
    # The distance is measured in the regions' own size, as a large object's centre shifts between views.
    geometry = np.exp(
        -2 * (length(regions.centre[a] - regions.centre[b]) / (regions.radius[a] + regions.radius[b])) ** 2
    )
    measured = (np.isfinite(regions.ranges).mean(1) >= options.min_depth)[pairs].all(1)
    iou = _transfer(evidence, regions, pairs, measured, min_score, options)
    cosines = [
        regions.embedding[i] @ regions.embedding[j] if encoder and encoder == regions.encoder[j] else np.nan
        for i, j, encoder in zip(a.tolist(), b.tolist(), regions.encoder[a], strict=True)
    ]
    overlaps = np.where(measured, iou, np.nan), np.where(measured, np.nan, iou)
    return Pairs(pairs, geometry, *overlaps, _jaccard(evidence, regions, pairs), np.array(cosines, float))


def carry(
    evidence: Evidence, regions: Regions, points: Floats, target: Ints, test_depth: Bools, min_score: float
) -> tuple[Bools, Bools, Floats]:
    """For points (N, S, 3): whether each `target` region's view sees them, whether on that region, and how far away."""
    visible, landed, ranges = (
        np.zeros(points.shape[:2], bool),
        np.zeros(points.shape[:2], bool),
        np.ones(points.shape[:2]),
    )
    for view, rows in enumerate(split_by(regions.view[target], len(evidence.poses))):
        if not len(rows):
            continue
        witness, known = evidence.witness(view), np.isfinite(points[rows, :, 0])
        bearings, ranges[rows] = witness.pose.bearings_to(np.nan_to_num(points[rows]))
        on, valid = holds(witness, regions.window[target[rows]], regions.concept[target[rows]], bearings, min_score)
        if witness.depth:
            surface, measured = witness.depth.nearest(bearings)
            valid &= ~test_depth[rows, None] | (measured & (surface >= ranges[rows] * (1 - DEPTH_SLACK)))
        visible[rows], landed[rows] = known & valid, known & valid & on
    return visible, landed, ranges


def _transfer(
    evidence: Evidence, regions: Regions, pairs: Ints, measured: Bools, min_score: float, options: Anchors
) -> Floats:
    """The mean of the two views' solid-angle IoUs, over what both can see.

    Where `measured`, each sample is lifted by its own depth. Elsewhere the whole region is put at its typical range,
    which gives an angular overlap and says nothing of the surface.
    """
    source, target, measured = pairs.T.ravel(), pairs[:, ::-1].T.ravel(), np.tile(measured, 2)
    own = np.where(measured[:, None], regions.ranges[source], regions.range[source, None])
    poses = evidence.poses[regions.view]
    rays = regions.samples @ poses.world_from_cam.swapaxes(1, 2)
    points = poses.centre[source, None] + rays[source] * own[..., None]
    visible, landed, ranges = carry(evidence, regions, points, target, measured, min_score)
    areas = regions.areas[source]
    shared, seen = (areas * landed).sum(1), (areas * visible).sum(1)
    # What misses the other region, at the size that it has in the other view.
    missed = np.roll(np.where(visible & ~landed, areas * (own / np.maximum(ranges, 1e-300)) ** 2, 0).sum(1), len(pairs))
    ious = shared / np.where(seen >= options.min_depth * areas.sum(1), seen + missed, np.nan)
    means: Floats = ious.reshape(2, -1).mean(0)
    return means


def _jaccard(evidence: Evidence, regions: Regions, pairs: Ints) -> Floats:
    """Over the tracks that both views observe: one that a view did not match says nothing of its region."""
    starts = np.cumsum([0, *map(len, regions.tracks)])
    tracks = np.concatenate([np.empty(0, int), *regions.tracks])
    inside = csr_array((np.ones(len(tracks)), tracks, starts), shape=(len(regions), len(evidence.points)))
    observed = csr_array(
        (np.ones(len(evidence.track)), (evidence.track, evidence.view)),
        shape=(len(evidence.points), len(evidence.poses)),
    )
    if not len(pairs):
        return np.empty(0)
    (a, b), in_view = pairs.T, inside @ observed
    shared = (inside @ inside.T)[a, b]
    either = in_view[a, regions.view[b]] + in_view[b, regions.view[a]] - shared
    ratios: Floats = shared / np.where(either >= LEAST_TRACKS, either, np.nan)
    return ratios
