"""`holdout` and `holdout_rebuilt`: leave-one-view-out under the two protocols."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from panorai_graph.compute.holdout.folds import measure, predict
from panorai_graph.compute.holdout.rebuilding import rebuild
from panorai_graph.compute.objects.borders import near_core
from panorai_graph.compute.objects.loading import Case, StoredEvidence, cases_of
from panorai_graph.compute.registration.stored_matches import StoredMatches, connected_pairs, read_matches
from panorai_graph.compute.scenes import Scene, scenes_of
from panorai_graph.compute.stage import Job, Result, Stage, Unit, content_hash, table_of
from panorai_graph.errors import StageError
from panorai_graph.geometry.groups import evenly
from panorai_graph.settings import Settings
from panorai_graph.store.schema import FIXED, REBUILT
from panorai_graph.store.snapshot import Row, Snapshot

LEAST_VIEWS = 3
METHOD = ("verification", "hypotheses", "anchors", "reduction")

Geometry = tuple[StoredMatches, list[str | None]]  # a scene's matches, and its views' supplied bearings


def _plan(protocol: str, snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    pairs = connected_pairs(snapshot) if protocol == REBUILT else []
    supplied = snapshot.mapping("SELECT view, arrays FROM stored.supplied_tracks")

    def geometry(scene: Scene) -> Geometry | None:
        members = set(scene.names)
        own = [pair for pair in pairs if {pair["view_a"], pair["view_b"]} <= members]
        return (
            (read_matches(snapshot, scene.shots, own), [supplied.get(name) for name in scene.names])
            if protocol == REBUILT
            else None
        )

    load = lru_cache(1)(lambda case: (case.fetch(), geometry(case.scene)))

    def prepare(case: Case, view: int) -> Job:
        return partial(_fold, protocol, *load(case), view, settings)

    homes = {name: case for case in cases_of(snapshot, settings) for name in case.judged - case.scene.rim}
    matched = content_hash([pair["key"] for pair in pairs])
    for scene in scenes_of(snapshot, gated=True):
        judged = [name for name in scene.names if name in homes]
        for pick in evenly(len(judged), settings.holdout.max_folds) if len(judged) >= LEAST_VIEWS else []:
            case = homes[name := judged[pick]]
            yield Unit(name, [case.reads, matched], case.inputs, partial(prepare, case, case.scene.names.index(name)))


def _fold(protocol: str, stored: StoredEvidence, geometry: Geometry | None, view: int, settings: Settings) -> Result:
    name, block = stored.scene.names[view], stored.scene
    stored = replace(stored, scene=replace(block, seed="", rim=frozenset()))  # so that it rebuilds all of its tracks
    fold: Row = {"protocol": protocol, "view": name}
    if geometry:
        rebuilt = rebuild(stored, geometry[0].graph(), geometry[1], view, settings)
        if isinstance(rebuilt, str):
            return Result({"folds": table_of("folds", [fold | {"status": rebuilt}])})
        turn = stored.scene.poses[view].world_from_cam.T @ rebuilt.scene.poses[view].world_from_cam
        stored, fold["pose_shift_deg"] = rebuilt, np.degrees(np.arccos(np.clip((np.trace(turn) - 1) / 2, -1, 1)))
    blind = stored.without_semantics_of(name)
    found = predict(blind.without_observations_of(name) if geometry else blind, settings)
    summary, rows = measure(stored, view, near_core(found, stored.points, block), settings)
    return Result(
        {
            "folds": table_of("folds", [fold | summary | {"status": "ok"}]),
            "fold_hypotheses": table_of("fold_hypotheses", [row | fold for row in rows]),
        }
    )


def _check(protocol: str, snapshot: Snapshot) -> None:
    if not snapshot.rows("FROM folds WHERE protocol = ? LIMIT 1", protocol):
        raise StageError(f"Holding a view out takes {LEAST_VIEWS} usable views in one survey and frame. Add photos.")


HOLDOUT = Stage(
    "holdout",
    1,
    ("reduction", "spare_verification"),
    partial(_plan, FIXED),
    check=partial(_check, FIXED),
    borrows=METHOD,
)
HOLDOUT_REBUILT = Stage(
    "holdout_rebuilt",
    1,
    ("reduction", "spare_verification"),
    partial(_plan, REBUILT),
    check=partial(_check, REBUILT),
    borrows=("register", "triangulate", "holdout", *METHOD),
)
