"""What a photo's metadata and pixels show of its camera. What is ambiguous is refused."""

import re

import numpy as np

from panorai_graph.errors import InputError
from panorai_graph.formats.exif import FILM_DIAGONAL
from panorai_graph.formats.photos import Photo, same_shape
from panorai_graph.geometry.cameras import Camera, Panorama, Pinhole
from panorai_graph.geometry.types import Array

CAMERAS = "equirectangular, fisheye:DEGREES, dual-fisheye:DEGREES, pinhole:DEGREES or a calibration file"
CROP = ["CroppedAreaLeft", "CroppedAreaTop", "CroppedAreaImageWidth", "CroppedAreaImageHeight", "FullPanoWidth"]
WIDEST_PINHOLE = 11 / FILM_DIAGONAL  # a shorter lens is a fisheye more often than not
LONGEST_FISHEYE = 18 / FILM_DIAGONAL  # around a longer one, dark corners are a torch's doing
LONGEST_PINHOLE = 2.4  # in heights; a longer photo is a swept panorama


def evident_camera(photo: Photo) -> Camera:
    if shows_circles(photo, 2):
        raise InputError(
            f"{photo.path} shows two fisheye circles, not a panorama. Give --camera dual-fisheye:DEGREES, "
            "such as dual-fisheye:195; a rough figure will do."
        )
    focal, stitched = photo.focal or 0, b"GPano:" in photo.xmp
    if not stitched and focal < LONGEST_FISHEYE and shows_circles(photo, 1):
        raise InputError(f"{photo.path} shows a fisheye circle. Give --camera fisheye:DEGREES; a rough figure will do.")
    if stitched or focal < WIDEST_PINHOLE or not 1 / LONGEST_PINHOLE < photo.width / photo.height < LONGEST_PINHOLE:
        return as_panorama(photo)
    if same_shape(photo.width, photo.height, 2):  # stitchers keep the EXIF of their photos, and some phones are 2:1
        if _is_sphere(photo.grey.astype(float)):
            return as_panorama(photo)
        raise InputError(
            f"{photo.path} is 2:1 like a panorama, but has an ordinary lens's focal length, and its edges do not meet. "
            "Give its --camera: equirectangular or pinhole:DEGREES."
        )
    pixels = focal * float(np.hypot(photo.width, photo.height))
    return Pinhole(photo.width, photo.height, pixels / photo.width, pixels / photo.height)


def as_panorama(photo: Photo) -> Panorama:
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


def shows_circles(photo: Photo, count: int) -> bool:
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
