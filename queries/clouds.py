"""Depth as a picture, and the depth of many views fused into one cloud."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from panorai_graph.errors import InputError
from panorai_graph.formats.ply import write_cloud
from panorai_graph.geometry.groups import nearest_in, sum_by, voxel_keys
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.rasters import Raster, grid_of
from panorai_graph.geometry.sphere import length
from panorai_graph.geometry.types import Array, Floats, Ints
from panorai_graph.observed import track_reader
from panorai_graph.queries.depth import Depth
from panorai_graph.queries.scenes import scene_around
from panorai_graph.shots import DEPTH_PIXEL, shots_of
from panorai_graph.store.snapshot import Snapshot

ASKED = 6  # nearest views that a point is shown to
AGREED = 0.02  # of the range


def draw_depth(depth: Depth, out: Path) -> None:
    """Red is near, blue is far and black has no range. Colours are even in log range, and pale where unsure."""
    logs = np.log(np.where(depth.support, depth.range, 1))
    near, far = np.percentile(logs[depth.support], [1, 99]) if depth.support.any() else (0, 1)
    shades = np.interp(logs, [near, far + 1e-6], [240, 15]).astype(np.uint8)
    colours = cv2.applyColorMap(shades, cv2.COLORMAP_TURBO)[..., ::-1]
    pale = np.interp(depth.confidence, [0, 0.45, 0.5], [0.5, 0.2, 0])[..., None]
    Image.fromarray(((colours * (1 - pale) + 255 * pale) * depth.support[..., None]).astype(np.uint8)).save(out)


def export_cloud(snapshot: Snapshot, view: str | None, out: Path) -> int:
    """One survey in one frame, in site coordinates. A computed point stays if more views agree than see through it."""
    rows, shots, tracks = scene_around(snapshot, view, with_depth=True), shots_of(snapshot), track_reader(snapshot)
    poses = Pose.of(rows)
    origin = poses.centre.mean(0)
    poses = Pose(poses.centre - origin, poses.world_from_cam)

    @lru_cache(maxsize=4 * ASKED)
    def depth(number: int) -> Raster:
        row = rows[number]
        return shots[row["view"]].site_depth(row, tracks(row["view"]), row["scale"])

    parts: list[tuple[Ints, Floats]] = []
    voxel = 0.0
    for number, others in enumerate(nearest_in(KDTree(poses.centre), poses.centre, ASKED + 1)):
        own, shot = depth(number), shots[rows[number]["view"]]
        bearings = grid_of(own.camera)[own.support]
        points = poses.centre[number] + (bearings * own.values[own.support, None]) @ poses.world_from_cam[number].T
        votes = np.zeros(len(points)) if rows[number]["stage_run"] else np.ones(len(points))
        for other in others[others != number].tolist() if rows[number]["stage_run"] else []:
            towards, ranges = poses[other].bearings_to(points)
            surface, known = depth(other).nearest(towards)
            votes += known * (1.0 * (np.abs(surface / ranges - 1) < AGREED) - (surface > ranges * (1 + 4 * AGREED)))
        if (kept := votes > 0).any():
            colours = (
                shot.load(own.camera.pixel_angle, "RGB").nearest(bearings)[0] if shot.photo else bearings * 0 + 160
            )
            voxel = voxel or 1.5 * DEPTH_PIXEL * float(np.median(length(points - poses.centre[number])))
            sums = np.column_stack([points, colours, np.ones(len(points))])[kept]
            parts.append(_pooled([(voxel_keys(points[kept] / voxel), sums)]))
        if sum(len(keys) for keys, _ in parts[1:]) > (len(parts[0][0]) if parts else 0):
            parts = [_pooled(parts)]
    if not parts:
        raise InputError(
            "No two views agree on any point, so the cloud would be empty. Add photos from closer together."
        )
    sums = _pooled(parts)[1]
    means, unit = sums[:, :6] / sums[:, 6:], "metres" if rows[0]["mode"] == "metric_3d" else "no scale"
    write_cloud(out, means[:, :3] + origin, np.rint(means[:, 3:]), f"site coordinates, {unit}")
    return len(means)


def _pooled(parts: list[tuple[Ints, Array]]) -> tuple[Ints, Floats]:
    keys, voxel = np.unique(np.concatenate([keys for keys, _ in parts]), return_inverse=True)
    return keys, sum_by(voxel, np.concatenate([sums for _, sums in parts]), len(keys))
