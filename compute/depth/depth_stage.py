"""`depth`: each source's map of a view, checked or aligned, and the one map that they make together."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from panorai_graph.compute.depth.aligning import aligned
from panorai_graph.compute.depth.stereo_stage import Rig, left_alone, photo_for_depth, rigs_of
from panorai_graph.compute.stage import Job, Result, Stage, Unit, table_of
from panorai_graph.errors import some
from panorai_graph.geometry.cameras import camera_from_json
from panorai_graph.geometry.rasters import Raster, areas_of, grid_of
from panorai_graph.geometry.types import Floats
from panorai_graph.observed import digests_of, runs_behind, track_reader
from panorai_graph.settings import Settings
from panorai_graph.shots import Shot, shots_of
from panorai_graph.store.blobs import Blob
from panorai_graph.store.schema import GUESSED, MEASURED, WITHHELD
from panorai_graph.store.snapshot import Row, Snapshot

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Layer:
    source: str
    range: Floats
    confidence: Floats
    error: float | None = None


Keep = Callable[[Shot, Raster, list[Layer], list[Layer]], Result]  # the photo, its layers, and the map in use if any


def _plan(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    raw = snapshot.rows("FROM stored.raw_depths ORDER BY source, stage_run")
    return plan_depth(snapshot, settings, raw, rigs_of(snapshot), _depth)


def plan_depth(
    snapshot: Snapshot, settings: Settings, raw: list[Row], rigs: dict[str, Rig], keep: Keep
) -> Iterator[Unit]:
    """A unit for each view with `raw` depths. `keep` makes its result."""
    matched, guesses = {}, defaultdict(list)
    for row in raw:
        if row["source"] == "stereo":
            matched[row["view"]] = row
        else:
            guesses[row["view"]].append(row)
    supplied = left_alone(snapshot, settings)
    tracks = track_reader(snapshot, f"NOT {WITHHELD}")

    def prepare(shot: Shot, rig: Rig | None, rows: list[Row | None], own: list[Row]) -> Job:
        points = seen if own and len(seen := tracks(shot.name)) else None
        return lambda: keep(shot, *_layers(shot, rig, rows, own, points, settings))

    for name, shot in shots_of(snapshot).items():
        rig, own = rigs.get(name) if name in matched else None, guesses.get(name, [])
        if shot.photo and name not in supplied and (rig or own):
            rows = [matched.get(member.name) for member in rig.shots] if rig else []
            runs = [row["stage_run"] for row in [*rows, *own] if row and row["stage_run"]]
            runs += runs_behind(snapshot, [name]) if own else []
            reads = [shot.reads, rig and rig.reads, rows, own, own and digests_of(snapshot, [name])]
            inputs = [*shot.inputs, *(f"run:{run}" for run in runs)]
            yield Unit(name, reads, inputs, partial(prepare, shot, rig, rows, own))


def _layers(
    shot: Shot, rig: Rig | None, rows: list[Row | None], guesses: list[Row], tracks: Floats | None, settings: Settings
) -> tuple[Raster, list[Layer], list[Layer]]:
    photo = photo_for_depth(shot, settings.stereo.width)
    layers = [_stereo(rig, rows, settings.stereo.width)] if rig else []
    sure = layers[0].confidence[::8, ::8] >= MEASURED if layers else None
    dense = (grid_of(photo.camera) * layers[0].range[..., None])[::8, ::8][sure] if layers else np.empty((0, 3))
    for row in guesses:
        arrays = shot.masks.blobs.bundle(row["arrays"])
        if fitted := aligned(arrays, camera_from_json(row["camera"]), photo, tracks, dense):
            layers.append(Layer(row["source"], fitted[0], np.float32(GUESSED) * (fitted[0] > 0), fitted[1]))
    # Where a view has a pose, only what is known to fit its tracks may stand for it.
    fit = [
        layer
        for layer in sorted(layers, key=lambda layer: (layer.source != "stereo", layer.error or 0))
        if layer.source == "stereo" or tracks is None or (layer.error or 0) <= settings.depth.max_error
    ]
    used = fit[:1]
    for layer in fit[1:]:
        before, holes = used[-1], used[-1].confidence == 0
        parts = np.where(holes, layer.range, before.range), np.where(holes, layer.confidence, before.confidence)
        used.append(Layer(f"{before.source}+{layer.source}", *parts))
    return photo, layers, used[-1:]


def _depth(shot: Shot, photo: Raster, layers: list[Layer], used: list[Layer]) -> Result:
    stored = {x.source: depth_row(shot, photo, x) for x in {x.source: x for x in layers + used}.values()}
    tables = {
        "depth_layers": table_of("depth_layers", [stored[layer.source][0] for layer in layers]),
        "depths": table_of("depths", [stored[layer.source][0] for layer in used]),
    }
    return Result(tables, [blob for _, blob in stored.values()])


def _stereo(rig: Rig, rows: list[Row | None], width: int) -> Layer:
    from panorai_graph.compute.depth.checking import Neighbour  # loads numba
    from panorai_graph.compute.depth.finishing import finish
    from panorai_graph.compute.depth.matching import Matched, motions_to

    members = []
    for shot, row, motion in zip(rig.shots, rows, motions_to(rig.poses, rig.poses[0]), strict=True):
        if row:
            packed, sure, unit = shot.masks.blobs.arrays(row["arrays"], "planes", "sure", "unit")
            planes = np.zeros((*sure.shape, 3), np.float32)
            planes[sure] = packed.astype(np.float32) / unit
            matched = Matched(camera_from_json(row["camera"]), planes, sure)
            members.append(Neighbour(motion, matched, photo_for_depth(shot, width).resized(matched.camera)))
    if len(members) < 2:
        return Layer("stereo", *np.zeros((2, *photo_for_depth(rig.shots[0], width).support.shape), np.float32))
    return Layer("stereo", *finish(members[0].matched, photo_for_depth(rig.shots[0], width), members[1:]))


def depth_row(shot: Shot, photo: Raster, layer: Layer) -> tuple[Row, Blob]:
    support, areas = layer.confidence > 0, areas_of(photo.camera)
    # Rounded to one part in 4,000, far below its error, a range compresses to a third.
    ranges = ((layer.range.astype(np.float32).view(np.uint32) + 0x800) & 0xFFFFF000).view(np.float32)
    blob = Blob.of_arrays(
        {"range": ranges, "support": support, "confidence": np.rint(255 * layer.confidence).astype(np.uint8)}
    )
    coverage = float(areas[support].sum() / max(areas[photo.support].sum(), 1e-30))
    row = {"view": shot.name, "source": layer.source, "camera": photo.camera.to_json(), "arrays": blob.name}
    return row | {"coverage": coverage, "error": layer.error}, blob


def _check(snapshot: Snapshot) -> None:
    sql = """
        SELECT r.source, list(r.view ORDER BY r.view) FROM stored.raw_depths r
        JOIN stored.stage_runs s ON s.id = 'depth:' || r.view
        LEFT JOIN stored.depths d ON d.stage_run = s.id
        WHERE r.source <> 'stereo' AND NOT coalesce(contains(d.source, r.source), false) GROUP BY r.source"""
    for source, views in snapshot.mapping(sql).items():
        log.warning(
            "%s does not fit the tracks within depth.max_error, or has none to fit, and is not used in %s.",
            source,
            some(views),
        )


DEPTH = Stage("depth", 1, ("stereo", "damo", "monocular"), _plan, check=_check, borrows=("stereo",))
