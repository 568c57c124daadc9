"""An ingest: photos and side data become one commit, or none."""

import logging
from collections.abc import Iterable
from dataclasses import asdict

import pyarrow as pa

from panorai_graph.errors import InputError, StageError, some, suggest
from panorai_graph.formats.concepts import DEFAULT, Concept, check_proxies, read_concepts
from panorai_graph.formats.models import class_names
from panorai_graph.formats.photos import camera_from_spec, grid_for
from panorai_graph.formats.poses_and_tracks import POSE
from panorai_graph.geometry.cameras import camera_from_json
from panorai_graph.ingest.delivery import METRES, Delivery, Request, SideFile, receive
from panorai_graph.ingest.roster import Roster
from panorai_graph.settings import stored_settings
from panorai_graph.store.commit import Commit
from panorai_graph.store.schema import SUPPLIED, WINDOW
from panorai_graph.store.snapshot import Row
from panorai_graph.store.store import Store

FIRST_SURVEY = "first"

log = logging.getLogger(__name__)


def ingest(store: Store, request: Request) -> pa.Table:
    """Rows of (item, given, changed)."""
    with store.staging() as staging:
        delivery = receive(request, staging)
        with store.commit("ingest", staging) as commit:
            counts = _record(commit, delivery)
            commit.message = (
                ", ".join(f"{changed} {item}" for item, (_, changed) in counts.items() if changed) or "options"
            )
    rows = [{"item": item, "given": given, "changed": changed} for item, (given, changed) in counts.items() if given]
    return pa.Table.from_pylist(rows, pa.schema({"item": pa.string(), "given": pa.int64(), "changed": pa.int64()}))


def _record(commit: Commit, delivery: Delivery) -> dict[str, tuple[int, int]]:
    request, survey = delivery.request, _choose_survey(commit, delivery.request.survey)
    roster = Roster(commit.before.rows("FROM stored.views"), survey, any_survey=request.survey is None)
    views = [roster.add_photo(photo, restate_camera=request.camera is not None) for photo in delivery.photos]
    if elsewhere := [view["name"] for view in views if view["survey"] != survey]:
        log.warning("Already in another survey, and left there: %s.", some(elsewhere))
    poses = [
        {"view": view["name"], "frame": SUPPLIED, **dict(zip(POSE, delivery.poses[name], strict=True))}
        for name, view in _posed(roster, delivery).items()
    ]
    tracks = [
        {"view": view["name"], "arrays": delivery.tracks[name]}
        for name, view in _paired(roster, delivery.tracks, request.tracks).items()
    ]
    cams = _rasters(roster, delivery.cams, request.cams)
    depths = _rasters(roster, delivery.depths, request.depth)
    for mask in _rasters(roster, delivery.masks, request.masks):
        roster.touch(roster.views[mask["view"]]).update(mask=mask["arrays"], mask_camera=mask["camera"])
    _set_units(commit, delivery)
    given = {
        "views": list(roster.touched.values()),
        "poses": poses,
        "supplied_tracks": tracks,
        "cams": cams,
        "depths": depths,
    }
    given |= {"boxes": _boxes(commit, roster, delivery), "settings": request.settings}
    counts = {table: (len(rows), commit.put(table, rows)) for table, rows in given.items()}
    return counts | {"concepts": _set_concepts(commit, delivery, roster, given)}


def _choose_survey(commit: Commit, asked: str | None) -> str:
    surveys = commit.before.keyed("FROM surveys")
    chosen = asked or next((name for name, row in surveys.items() if row["current"]), FIRST_SURVEY)
    surveys.setdefault(chosen, {"name": chosen, "number": len(surveys) + 1})
    commit.put("surveys", [row | {"current": name == chosen} for name, row in surveys.items()])
    return chosen


def _posed(roster: Roster, delivery: Delivery) -> dict[str, Row]:
    """The view of each pose. A pose without a photo makes a view when there is evidence for one, or no photo at all."""
    request = delivery.request
    photos = any(view["photo"] for view in roster.views.values())
    if not photos or (not request.sources and (delivery.tracks or delivery.cams or delivery.boxes)):
        sample = next(iter((delivery.cams | delivery.depths).values()), None) if request.camera else None
        size = (sample.width, sample.height) if sample else (2048, 1024)
        camera = camera_from_spec(request.camera or "equirectangular", *size).to_json()
        for name in [name for name in delivery.poses if not roster.find(name, request.poses)]:
            roster.add_bare(name, camera)
    return _paired(roster, delivery.poses, request.poses)


def _paired(roster: Roster, names: Iterable[str], origin: object) -> dict[str, Row]:
    """Side data may cover more views than are ingested so far, but covering none of them is a mistake."""
    paired = roster.pair(names, origin)
    strays = [name for name in names if name not in paired]
    if strays and not paired:
        hint = suggest(strays[0], roster.views) if roster.views else "Give the photos, or --poses, too."
        raise InputError(f"{origin} names no view of this site: {some(strays)}. {hint}")
    if strays:
        log.warning("%s: left out, as the site has no such view: %s.", origin, some(strays))
    return paired


