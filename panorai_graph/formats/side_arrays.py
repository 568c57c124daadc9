"""Per-view side files: CAMs, depth and masks. Each gives named arrays, among them `support` (H, W)."""

from pathlib import Path

import numpy as np
from PIL import ImageOps

from panorai_graph.errors import InputError
from panorai_graph.formats import photos, ply
from panorai_graph.formats.bundles import read_bundle
from panorai_graph.formats.limits import HUGE
from panorai_graph.geometry.types import Array, Bools, Floats


def read_cams(path: Path) -> dict[str, Array]:
    scores, channels, support = read_bundle(path, "scores", "channels", "support")
    support = _support(path, support)
    if (
        channels.ndim != 1
        or channels.dtype.kind not in "US"
        or len(set(channels)) != len(channels)
        or not all(channels)
    ):
        raise InputError(f"{path}: channels must be a list of distinct names.")
    if scores.shape != (len(channels), *support.shape) or scores.dtype.kind not in "fiub" or not scores.size:
        raise InputError(
            f"{path}: scores is {scores.shape}; it must be (channels, H, W) = {(len(channels), *support.shape)}."
        )
    scores = _single(np.where(support, scores, 0))
    if not (scores.min() >= -1e-3 and scores.max() <= 1 + 1e-3):
        raise InputError(
            f"{path}: scores run from {scores.min():g} to {scores.max():g}. Under support they must be in [0, 1]."
        )
    names = channels if channels.dtype.kind == "U" else np.strings.decode(channels, errors="replace")
    # 8 bits resolve far more than any threshold needs, at a quarter of the size.
    return {"scores": np.rint(scores * 255).astype(np.uint8), "channels": names, "support": support}


def read_depth(path: Path, divisor: float | None = None) -> dict[str, Array]:
    """With a `divisor`, and from a float TIFF, ranges are in metres, which `unit` then says."""
    bundled = path.suffix.lower() == ".npz"
    ranges, support = read_bundle(path, "range", "support") if bundled else _depth_picture(path, divisor)
    support = _support(path, support)
    if ranges.shape != support.shape or ranges.dtype.kind not in "fiu":
        raise InputError(
            f"{path}: range is {ranges.shape}; it must be numbers with the shape of support, {support.shape}."
        )
    ranges = _single(np.where(support, ranges, 0) / (divisor or 1))
    if bad := int((support & ~_is_range(ranges)).sum()):
        raise InputError(f"{path}: {bad} supported pixels have no positive, finite range. Set support to False there.")
    return {"range": ranges, "support": support} | ({"unit": np.array("m")} if divisor or not bundled else {})


def _depth_picture(path: Path, divisor: float | None) -> list[Array]:
    with photos.opened(path) as image:
        if not image.mode.startswith(("I", "F")):
            raise InputError(
                f"{path} is an 8-bit or colour picture, which holds no measured depth. "
                "Export depth as a one-channel 16-bit PNG or float TIFF."
            )
        values = np.asarray(ImageOps.exif_transpose(image))
    if values.dtype.kind != "f" and divisor is None:
        raise InputError(
            f"{path} holds integers, up to {values.max()}, and does not say their unit. Give --depth-divisor, the "
            "value of one metre: 1000 for millimetres; 256, 512, 4000 and 5000 are in use too."
        )
    # These files have no mask. They mark a missing depth as 0, as the largest value, or as no number.
    largest = HUGE if values.dtype.kind == "f" else np.iinfo(values.dtype).max
    support = (values > 0) & (values < largest)
    if not support.any():
        raise InputError(f"{path} has no positive depth. Export distances in front of the camera as positive.")
    return [values, support]


def read_points(path: Path) -> dict[str, Array]:
    """A network's point for each pixel, as UniK3D saves them. A PLY does not say its shape, so it gives one row."""
    points = ply.read_cloud(path)[None] if path.suffix.lower() == ".ply" else read_bundle(path, "points")[0].squeeze()
    points = np.moveaxis(points, 0, -1) if points.ndim == 3 and points.shape[-1] != 3 else points
    if points.ndim != 3 or points.shape[-1] != 3 or points.dtype.kind != "f" or not points.size:
        raise InputError(f"{path}: points is {points.dtype} {points.shape}; it must be floats (H, W, 3) or (3, H, W).")
    ranges = np.linalg.norm(_single(points).clip(-HUGE, HUGE), axis=-1)
    support = _is_range(ranges)
    return {"range": np.where(support, ranges, 0), "support": support}


def read_mask(path: Path) -> dict[str, Array]:
    """White, or True, is the scene; black or transparent is left out."""
    if path.suffix.lower() == ".npz":
        support = _support(path, *read_bundle(path, "support"))
    else:
        with photos.opened(path) as image:
            grey, opaque = photos.decode(image, *image.size, "L")
        support = opaque & (grey > grey.max() // 2)  # also right for masks of 0 and 1
    if not support.any():
        raise InputError(f"{path} hides the whole photo. In a mask, white is the scene and black is left out.")
    return {"support": support}


def _single(values: Array) -> Floats:
    """What a float32 cannot hold becomes infinite."""
    with np.errstate(over="ignore", invalid="ignore"):
        return values.astype(np.float32)


def _is_range(values: Floats) -> Bools:
    return (values > 0) & (values < HUGE)


def _support(path: Path, support: Array) -> Bools:
    flags = support.dtype == bool or (support.dtype.kind in "fiu" and np.isin(support, (0, 1, 255)).all())
    if support.ndim != 2 or not support.size or not flags:
        raise InputError(f"{path}: support is {support.dtype} {support.shape}; it must be bool (H, W).")
    return support.astype(bool)
