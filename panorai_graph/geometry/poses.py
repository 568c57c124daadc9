"""Poses and similarities. Quaternions are (w, x, y, z)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from panorai_graph.geometry.sphere import length, unit
from panorai_graph.geometry.types import Array, Floats, Ints

POSE = ["x", "y", "z", "qw", "qx", "qy", "qz"]  # its columns in every table


@dataclass(frozen=True)
class Pose:
    """A `centre` (..., 3) and `world_from_cam` (..., 3, 3): one pose, or a batch of them."""

    centre: Floats
    world_from_cam: Floats

    def __getitem__(self, index: int | slice | Ints) -> "Pose":
        return Pose(self.centre[index], self.world_from_cam[index])

    def __len__(self) -> int:
        return len(self.centre)

    @classmethod
    def stack(cls, poses: "list[Pose]") -> "Pose":
        return cls(np.array([pose.centre for pose in poses]), np.array([pose.world_from_cam for pose in poses]))

    @classmethod
    def from_rows(cls, rows: Array) -> "Pose":
        """From (..., 7): x, y, z, qw, qx, qy, qz."""
        return cls(rows[..., :3], rotation_from_quaternion(rows[..., 3:]))

    @classmethod
    def of(cls, records: Iterable[Mapping[str, Any]]) -> "Pose":
        """A batch, from records that have the columns of `POSE`."""
        return cls.from_rows(
            np.array([[record[column] for column in POSE] for record in records], float).reshape(-1, 7)
        )

    def rows(self) -> Floats:
        return np.concatenate([self.centre, quaternion_from_rotation(self.world_from_cam)], axis=-1)

    def __matmul__(self, inner: "Pose") -> "Pose":
        """world_from_cam = world_from_rig @ rig_from_cam."""
        return Pose(self.centre + self.rays(inner.centre), self.world_from_cam @ inner.world_from_cam)

    def inverse(self) -> "Pose":
        back = Pose(self.centre, self.world_from_cam.swapaxes(-1, -2))
        return Pose(-back.rays(self.centre), back.world_from_cam)

    def rays(self, bearings: Floats) -> Floats:
        """World directions of bearings in camera axes."""
        rays: Floats = np.einsum("...ij,...j->...i", self.world_from_cam, bearings)
        return rays

    def bearings_to(self, points_in_world: Floats) -> tuple[Floats, Floats]:
        """Unit bearings (..., 3) in camera axes, and ranges (...) in world units."""
        offsets = points_in_world - self.centre
        if self.world_from_cam.ndim == 2:
            points_in_cam = offsets @ self.world_from_cam
        else:
            points_in_cam = np.einsum("...ij,...i->...j", self.world_from_cam, offsets)
        return unit(points_in_cam), length(points_in_cam)


UNMOVED = Pose(np.zeros(3), np.eye(3))
# Our camera's axes in one that has x forward, y left and z up, as NavVis, scanners and robots do.
BODY_FROM_CAM = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])


@dataclass(frozen=True)
class Similarity:
    """target = scale · rotation · source + shift."""

    scale: float
    rotation: Floats
    shift: Floats

    def points(self, points: Floats) -> Floats:
        moved: Floats = self.scale * points @ self.rotation.T + self.shift
        return moved

    def poses(self, poses: Pose) -> Pose:
        return Pose(self.points(poses.centre), self.rotation @ poses.world_from_cam)

    def inverse(self) -> "Similarity":
        return Similarity(1 / self.scale, self.rotation.T, -self.shift @ self.rotation / self.scale)

    def __matmul__(self, inner: "Similarity") -> "Similarity":
        return Similarity(self.scale * inner.scale, self.rotation @ inner.rotation, self.points(inner.shift))


def align_poses(source: Pose, target: Pose) -> Similarity:
    """The similarity that carries two or more poses onto others.

    Orientations take part in the rotation, since the centres of a straight walk leave the roll about it free.
    """
    a, b = source.centre - source.centre.mean(0), target.centre - target.centre.mean(0)
    spread_a, spread_b = np.sqrt((a**2).sum()), np.sqrt((b**2).sum())
    turns = (target.world_from_cam @ source.world_from_cam.swapaxes(1, 2)).mean(0)
    rotation = nearest_rotation(turns + 100 * b.T @ a / (spread_a * spread_b))
    scale = float(((a @ rotation.T) * b).sum() / spread_a**2)
    return Similarity(scale, rotation, target.centre.mean(0) - scale * rotation @ source.centre.mean(0))


def mean_up(world_from_cam: Floats) -> Floats:
    """Of cameras (N, 3, 3). It is shorter than 1 by as much as they disagree."""
    up: Floats = -world_from_cam[:, :, 1].mean(0)
    return up


def nearest_rotation(matrix: Floats) -> Floats:
    u, _, vt = np.linalg.svd(matrix)
    rotation: Floats = u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt
    return rotation


def rotation_from_quaternion(quaternions: Floats) -> Floats:
    """Rotations (..., 3, 3). The quaternions are normalised, so rounded ones do."""
    from scipy.spatial.transform import Rotation  # slow to load, and queries never need it

    flat = quaternions.reshape(-1, 4)
    matrices: Floats = Rotation.from_quat(flat, scalar_first=True).as_matrix()
    return matrices.reshape(*quaternions.shape[:-1], 3, 3)


def quaternion_from_rotation(rotations: Floats) -> Floats:
    from scipy.spatial.transform import Rotation

    quaternions: Floats = Rotation.from_matrix(rotations.reshape(-1, 3, 3)).as_quat(canonical=True, scalar_first=True)
    return quaternions.reshape(*rotations.shape[:-2], 4)
