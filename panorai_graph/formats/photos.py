"""Photos: their pixels, and what their metadata says."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from PIL.ExifTags import Base

from panorai_graph.errors import InputError
from panorai_graph.formats.exif import fix_of, focal_of
from panorai_graph.geometry.cameras import Camera, Panorama
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.types import Array, Bools

SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff"}
MOST_PIXELS = 400_000_000

# Pillow's own guard would refuse a scanner's panorama.
Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, MOST_PIXELS) if Image.MAX_IMAGE_PIXELS else None


@dataclass(frozen=True)
class Header:
    """A picture's upright size and EXIF orientation. `path` is for messages."""

    path: Path
    width: int
    height: int
    orientation: int


@dataclass(frozen=True)
class Photo(Header):
    grey: Array  # upright, 512×64
    xmp: bytes
    focal: float | None  # in diagonals of the picture
    taken: str | None
    gps: tuple[float, float, float] | None


def inspect_photo(path: Path, data: bytes) -> Photo:
    """Decode a photo once, small, so that a damaged one is refused before it enters a site."""
    with opened(path, data) as image:
        exif, header, xmp = image.getexif(), header_of(path, image), image.info.get("xmp") or b""
        tags, fix = exif.get_ifd(ExifTags.IFD.Exif), exif.get_ifd(ExifTags.IFD.GPSInfo)
        focal, grey = focal_of(tags, image.size), decode(image, 512, 64, "L")[0]
    taken, xmp = tags.get(Base.DateTimeOriginal), xmp if isinstance(xmp, bytes) else str(xmp).encode()
    taken = taken.strip("\0 ") or None if isinstance(taken, str) else None
    return Photo(path, header.width, header.height, header.orientation, grey, xmp, focal, taken, fix_of(fix))


def header_of(path: Path, image: Image.Image) -> Header:
    orientation = image.getexif().get(Base.Orientation, 1)
    return Header(path, *upright_size(image), orientation if orientation in range(1, 9) else 1)


def encoded(image: Image.Image) -> bytes:
    """As a JPEG whose loss is below a sensor's noise, or as a PNG if it has transparent pixels."""
    buffer, image = io.BytesIO(), _eight_bit(image)
    if image.has_transparency_data:
        image.save(buffer, "PNG", compress_level=1)
    else:
        image.convert("RGB").save(buffer, "JPEG", quality=95, subsampling=0)
    return buffer.getvalue()


def cut_apart(path: Path, data: bytes, count: int) -> list[bytes]:
    """The pictures that stand side by side in one."""
    with opened(path, data) as image:
        ImageOps.exif_transpose(image, in_place=True)
        width = image.width // count
        return [encoded(image.crop((k * width, 0, (k + 1) * width, image.height))) for k in range(count)]


def load_photo(path: Path, camera: Camera, pixel_angle: float, mode: str) -> Raster:
    """The photo in Pillow mode "L" or "RGB", shrunk to about `pixel_angle` radians a pixel and never enlarged."""
    camera = camera.shrunk(pixel_angle)
    with opened(path) as image:
        values, opaque = decode(image, camera.width, camera.height, mode)
    return Raster(camera, values, opaque & camera.support())


def grid_for(camera: Camera, width: int, height: int) -> Camera | None:
    """The camera of a side raster: the photo's own when it has the photo's shape, or else a full panorama."""
    if same_shape(width, height, camera.width / camera.height):
        return camera.resized(width, height)
    return Panorama(width, height) if same_shape(width, height, 2) else None


@contextmanager
def opened(path: Path, data: bytes | None = None) -> Iterator[Image.Image]:
    try:
        if data is None and path.suffix.lower() == ".png":
            data = path.read_bytes()  # from a file, Pillow allocates whatever length a chunk claims
        with Image.open(path if data is None else io.BytesIO(data), formats=["JPEG", "PNG", "TIFF"]) as image:
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            # Pillow would fill in whatever size a damaged TIFF claims.
            boxes = np.reshape([tile[1] for tile in image.tile], (-1, 2, 2)) if image.format == "TIFF" else None
            if boxes is not None and np.diff(boxes, axis=1).prod(2).sum() < image.width * image.height:
                raise ValueError("its strips do not fill it")
            yield image
    except Image.DecompressionBombError as error:
        raise InputError(f"{path} has more than {MOST_PIXELS // 10**6} megapixels. Scale it down.") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        cause = "it is not a JPEG, PNG or TIFF" if isinstance(error, UnidentifiedImageError) else error
        raise InputError(f"{path} cannot be read: {cause}. Replace it, or move it out of the folder.") from error


def upright_size(image: Image.Image) -> tuple[int, int]:
    sideways = image.getexif().get(Base.Orientation) in (5, 6, 7, 8)
    # Pillow gives a TIFF's size upright already.
    return (image.height, image.width) if sideways and image.format != "TIFF" else image.size


def decode(image: Image.Image, width: int, height: int, mode: str) -> tuple[Array, Bools]:
    """Upright 8-bit pixels at the given size, and where they are opaque."""
    image.draft(mode, (width, height) if upright_size(image) == image.size else (height, width))  # JPEG skips work
    ImageOps.exif_transpose(image, in_place=True)
    image = _eight_bit(image)
    opaque = np.ones((height, width), bool)
    if image.has_transparency_data:
        opaque = np.asarray(image.convert("RGBA").getchannel("A").resize((width, height), Image.Resampling.BOX)) > 127
    return np.asarray(image.convert(mode).resize((width, height), Image.Resampling.HAMMING, reducing_gap=3)), opaque


def same_shape(width: float, height: float, aspect: float) -> bool:
    return abs(width - aspect * height) <= max(aspect, 1) + 0.005 * width


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow would clip 16-bit and float pixels at 255."""
    if not image.mode.startswith(("I", "F")):
        return image
    return Image.fromarray((np.asarray(image) * (255 if image.mode == "F" else 1 / 257)).clip(0, 255).astype(np.uint8))
