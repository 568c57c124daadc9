"""A stored splat, as stages and queries read it."""

from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from panorai_graph.geometry.cameras import Camera
from panorai_graph.geometry.gaussians import Gaussians
from panorai_graph.geometry.poses import POSE, Pose, Similarity, align_poses, rotation_from_quaternion
from panorai_graph.geometry.sphere import length
from panorai_graph.geometry.types import Bools, Floats
from panorai_graph.splatting.picture import Picture
from panorai_graph.store.blobs import Blob, Blobs
from panorai_graph.store.snapshot import Row, Snapshot

if TYPE_CHECKING:
    from panorai_graph.splatting.projection import Cloud

NEAREST = 2  # photos whose exposures a new pose blends


@dataclass(frozen=True)
class Splat:
    """Gaussians and cameras have coordinates of their own, near the origin, so that float32 holds them."""

    gaussians: Gaussians
    frame_from_own: Similarity
    projection: str
    pixel_angle: float  # of the finest photo that it learnt from
    horizon: float  # Gaussians farther from the origin are the backdrop, which stands for the sky
    poses: Floats  # (V, 7) of its photos
    log_gains: Floats  # (V, 3)

    def blob(self) -> Blob:
        motion = self.frame_from_own
        placed = {"scale": motion.scale, "rotation": motion.rotation, "shift": motion.shift}
        seen = {
            "pixel_angle": self.pixel_angle,
            "horizon": self.horizon,
            "poses": self.poses,
            "log_gains": self.log_gains,
        }
        shape = {name: np.asarray(values, np.float32) for name, values in vars(self.gaussians).items()}
        return Blob.of_arrays(shape | {name: np.asarray(x) for name, x in (placed | seen).items()}, compress=False)

    @classmethod
    def read(cls, blobs: Blobs, row: Row, now: dict[str, Row]) -> "Splat":
        """`now` are its frame's rows of `local_poses`. If the frame was registered anew, it follows its views."""
        arrays = blobs.bundle(row["arrays"])
        motion = Similarity(float(arrays["scale"]), arrays["rotation"], arrays["shift"])
        kept = [number for number, name in enumerate(row["views"]) if name in now]
        if len(kept) > 1:
            before = Pose.from_rows(arrays["poses"][kept])
            after = Pose.of(now[row["views"][number]] for number in kept)
            motion = _following(motion, before, after)
        gaussians = Gaussians(*(arrays[field.name] for field in fields(Gaussians)))
        limits = float(arrays["pixel_angle"]), float(arrays["horizon"])
        return cls(gaussians, motion, row["projection"], *limits, arrays["poses"], arrays["log_gains"])

    @property
    def backdrop(self) -> Bools:
        far: Bools = length(self.gaussians.means) > self.horizon
        return far

    def log_gain_at(self, centre: Floats) -> Floats:
        """The exposure (3,) at a place in the frame: a photo's own where it stood, and between photos a blend."""
        if not len(self.poses):
            return np.zeros(3)
        distances = length(self.frame_from_own.points(self.poses[:, :3]) - centre) / self.frame_from_own.scale
        nearest = np.argsort(distances, kind="stable")[:NEAREST]
        blended: Floats = np.average(self.log_gains[nearest], 0, 1 / (distances[nearest] + 1e-9))
        return blended

    def render(self, camera: Camera, pose: Pose, *, white: bool = False) -> Picture:
        """`pose` and the ranges are in the frame. What no Gaussian covers has their mean colour, or is `white`.

        The backdrop gives only colour. In a mean range, the little of it that shows through a wall would weigh much.
        """
        from panorai_graph.splatting.rendering import render  # loads torch

        gains, own = np.exp(self.log_gain_at(pose.centre)), self.frame_from_own.inverse().poses(pose)
        draw = partial(
            render, camera=camera, pose=own, projection=self.projection, finest=self.pixel_angle, gains=gains
        )
        scene, backdrop = self._clouds
        behind = np.ones(3) if white else gains * np.average(self.gaussians.colours, 0, self.gaussians.opacities + 1e-9)
        if len(backdrop.logits):
            behind = draw(backdrop, behind=behind).colour / np.float32(255)
        picture = draw(scene, behind=behind)
        return replace(picture, range=picture.range * np.float32(self.frame_from_own.scale))

    @cached_property
    def _clouds(self) -> "list[Cloud]":
        import torch

        from panorai_graph.splatting.projection import Cloud

        return [Cloud.of(self.gaussians[part], torch.device("cpu")) for part in (~self.backdrop, self.backdrop)]


def _following(motion: Similarity, before: Pose, after: Pose) -> Similarity:
    """The similarity that most of the views have moved by. A few corrected poses move nothing."""
    if np.median(length(motion.points(before.centre) - after.centre)) < 1e-6 * motion.scale:
        return motion
    usual = np.arange(len(before))
    for _ in range(3):
        if min(np.ptp(poses.centre[usual], axis=0).max() for poses in (before, after)) > 0:
            motion = align_poses(before[usual], after[usual])
        misses = length(motion.points(before.centre) - after.centre)
        usual = np.flatnonzero(misses <= 2 * np.median(misses))
    return motion


def poses_in(snapshot: Snapshot, frame: str | None) -> dict[str, Row]:
    return snapshot.keyed("FROM local_poses WHERE frame = ?", frame)


def site_from_frame(snapshot: Snapshot, frame: str | None) -> Similarity:
    rows = snapshot.rows(f"SELECT scale, {', '.join(POSE)} FROM frames WHERE id = ?", frame)
    scale, *pose = rows[0].values() if rows else (1, 0, 0, 0, 1, 0, 0, 0)
    return Similarity(float(scale), rotation_from_quaternion(np.array(pose[3:], float)), np.array(pose[:3], float))
