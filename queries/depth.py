"""A view's depth, and how far each source's maps are from supplied depth and from the withheld tracks."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from panorai_graph.errors import InputError, suggest
from panorai_graph.geometry.depth_errors import depth_errors
from panorai_graph.geometry.rasters import grid_of
from panorai_graph.geometry.sphere import length, unit
from panorai_graph.geometry.types import Bools, Floats
from panorai_graph.shots import shots_of, tracks_in_view
from panorai_graph.store.schema import WITHHELD
from panorai_graph.store.snapshot import Row, Snapshot

# A computed map is in its frame's unit, and `scale` carries it to the site's. Without a pose, it has its network's.
SCALED = """
    SELECT d.*, CASE WHEN d.stage_run NOTNULL AND v.status = 'ok' THEN f.scale ELSE 1 END AS scale
    FROM {} d JOIN views v ON v.name = d.view LEFT JOIN frames f ON f.id = v.frame"""
MEASURES = ["abs_rel", "median_rel", "rmse", "rmse_log", "delta_1", "delta_2", "delta_3", "coverage", "delta_1_all"]
REPORT = pa.schema(
    dict.fromkeys(["source", "against", "scaling"], pa.string())
    | {"views": pa.int64()}
    | dict.fromkeys([*MEASURES, "sphere"], pa.float64())
)


@dataclass(frozen=True)
class Depth:
    """Radial `range` (H, W) and its `confidence` from 0 to 1, valid only where `support` is True."""

    range: Floats
    support: Bools
    confidence: Floats
    source: str


def depth_row(snapshot: Snapshot, view: str, source: str | None) -> Row:
    rows = snapshot.rows(f"{SCALED.format('depths')} UNION ALL BY NAME {SCALED.format('depth_layers')}")
    own = {row["source"]: row for row in rows if row["view"] == view}
    if not own:
        hint = suggest(view, {row["view"] for row in rows})
        raise InputError(
            f"{view!r} is not a view with depth; `run` computes it, and `ingest --depth` supplies it. {hint}"
        )
    source = source or snapshot.mapping("SELECT view, source FROM depths").get(view, "")
    if source not in own:
        raise InputError(f"{view} has no depth {f'from {source!r}' if source else 'in use'}. {suggest(source, own)}")
    return own[source]


def read_depth(snapshot: Snapshot, view: str, source: str | None) -> Depth:
    row = depth_row(snapshot, view, source)
    arrays = snapshot.blobs.bundle(row["arrays"])
    confidence = (
        arrays["confidence"] / np.float32(255) if "confidence" in arrays else arrays["support"].astype(np.float32)
    )
    return Depth(arrays["range"] * np.float32(row["scale"]), arrays["support"], confidence, row["source"])


def evaluate_depth(snapshot: Snapshot) -> pa.Table:
    """Means over views. A network is not measured on a view that it was trained on."""
    shots, tracks = shots_of(snapshot), tracks_in_view(snapshot, WITHHELD)
    supplied = snapshot.keyed("FROM stored.depths WHERE stage_run IS NULL")
    learnt = set(
        snapshot.column("SELECT unnest(m.views) FROM depth_models m WHERE id IN (SELECT model FROM stage_runs)")
    )
    found = defaultdict(list)
    for row in snapshot.rows(f"{SCALED.format('depth_layers')} ORDER BY d.source, view"):
        shot, cases = shots[row["view"]], {}
        if row["source"] == "damo" and shot.name in learnt:
            continue
        raster = shot.depth(row)
        if shot.name in supplied:
            truth, known = shot.depth(supplied[shot.name]).nearest(grid_of(raster.camera))
            cases["supplied"] = raster.values, raster.support, np.where(known & raster.camera.support(), truth, np.nan)
        if shot.name in tracks:
            cases["tracks"] = *raster.nearest(unit(tracks[shot.name])), row["scale"] * length(tracks[shot.name])
        for against, (values, support, truth) in cases.items():
            for scaling in ("none", "median"):
                ranges = np.where(support, row["scale"] * values, np.nan)
                errors = depth_errors(ranges, truth, median_scaling=scaling == "median")
                found[row["source"], against, scaling].append(errors | {"sphere": row["coverage"]})
    if not found:
        raise InputError("No computed depth has supplied depth or tracks to be measured against. Add photos.")
    rows = [
        dict(zip(REPORT.names, [*key, len(views)], strict=False))
        | {name: np.mean(values) for name in REPORT.names[4:] if (values := [v[name] for v in views if name in v])}
        for key, views in sorted(found.items())
    ]
    return pa.Table.from_pylist(rows, REPORT)
