"""A frame's views, and where in it the points and lengths of statements lie."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from panorai_graph.geometry.cameras import camera_from_json
from panorai_graph.geometry.placing import UP
from panorai_graph.geometry.poses import Pose, mean_up
from panorai_graph.geometry.sphere import length, unit
from panorai_graph.geometry.triangulation import triangulate
from panorai_graph.geometry.types import Floats
from panorai_graph.store.schema import SUPPLIED
from panorai_graph.store.snapshot import Row

LEAST_PARALLAX_DEG, MOST_MISS_DEG = 2.0, 1.0  # of the rays to a picked point
LEAST_LENGTH = 0.05  # of the mean step between views


class Unusable(Exception):
    """Why something that was said of a frame cannot be applied."""


@dataclass(frozen=True)
class Walk:
    """A frame's `views`: rows with a pose, a camera and perhaps a `position` and a `fix`, in the order of the walk."""

    frame: str
    views: dict[str, Row]

    def poses(self, names: list[str]) -> Pose:
        return Pose.of(self.views[name] for name in names)

    @cached_property
    def centres(self) -> Floats:
        return self.poses(list(self.views)).centre

    @property
    def up(self) -> Floats:
        """Supplied poses are never levelled, so there it is the cameras' own."""
        return unit(mean_up(self.poses(list(self.views)).world_from_cam)) if self.frame == SUPPLIED else UP

    def point(self, statement: Row, number: int = 0) -> Floats:
        sights = [s for s in statement["sights"] if s["point"] == number and s["view"] in self.views]
        for sight in sights:
            if sight["u"] is None:
                centre: Floats = self.poses([sight["view"]]).centre[0]
                return centre
        if len(sights) < 2:
            reach, (centre,), (ray,) = self._reach(statement, sights), *self._rays(sights)
            reached: Floats = centre + reach * ray
            return reached
        found = triangulate(np.zeros(len(sights), int), *self._rays(sights), np.radians(MOST_MISS_DEG))
        if not found.inlier.all():
            raise Unusable(f"the pixels of {statement['name']} do not show one point. Pick them again.")
        if found.parallax[0] < np.radians(LEAST_PARALLAX_DEG):
            raise Unusable(f"the views of {statement['name']} see it along one line. Pick it from further apart.")
        point: Floats = found.points[0]
        return point

    def span(self, statement: Row) -> float:
        """A distance or a height, in the frame's unit."""
        if statement["kind"] == "height":
            return self._reach(statement, statement["sights"])
        a, b = self.point(statement, 0), self.point(statement, 1)
        steps = length(np.diff(self.centres, axis=0))
        if length(a - b) <= LEAST_LENGTH * steps.sum() / max(len(steps), 1):
            raise Unusable(f"{statement['name']} is next to no distance in the photos. Choose points further apart.")
        return float(length(a - b))

    def _rays(self, sights: list[Row]) -> tuple[Floats, Floats]:
        bearings = [
            camera_from_json(self.views[s["view"]]["camera"]).bearings(np.array([s["u"], s["v"]])) for s in sights
        ]
        poses = self.poses([sight["view"] for sight in sights])
        return poses.centre, poses.rays(np.array(bearings))

    def _reach(self, statement: Row, sights: list[Row]) -> float:
        if not sights or not {sights[0]["view"], sights[0]["gauge"]} <= self.views.keys():
            raise Unusable(f"the views of {statement['name']} are no longer in one frame. State it again.")
        a, b = self.poses([sights[0]["view"], sights[0]["gauge"]]).centre
        return float(sights[0]["reach"] * length(a - b))