def _rasters(roster: Roster, files: dict[str, SideFile], origin: object) -> list[Row]:
    rows = []
    for name, view in _paired(roster, files, origin).items():
        file, camera = files[name], camera_from_json(view["camera"])
        grid = grid_for(camera, file.width, file.height)
        if grid is None:
            raise InputError(
                f"{file.path} is {file.width}×{file.height}, which is neither the shape of {view['name']} "
                f"({camera.width}×{camera.height}) nor a 2:1 panorama. Check that its axes are (H, W)."
            )
        row = {"view": view["name"], "source": SUPPLIED, "camera": grid.to_json(), "arrays": file.blob}
        rows.append(row | {"channels": file.channels})
    return rows


def _boxes(commit: Commit, roster: Roster, delivery: Delivery) -> list[Row]:
    """A detector is taken to have seen the views that came with its table, even those in which it drew no box."""
    boxes, origin = delivery.boxes, delivery.request.anchors
    if boxes is None:
        return []
    paired = _paired(roster, boxes.rows, origin)
    came = roster.own or {
        name for name, view in roster.views.items() if view["survey"] in {v["survey"] for v in paired.values()}
    }
    earlier = commit.before.mapping("SELECT view, encoder FROM stored.boxes")
    found: dict[str, list[Row]] = {name: [] for name in sorted(came - earlier.keys())}
    for name, view in paired.items():
        rows = boxes.rows[name]
        found[view["name"]] = [
            {
                "label": boxes.labels[k],
                "score": boxes.scores[k],
                **dict(zip(WINDOW, window, strict=True)),
                "embedding": boxes.embeddings[k],
            }
            for k, window in zip(rows, boxes.windows(rows, camera_from_json(view["camera"])), strict=True)
        ]
    if boxes.encoder and (others := {e for name, e in earlier.items() if name not in found} - {None, boxes.encoder}):
        raise InputError(
            f"{origin} has embeddings of {boxes.encoder!r}, and the site has those of {some(others)}. Use one encoder."
        )
    channels = sorted(set(boxes.labels))
    return [
        {"view": name, "channels": channels, "encoder": boxes.encoder if rows else None, "boxes": rows}
        for name, rows in found.items()
    ]


def _set_units(commit: Commit, delivery: Delivery) -> None:
    """The unit of supplied poses becomes their frame's similarity, so stating it later recomputes nothing."""
    units = delivery.request.units
    if units is None:
        return
    if not delivery.poses and not commit.before.rows("FROM frames WHERE id = ?", SUPPLIED):
        if not delivery.depths:
            raise InputError(
                "--units gives the unit of supplied poses, and there are none. Add --poses, or leave it out."
            )
        log.warning("Without supplied poses the site stays scale-free; depth is scaled to fit its tracks.")
        return
    stated = commit.before.column("SELECT scale FROM stored.placements WHERE frame = ?", SUPPLIED)
    if delivery.poses and stated and stated[0] != METRES[units]:
        raise InputError(
            f"{delivery.request.poses} is in {units}, and the site's earlier poses are not. Convert it; "
            "or, if their unit was stated wrongly, correct it with --units alone."
        )
    unmoved = dict.fromkeys(POSE, 0.0) | {"qw": 1.0}
    commit.put("placements", [{"frame": SUPPLIED, "metric": True, "scale": METRES[units], **unmoved}])


def _set_concepts(commit: Commit, delivery: Delivery, roster: Roster, given: dict[str, list[Row]]) -> tuple[int, int]:
    """The user's choice stands until the next. Without one: supplied channels and labels, or the default vocabulary."""
    current = commit.before.mapping("SELECT id, chosen FROM concepts")
    supplied = commit.before.mapping("SELECT view, channels FROM cams WHERE source = ?", SUPPLIED)
    supplied |= {row["view"]: row["channels"] for row in given["cams"]}
    labels = commit.before.mapping("SELECT view, channels FROM stored.boxes")
    labels |= {row["view"]: row["channels"] for row in given["boxes"]}
    channels = sorted({channel for names in [*supplied.values(), *labels.values()] for channel in names})
    concepts = delivery.concepts
    if concepts is not None:
        classified = any(view["photo"] and name not in supplied for name, view in roster.views.items())
        classes = _model_classes(commit, delivery.request) if classified else []
        if classes is not None and (classes or channels):
            check_proxies(concepts, channels + classes, str(delivery.request.concepts))
    elif any(current.values()):
        return 0, 0
    else:
        concepts = [Concept(name, name, [name], [1.0]) for name in channels] or read_concepts(DEFAULT)
    dropped = current.keys() - {concept.id for concept in concepts}
    commit.delete("concepts", dropped)
    rows = [asdict(concept) | {"chosen": delivery.concepts is not None} for concept in concepts]
    return len(rows), commit.put("concepts", rows) + len(dropped)


def _model_classes(commit: Commit, request: Request) -> list[str] | None:
    values = commit.before.mapping("SELECT key, value FROM stored.settings")
    try:
        return class_names(stored_settings(values | {row["key"]: row["value"] for row in request.settings}).cams.model)
    except StageError:
        return None  # ingest works without a network; `run` checks the proxies again
