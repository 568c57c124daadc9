"""The one place that imports pycolmap, and the virtual panorama through which it sees every lens."""

# Loaded after pycolmap, zlib binds to the copy inside it, and the process later aborts with "double free".
import zlib  # noqa: F401

# isort: split
import numpy as np
import pycolmap

from panorai_graph.geometry.cameras import Panorama
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.types import Floats

__all__ = ["pycolmap"]

SPHERE = Panorama(3600, 1800)
PIXELS_PER_DEG = SPHERE.width / 360

pycolmap.logging.minloglevel = pycolmap.logging.Level.FATAL.value  # failures reach the user as reasons and errors


def sphere_camera() -> pycolmap.Camera:
    size = [SPHERE.width, SPHERE.height]
    return pycolmap.Camera(model="EQUIRECTANGULAR", width=size[0], height=size[1], params=size, camera_id=1)


def sphere_pixels(bearings: Floats) -> Floats:
    return SPHERE.pixels(bearings.astype(float))[0]


def cam_from_world(pose: Pose) -> pycolmap.Rigid3d:
    rotation = pose.world_from_cam.T
    return pycolmap.Rigid3d(np.column_stack([rotation, -rotation @ pose.centre]))


def pose_of(image: pycolmap.Image) -> Pose:
    matrix = image.cam_from_world().inverse().matrix()
    return Pose(matrix[:, 3].copy(), matrix[:, :3].copy())
