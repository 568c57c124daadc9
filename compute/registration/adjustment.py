"""Bundle adjustment on bearings.

pycolmap's own adjuster weighs every panorama pixel alike, which overrates the poles and the large, vague keypoints.
Here each residual is an angle, divided by how well its keypoint is located. A body's six unknowns are a turn in its own
axes and a move in the world's.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import bsr_array
from scipy.sparse.linalg import spsolve
from scipy.spatial.transform import Rotation

from panorai_graph.geometry.groups import sum_by
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.sphere import dot, length, tangent_axes, unit
from panorai_graph.geometry.types import Bools, Floats, Ints

STEPS = 12
CAUCHY = 2.0  # the residual, in medians, that counts half


@dataclass(frozen=True)
class Sights:
    """Observations as columns, sorted by track, in the axes of the rigid bodies that made them."""

    track: Ints
    body: Ints
    offsets: Floats  # (M, 3) of the camera
    across: Floats  # (M, 2, 3) two directions across the ray, over its noise

    @classmethod
    def of(cls, track: Ints, body: Ints, mounts: Pose, bearings: Floats, noise: Floats) -> "Sights":
        """Each observation has its camera's pose in its body. `noise` (M,) is needed only up to a factor."""
        order = np.argsort(track, kind="stable")
        across = tangent_axes(mounts.rays(bearings)[order])[..., :2].swapaxes(1, 2) / noise[order, None, None]
        return cls(track[order], body[order], mounts.centre[order], across)

    def residuals(self, bodies: Pose, points: Floats) -> Floats:
        local = _in_body(bodies[self.body], points[self.track])
        off: Floats = np.einsum("mij,mj->mi", self.across, unit(local - self.offsets))
        return off


class _Normal(NamedTuple):
    """Normal equations for the poses alone, and what gives the points' step from theirs."""

    matrix: bsr_array
    right: Floats
    inverse_root: Floats
    pull: Floats
    coupling: bsr_array


def adjust(poses: Pose, free: Bools, points: Floats, sights: Sights) -> tuple[Pose, Floats]:
    """The poses of rigid bodies, and the points, after Levenberg-Marquardt."""
    off, damping = sights.residuals(poses, points), 1e-6
    for _ in range(STEPS):
        normal, scale = _linearise(poses, free, points, sights, off, damping), _cauchy_scale(off)
        step = spsolve(normal.matrix.tocsc(), normal.right)
        shift = -normal.inverse_root.swapaxes(1, 2) @ (normal.pull + normal.coupling @ step).reshape(-1, 3, 1)
        trial = stepped(poses, step), points + shift[..., 0]
        trial_off = sights.residuals(*trial)
        before, after = (np.log1p(dot(r, r) / scale).sum() for r in (off, trial_off))
        if after < before:
            (poses, points), off, damping = trial, trial_off, max(damping / 10, 1e-9)
        else:
            damping *= 100
        if abs(before - after) < 1e-3 * before:
            break
    return poses, points


def stiffness(poses: Pose, points: Floats, sights: Sights) -> Floats:
    """The matrix S (6N, 6N) by which a step s from adjusted poses costs sᵀSs, with the points free to follow."""
    normal = _linearise(poses, np.ones(len(poses), bool), points, sights, sights.residuals(poses, points), 0)
    matrix: Floats = normal.matrix.toarray()
    return matrix


def stepped(poses: Pose, step: Floats) -> Pose:
    turn, move = np.hsplit(step.reshape(-1, 6), 2)
    return Pose(poses.centre + move, poses.world_from_cam @ Rotation.from_rotvec(turn).as_matrix())


def _cauchy_scale(off: Floats) -> float:
    return float((CAUCHY * np.median(length(off))) ** 2 + 1e-30)


def _linearise(poses: Pose, free: Bools, points: Floats, sights: Sights, off: Floats, damping: float) -> _Normal:
    """For one robust, damped Gauss-Newton step, with the points eliminated by the Schur complement."""
    track, body, root = sights.track, sights.body, 1 / np.sqrt(1 + dot(off, off) / _cauchy_scale(off))
    seen, across, off = poses[body], sights.across * root[:, None, None], off * root[:, None]
    local = _in_body(seen, points[track])
    ray = local - sights.offsets
    by_local = (across - off[:, :, None] * unit(ray)[:, None]) / length(ray)[:, None, None]
    by_point = by_local @ seen.world_from_cam.swapaxes(1, 2)
    by_pose = np.concatenate([np.cross(by_local, local[:, None]), -by_point], axis=2) * free[body, None, None]
    point_t, pose_t = by_point.swapaxes(1, 2), by_pose.swapaxes(1, 2)
    # With V⁻¹ = LLᵀ for each point's block V, the complement is U - (WL)(WL)ᵀ.
    inverse_root = np.linalg.inv(np.linalg.cholesky(_damped(sum_by(track, point_t @ by_point, len(points)), damping)))
    starts = np.searchsorted(track, np.arange(len(points) + 1))
    coupling = bsr_array(
        (inverse_root[track] @ point_t @ by_pose, body, starts), shape=(3 * len(points), 6 * len(poses))
    )
    pull = (inverse_root @ sum_by(track, point_t @ off[..., None], len(points))).ravel()
    numbers = np.arange(len(poses) + 1)
    own = bsr_array((_damped(sum_by(body, pose_t @ by_pose, len(poses)), damping), numbers[:-1], numbers))
    right = coupling.T @ pull - sum_by(body, pose_t @ off[..., None], len(poses)).ravel()
    return _Normal(own - coupling.T @ coupling, right, inverse_root, pull, coupling)


def _in_body(bodies: Pose, points: Floats) -> Floats:
    local: Floats = np.einsum("mij,mi->mj", bodies.world_from_cam, points - bodies.centre)
    return local


def _damped(blocks: Floats, damping: float) -> Floats:
    diagonal = np.einsum("nii->ni", blocks)
    diagonal += damping * diagonal + 1e-12 * diagonal.max(1, keepdims=True) + (diagonal == 0).all(1, keepdims=True)
    return blocks
