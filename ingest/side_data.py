"""Supplied poses, tracks, rasters and boxes, paired with their views."""

import logging
from collections.abc import Collection
from dataclasses import replace

from panorai_graph.errors import InputError, some, suggest
from panorai_graph.formats.photos import camera_from_spec, grid_for
from panorai_graph.formats.poses_and_tracks import POSE
from panorai_graph.geometry.cameras import Fisheye, Panorama, camera_from_json
from panorai_graph.ingest.delivery import Delivery, SideFile
from panorai_graph.ingest.roster import Roster
from panorai_graph.store.schema import SUPPLIED, WINDOW
from panorai_graph.store.snapshot import Row, Snapshot

log = logging.getLogger(__name__)


def side_rows(before: Snapshot, roster: Roster, delivery: Delivery) -> dict[str, list[Row]]:
    """Rows by table. Masks, and views without a photo, go into the roster."""
    request = delivery.request
    _add_bare_views(roster, delivery)
    poses, tracks = _paired(roster, delivery.poses, request.poses), _paired(roster, delivery.tracks, request.tracks)
    rows = {
        "poses": [
            {"view": view["name"], "frame": SUPPLIED, **dict(zip(POSE, delivery.poses[name], strict=True))}
            for name, view in poses.items()
        ],
        "supplied_tracks": [{"view": view["name"], "arrays": delivery.tracks[name]} for name, view in tracks.items()],
        "cams": _rasters(roster, delivery.cams, request.cams, request.camera),
        "depths": _rasters(roster, delivery.depths, request.depth, request.camera),
        "raw_depths": [row | {"source": "points"} for row in _rasters(roster, delivery.points, request.points, None)],
        "masks": _rasters(roster, delivery.masks, request.masks, request.camera),
        "boxes": _boxes(before, roster, delivery),
    }
    held = _held(before)
    _check_lenses(before, roster, rows, held)
    if delivery.photos:
        rows = {table: _sparing(roster, table, content, held[table]) for table, content in rows.items()}
    for mask in rows.pop("masks"):
        roster.touch(roster.views[mask["view"]]).update(mask=mask["arrays"], mask_camera=mask["camera"])
    return rows


def _add_bare_views(roster: Roster, delivery: Delivery) -> None:
    """A pose without a photo makes a view when there is evidence for one, or no photo in the survey at all."""
    request = delivery.request
    photos = any(view["photo"] and view["survey"] == roster.survey for view in roster.views.values())
    if not request.sources and (not photos or delivery.tracks or delivery.cams or delivery.boxes):
        camera = camera_from_spec(request.camera or "equirectangular", 2048, 1024)
        camera = Fisheye(1024, 1024, camera.fov_deg) if isinstance(camera, Fisheye) else camera
        known = roster.pair(delivery.poses, request.poses)
        for name in [name for name in delivery.poses if name not in known]:
            roster.add_bare(name, camera.to_json())


def _paired(roster: Roster, names: Collection[str], origin: object) -> dict[str, Row]:
    """Side data may cover more views than are ingested so far, but covering none of them is a mistake."""
    paired = roster.pair(names, origin)
    strays = [name for name in names if name not in paired]
    if strays and not paired:
        own = [name for name, view in roster.views.items() if view["survey"] == roster.survey]
        hint = suggest(strays[0], own) if own else "Give the photos, or --poses, too."
        hint += " For another survey, add --survey." if len(own) < len(roster.views) else ""
        raise InputError(f"{origin} names no view of survey {roster.survey}: {some(strays)}. {hint}")
    if strays:
        log.warning("%s: left out, as survey %s has no such view: %s.", origin, roster.survey, some(strays))
    return paired


def _rasters(roster: Roster, files: dict[str, SideFile], origin: object, spec: str | None) -> list[Row]:
    rows = []
    for name, view in _paired(roster, files, origin).items():
        file, camera = files[name], camera_from_json(view["camera"])
        stated = camera_from_spec(spec, file.width, file.height) if spec and not view["photo"] else None
        if stated and not isinstance(stated, Panorama):  # without a photo, the raster shows the lens's shape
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
    for name, view in _paired(roster, boxes.rows, origin).items():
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
    held |= {table: before.keyed(f"FROM stored.{table}") for table in ("supplied_tracks", "boxes")}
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
