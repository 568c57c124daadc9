"""Photos: their pixels, their time, and the camera that their metadata or the user states."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from panorai_graph.errors import InputError
from panorai_graph.geometry.cameras import Camera, Fisheye, Panorama, Pinhole
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.types import Array, Bools

SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff"}
MOST_PIXELS = 400_000_000
CAMERAS = "equirectangular, fisheye:DEGREES or pinhole:DEGREES"
CROP = ["CroppedAreaLeft", "CroppedAreaTop", "CroppedAreaImageWidth", "CroppedAreaImageHeight", "FullPanoWidth"]

# Pillow's own guard would refuse a scanner's panorama.
Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, MOST_PIXELS) if Image.MAX_IMAGE_PIXELS else None


@dataclass(frozen=True)
class Photo:
    camera: Camera
    taken: str | None


def camera_from_spec(spec: str, width: int, height: int) -> Camera:
    model, _, number = spec.strip().lower().partition(":")
    degrees = float(number) if re.fullmatch(r"\d+(\.\d*)?", number) else 0
    if model == "equirectangular" and not number:
        return Panorama(width, height)
    if model == "fisheye" and 0 < degrees < 360:
        return Fisheye.inscribed(width, height, degrees)
    if model == "pinhole" and 0 < degrees < 180:
        focal = 0.5 / float(np.tan(np.radians(degrees) / 2))
        return Pinhole(width, height, focal, focal * width / height)
    raise InputError(f"{spec!r} is not a camera. Give {CAMERAS}, such as fisheye:200.")


def inspect_photo(path: Path, data: bytes, spec: str | None) -> Photo:
    """Decode a photo once, small, so that a damaged one is refused before it enters a site."""
    with opened(path, data) as image:
        exif = image.getexif()
        width, height = upright_size(image)
        taken = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
        xmp = bytes(image.info.get("xmp") or b"")
        grey, _ = decode(image, 128, 64, "L")
    camera = camera_from_spec(spec or "equirectangular", width, height)
    if isinstance(camera, Panorama):
        camera = _cropped(path, camera, xmp)
        if not _same_shape(width / camera.across, height / camera.down, 2):
            raise InputError(f"{path} is {width}×{height}, and a full panorama is 2:1. Give its --camera: {CAMERAS}.")
        if not spec and _two_circles(grey):
            raise InputError(f"{path} shows two fisheye circles, not a panorama. Stitch it in the camera's software.")
    return Photo(camera, taken.strip("\0 ") or None if isinstance(taken, str) else None)


def load_photo(path: Path, camera: Camera, pixel_angle: float, mode: str) -> Raster:
    """The photo in Pillow mode "L" or "RGB", shrunk to about `pixel_angle` radians a pixel and never enlarged."""
    camera = camera.shrunk(pixel_angle)
    with opened(path) as image:
        values, opaque = decode(image, camera.width, camera.height, mode)
    return Raster(camera, values, opaque & camera.support())


def grid_for(camera: Camera, width: int, height: int) -> Camera | None:
    """The camera of a side raster: the photo's own when it has the photo's shape, or else a full panorama."""
    if _same_shape(width, height, camera.width / camera.height):
        return camera.resized(width, height)
    return Panorama(width, height) if _same_shape(width, height, 2) else None


@contextmanager
def opened(path: Path, data: bytes | None = None) -> Iterator[Image.Image]:
    try:
        with Image.open(path if data is None else io.BytesIO(data), formats=["JPEG", "PNG", "TIFF"]) as image:
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError as error:
        raise InputError(f"{path} has more than {MOST_PIXELS // 10**6} megapixels. Scale it down.") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        cause = "it is not a JPEG, PNG or TIFF" if isinstance(error, UnidentifiedImageError) else error
        raise InputError(f"{path} cannot be read: {cause}. Replace it, or move it out of the folder.") from error


def upright_size(image: Image.Image) -> tuple[int, int]:
    sideways = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    return (image.height, image.width) if sideways else image.size


def decode(image: Image.Image, width: int, height: int, mode: str) -> tuple[Array, Bools]:
    """Upright 8-bit pixels at the given size, and where they are opaque."""
    image.draft(mode, (width, height) if upright_size(image) == image.size else (height, width))  # JPEG skips work
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255
        image = Image.fromarray(
            (np.asarray(image) * (255 if image.mode == "F" else 1 / 257)).clip(0, 255).astype(np.uint8)
        )
    opaque = np.ones((height, width), bool)
    if image.has_transparency_data:
        opaque = np.asarray(image.convert("RGBA").getchannel("A").resize((width, height), Image.Resampling.BOX)) > 127
    return np.asarray(image.convert(mode).resize((width, height), Image.Resampling.HAMMING, reducing_gap=3)), opaque


def _same_shape(width: float, height: float, aspect: float) -> bool:
    return abs(width - aspect * height) <= max(aspect, 1) + 0.005 * width


def _cropped(path: Path, camera: Panorama, xmp: bytes) -> Panorama:
    """Apply a GPano crop, written as attributes or as elements. A resized photo keeps its crop's proportions."""
    tags = {k.decode(): float(v) for k, v in re.findall(rb"GPano:(\w+)Pixels\s*(?:=\s*[\"']|>)\s*(-?\d+)", xmp)}
    if not all(name in tags for name in CROP):
        return camera
    left, top, width, height, full_width = (tags[name] for name in CROP)
    full_height = tags.get("FullPanoHeight", full_width / 2)
    fits = 0 < width <= full_width and height > 0 and 0 <= top <= full_height - height + 1
    if not fits or not _same_shape(camera.width, camera.height, width / height):
        raise InputError(f"{path} does not fit its GPano crop, so it was cut after stitching. Use the original.")
    box = left / full_width, top / full_height, width / full_width, height / full_height
    return Panorama(camera.width, camera.height, *box)


def _two_circles(grey: Array) -> bool:
    """Whether a 128×64 picture is dark just where two inscribed circles leave it bare."""
    y, x = np.mgrid[-31.5:32, -31.5:32]
    radius = np.tile(np.hypot(x, y) / 32, 2)
    rim = (radius > 0.7) & (radius < 0.85) & (np.abs(np.tile(y, 2)) > 20)
    return bool(np.median(grey[radius > 1.1]) < min(32, np.median(grey[rim]) / 4))
