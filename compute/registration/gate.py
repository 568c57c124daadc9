"""The pose gate: name the views whose poses disagree with the tracks, and triangulate without them."""

from dataclasses import dataclass

import numpy as np

from panorai_graph.geometry.triangulation import Triangulation, parallax, triangulate
from panorai_graph.geometry.types import Bools, Floats, Ints
from panorai_graph.settings import Triangulate


@dataclass(frozen=True)
class Gated:
    rows: Ints  # the observations that `found` describes
    found: Triangulation
    consistent: Bools  # by view
    counts: dict[str, Ints]  # by view: checked, rejected, behind, degenerate


def gate(track: Ints, view: Ints, origins: Floats, rays: Floats, core: Bools, options: Triangulate) -> Gated:
    """A bad pose spoils most of its view's observations, while bad matches spoil a few of every view's.

    The worst views go first, since a bad pose also makes its neighbours look bad in two-view tracks. `core` has
    the views all of whose observations are here.
    """
    consistent = np.ones(views := len(core), bool)
    counts = {name: np.zeros(views, int) for name in ("checked", "rejected", "behind", "degenerate")}
    checked, rejected = counts["checked"], counts["rejected"]
    while True:
        rows = np.flatnonzero(consistent[view])
        t, v = track[rows], view[rows]
        found = triangulate(t, origins[rows], rays[rows], np.radians(options.max_error_deg))
        # Nearly parallel rays are a local degeneracy: they say nothing about poses.
        telling = (parallax(t, rays[rows], len(found.points)) >= np.radians(options.min_parallax_deg))[t]
        failed = telling & ~found.inlier
        for count, flags in zip(
            counts.values(), (telling, failed, failed & (found.error > np.pi / 2), ~telling), strict=True
        ):
            count[consistent] = np.bincount(v[flags], minlength=views)[consistent]
        # The lower end of the share's likely range, so that a handful of observations condemns no view.
        share = np.where(consistent, (rejected - np.sqrt(rejected)) / np.maximum(checked, 1), 0)
        bad = (share > options.max_rejected) & (checked >= options.min_checked)
        if not bad.any():
            return Gated(rows, found, consistent, counts)
        consistent &= ~(bad & (share >= 0.9 * share[bad].max()))
        if consistent.sum() < 2 or consistent[core].mean() < options.min_consistent:
            consistent[:] = False
