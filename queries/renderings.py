"""`render`: a splat through any camera from any pose, or aimed at an object."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from panorai_graph.errors import InputError, suggest
from panorai_graph.formats.optics import read_optics
from panorai_graph.geometry.cameras import Camera, Panorama, Pinhole, camera_from_json
from panorai_graph.geometry.poses import POSE, Pose
from panorai_graph.geometry.windows import Window
from panorai_graph.queries import register
from panorai_graph.queries.outputs import checked_file, whole_file
from panorai_graph.queries.splats import find_splat, read_splat
from panorai_graph.splats import site_from_frame
from panorai_graph.splatting.picture import Picture
from panorai_graph.store.schema import BOX
from panorai_graph.store.snapshot import Row, Snapshot

WIDTH = 1024  # unless the splat's own resolution gives one
MOST_PIXELS = 1 << 24
FRAMING = 1.25  # times the window that just holds an object


@dataclass(frozen=True)
class Request:
    """The options of `Site.render`."""

    view: str | None
    pose: Sequence[float] | None
    camera: str | None
    object: str | None
    alone: bool
    width: int | None
    splat: str | None
    out: Path | None


def render(snapshot: Snapshot, request: Request) -> Picture:
    out = request.out and checked_file(request.out, snapshot.root, ".png", ".jpg", ".jpeg")
    if request.view is not None and request.pose is not None:
        raise InputError("--view and --pose both say where to stand. Keep one.")
    if request.alone and request.object is None:
        raise InputError("--alone shows one object. Name it with --object.")
    target = None if request.object is None else register.find_object(snapshot, request.object)
    if target and target["x"] is None:
        raise InputError(f"{target['id']} is only a bearing, and has no place to aim at.")
    view = None if request.pose is not None else _view(snapshot, request.view, target)
    row = find_splat(snapshot, request.splat, view or target)
    if target and view:
        find_splat(snapshot, row["id"], target)  # refuses an object of a frame that is not joined
    pose = _pose(request.pose if view is None else [view[key] for key in POSE])
    camera = camera_from_json(view["camera"]) if view else Panorama(2, 1)
    if target:
        camera, pose = _aimed(pose, target)
    if request.camera is not None:
        camera = _camera(request.camera)
    splat, placed = (
        read_splat(snapshot, row, request.object if request.alone else None),
        site_from_frame(snapshot, row["frame"]),
    )
    own = view and not target and request.camera is None and splat.pixel_angle
    width = (camera.shrunk(splat.pixel_angle).width if own else WIDTH) if request.width is None else request.width
    height = max(round(width * camera.height / camera.width), 1)
    if width < 1 or width * height > MOST_PIXELS:
        raise InputError(
            f"--width {width} is not possible. A picture has from 1 pixel to {MOST_PIXELS // 10**6} million."
        )
    picture = splat.render(camera.resized(width, height), placed.inverse().poses(pose), white=request.alone)
    if out:
        with whole_file(out) as path:
            Image.fromarray(picture.colour).save(path, quality=95, compress_level=3)
    return replace(picture, range=picture.range * np.float32(placed.scale))


def _view(snapshot: Snapshot, name: str | None, target: Row | None) -> Row:
    if name is None:
        best = register.views(snapshot, target["id"], False)["view"].to_pylist() if target else []
        if not best:
            raise InputError("Say where to stand, with --view NAME or --pose X,Y,Z,QW,QX,QY,QZ.")
        name = best[0]
    for row in snapshot.rows("FROM views WHERE name = ?", name):
        if not row["registered"]:
            raise InputError(f"{name} has no pose to render from. Name a view that is registered, or give --pose.")
        return row
    raise InputError(f"{name!r} is not a view. {suggest(name, snapshot.column('SELECT name FROM stored.views'))}")


def _pose(numbers: Sequence[float] | None) -> Pose:
    row = np.array(numbers, float)
    if row.shape != (7,) or not np.isfinite(row).all() or abs(np.linalg.norm(row[3:]) - 1) > 0.05:
        raise InputError("--pose is X,Y,Z,QW,QX,QY,QZ, with a quaternion of length 1, as in the table `views`.")
    return Pose.from_rows(row)


def _camera(spec: str) -> Camera:
    if len(rig := read_optics(spec).rig) > 1:
        raise InputError(f"{spec} has {len(rig)} lenses, and a picture has one. Give one camera, such as fisheye:200.")
    camera = rig[0].camera
    # `pinhole:70` says nothing of the shape.
    return Pinhole(4, 3, camera.fx, camera.fx * 4 / 3) if isinstance(camera, Pinhole) else camera


def _aimed(pose: Pose, target: Row) -> tuple[Camera, Pose]:
    """The pinhole that frames the object's box, as upright as the pose is."""
    box = np.array([target[key] for key in BOX]).reshape(2, 3)
    corners = box[np.indices((2, 2, 2)).reshape(3, 8).T, [0, 1, 2]]
    window = Window.around(pose.bearings_to(corners)[0], 1)
    window = replace(window, hfov_deg=min(window.hfov_deg, 100), vfov_deg=min(window.vfov_deg, 100)).framed(
        FRAMING, 1.5
    )
    unit = window.camera(1, 1)
    return window.camera(WIDTH, round(WIDTH * unit.fx / unit.fy)), pose @ Pose(np.zeros(3), window.cam_from_window)
