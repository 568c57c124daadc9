"""Arrivals and a model's captures enter the roster, with what came along with them."""

import json
from collections import defaultdict
from collections.abc import Hashable
from pathlib import Path

import numpy as np

from panorai_graph.errors import InputError, some
from panorai_graph.formats.captures import Reconstruction
from panorai_graph.formats.optics import fitted
from panorai_graph.formats.photos import header_of, opened
from panorai_graph.geometry.cameras import Camera, camera_from_json
from panorai_graph.geometry.lenses import Lens
from panorai_graph.geometry.poses import POSE, UNMOVED, Pose
from panorai_graph.geometry.types import Floats
from panorai_graph.ingest.delivery import Delivery
from panorai_graph.ingest.roster import Roster
from panorai_graph.ingest.sources import Arrival
from panorai_graph.store.blobs import Blob
from panorai_graph.store.schema import SUPPLIED
from panorai_graph.store.snapshot import Row, Snapshot

Rows = dict[str, list[Row]]  # by table


def admit(before: Snapshot, roster: Roster, delivery: Delivery) -> Rows:
    rows: Rows = defaultdict(list)
    stations: dict[Hashable, str] = {}
    admitted: list[tuple[Arrival, Row]] = []
    _restate_parts(before, roster, delivery)
    for arrival in delivery.arrivals:
        camera = arrival.camera.to_json(arrival.lens) if isinstance(arrival.camera, Camera) else None
        given = {"source": arrival.source, "path": arrival.path, "taken": arrival.taken, "photo": arrival.photo}
        given["camera"] = _calibrated(roster.waiting_for(given | {"camera": camera}), arrival, delivery) or camera
        view = roster.add_photo(given, restate_camera=bool(camera and delivery.optics.rig))
        if view is None:
            continue
        name = view["name"]
        admitted.append((arrival, view))
        if arrival.file:
            rows["origins"].append({"view": name, "file": arrival.file, "cut": arrival.station is not None})
        if arrival.pose:
            rows["poses"].append(pose_row(name, arrival.pose.rows()))
        if arrival.gps:
            fix = zip(["latitude", "longitude", "altitude"], arrival.gps, strict=True)
            rows["gps"].append({"view": name} | {key: value for key, value in fix if np.isfinite(value)})
        if arrival.station is not None:
            roster.stations[name] = stations.setdefault(arrival.station, name)
            row = {"view": name, "station": roster.stations[name], "lens": arrival.lens}
            rows["stations"].append(row | (dict(zip(POSE, arrival.mount.rows(), strict=True)) if arrival.mount else {}))
        for table, (blob, grid) in arrival.rasters.items():
            rows[table].append({"view": name, "source": SUPPLIED, "camera": grid.to_json(), "arrays": blob})
    if delivery.model:
        _admit_model(roster, delivery, delivery.model, rows)
    for arrival, view in admitted:
        if view["camera"] is None and isinstance(arrival.camera, InputError):
            view["camera"] = _only_camera(delivery, view, arrival.camera).to_json()
        if arrival.mask:
            grid = camera_from_json(view["camera"]).resized(*arrival.mask[1:])
            rows["masks"].append({"view": view["name"], "camera": grid.to_json(), "arrays": arrival.mask[0]})
    return rows


def _restate_parts(before: Snapshot, roster: Roster, delivery: Delivery) -> None:
    """A file that came before must be cut as it was then. A video's new camera goes to its earlier keyframes too."""
    earlier = defaultdict(list)
    for row in before.rows("FROM stored.origins UNION ALL SELECT name, photo, false FROM stored.views"):
        earlier[row["file"]].append(row)
    cameras = {(arrival.file or arrival.photo, arrival.lens): arrival for arrival in delivery.arrivals if arrival.photo}
    for (file, lens), arrival in cameras.items():
        for row in earlier[file]:
            if row["cut"] != bool(arrival.file and lens):
                views = some(sorted({other["view"] for other in earlier[file]}))
                raise InputError(
                    f"{arrival.path} is in the site as {views}, {'cut into lenses' if row['cut'] else 'whole'}. "
                    "To read it with another kind of camera, first take that out with `withdraw`."
                )
            view, stated = roster.views[row["view"]], arrival.file and delivery.optics.rig
            if stated and isinstance(arrival.camera, Camera) and json.loads(view["camera"]).get("lens") == lens:
                roster.touch(view)["camera"] = arrival.camera.to_json(lens)


def _calibrated(waiting: Row | None, arrival: Arrival, delivery: Delivery) -> str | None:
    """The camera that a model gave a view before its photo came. It outranks a guess from the photo's metadata."""
    if not waiting or not arrival.photo or delivery.optics.rig or delivery.model:
        return None
    if not isinstance(lens := camera_from_json(waiting["camera"]), Lens):
        return None
    camera, turn = _upright(delivery, lens, {"name": arrival.path, "photo": arrival.photo})
    if not np.array_equal(turn.world_from_cam, UNMOVED.world_from_cam):
        raise InputError(
            f"{arrival.path} is turned by its EXIF, which changes its pose. Give its --model again with it."
        )
    return camera.to_json()


def pose_row(view: str, pose: Floats) -> Row:
    return {"view": view, "frame": SUPPLIED, **dict(zip(POSE, pose, strict=True))}


def _admit_model(roster: Roster, delivery: Delivery, model: Reconstruction, rows: Rows) -> None:
    """Photos are matched here. The model's own tracks serve the views that have no photo."""
    captures, origin = {capture.name: capture for capture in model.captures}, delivery.request.model
    if delivery.makes_views(roster.has_photos()):
        known = roster.pair(captures, origin)
        for name, capture in captures.items():
            if name not in known and capture.pose:
                roster.add_bare(name, capture.camera.to_json())
    stations: dict[str, str] = {}
    for name, view in roster.paired(captures, origin).items():
        capture = captures[name]
        camera, turn = _upright(delivery, capture.camera, view) if view["photo"] else (capture.camera, UNMOVED)
        roster.touch(view)["camera"] = camera.to_json(capture.lens)
        if capture.pose:
            rows["poses"].append(pose_row(view["name"], (capture.pose @ turn).rows()))
        if capture.station and capture.pose:
            station = stations.setdefault(capture.station, view["name"])
            rows["stations"].append({"view": view["name"], "station": station, "lens": capture.lens})
        if capture.tracks and not view["photo"]:
            blob = delivery.staging.add(Blob.of_arrays(capture.tracks, compress=False))
            rows["supplied_tracks"].append({"view": view["name"], "arrays": blob})


def _upright(delivery: Delivery, camera: Camera, view: Row) -> tuple[Camera, Pose]:
    with opened(delivery.staging.path(view["photo"])) as image:
        return fitted(camera, header_of(Path(view["name"]), image), str(delivery.request.model or "the model"))


def _only_camera(delivery: Delivery, view: Row, error: InputError) -> Camera:
    """A photo that the other tool left out was taken with the model's camera, if that has just one."""
    captures = delivery.model.captures if delivery.model else []
    if len({capture.camera for capture in captures}) != 1:
        raise error
    return _upright(delivery, captures[0].camera, view)[0]
