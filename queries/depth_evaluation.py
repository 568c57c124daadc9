"""How far each source's depth is from supplied depth, and from the withheld tracks."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from panorai_graph.errors import InputError
from panorai_graph.geometry.depth_errors import depth_errors
from panorai_graph.geometry.rasters import grid_of
from panorai_graph.geometry.sphere import length, unit
from panorai_graph.observed import tracks_in_view
from panorai_graph.queries.depth import SCALED
from panorai_graph.shots import shots_of
from panorai_graph.store.schema import WITHHELD
from panorai_graph.store.snapshot import Snapshot

MEASURES = ["abs_rel", "median_rel", "rmse", "rmse_log", "delta_1", "delta_2", "delta_3", "coverage", "delta_1_all"]
REPORT = pa.schema(
    dict.fromkeys(["source", "against", "scaling"], pa.string())
    | {"views": pa.int64()}
    | dict.fromkeys([*MEASURES, "sphere"], pa.float64())
)


def evaluate_depth(snapshot: Snapshot) -> pa.Table:
    """Means over views. A network or a splat is not measured on a view that it was trained on."""
    tracks = tracks_in_view(snapshot, list(shots := shots_of(snapshot)), WITHHELD)
    supplied = snapshot.keyed("FROM stored.depths WHERE stage_run IS NULL")
    fitting = tracks_in_view(snapshot, list(supplied)) if supplied else {}
    damo = snapshot.column("SELECT unnest(m.views) FROM depth_models m WHERE id IN (SELECT model FROM stage_runs)")
    learnt = {"damo": set(damo), "splat": set(snapshot.column("SELECT unnest(s.views) FROM splats s"))}
    seeded_by_tracks = snapshot.rows("FROM splat_seeds WHERE source = 'tracks'")
    found = defaultdict(list)
    for row in snapshot.rows(f"{SCALED.format('depth_layers')} ORDER BY d.source, view"):
        shot, cases = shots[row["view"]], {}
        if shot.name in learnt.get(row["source"], ()):
            continue
        raster = shot.depth(row)
        if shot.name in supplied:
            truth, known = shot.site_depth(supplied[shot.name], fitting.get(shot.name), row["scale"]).nearest(
                grid_of(raster.camera)
            )
            cases["supplied"] = raster.values, raster.support, np.where(known & raster.camera.support(), truth, np.nan)
        if shot.name in tracks and not (row["source"] == "splat" and seeded_by_tracks):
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
        | {name: np.mean(each) for name in REPORT.names[4:] if (each := [v[name] for v in views if name in v])}
        for key, views in sorted(found.items())
    ]
    return pa.Table.from_pylist(rows, REPORT)
