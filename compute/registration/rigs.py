"""Views that were taken together, and so share one pose."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from panorai_graph.geometry.groups import split_by
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.types import Bools, Ints
from panorai_graph.shots import Shot

ALONE = (0.0, 0, 0, 1, 0, 0, 0)


@dataclass(frozen=True)
class Rigs:
    """By view: its `stop` along the walk, the rigid `body` that it is part of, and its pose in that body."""

    stop: Ints
    body: Ints
    mounts: Pose

    @classmethod
    def of(cls, shots: list[Shot]) -> "Rigs":
        """A station's views follow each other."""
        moved = np.array([k > 0 and shot.station != shots[k - 1].station for k, shot in enumerate(shots)], bool)
        loose = np.array([k > 0 and not (shot.in_rig and shots[k - 1].in_rig) for k, shot in enumerate(shots)], bool)
        mounts = Pose.from_rows(np.array([shot.in_rig or ALONE for shot in shots]).reshape(-1, 7))
        return cls(moved.cumsum(), (moved | loose).cumsum(), mounts)

    @cached_property
    def members(self) -> list[Ints]:
        return split_by(self.body, self.body.max(initial=0) + 1)

    @cached_property
    def first(self) -> Ints:
        """By view, the first of its body."""
        return np.searchsorted(self.body, self.body)

    @cached_property
    def spread(self) -> Bools:
        """Whether a view's body has lenses in more than one place, and so a size."""
        aside = (self.mounts.centre != self.mounts.centre[self.first]).any(1)
        apart: Bools = np.bincount(self.body, aside)[self.body] > 0
        return apart

    def in_unit(self, metres: float | None) -> "Rigs":
        """For a frame whose unit is so many metres. If that is not known, a body with a size comes apart."""
        if metres:
            return Rigs(self.stop, self.body, Pose(self.mounts.centre / metres, self.mounts.world_from_cam))
        return Rigs(
            self.stop, ((np.diff(self.body, prepend=0) > 0) | self.spread).cumsum() - self.spread[0], self.mounts
        )

    def centred(self) -> "Rigs":
        """With each body's axes those of its first view, so that a change of scale moves a body as it does a view."""
        return Rigs(self.stop, self.body, self.mounts[self.first].inverse() @ self.mounts)

    def bodies_of(self, views: Iterable[int]) -> set[int]:
        return set(self.body[list(views)].tolist())

    def views_of(self, bodies: Iterable[int]) -> set[int]:
        return {view for body in bodies for view in self.members[body].tolist()}

    def completed(self, poses: dict[int, Pose]) -> dict[int, Pose]:
        """With the other views of each body that has a pose."""
        whole = dict(poses)
        for view, pose in poses.items():
            for other in self.members[self.body[view]].tolist():
                if other not in whole:
                    whole[other] = pose @ self.mounts[view].inverse() @ self.mounts[other]
        return whole
