"""The one place that imports pycolmap, and its poses as ours."""

# Loaded after pycolmap, zlib binds to the copy inside it, and the process later aborts with "double free".
import zlib  # noqa: F401

# isort: split
import numpy as np
import pycolmap

from panorai_graph.geometry.poses import Pose

__all__ = ["cam_from_world", "pose_from", "pose_of", "pycolmap"]

pycolmap.logging.minloglevel = pycolmap.logging.Level.FATAL.value  # failures reach the user as reasons and errors


def cam_from_world(pose: Pose) -> pycolmap.Rigid3d:
    rotation = pose.world_from_cam.T
    return pycolmap.Rigid3d(np.column_stack([rotation, -rotation @ pose.centre]))


def pose_from(cam_from_world: pycolmap.Rigid3d) -> Pose:
    matrix = cam_from_world.inverse().matrix()
    return Pose(matrix[:, 3].copy(), matrix[:, :3].copy())


def pose_of(image: pycolmap.Image) -> Pose:
    return pose_from(image.cam_from_world())
