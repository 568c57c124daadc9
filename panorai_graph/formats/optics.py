"""The camera of a photo, from `--camera` or from its own metadata. What is ambiguous is refused."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from panorai_graph.errors import InputError
from panorai_graph.formats.captures import RigCamera
from panorai_graph.formats.photos import FILM_DIAGONAL, Header, Photo, same_shape
from panorai_graph.geometry.cameras import Camera, Fisheye, Panorama, Pinhole
from panorai_graph.geometry.lenses import Lens
from panorai_graph.geometry.poses import UNMOVED, Pose
from panorai_graph.geometry.types import Array

CAMERAS = "equirectangular, fisheye:DEGREES, dual-fisheye:DEGREES, pinhole:DEGREES or a calibration file"
CROP = ["CroppedAreaLeft", "CroppedAreaTop", "CroppedAreaImageWidth", "CroppedAreaImageHeight", "FullPanoWidth"]
BACKWARDS = Pose(np.zeros(3), np.diag([-1.0, 1, -1]))
QUARTERS = {1: 0, 6: 1, 3: 2, 8: 3}  # clockwise turns that make a photo upright, by its EXIF orientation
WIDEST_PINHOLE = 11 / FILM_DIAGONAL  # a shorter lens is a fisheye more often than not
LONGEST_FISHEYE = 18 / FILM_DIAGONAL  # around a longer one, dark corners are a torch's doing
LONGEST_PINHOLE = 2.4  # in heights; a longer photo is a swept panorama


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
            return _unstated(photo), UNMOVED
        stated = self.rig[lens]
        if isinstance(stated.camera, Lens):
            camera, turn = fitted(stated.camera, photo, str(self.spec))
            return camera, stated.rig_from_cam @ turn
        if isinstance(stated.camera, Panorama):
            return _panorama(photo), UNMOVED
        if _circles(photo, 2):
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


def _unstated(photo: Photo) -> Camera:
    if _circles(photo, 2):
        raise InputError(
            f"{photo.path} shows two fisheye circles, not a panorama. Give --camera dual-fisheye:DEGREES, "
            "such as dual-fisheye:195; a rough figure will do."
        )
    focal, stitched = photo.focal or 0, b"GPano:" in photo.xmp
    if not stitched and focal < LONGEST_FISHEYE and _circles(photo, 1):
        raise InputError(f"{photo.path} shows a fisheye circle. Give --camera fisheye:DEGREES; a rough figure will do.")
    if stitched or focal < WIDEST_PINHOLE or not 1 / LONGEST_PINHOLE < photo.width / photo.height < LONGEST_PINHOLE:
        return _panorama(photo)
    if same_shape(photo.width, photo.height, 2):  # stitchers keep the EXIF of their photos, and some phones are 2:1
        if _is_sphere(photo.grey.astype(float)):
            return _panorama(photo)
        raise InputError(
            f"{photo.path} is 2:1 like a panorama, but has an ordinary lens's focal length, and its edges do not meet. "
            "Give its --camera: equirectangular or pinhole:DEGREES."
        )
    pixels = focal * float(np.hypot(photo.width, photo.height))
    return Pinhole(photo.width, photo.height, pixels / photo.width, pixels / photo.height)


def _panorama(photo: Photo) -> Panorama:
    camera = _cropped(photo, Panorama(photo.width, photo.height))
    if not same_shape(photo.width / camera.across, photo.height / camera.down, 2):
        raise InputError(
            f"{photo.path} is {photo.width}×{photo.height}: not a 2:1 panorama, nor one with GPano tags, nor an "
            f"ordinary photo with an EXIF focal length. Give its --camera: {CAMERAS}."
        )
    return camera


def _cropped(photo: Photo, camera: Panorama) -> Panorama:
    """Apply a GPano crop, written as attributes or as elements. A resized photo keeps its crop's proportions."""
    tags = {k.decode(): float(v) for k, v in re.findall(rb"GPano:(\w+)Pixels\s*(?:=\s*[\"']|>)\s*(-?\d+)", photo.xmp)}
    if not all(name in tags for name in CROP):
        return camera
    left, top, width, height, full_width = (tags[name] for name in CROP)
    full_height = tags.get("FullPanoHeight", full_width / 2)
    fits = 0 < width <= full_width and height > 0 and 0 <= top <= full_height - height + 1
    if not fits or not same_shape(camera.width, camera.height, width / height):
        raise InputError(f"{photo.path} does not fit its GPano crop, so it was cut after stitching. Use the original.")
    box = left / full_width, top / full_height, width / full_width, height / full_height
    return Panorama(camera.width, camera.height, *box)


def _is_sphere(grey: Array) -> bool:
    """Whether the left and right edges meet: as well as other columns do or, if an edge runs there, at the poles."""
    steps = np.abs(np.diff(grey, append=grey[:, :1]))
    whole, poles = steps.mean(0), steps[[0, 1, -2, -1], -1].max()
    return bool(whole[-1] <= np.percentile(whole, 97) or (whole[-1] <= 2 * whole[:-1].max() and poles < 4))


def _circles(photo: Photo, count: int) -> bool:
    """Whether the photo is bare, be that dark or of any one shade, just outside so many circles side by side."""
    aspect = photo.width / photo.height / count
    if count == 2 and not 0.85 < aspect < 1.1:
        return False
    across = np.tile(np.linspace(-1, 1, photo.grey.shape[1] // count), count)
    y, x = np.meshgrid(np.linspace(-1, 1, len(photo.grey)), across, indexing="ij")
    radius = np.hypot(x * max(aspect, 1), y / min(aspect, 1))
    # Each is judged against lit pixels as near the top and bottom, where a panorama may be bare too.
    inscribed = radius > 1.12, (radius > 0.7) & (radius < 0.85) & (np.abs(y / min(aspect, 1)) > 0.63)
    overfilling = radius > 1.3, (np.abs(y) > 0.88) & (np.abs(x) < 0.3)
    for bare, lit in (inscribed, overfilling)[:count]:
        if not bare.any() or not lit.any():
            continue
        outside, rim, shade = photo.grey[bare], photo.grey[lit], np.median(photo.grey[bare])
        flat = (np.abs(outside - shade) < 6).mean() > 0.9 and (np.abs(rim - shade) < 6).mean() < 0.4
        if flat or np.percentile(outside, 70) < min(32, np.median(rim) / 4):
            return True
    return False
