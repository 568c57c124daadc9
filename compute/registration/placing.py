"""One frame's similarity, from the best of what is known about it."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from panorai_graph.compute.registration.locating import Unusable, Walk
from panorai_graph.compute.registration.ties import Tie, TooFew, tie_to_controls, tie_to_gps, tie_to_positions
from panorai_graph.errors import some
from panorai_graph.geometry.placing import rescaled, tilt_of
from panorai_graph.geometry.poses import POSE, Pose, Similarity
from panorai_graph.geometry.sphere import length
from panorai_graph.geometry.types import Floats
from panorai_graph.settings import Place
from panorai_graph.store.schema import SUPPLIED
from panorai_graph.store.snapshot import Row
from panorai_graph.store.tables.placing import EARTH, PLANT, UNITLESS

SAME_SCALE = 0.02  # a stated length may change a frame's scale by this share and leave it on its grid
TILTED_DEG = 5.0


class Placing:
    """It starts from the frame's row of `placements`, if it has one."""

    def __init__(self, walk: Walk, given: Row | None) -> None:
        self.walk, self.move = walk, Similarity(1.0, np.eye(3), np.zeros(3))
        self.metric = bool(given and given["metric"])
        if given:
            pose = Pose.of([given])[0]
            self.move = Similarity(given["scale"], pose.world_from_cam, pose.centre)
        self.may_join = walk.frame == SUPPLIED and self.metric  # without being tied
        self.tie: Tie | None = None
        self.grid: str | None = None
        self.scaled_by: str | None = None
        self.notes: list[str] = []
        self.refused: dict[str, Unusable] = {}  # by statement
        self._lengths: list[tuple[Row, float]] = []
        self._ruling: Row | None = None

    def settle(self, statements: list[Row], rig: bool, origin: Floats | None, options: Place) -> None:
        """The place comes from control points, positions or GPS; then a rig or a stated length may set the scale."""
        controls = [row for row in statements if row["kind"] == "control"]
        views = [] if self.walk.frame == SUPPLIED else list(self.walk.views.values())
        for row in sorted((row for row in statements if row["length"]), key=lambda row: row["stated_in"]):
            with self._trying([row]):
                self._lengths.append((row, self.walk.span(row)))
        if controls:
            with self._trying(controls):
                self._adopt(tie_to_controls(self.walk, controls))
        tied_in = max(row["stated_in"] for row in controls) if self.tie else 0
        if not self.tie and any(view["position"] for view in views):
            with self._trying([]):
                self._adopt(tie_to_positions(self.walk))
        if not self.tie and any(view["fix"] for view in views):
            with self._trying([], quiet=rig or bool(self._lengths)):
                self._adopt(tie_to_gps(self.walk, origin, options))
        if rig and self.grid in (None, EARTH):
            self._rescale(1.0, "rig")
        if self._lengths and self._lengths[-1][0]["stated_in"] > tied_in:
            self._ruling, span = self._lengths[-1]
            self._rescale(self._ruling["length"] / span, self._ruling["kind"])

    def meets(self, other: "Placing") -> bool:
        """Whether the two walks come within their own lengths of each other, in site coordinates."""
        a, b = (placing.move.points(placing.walk.centres) for placing in (self, other))
        gap = np.maximum(np.maximum(a.min(0) - b.max(0), b.min(0) - a.max(0)), 0)
        return bool(length(gap) <= length(np.ptp(a, axis=0)) + length(np.ptp(b, axis=0)))

    def row(self) -> Row:
        """Of `fits`."""
        row = {"frame": self.walk.frame, "grid": self.grid, "note": " ".join(self.notes) or None}
        if not self.scaled_by:
            return row
        pose = dict(zip(POSE, Pose(self.move.shift, self.move.rotation).rows(), strict=True))
        causes = {"placed_by": self.tie and self.tie.kind, "scaled_by": self.scaled_by}
        return row | pose | causes | {"metric": self.metric, "scale": self.move.scale}

    def residuals(self) -> Iterator[Row]:
        frame = {"frame": self.walk.frame}
        for row, span in self._lengths:
            sizes = {"stated": row["length"], "residual": round(self.move.scale * span - row["length"], 9) + 0.0}
            yield frame | {"kind": row["kind"], "name": row["name"], "used": row is self._ruling, **sizes}
        if tie := self.tie:
            misses = (self.move.points(tie.source) - tie.target)[:, : 2 if tie.kind == "gps" else 3].round(6) + 0.0
            for name, miss, used in zip(tie.names, misses, tie.inlier.tolist(), strict=True):
                sizes = dict(zip(["residual", "dx", "dy", "dz"], [length(miss), *miss], strict=False))
                yield frame | {"kind": tie.kind, "name": name, "used": used, **sizes}

    @contextmanager
    def _trying(self, statements: list[Row], quiet: bool = False) -> Iterator[None]:
        try:
            yield
        except Unusable as error:
            self.refused |= {row["id"]: error for row in statements}
            self.notes += [] if quiet else [f"Not {'tied' if isinstance(error, TooFew) else 'applied'}: {error}"]

    def _adopt(self, tie: Tie) -> None:
        self.tie, self.move, self.grid, self.scaled_by = tie, tie.move, tie.grid, tie.kind
        self.metric, self.may_join = tie.grid != UNITLESS, False
        if wrong := [name for name, used in zip(tie.names, tie.inlier, strict=True) if not used]:
            self.notes.append(f"Left out of the fit to {tie.kind}, as far off: {some(wrong)}. See `residuals`.")
        if (tilt := np.degrees(tilt_of(tie.move, self.walk.up))) > TILTED_DEG and self.walk.frame != SUPPLIED:
            self.notes.append(f"The fit to {tie.kind} tips it {tilt:.0f}° from level. If z is up, check the heights.")

    def _rescale(self, scale: float, cause: str) -> None:
        """About the middle of what ties it. Coordinates in an unknown or a wrong unit are multiplied as they stand."""
        change, pivot = scale / self.move.scale - 1, np.zeros(3)
        slight = abs(change) <= SAME_SCALE
        if self.tie and (self.metric or slight):
            pivot = self.tie.source[self.tie.inlier].mean(0)
        elif self.walk.frame == SUPPLIED and slight:
            pivot = self.walk.centres[0]
        move = rescaled(self.move, scale, pivot)
        if self.grid == UNITLESS and not slight:
            move = Similarity(scale, move.rotation, move.shift * (1 + change))
        if self.grid == PLANT and not slight:
            self.notes.append(f"The stated {cause} changes its scale by {change:+.1%}, so it is off the plant grid.")
        if self.may_join and not slight:
            self.notes.append(f"The stated {cause} overrules --units, and changes its scale by {change:+.1%}.")
        if self.grid == UNITLESS or (self.grid == PLANT and not slight):
            self.grid = None
        self.move, self.metric, self.scaled_by = move, True, cause
        self.may_join &= slight
