"""The coordinates of a new frame: z up, the first view at the origin, and the usual step between views as the unit."""

import numpy as np
from scipy.spatial import KDTree

from panorai_graph.geometry.poses import Pose, Similarity, mean_up
from panorai_graph.geometry.sphere import length, unit
from panorai_graph.geometry.types import Floats

NEIGHBOURS = 24  # points that make up a patch of surface


def level(poses: Pose, points: Floats) -> Similarity:
    """`poses` come in the order of the walk. The first view's right-hand side becomes +x."""
    up = _up(mean_up(poses.world_from_cam), _normals(points))
    ahead = unit(np.cross(up, poses.world_from_cam[0, :, 0]))
    rotation = np.array([np.cross(ahead, up), ahead, up])
    scale = 1 / usual_step(poses.centre)
    return Similarity(scale, rotation, -scale * rotation @ poses.centre[0])


def usual_step(centres: Floats) -> float:
    steps = length(np.diff(centres, axis=0))
    return float(np.median(steps[steps > 0.05 * steps.mean()]))  # photos from one spot are no step


def _normals(points: Floats) -> Floats:
    """Normals of the flat patches of a point cloud."""
    if len(points) < 10 * NEIGHBOURS:
        return np.empty((0, 3))
    patches = points[KDTree(points).query(points[:: len(points) // 5000 + 1], NEIGHBOURS)[1]]
    patches -= patches.mean(1, keepdims=True)
    spreads, axes = np.linalg.eigh(patches.swapaxes(1, 2) @ patches)
    normals: Floats = axes[spreads[:, 0] < 0.05 * spreads[:, 1], :, 0]
    return normals


def _up(guess: Floats, normals: Floats) -> Floats:
    """Cameras are held about upright. Floors and walls, being level and plumb, then take out their common tilt."""
    up = unit(guess)
    for reach_deg in (20, 15, 10, 10, 6, 6, 4, 4):
        lean = (normals @ up) ** 2
        reach = np.sin(np.radians(reach_deg)) ** 2
        wall, floor = np.exp(-lean / reach), np.exp(-(1 - lean) / reach)
        # The least eigenvector is across the wall normals and along the floor normals; the guess counts as a few.
        cost = (normals.T * (wall - floor)) @ normals - 2 * np.outer(up, up)
        best = np.linalg.eigh(cost)[1][:, 0]
        up = best * np.sign(best @ up)
    return up
