"""Writing a COLMAP model. It is binary, since the text form cuts a name at its first space."""

import logging
import struct
from pathlib import Path

import numpy as np

from panorai_graph.formats.reconstructions.colmap_cameras import MODELS, nearest_model
from panorai_graph.formats.reconstructions.colmap_records import POINT
from panorai_graph.formats.reconstructions.datasets import Dataset
from panorai_graph.geometry.cameras import Camera, Fisheye, Pinhole
from panorai_graph.geometry.groups import split_by
from panorai_graph.geometry.lens_fitting import CLOSE
from panorai_graph.geometry.lenses import Lens
from panorai_graph.geometry.types import Array, Ints

TRACK = np.dtype([("id", "<u8"), ("place", "<f8", 3), ("colour", "u1", 3), ("error", "<f8"), ("length", "<u8")])

log = logging.getLogger(__name__)


def write(out: Path, dataset: Dataset) -> None:
    """Without rigs and frames, which older readers do not know. Ids count from 1."""
    (folder := out / "sparse" / "0").mkdir(parents=True)
    ids = {camera: number for number, camera in enumerate(dict.fromkeys(dataset.cameras), 1)}
    cameras = [_camera(number, camera) for camera, number in ids.items()]
    points, kept = np.zeros(len(dataset.view), POINT), np.zeros(len(dataset.view), bool)
    points["track"] = dataset.point + 1
    for camera, rows in zip(dataset.cameras, split_by(dataset.view, len(dataset.files)), strict=True):
        points["pixel"][rows], inside = camera.pixels(dataset.bearings[rows])
        kept[rows] = inside & (camera.wraps | (dataset.bearings[rows, 2] > 0))
    kept &= np.bincount(dataset.point[kept], minlength=len(dataset.points))[dataset.point] > 1
    points, view = points[kept], dataset.view[kept]
    poses, images = np.roll(dataset.poses.inverse().rows(), -3, axis=1), []
    for number, rows in enumerate(split_by(view, len(dataset.files))):
        head = struct.pack("<I7dI", number + 1, *poses[number], ids[dataset.cameras[number]])
        images.append(head + dataset.files[number].encode() + struct.pack("<xQ", len(rows)) + points[rows].tobytes())
    (folder / "points3D.bin").write_bytes(_tracks(dataset, view, dataset.point[kept]))
    for name, records in ("cameras.bin", cameras), ("images.bin", images):
        (folder / name).write_bytes(struct.pack("<Q", len(records)) + b"".join(records))


def _camera(number: int, camera: Camera) -> bytes:
    model, parameters = "EQUIRECTANGULAR", [float(camera.width), float(camera.height)]
    if isinstance(camera, Pinhole | Fisheye | Lens):
        model, parameters, miss = nearest_model(lens := Lens.of(camera))
        if miss > CLOSE:
            log.warning(f"COLMAP lacks the model of camera {number}. {model} misses it by up to {miss:.1f} pixels.")
        corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * [lens.width, lens.height]
        if lens.reach > np.pi / 2 and lens.bearings(corners)[:, 2].min() < 0:
            log.warning(f"COLMAP's lenses end at 90° off axis, so what camera {number} sees past that is lost.")
    head = struct.pack("<IiQQ", number, list(MODELS).index(model), camera.width, camera.height)
    return head + struct.pack(f"<{len(parameters)}d", *parameters)


def _tracks(dataset: Dataset, view: Ints, point: Ints) -> bytes:
    """Each point, followed by the image and the place in it of each of its observations."""
    used, lengths = np.unique(point, return_counts=True)
    heads = np.zeros(len(used), TRACK)
    heads["id"], heads["place"], heads["colour"] = used + 1, dataset.points[used], dataset.colours[used]
    heads["error"], heads["length"] = -1, lengths  # -1 is COLMAP's "not computed"
    places = np.arange(len(view)) - np.searchsorted(view, view)
    elements = np.column_stack([view + 1, places])[np.argsort(point, kind="stable")].astype("<u4")
    sizes = np.column_stack([np.full(len(used), TRACK.itemsize), 8 * lengths]).ravel()
    in_head = np.repeat(np.tile([True, False], len(used)), sizes)
    data: Array = np.empty(len(in_head), np.uint8)
    data[in_head], data[~in_head] = heads.view(np.uint8), elements.ravel().view(np.uint8)
    return struct.pack("<Q", len(used)) + data.tobytes()
