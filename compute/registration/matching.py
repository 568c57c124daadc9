"""Matching two photos."""

import numpy as np

from panorai_graph.compute.registration.keypoints import Keypoints
from panorai_graph.formats.colmap_library import pose_from, pycolmap
from panorai_graph.geometry.poses import UNMOVED, Pose
from panorai_graph.geometry.sphere import dot, unit
from panorai_graph.geometry.types import Array, Bools, Floats, Ints

STILL = np.radians(0.25)  # a match that moved less is on the camera's own mount, or too far away to help
BLOCK = 512  # rows of a similarity matrix at a time, to stay in cache


def match(a: Keypoints, b: Keypoints, use_a: Bools, use_b: Bools, ratio: float) -> Ints:
    """Keypoint numbers (M, 2) that are each other's nearest and pass Lowe's ratio test."""
    found = [np.empty((0, 2), np.intp)]
    for bright in (False, True):  # a dark blob never matches a bright one, which halves the work
        rows, columns = np.flatnonzero(use_a & (a.bright == bright)), np.flatnonzero(use_b & (b.bright == bright))
        if len(rows) and len(columns) > 1:
            i, j = _mutual(a.descriptors[rows], b.descriptors[columns], ratio)
            found.append(np.stack([rows[i], columns[j]], axis=1))
    matches = np.concatenate(found)
    moved: Ints = matches[dot(a.bearings[matches[:, 0]], b.bearings[matches[:, 1]]) < np.cos(STILL)]
    return moved


def verify(rays_a: Floats, rays_b: Floats, max_error: float, least: int) -> tuple[Bools, Pose]:
    """The matches that fit one relative pose, none if fewer than `least` do; and the pose of b in a's axes."""
    if len(rays_a) >= least:
        options = pycolmap.RANSACOptions(
            max_error=max_error,
            min_inlier_ratio=0.2,
            confidence=0.999,
            min_num_trials=30,
            max_num_trials=1500,
            random_seed=0,
        )
        found = pycolmap.estimate_relative_pose(unit(rays_a.astype(float)), unit(rays_b.astype(float)), options)
        if found and found["num_inliers"] >= least:
            return np.asarray(found["inlier_mask"], bool).ravel(), pose_from(found["cam2_from_cam1"])
    return np.zeros(len(rays_a), bool), UNMOVED


def _mutual(a: Array, b: Array, ratio: float) -> tuple[Ints, Ints]:
    a, b = unit(a.astype(np.float32)), unit(b.astype(np.float32))
    nearest, best, second = np.empty(len(a), np.intp), np.empty(len(a), np.float32), np.empty(len(a), np.float32)
    column_best = np.full(len(b), -1, np.float32)
    for start in range(0, len(a), BLOCK):
        rows = slice(start, start + BLOCK)
        cosines = a[rows] @ b.T
        np.maximum(column_best, cosines.max(0), out=column_best)
        nearest[rows] = cosines.argmax(1)
        top = np.arange(len(cosines)), nearest[rows]
        best[rows], cosines[top] = cosines[top], -1
        second[rows] = cosines.max(1)
    kept = np.flatnonzero((best >= column_best[nearest]) & (1 - best < ratio**2 * (1 - second)))
    return kept, nearest[kept]
