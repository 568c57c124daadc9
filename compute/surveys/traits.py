"""What a thing keeps when it is moved: its size, and its looks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from panorai_graph.compute.objects.hypothesis import Hypothesis
from panorai_graph.compute.scenes import Scene
from panorai_graph.geometry.groups import evenly
from panorai_graph.geometry.poses import mean_up
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.sphere import unit
from panorai_graph.geometry.types import Floats
from panorai_graph.settings import Presence
from panorai_graph.store.snapshot import Row

LOOKS = 3, 64  # best views, and points in each
TRIM = 0.08  # of the points at each end, as stereo smears some onto the background
TURNS = np.array([[np.cos(turn), np.sin(turn)] for turn in np.arange(8) * np.pi / 8])


@dataclass(frozen=True)
class Traits:
    """Of a block's hypotheses."""

    scene: Scene
    points: Floats
    appearances: dict[str, Row]

    def of(self, hypothesis: Hypothesis) -> Row:
        """Its height and greatest width, which are the same from any side, and any mean appearance."""
        points = self.points[hypothesis.tracks]
        low, high = np.quantile(points @ self._directions.T, [TRIM, 1 - TRIM], axis=0)
        spans = high - low
        seen = []
        for view in hypothesis.confirming[: LOOKS[0]].tolist():
            if self.scene.names[view] in self.appearances:
                bearings = self.scene.poses[view].bearings_to(points[evenly(len(points), LOOKS[1])])[0]
                features, valid = self._features(view).nearest(bearings)
                seen += list(features[valid])
        looks = unit(np.mean(seen, axis=0)).astype("<f4").tobytes() if seen else None
        return {"size": [spans[0], spans[1:].max()], "looks": looks}

    @cached_property
    def _features(self) -> Callable[[int], Raster]:
        return lru_cache(16)(lambda view: self.scene.shots[view].features(self.appearances[self.scene.names[view]]))

    @cached_property
    def _directions(self) -> Floats:
        """The cameras' vertical, as a supplied frame may not be level, and a fan of horizontals."""
        axes = np.linalg.svd(-mean_up(self.scene.poses.world_from_cam)[None])[2]
        return np.vstack([axes[0], TURNS @ axes[1:]])


def unlikeness(a: Row, b: Row, options: Presence) -> float:
    """Of two sightings, with the columns of `claims` and their frame's `scale`: at most 1 when they are alike."""
    size_a, size_b = (row["scale"] * np.array(row["size"]) for row in (a, b))
    looks_a, looks_b = (np.frombuffer(row["looks"] or b"", "<f4") for row in (a, b))
    larger = np.maximum(size_a, size_b)
    # Few points measure a size badly, and a thin side, as of a pipe, is measured little better than the long one.
    share = options.size_tolerance + min(2 / min(a["points"], b["points"]), options.size_tolerance)
    allowed = share * np.maximum(larger, larger.max() / 2).clip(1e-100)
    apart = float((np.abs(size_a - size_b) / allowed).max())
    if not len(looks_a) or len(looks_a) != len(looks_b):
        return apart
    return max(apart, float(1 - looks_a @ looks_b) / max(1 - options.min_cosine, 1e-9))
