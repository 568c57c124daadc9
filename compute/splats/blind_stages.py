"""The depth stages again, blind to the held-out photos: in `depth`, those are the stereo neighbours of the others."""

from collections.abc import Iterator
from functools import partial

from panorai_graph.compute.depth.depth_stage import Layer, depth_row, plan_depth
from panorai_graph.compute.depth.neighbours_stage import choosing
from panorai_graph.compute.depth.stereo_stage import plan_stereo, rigs_of
from panorai_graph.compute.splats.split_stage import splits_of
from panorai_graph.compute.stage import Result, Stage, Unit, table_of
from panorai_graph.geometry.rasters import Raster
from panorai_graph.settings import Settings
from panorai_graph.shots import Shot
from panorai_graph.store.snapshot import Row, Snapshot

PREFIX = "blind_"
# A network that learnt from this site's depth has learnt from every photo of it.
RAW = """
    FROM stored.blind_raw_depths UNION ALL BY NAME
    FROM stored.raw_depths WHERE source <> 'stereo' AND view IN (SELECT unnest(views) FROM stored.splat_splits)
        AND NOT (source = 'damo' AND EXISTS (FROM stored.depth_models WHERE len(views) > 0)
                 AND EXISTS (FROM stored.splat_splits WHERE len(test_views) > 0))
    ORDER BY source, stage_run"""


def blind_depths(snapshot: Snapshot) -> dict[str, Row]:
    """Each view's map. A supplied one wins."""
    return snapshot.keyed("FROM stored.blind_depths") | snapshot.keyed("FROM stored.depths WHERE stage_run IS NULL")


def _is_wanted(settings: Settings) -> bool:
    return settings.splat.init == "depth" or settings.splat.depth_weight > 0


def _plan_neighbours(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    for scene, _, split in splits_of(snapshot) if _is_wanted(settings) else []:
        reads, inputs = scene.tracked(snapshot)
        prepare = partial(choosing, snapshot, scene, scene.names, settings.neighbours, "blind_neighbours")
        yield Unit(scene.name, reads, [*inputs, f"run:{split['stage_run']}"], prepare)


def _plan_depth(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    raw = snapshot.rows(RAW) if _is_wanted(settings) else []
    return plan_depth(snapshot, settings, raw, rigs_of(snapshot, PREFIX), _keep)


def _keep(shot: Shot, photo: Raster, _: list[Layer], used: list[Layer]) -> Result:
    stored = [depth_row(shot, photo, layer) for layer in used]
    return Result({"blind_depths": table_of("blind_depths", [row for row, _ in stored])}, [blob for _, blob in stored])


BLIND_NEIGHBOURS = Stage("blind_neighbours", 1, ("split",), _plan_neighbours, borrows=("neighbours",))
BLIND_STEREO = Stage("blind_stereo", 1, ("blind_neighbours",), partial(plan_stereo, prefix=PREFIX), borrows=("stereo",))
BLIND_DEPTH = Stage("blind_depth", 1, ("blind_stereo", "damo", "monocular"), _plan_depth, borrows=("depth", "stereo"))
