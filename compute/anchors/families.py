"""Each region's family of anchors at other scales and aspects, and their suppression within a view."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import product

import numpy as np

from panorai_graph.compute.anchors.regions import Regions
from panorai_graph.geometry.groups import split_by
from panorai_graph.geometry.types import Array, Floats, Ints
from panorai_graph.geometry.windows import centres_of, overlaps
from panorai_graph.settings import Anchors

SHAPES = np.array(list(product((1, 0.75, 1.33), (1, 0.5, 2))))  # scale, aspect
PENALTY = np.exp(-0.15 * np.abs(np.log(SHAPES)) @ (1, 0.5))


@dataclass(frozen=True)
class Families:
    """Columns over anchors: len(SHAPES) for each region in turn."""

    region: Ints
    shape: Floats
    window: Floats
    score: Floats
    decision: Array  # kept, overlap or capacity
    absorbed_by: Ints  # -1 unless `overlap`


def grow_families(regions: Regions, options: Anchors) -> Families:
    region, member = np.divmod(np.arange(len(regions) * len(SHAPES)), len(SHAPES))
    (scale, aspect), window, score = SHAPES[member].T, regions.window[region], regions.score[region] * PENALTY[member]
    stretch = scale[:, None] * aspect[:, None] ** np.array([0.5, -0.5])
    window[:, 2:] = np.clip(window[:, 2:] * stretch, options.min_fov_deg, options.max_fov_deg)
    rivals = _overlapping(regions, window, options.nms_iou)
    decision, absorbed_by = ["pending"] * len(region), np.full(len(region), -1)
    # The cap is per family, so that the variants of one object never crowd out another.
    places: Counter[int] = Counter()
    for anchor in np.lexsort((window[:, 2:].prod(1).round(6), -score.round(6))).tolist():
        keeper = next((rival for rival in rivals.get(anchor, ()) if decision[rival] == "kept"), None)
        if keeper is not None:
            decision[anchor], absorbed_by[anchor] = "overlap", keeper
        else:
            places[anchor // len(SHAPES)] += 1
            decision[anchor] = "kept" if places[anchor // len(SHAPES)] <= options.per_family else "capacity"
    return Families(region, SHAPES[member], window, score, np.array(decision, str), absorbed_by)


def _overlapping(regions: Regions, windows: Floats, least: float) -> dict[int, list[int]]:
    """For each anchor, those of its view and concept that it overlaps by at least `least`."""
    centres, near = centres_of(regions.window), [np.empty((0, 2), int)]
    reach = np.cos(np.radians(np.minimum(windows[:: len(SHAPES), 2:].max(1, initial=0) * 2 * (1 - least), 180)))
    for rows in split_by(regions.view, regions.view.max(initial=-1) + 1):
        close = (centres[rows] @ centres[rows].T >= reach[rows] - 1e-9) & (
            regions.concept[rows, None] == regions.concept[rows]
        )
        near.append(rows[np.argwhere(np.triu(close | close.T))])
    members = np.indices((len(SHAPES), len(SHAPES))).reshape(2, -1).T
    pairs = (np.concatenate(near)[:, None] * len(SHAPES) + members).reshape(-1, 2)
    sizes = windows[:, 2:].prod(1)[pairs]
    pairs = pairs[(pairs[:, 0] < pairs[:, 1]) & (sizes.min(1) > 0.7 * least * sizes.max(1))]
    rivals = defaultdict(list)
    for a, b in pairs[overlaps(windows[pairs[:, 0]], windows[pairs[:, 1]]) >= least].tolist():
        rivals[a].append(b)
        rivals[b].append(a)
    return rivals
