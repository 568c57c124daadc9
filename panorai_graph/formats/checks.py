"""What every reader of another tool's file checks: its size, its numbers, its poses and its cameras."""

import logging
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from panorai_graph.errors import InputError
from panorai_graph.formats.limits import HUGE, UNSTORABLE
from panorai_graph.formats.photos import MOST_PIXELS
from panorai_graph.geometry.cameras import Panorama
from panorai_graph.geometry.lenses import Lens
from panorai_graph.geometry.poses import Pose, nearest_rotation
from panorai_graph.geometry.types import Floats

T = TypeVar("T")
# Parsers of XML raise a SyntaxError, and a document of another shape raises any of the rest.
FAULTS = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, SyntaxError, RecursionError)
MOST_FOCAL = 1e4  # in sides of the picture: a field of 0.006°

log = logging.getLogger(__name__)


@contextmanager
def reading(path: Path, kind: str, most_mb: float = np.inf) -> Iterator[None]:
    """Refuse a file that is too large, and turn whatever goes wrong with it into one error that names it."""
    try:
        if path.stat().st_size > most_mb * 2**20:
            raise InputError(f"It is larger than {most_mb} MB, the limit for {kind}. Check the path, or split it.")
        yield
    except InputError as error:
        raise InputError(str(error) if str(path) in str(error) else f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    except (*FAULTS, struct.error) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise InputError(f"{path} cannot be read as {kind}: {cause[:300]}. Export it again.") from error


def numbers(values: Any, what: str, *counts: int) -> Floats:
    """Flat and finite, from nested lists or from words, and as many as one of `counts`."""
    try:
        flat = np.array(values.split() if isinstance(values, str) else values, float).ravel()
    except (ValueError, TypeError):
        flat = np.array([np.nan])
    if not (np.abs(flat) < HUGE).all():
        raise ValueError(f"{what} holds something that is not a finite number")
    if counts and len(flat) not in counts:
        raise ValueError(f"{what} has {len(flat)} numbers, not {' or '.join(map(str, counts))}")
    return flat


def named(fields: Mapping[str, Any], names: str) -> tuple[float, ...]:
    """Single numbers by name. One that is left out is 0."""
    return tuple(float(numbers(fields.get(name, 0), name, 1)[0]) for name in names.split())


def rigid(rotation: Floats, shift: Floats, what: str) -> Pose:
    """A rotation that was rounded in writing is made exact."""
    if np.abs(rotation @ rotation.T - np.eye(3)).max() > 0.01 or np.linalg.det(rotation) < 0:
        raise ValueError(f"{what} is scaled, mirrored or sheared, and a pose may only turn and move")
    return Pose(shift, nearest_rotation(rotation))


def matrix_pose(values: Any, what: str) -> Pose:
    """From a 3×4 or 4×4 matrix, row by row."""
    matrix = numbers(values, what, 12, 16).reshape(-1, 4)
    if np.abs(matrix[3:, :3]).sum() > 1e-6:
        raise ValueError(f"the last row of {what} is not 0 0 0 1, so it may be transposed")
    return rigid(matrix[:3, :3], matrix[:3, 3], what)


def size_of(width: Any, height: Any) -> tuple[int, int]:
    size = numbers([width, height], "the image size", 2)
    if size.min() < 1 or size.prod() > MOST_PIXELS or (size % 1).any():
        raise ValueError(f"{width}×{height} is not an image size")
    return int(size[0]), int(size[1])


def lens_of(size: tuple[int, int], intrinsics: Iterable[float], **terms: Any) -> Lens:
    """From fx, fy, cx and cy in pixels, with the first pixel's centre at (0.5, 0.5)."""
    (width, height), (fx, fy, cx, cy) = size, map(float, intrinsics)
    if min(fx, fy) <= 0:
        raise ValueError("a focal length is missing or not positive")
    return sound(Lens(width, height, fx / width, fy / height, cx / width, cy / height, **terms))


def sound(lens: Lens) -> Lens:
    """Its terms must give bearings, and different ones for neighbouring pixels."""
    sizes = [lens.fx, lens.fy, 1 + abs(lens.cx), 1 + abs(lens.cy)]
    with np.errstate(all="ignore"):
        usual = 1 / MOST_FOCAL < min(sizes) <= max(sizes) < MOST_FOCAL
        if not (usual and lens.reach > 0 and lens.pixel_angle > 0 and np.isfinite(lens.resized(4, 4).grid()).all()):
            raise ValueError("a camera's terms describe no lens")
    return lens


def check_names(names: Iterable[str | None]) -> None:
    for name in filter(UNSTORABLE.search, filter(None, names)):
        raise ValueError(f"the name {name[:80]!a} holds a character that is not text")


def band(size: tuple[int, int]) -> Panorama:
    """All the way round with square pixels, so that one flatter than 2:1 lacks the poles."""
    width, height = size
    down = 2 * height / width if width > 2 * height + 2 else 1.0
    return Panorama(width, height, top=(1 - down) / 2, down=down)


def largest(models: list[T], views: Callable[[T], int], path: Path) -> T:
    """Partial models have unrelated coordinates, so only one can be used."""
    counts = [views(model) for model in models]
    if not any(counts):
        raise InputError(f"{path} holds no camera with a pose. Align the photos, and export it again.")
    if others := sum(counts) - max(counts):
        log.warning(
            f"{path} holds {np.count_nonzero(counts)} separate models. The largest is read ({max(counts)} views), "
            f"and the poses of {others} more views are left out."
        )
    return models[counts.index(max(counts))]
