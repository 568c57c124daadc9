"""Supplied poses, tracks, rasters and boxes, paired with their views."""

import logging
from dataclasses import replace

import numpy as np

from panorai_graph.errors import InputError, some
from panorai_graph.formats.optics import Optics
from panorai_graph.formats.photos import grid_for
from panorai_graph.formats.units import metres_in
from panorai_graph.geometry.cameras import Fisheye, Panorama, Pinhole, camera_from_json
from panorai_graph.geometry.rasters import grid_of
from panorai_graph.geometry.types import Floats
from panorai_graph.ingest.arrivals import Rows, pose_row
from panorai_graph.ingest.delivery import Delivery, SideFile
from panorai_graph.ingest.roster import Roster
from panorai_graph.store.blobs import Blob
from panorai_graph.store.commit import Staging
from panorai_graph.store.schema import SUPPLIED, WINDOW
from panorai_graph.store.snapshot import Row, Snapshot

log = logging.getLogger(__name__)


def side_rows(before: Snapshot, roster: Roster, delivery: Delivery, arrived: Rows) -> Rows:
    """Rows by table, with those that `arrived` with the photos. Masks, and views without one, go into the roster."""
    request, table = delivery.request, delivery.table
    if table.positions and not roster.has_photos():
        raise InputError(f"{request.poses} lacks the columns qw, qx, qy, qz. Positions alone need the photos too.")
    _add_bare_views(roster, delivery)
    poses, positions = (_by_view(roster, given, request.poses) for given in (table.poses, table.positions))
    tracks, metres = roster.paired(delivery.tracks, request.tracks), metres_in(request.units)
    rows = {
        "poses": [pose_row(view, pose) for view, pose in poses.items()],
        "positions": [
            {"view": view, "metric": table.metric or bool(request.units), **dict(zip("xyz", metres * at, strict=True))}
            for view, at in positions.items()
        ],
        "supplied_tracks": [{"view": view["name"], "arrays": delivery.tracks[name]} for name, view in tracks.items()],
        "cams": _rasters(roster, delivery.cams, request.cams, delivery.optics),
        "depths": _rasters(roster, delivery.depths, request.depth, delivery.optics),
        "raw_depths": [row | {"source": "points"} for row in _rasters(roster, delivery.points, request.points, None)],
        "masks": _rasters(roster, delivery.masks, request.masks, delivery.optics),
        "boxes": _boxes(before, roster, delivery),
    }
    if request.z_depth:
        rows["depths"] = [_radial(row, delivery.staging) for row in rows["depths"]]
    for name, came in arrived.items():
        rows[name] = list({row["view"]: row for row in [*came, *rows.get(name, [])]}.values())
    held = _held(before)
    _check_lenses(before, roster, rows, held)
    if delivery.arrivals:
        rows = {table: _sparing(roster, table, content, held.get(table, {})) for table, content in rows.items()}
    for mask in rows.pop("masks"):
        roster.touch(roster.views[mask["view"]]).update(mask=mask["arrays"], mask_camera=mask["camera"])
    return rows


def _add_bare_views(roster: Roster, delivery: Delivery) -> None:
    request, poses, rig = delivery.request, delivery.table.poses, delivery.optics.rig
    if delivery.makes_views(roster.has_photos()):
        camera, known = rig[0].camera if rig else Panorama(2048, 1024), roster.pair(poses, request.poses, whole=True)
        for name in [name for name in poses if name not in known]:
            roster.add_bare(name, camera.to_json())


def _by_view(roster: Roster, places: dict[str, Floats], origin: object) -> dict[str, Floats]:
    return {view["name"]: places[name] for name, view in roster.paired(places, origin, whole=True).items()}


def _radial(row: Row, staging: Staging) -> Row:
    """Depth along the camera's axis becomes range. Towards 90° off axis, it says next to nothing of range."""
    camera = camera_from_json(row["camera"])
    if isinstance(camera, Panorama):
        raise InputError(f"The depth of {row['view']} is a panorama, which has no z axis. Leave out --z-depth.")
    with np.load(staging.path(row["arrays"])) as bundle:
        arrays, ahead = dict(bundle), grid_of(camera)[..., 2]
    support = arrays["support"] & (ahead > np.cos(np.radians(85)))
    arrays |= {"range": arrays["range"] * support / np.where(support, ahead, 1), "support": support}
    return row | {"arrays": staging.add(Blob.of_arrays(arrays, compress=False))}


