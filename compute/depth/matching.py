"""Multi-view stereo for one view, from coarse to fine, before any check."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from panorai_graph.compute.depth.cubes import Cube
from panorai_graph.compute.depth.patchmatch import improve
from panorai_graph.geometry.cameras import Camera
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.rasters import grid_of
from panorai_graph.geometry.sphere import dot, length, tangent_axes
from panorai_graph.geometry.types import Bools, Floats

RADIUS = 2.2  # of a patch, in nodes
LEAST_SCORE = 0.35  # one correlation of 0.77
NUDGE, FADED = 0.1, 0.8  # moved by this share of its range, or by a node, a match must fall to this share of its score
# By how many pixels apart the nodes are: each sweep's jitter and random guesses.
SWEEPS: dict[int, list[tuple[float, int]]] = {
    8: [(8, 4), (4, 4), (2, 2), (1, 2)],
    4: [(2, 1), (1, 1)],
    2: [(1, 0), (0.5, 0)],
}


@dataclass(frozen=True)
class Matched:
    """On the nodes of `camera`: `planes` (H, W, 3), and whether the photos single each out."""

    camera: Camera
    planes: Floats
    sure: Bools

    @cached_property
    def inverse(self) -> Floats:
        return dot(self.planes, grid_of(self.camera))


def match_planes(camera: Camera, pose: Pose, cubes: list[Cube], others: Pose, nearest: float) -> Matched:
    """`cubes` are the view's own and then those of the `others`. No surface is sought much within `nearest`."""
    quads = np.concatenate([cube.quads for cube in cubes])
    layout = np.column_stack([np.cumsum([0, *(len(cube.quads) for cube in cubes[:-1])]), [c.side for c in cubes]])
    motions = motions_to(others, pose)
    motions[..., 3] /= nearest  # the kernel's unit

    def sweep(nodes: Camera, planes: Floats, jitter: float = 0, guesses: int = 0, turn: int = 0) -> Floats:
        scores, radius = np.empty(planes.shape[:2], np.float32), RADIUS * nodes.pixel_angle
        improve(planes, scores, node_axes(nodes), radius, quads, layout, motions, float(jitter), guesses, turn)
        return scores

    planes: Floats = np.zeros((1, 1, 3), np.float32)
    for spacing, sweeps in SWEEPS.items():
        nodes = camera.shrunk(spacing * camera.pixel_angle)
        planes = cv2.resize(planes, (nodes.width, nodes.height), interpolation=cv2.INTER_NEAREST_EXACT)
        for turn, (jitter, guesses) in enumerate(sweeps):
            scores = sweep(nodes, planes, jitter, guesses, turn)
    # Shading, and edges along the walk, match at any range. A true match fades when its plane is moved.
    grid, baseline = grid_of(nodes), length(motions[..., 3]).mean()
    inverse = dot(planes, grid)[..., None]
    nudge = np.where(
        inverse * NUDGE * baseline > nodes.pixel_angle, NUDGE * planes, grid * (nodes.pixel_angle / baseline)
    )
    live = (scores >= LEAST_SCORE)[..., None]
    rivals = np.maximum(*(sweep(nodes, (planes + side * nudge) * live) for side in (-1, 1)))
    return Matched(nodes, planes / np.float32(nearest), live[..., 0] & (rivals < FADED * scores))


def motions_to(others: Pose, pose: Pose) -> Floats:
    """[R t] (N, 3, 4), from the axes of one camera to those of others."""
    placed = np.broadcast_to(pose.world_from_cam, others.world_from_cam.shape), (pose.centre - others.centre)[..., None]
    motions: Floats = (others.world_from_cam.swapaxes(1, 2) @ np.concatenate(placed, axis=2)).astype(np.float32)
    return motions


@lru_cache(maxsize=8)
def node_axes(camera: Camera) -> Floats:
    """Each pixel's bearing and two tangents, as rows (H, W, 3, 3)."""
    return np.ascontiguousarray(tangent_axes(camera.grid()).swapaxes(2, 3)[:, :, [2, 0, 1]], np.float32)
