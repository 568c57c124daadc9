"""One survey in one frame, as the data folder of COLMAP or nerfstudio."""

import logging
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from panorai_graph.formats.reconstructions import colmap_writer, nerfstudio_writer
from panorai_graph.formats.reconstructions.datasets import (
    Dataset,
    free_file,
    mask_file,
    picture_for,
    uncropped,
    write_mask,
)
from panorai_graph.geometry.cameras import Camera, Panorama, camera_from_json
from panorai_graph.geometry.groups import split_by, sum_by
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.types import Array, Bools, Floats, Ints
from panorai_graph.queries.outputs import fresh_folder
from panorai_graph.queries.scenes import scene_around
from panorai_graph.shots import DEPTH_PIXEL, Masks, Shot, shots_of
from panorai_graph.store.snapshot import Row, Snapshot

WRITERS = {"colmap": colmap_writer.write, "nerfstudio": nerfstudio_writer.write}
GREY = 160  # of a point that no photo shows

log = logging.getLogger(__name__)


def export_model(snapshot: Snapshot, form: str, view: str | None, out: Path) -> int:
    """In site coordinates. Returns the number of views."""
    rows, every = scene_around(snapshot, view), shots_of(snapshot)
    if form == "nerfstudio":
        rows = _one_kind(rows, every, view)
    shots = [every[row["name"]] for row in rows]
    cameras = [uncropped(shot.camera) if form == "colmap" else shot.camera for shot in shots]
    if cropped := sum(shot.camera != camera for shot, camera in zip(shots, cameras, strict=True)):
        log.warning(f"COLMAP has no cropped panorama, so {cropped} are padded to full ones, and the padding is masked.")
    if bare := sum(not shot.photo for shot in shots):
        log.warning(f"{bare} of the {len(shots)} views have no photo, so only their cameras and poses are written.")
    dark = any(not camera.shrunk(DEPTH_PIXEL).support().all() for camera in set(cameras))
    masked = bool(cropped) or dark or any(shot.masks.layers for shot in shots)
    points, seer, point, bearings = _tracks(snapshot, rows)
    poses = Pose.of(rows)
    with fresh_folder(out, snapshot.root):
        files = _write_pictures(out, shots, cameras, masked)
        colours = _colours(shots, len(points), seer, point, bearings)
        WRITERS[form](out, Dataset(files, cameras, poses, masked, points, colours, seer, point, bearings))
    return len(shots)


def _one_kind(rows: list[Row], shots: dict[str, Shot], view: str | None) -> list[Row]:
    """Panoramas or other photos: the kind of `view`, or else the commoner."""
    full = {row["name"]: isinstance(shots[row["name"]].camera, Panorama) for row in rows}
    kind = full[view] if view else 2 * sum(full.values()) >= len(rows)
    kept = [row for row in rows if full[row["name"]] == kind]
    if others := len(rows) - len(kept):
        log.warning(
            f"nerfstudio cannot mix panoramas with other photos, so {others} views are left out. "
            "Name one of them with --view to export those."
        )
    return kept


def _tracks(snapshot: Snapshot, rows: list[Row]) -> tuple[Floats, Ints, Ints, Floats]:
    """Points (P, 3), and each observation's view, point and bearing, in the order of the views."""
    scene = rows[0]["survey"], rows[0]["frame"]
    tracks = snapshot.query("SELECT id, x, y, z FROM tracks WHERE survey = ? AND frame = ? ORDER BY id", *scene)
    seen = snapshot.query('SELECT view, track, bx, "by", bz FROM observations')
    view = pc.index_in(seen["view"], pa.array([row["name"] for row in rows])).fill_null(-1).to_numpy()
    point = pc.index_in(seen["track"], tracks["id"]).fill_null(-1).to_numpy()
    order = np.lexsort((point, view))
    order = order[(np.minimum(view, point) >= 0)[order]]
    bearings = np.column_stack([seen[axis] for axis in ("bx", "by", "bz")])
    return np.column_stack([tracks[axis] for axis in "xyz"]), view[order], point[order], bearings[order]


def _colours(shots: list[Shot], count: int, view: Ints, point: Ints, bearings: Floats) -> Array:
    """Each point's mean over the photos that show it."""
    samples = np.zeros((len(view), 4))
    for shot, rows in zip(shots, split_by(view, len(shots)), strict=True):
        if shot.photo and len(rows):
            colours, known = shot.load(DEPTH_PIXEL, "RGB").nearest(bearings[rows])
            samples[rows] = np.column_stack([colours, known]) * known[:, None]
    sums = sum_by(point, samples, count)
    return np.where(sums[:, 3:] > 0, sums[:, :3] / np.maximum(sums[:, 3:], 1), GREY).round()


def _write_pictures(out: Path, shots: list[Shot], cameras: list[Camera], masked: bool) -> list[str]:
    taken: set[str] = set()
    files = []
    for shot, camera in zip(shots, cameras, strict=True):
        picture = picture_for(shot.masks.blobs.path(shot.photo), shot.camera, camera) if shot.photo else None
        files.append(file := free_file(shot.name, picture, taken))
        if picture:
            (out / "images" / file).parent.mkdir(parents=True, exist_ok=True)
            (out / "images" / file).write_bytes(picture)
        if masked:
            write_mask(out / mask_file(file), _allowed(shot.masks, shot.camera, camera), camera)
    return files


@lru_cache(maxsize=8)
def _allowed(masks: Masks, own: Camera, written: Camera) -> Bools:
    """Where the written picture shows the scene, as finely as the masks say it."""
    small = written.shrunk(min([DEPTH_PIXEL, *(camera_from_json(grid).pixel_angle for _, grid in masks.layers)]))
    allowed, rows = small.support().copy(), np.arange(small.height)
    for band in np.array_split(rows, 1 + allowed.size // 2**20):  # a scanner's whole grid would take gigabytes
        bearings = small.bearings(np.stack(np.meshgrid(np.arange(small.width), band), axis=-1) + 0.5)
        allowed[band] &= masks.allow(bearings) & (own == written or own.pixels(bearings)[1])
    return allowed
