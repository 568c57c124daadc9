"""Gaussians as the PLY of 3D Gaussian Splatting (Kerbl et al. 2023), which trainers write and viewers read."""

import logging
import re
from pathlib import Path

import numpy as np

from panorai_graph.errors import InputError, some
from panorai_graph.formats.limits import HUGE
from panorai_graph.formats.ply import Header, read_header, read_vertices, write_vertices
from panorai_graph.geometry.gaussians import Gaussians
from panorai_graph.geometry.types import Array, Floats

log = logging.getLogger(__name__)

MEANS, NORMALS, COLOURS = ["x", "y", "z"], ["nx", "ny", "nz"], ["f_dc_0", "f_dc_1", "f_dc_2"]
SCALES, ROTATIONS = ["scale_0", "scale_1", "scale_2"], ["rot_0", "rot_1", "rot_2", "rot_3"]
PACKED = {".splat", ".spz", ".ksplat", ".sog"}
CONVERT = "Convert it to an uncompressed 3DGS PLY, as SuperSplat and splat-transform can."
ORIGIN = "add to x y z the origin"  # begins a comment that ends in three numbers
ENDLESS = 30.0  # stands for infinity in a logit or a logarithm
MOST_ROUNDING = 1e-3  # of a typical Gaussian's size


def read_splat(path: Path) -> Gaussians:
    """The means are float64, and the rest is float32."""
    if path.suffix.lower() in PACKED:
        raise InputError(f"{path} is a packed {path.suffix} file. {CONVERT}")
    try:
        with path.open("rb") as file:
            header = read_header(file)
            rest = _rest_of(path, header)
            rows = read_vertices(file, header)
        origin = _stated_origin(header)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give the PLY file of a splat.") from error
    except ValueError as error:
        raise InputError(f"{path} is not a whole 3DGS PLY: {error}. Export or copy it again.") from error
    if not len(rows):
        raise InputError(f"{path} holds no Gaussians. Export the splat again, with some selected.")
    # The file has all of red's higher harmonics, then green's, then blue's.
    by_harmonic = [*COLOURS, *np.reshape(rest, (3, -1)).T.flat]
    with np.errstate(over="ignore", invalid="ignore"):
        scales, logits = _columns(rows, SCALES), _columns(rows, ["opacity"])[:, 0]
        gaussians = Gaussians(
            _columns(rows, MEANS, np.float64) + origin,
            np.where(scales <= -HUGE, -ENDLESS, scales),
            _columns(rows, ROTATIONS),
            np.where(np.abs(logits) >= HUGE, ENDLESS * np.sign(logits), logits),
            _columns(rows, by_harmonic).reshape(len(rows), -1, 3),
        )
        return _sound(path, gaussians)


def write_splat(path: Path, gaussians: Gaussians, comment: str) -> None:
    """Viewers read float32 only, so coordinates too large for it are written from an origin that a comment states."""
    origin, comments = _origin_for(gaussians), [comment]
    if origin.any():
        stated = " ".join(np.format_float_positional(value, trim="-") for value in origin)
        comments.append(f"{ORIGIN} {stated}")
        log.warning("%s is measured from the origin %s, as its float32 would blur the full coordinates.", path, stated)
    rest = gaussians.harmonics[:, 1:].transpose(2, 1, 0)
    columns = [*(gaussians.means - origin).T, *np.zeros((3, len(gaussians)), np.float32), *gaussians.harmonics[:, 0].T]
    columns += [*rest[0], *rest[1], *rest[2], gaussians.logits, *gaussians.log_scales.T, *gaussians.quaternions.T]
    names = [*MEANS, *NORMALS, *COLOURS, *_rest_names(3 * rest.shape[1]), "opacity", *SCALES, *ROTATIONS]
    write_vertices(path, {name: ("float", values) for name, values in zip(names, columns, strict=True)}, comments)


def _rest_names(count: int) -> list[str]:
    return [f"f_rest_{index}" for index in range(count)]


def _rest_of(path: Path, header: Header) -> list[str]:
    """The names of the higher harmonics, if the header is that of a splat."""
    names = set(header.kinds.names or ())
    if header.element == "chunk" or "packed_position" in names:
        raise InputError(f"{path} is a compressed PLY. {CONVERT}")
    if not names & {*COLOURS, *SCALES, *ROTATIONS}:
        raise InputError(f"{path} is a point cloud or a mesh, not a splat. Give the PLY that a 3DGS trainer wrote.")
    if missing := [name for name in [*MEANS, *COLOURS, "opacity", *SCALES, *ROTATIONS] if name not in names]:
        raise InputError(f"{path} lacks the properties {some(missing)}. Export it as a standard 3DGS PLY.")
    rest = _rest_names(sum(name.startswith("f_rest_") for name in names))
    if len(rest) not in (0, 9, 24, 45) or not names.issuperset(rest):
        raise InputError(
            f"{path} has {len(rest)} f_rest properties, where degrees 0 to 3 have 0, 9, 24 or 45, numbered from 0. "
            "Export it with harmonics of one of those degrees."
        )
    return rest


def _columns(rows: Array, names: list[str], kind: type[np.floating] = np.float32) -> Floats:
    return np.stack([rows[name] for name in names], axis=1, dtype=kind)


def _sound(path: Path, gaussians: Gaussians) -> Gaussians:
    """Training that diverges leaves a few Gaussians that cannot be drawn."""
    sound = np.linalg.norm(gaussians.quaternions, axis=1) > 0
    for values in (*vars(gaussians).values(), np.exp(gaussians.log_scales)):
        sound &= (np.abs(values) < HUGE).reshape(len(sound), -1).all(axis=1)
    if not sound.any():
        raise InputError(f"No Gaussian in {path} has finite values and a rotation. Train or export it again.")
    if sound.all():
        return gaussians
    log.warning(
        "%s: left out %d of %d Gaussians, which lack finite values or a rotation.", path, (~sound).sum(), len(sound)
    )
    return gaussians[sound]


def _stated_origin(header: Header) -> Floats:
    for comment in header.comments:
        if stated := re.fullmatch(rf"{ORIGIN} (\S+) (\S+) (\S+)", comment):
            return np.array(stated.groups(), np.float64)
    return np.zeros(3)


def _origin_for(gaussians: Gaussians) -> Floats:
    """Zero where float32 will do. Medians, as a few Gaussians lie far off in the sky."""
    if not len(gaussians):
        return np.zeros(3)
    means, size = gaussians.means.astype(np.float64), np.exp(np.median(gaussians.log_scales))
    if np.median(np.abs(means - means.astype(np.float32)).max(axis=1)) <= MOST_ROUNDING * size:
        return np.zeros(3)
    centre = np.median(means, axis=0)
    reach = max(np.median(np.abs(means - centre).max(axis=1)), size)
    return np.round(centre, -int(np.ceil(np.log10(reach)))) + 0.0  # which turns −0 into 0
