"""`surfaces`: the points that objects are made of besides tracks, for each block with depth."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial

import numpy as np

from panorai_graph.compute.blocks import blocks_of
from panorai_graph.compute.depth.sampling import ASKED, sample_surfaces
from panorai_graph.compute.scenes import Scene
from panorai_graph.compute.stage import Job, Result, Stage, Unit, table_of
from panorai_graph.depth_scale import check_scale
from panorai_graph.geometry.cameras import Panorama
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.types import Floats
from panorai_graph.observed import NO_POINTS, tracks_in_view
from panorai_graph.settings import Settings, Surfaces
from panorai_graph.store.blobs import Blob
from panorai_graph.store.snapshot import Row, Snapshot

NO_DEPTH = Raster(Panorama(2, 1), np.ones((1, 2), np.float32), np.zeros((1, 2), bool))
NEAREST = "parallax_deg > 1.5 QUALIFY r <= 1.0001 * min(r) OVER (PARTITION BY id)"  # each track, in its nearest view


def depth_reader(snapshot: Snapshot, scene: Scene, depths: dict[str, Row]) -> Callable[[int], Raster]:
    """Each view's depth in the frame's unit, by its number; it keeps the last few, and holds no snapshot."""
    depths = scene.own(depths)
    supplied = [name for name, row in depths.items() if not row["stage_run"]]
    tracks = tracks_in_view(snapshot, supplied) if supplied else {}

    @lru_cache(maxsize=4 * ASKED)
    def depth(view: int) -> Raster:
        shot = scene.shots[view]
        return (
            shot.fitted_depth(depths[shot.name], tracks.get(shot.name, NO_POINTS)) if shot.name in depths else NO_DEPTH
        )

    return depth


def _plan(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    depths, checked = snapshot.keyed("FROM depths"), set[tuple[str, str]]()

    def prepare(block: Scene, own: dict[str, Row]) -> Job:
        supplied = [(row, snapshot.blobs.path(row["arrays"])) for row in own.values() if not row["stage_run"]]
        if supplied and block.key not in checked:
            checked.add(block.key)
            check_scale(snapshot, supplied)
        nearest = tracks_in_view(snapshot, block.names, NEAREST)
        tracks = [nearest.get(name, NO_POINTS) for name in block.names]
        return partial(_surfaces, block, depth_reader(snapshot, block, own), tracks, settings.surfaces)

    for block in blocks_of(snapshot):
        own = block.own(depths)
        if own or any(shot.photo for shot in block.shots):
            reads, inputs = block.tracked(snapshot)
            inputs += [f"depth:{name}" for name in own]
            yield Unit(block.name, [reads, own], inputs, partial(prepare, block, own))


def _surfaces(scene: Scene, depth: Callable[[int], Raster], tracks: list[Floats], options: Surfaces) -> Result:
    samples = sample_surfaces(scene.poses, depth, tracks, options.spacing_deg)
    blob = Blob.of_arrays(vars(samples) | {"core": scene.core[samples.owner]}, compress=False)
    row = {"frame": scene.frame, "survey": scene.survey, "samples": len(samples.points), "arrays": blob.name}
    return Result({"surfaces": table_of("surfaces", [row])}, [blob])


SURFACES = Stage("surfaces", 2, ("depth",), _plan)