def _rasters(roster: Roster, files: dict[str, SideFile], origin: object, optics: Optics | None) -> list[Row]:
    rows = []
    for name, view in roster.paired(files, origin).items():
        file, camera = files[name], camera_from_json(view["camera"])
        stated = optics.sized(file.width, file.height) if optics and not view["photo"] else None
        if isinstance(stated, Fisheye | Pinhole):  # without a photo, the raster shows the lens's shape
            camera = stated
            roster.touch(view)["camera"] = camera.to_json()
        rows_of_pixels = max(round((file.width * camera.height / camera.width) ** 0.5), 1)
        if file.path.suffix.lower() == ".ply" and file.width % rows_of_pixels == 0:
            file = replace(file, width=file.width // rows_of_pixels, height=rows_of_pixels)
        grid = grid_for(camera, file.width, file.height)
        if grid is None:
            raise InputError(
                f"{file.path} is {file.width}×{file.height}, which is neither the shape of {view['name']} "
                f"({camera.width}×{camera.height}) nor a 2:1 panorama. Check that its axes are (H, W)."
            )
        row = {"view": view["name"], "source": SUPPLIED, "camera": grid.to_json(), "arrays": file.blob}
        rows.append(row | {"channels": file.channels})
    return rows


def _boxes(before: Snapshot, roster: Roster, delivery: Delivery) -> list[Row]:
    """A detector is taken to have seen the views that came with its table, even those in which it drew no box."""
    boxes, origin = delivery.boxes, delivery.request.anchors
    if boxes is None:
        return []
    earlier = before.mapping("SELECT view, encoder FROM stored.boxes")
    came = (
        roster.own or {name for name, view in roster.views.items() if view["survey"] == roster.survey} - earlier.keys()
    )
    found: dict[str, list[Row]] = {name: [] for name in sorted(came)}
    for name, view in roster.paired(boxes.rows, origin).items():
        rows, windows = boxes.windows(boxes.rows[name], camera_from_json(view["camera"]))
        found[view["name"]] = [
            {"label": boxes.labels[k], "score": boxes.scores[k], "embedding": boxes.embeddings[k]}
            | dict(zip(WINDOW, window, strict=True))
            for k, window in zip(rows, windows, strict=True)
        ]
    if boxes.encoder and (others := {e for name, e in earlier.items() if name not in found} - {None, boxes.encoder}):
        raise InputError(
            f"{origin} has embeddings of {boxes.encoder!r}, and the site of {some(others)}. Use one encoder."
        )
    channels = sorted(set(boxes.labels))
    return [
        {"view": name, "channels": channels, "encoder": boxes.encoder if rows else None, "boxes": rows}
        for name, rows in found.items()
    ]


def _held(before: Snapshot) -> dict[str, dict[str, Row]]:
    """What was supplied earlier, by table and view."""
    held = {
        table: before.keyed(f"FROM stored.{table} WHERE stage_run IS NULL")
        for table in ("poses", "cams", "depths", "raw_depths")
    }
    held |= {table: before.keyed(f"FROM stored.{table}") for table in ("positions", "supplied_tracks", "boxes")}
    masks = "SELECT name AS view, mask AS arrays, mask_camera AS camera FROM stored.views WHERE mask NOTNULL"
    return held | {"masks": before.keyed(masks)}


def _check_lenses(
    before: Snapshot, roster: Roster, rows: dict[str, list[Row]], held: dict[str, dict[str, Row]]
) -> None:
    """Rasters and boxes were turned into bearings through the old lens, so a new lens needs them again."""
    cameras = before.mapping("SELECT name, camera FROM stored.views WHERE photo NOTNULL")
    for table in ("cams", "depths", "raw_depths", "masks", "boxes"):
        for name in sorted(
            roster.touched.keys() & cameras.keys() & held[table].keys() - {row["view"] for row in rows[table]}
        ):
            old, new = (camera_from_json(text).resized(1, 1) for text in (cameras[name], roster.views[name]["camera"]))
            grid = camera_from_json(held[table][name].get("camera", cameras[name])).resized(1, 1)
            if old != new and grid == old:
                raise InputError(f"{name} has supplied {table} for its old camera. Give them again with --camera.")


def _sparing(roster: Roster, table: str, rows: list[Row], held: dict[str, Row]) -> list[Row]:
    """Side data that comes with photos replaces nothing on other views: another folder may have the same names."""
    kept = [row for row in rows if row["view"] in roster.own or row["view"] not in held]
    spared = [
        row["view"]
        for row in rows
        if row["view"] in held
        and row["view"] not in roster.own
        and any(row.get(k, v) != v for k, v in held[row["view"]].items() if v)
    ]
    if spared:
        log.warning("Kept the earlier %s of %s. To replace them, ingest the file without photos.", table, some(spared))
    return kept
