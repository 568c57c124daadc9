"""What `--camera` says, and how a calibration fits a photo of another size or orientation."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from panorai_graph.errors import InputError
from panorai_graph.formats.camera_clues import CAMERAS, as_panorama, evident_camera, shows_circles
from panorai_graph.formats.captures import RigCamera
from panorai_graph.formats.photos import Header, Photo, same_shape
from panorai_graph.geometry.cameras import Camera, Fisheye, Panorama, Pinhole
from panorai_graph.geometry.lenses import Lens
from panorai_graph.geometry.poses import UNMOVED, Pose

BACKWARDS = Pose(np.zeros(3), np.diag([-1.0, 1, -1]))
QUARTERS = {1: 0, 6: 1, 3: 2, 8: 3}  # clockwise turns that make a photo upright, by its EXIF orientation


@dataclass(frozen=True)
class Optics:
    """What `--camera` says: the lenses of one rig, or none when it is left out."""

    spec: str | None
    rig: list[RigCamera]

    def side_by_side(self, width: int, height: int) -> bool:
        """Whether a frame of that size holds the pictures of all the lenses."""
        first = self.rig[0].camera
        return same_shape(width / len(self.rig), height, first.width / first.height)

    def camera(self, photo: Photo, lens: int = 0) -> tuple[Camera, Pose]:
        """The camera of the upright photo, and its `rig_from_cam`."""
        if not self.rig:
            return evident_camera(photo), UNMOVED
        stated = self.rig[lens]
        if isinstance(stated.camera, Lens):
            camera, turn = fitted(stated.camera, photo, str(self.spec))
            return camera, stated.rig_from_cam @ turn
        if isinstance(stated.camera, Panorama):
            return as_panorama(photo), UNMOVED
        if shows_circles(photo, 2):
            raise InputError(
                f"{photo.path} shows two fisheye circles. Give --camera dual-fisheye:DEGREES, on frames cut to 2:1."
            )
        return self.sized(photo.width, photo.height, lens), stated.rig_from_cam

    def sized(self, width: int, height: int, lens: int = 0) -> Camera:
        """A lens on a raster of that size. Without `--camera`, a panorama."""
        camera = self.rig[lens].camera if self.rig else Panorama(2, 1)
        if isinstance(camera, Fisheye):
            return Fisheye.inscribed(width, height, camera.fov_deg)
        if isinstance(camera, Pinhole):
            return Pinhole(width, height, camera.fx, camera.fx * width / height)
        return camera.resized(width, height)


def read_optics(spec: str | None) -> Optics:
    if spec is None:
        return Optics(None, [])
    model, _, number = spec.strip().lower().partition(":")
    degrees = float(number) if re.fullmatch(r"\d+(\.\d*)?", number) else 0
    cameras: list[Camera] = []
    if model == "equirectangular" and not number:
        cameras = [Panorama(2048, 1024)]
    elif model in ("fisheye", "dual-fisheye") and 0 < degrees < 360:
        cameras = [Fisheye(1024, 1024, degrees)] * (1 if model == "fisheye" else 2)
    elif model == "pinhole" and 0 < degrees < 180:
        focal = 0.5 / float(np.tan(np.radians(degrees) / 2))
        cameras = [Pinhole(2048, 1024, focal, 2 * focal)]
    elif Path(spec).is_file():
        from panorai_graph.formats.calibrations import read_calibration

        return Optics(spec, read_calibration(Path(spec)))
    else:
        raise InputError(f"{spec!r} is not a camera, nor a file. Give {CAMERAS}, such as fisheye:200.")
    return Optics(spec, list(map(RigCamera, ("front", "back"), cameras, (UNMOVED, BACKWARDS))))


def fitted(camera: Camera, photo: Header, origin: str) -> tuple[Camera, Pose]:
    """A calibration of the stored pixels, at any scale, as one of the upright photo; and `stored_from_upright`."""
    quarters = QUARTERS.get(photo.orientation, -1)
    if quarters < 0 or (quarters and not isinstance(camera, Lens)):
        raise InputError(f"{photo.path} is mirrored or turned by its EXIF orientation, and {origin} is not. Reset it.")
    upright = camera
    for _ in range(quarters):
        upright = upright.turned() if isinstance(upright, Lens) else upright
    # Some tools turn a photo upright before they calibrate it, which shows where it is not square.
    for candidate, turns in ((upright, quarters), (camera, 0)):
        if same_shape(photo.width, photo.height, candidate.width / candidate.height):
            quarter = np.array([[0.0, 1, 0], [-1, 0, 0], [0, 0, 1]])
            turn = replace(UNMOVED, world_from_cam=np.linalg.matrix_power(quarter, turns))
            return candidate.resized(photo.width, photo.height), turn
    raise InputError(
        f"{photo.path} is {photo.width}×{photo.height}, and its camera in {origin} is {camera.width}×{camera.height}. "
        "A photo may be scaled, but not cropped or turned."
    )
