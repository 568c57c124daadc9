"""The stages in order, and a run over some of them."""

import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import TYPE_CHECKING

import pyarrow as pa

from panorai_graph.compute.runner import Progress, plan_stage, run_stage
from panorai_graph.compute.stage import Stage
from panorai_graph.errors import InputError, suggest
from panorai_graph.settings import Settings, setting_rows, stored_settings
from panorai_graph.store.snapshot import Row, Snapshot
from panorai_graph.store.store import Store

if TYPE_CHECKING:
    from panorai_graph.compute.cluster import Cluster

# Each stage's module is imported when the stage is wanted, as some take long to load.
MODULES = {
    "lenses": "registration.lenses_stage",
    "features": "registration.photo_stages",
    "mount": "registration.photo_stages",
    "training": "depth.training_stage",
    "damo": "depth.guess_stages",
    "monocular": "depth.guess_stages",
    "match": "registration.photo_stages",
    "register": "registration.register_stage",
    "track_index": "registration.track_index",
    "triangulate": "registration.triangulate_stage",
    "place": "registration.place_stage",
    "neighbours": "depth.neighbours_stage",
    "stereo": "depth.stereo_stage",
    "depth": "depth.depth_stage",
    "surfaces": "depth.surfaces_stage",
    "cams": "semantics.cams_stage",
    "appearance": "semantics.appearance_stage",
    "lessons": "semantics.lessons_stage",
    "groups": "semantics.groups_stage",
    "crops": "semantics.crop_stages",
    "wording": "semantics.crop_stages",
    "verification": "semantics.crop_stages",
    "hypotheses": "objects.hypotheses_stage",
    "anchors": "anchors.anchors_stage",
    "fusion": "objects.fusion_stage",
    "presence": "surveys.presence_stage",
    "reduction": "objects.reduction_stage",
    "walkways": "planning.walkways_stage",
    "masks": "semantics.masks_stage",
    "spare_crops": "semantics.crop_stages",
    "spare_verification": "semantics.crop_stages",
    "holdout": "holdout.holdout_stage",
    "holdout_rebuilt": "holdout.holdout_stage",
    "split": "splats.split_stage",
    "blind_neighbours": "splats.blind_stages",
    "blind_stereo": "splats.blind_stages",
    "blind_depth": "splats.blind_stages",
    "seeds": "splats.seeds_stage",
    "splat": "splats.splat_stage",
    "splat_depth": "splats.follow_stages",
    "cutouts": "splats.follow_stages",
}
BY_DEFAULT = ["reduction", "walkways", "splat_depth", "cutouts"]  # with all that they need; the others run on request
REPORT = pa.schema({"stage": pa.string(), "units": pa.int64(), "computed": pa.int64(), "seconds": pa.float64()})


def settings_of(snapshot: Snapshot) -> Settings:
    return stored_settings(snapshot.mapping("SELECT key, value FROM stored.settings"))


def run(
    store: Store, names: Sequence[str], changes: Mapping[str, object], progress: Progress, scheduler: str | None = None
) -> pa.Table:
    stages, snapshot = _with_needs(names), store.snapshot()
    for admit in (stage.admit for stage in stages if stage.admit):
        admit(snapshot, settings_of(snapshot).changed(changes))
    with _connected(scheduler, store) as cluster:  # first, so that an unfit cluster leaves the site as it was
        return _run(store, _remember(store, changes) if changes else snapshot, stages, progress, cluster)


def _connected(scheduler: str | None, store: Store) -> AbstractContextManager["Cluster | None"]:
    if scheduler is None:
        return nullcontext()
    from panorai_graph.compute.cluster import connect  # loads dask

    return connect(scheduler, store.root)


def _run(
    store: Store, snapshot: Snapshot, stages: list[Stage], progress: Progress, cluster: "Cluster | None"
) -> pa.Table:
    settings = settings_of(snapshot)
    rows: dict[str, Row] = {stage.name: {"stage": stage.name, "computed": 0, "seconds": 0.0} for stage in stages}
    waiting = list(stages)
    while waiting:
        stage, start, before = waiting.pop(0), time.perf_counter(), snapshot.version
        plan = run_stage(store, snapshot, stage, settings, progress, cluster)
        snapshot = store.refreshed(snapshot)
        if {"ingest", "withdraw", "teach", "scale"} & store.kinds_between(before, snapshot.version):
            waiting = list(stages)  # later stages rely on the earlier ones having seen the same inputs
        elif stage.check:
            stage.check(snapshot)
        row = rows[stage.name]
        row |= {"units": len(plan.units), "computed": row["computed"] + len(plan.stale)}
        row["seconds"] += time.perf_counter() - start
    return pa.Table.from_pylist(list(rows.values()), REPORT)


def preview(snapshot: Snapshot, names: Sequence[str], changes: Mapping[str, object]) -> pa.Table:
    """What a run would compute as things stand. A stage that `waits_for` another may find more to do after it."""
    settings = settings_of(snapshot).changed(changes)
    rows: list[Row] = []
    pending: dict[str, Stage] = {}
    for stage in _with_needs(names):
        plan = plan_stage(stage, snapshot, settings)
        waits = [need for need in stage.needs if need in pending]
        waits += [name for name, other in pending.items() if stage.name in other.then]
        if plan.stale or plan.obsolete or waits:
            pending[stage.name] = stage
        counts = {"units": len(plan.units), "computed": len(plan.stale), "seconds": 0.0}
        rows.append({"stage": stage.name, **counts, "waits_for": ", ".join(waits) or None})
    return pa.Table.from_pylist(rows, REPORT.append(pa.field("waits_for", pa.string())))


def _remember(store: Store, changes: Mapping[str, object]) -> Snapshot:
    with store.commit("settings") as commit:
        commit.put("settings", setting_rows(changes))
        commit.message = ", ".join(f"{key}={value}" for key, value in changes.items())
    return store.snapshot()


def _with_needs(names: Sequence[str]) -> list[Stage]:
    wanted, stages = list(names or BY_DEFAULT), {}
    while wanted:
        name = wanted.pop()
        if name not in MODULES:
            raise InputError(f"{name!r} is not a stage. {suggest(name, MODULES)}")
        stages[name] = getattr(import_module(f"panorai_graph.compute.{MODULES[name]}"), name.upper())
        wanted += [other for other in (*stages[name].needs, *stages[name].then) if other not in stages]
    return [stages[name] for name in MODULES if name in stages]
