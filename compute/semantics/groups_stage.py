"""`groups`: the things that stand out among each block's surface samples. It knows no concept."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from panorai_graph.compute.blocks import blocks_of
from panorai_graph.compute.depth.sampling import Samples
from panorai_graph.compute.depth.surfaces_stage import depth_reader
from panorai_graph.compute.scenes import Scene
from panorai_graph.compute.semantics.proposing import Sources, propose
from panorai_graph.compute.stage import Job, Result, Stage, Unit, table_of
from panorai_graph.lexicon import to_verify
from panorai_graph.settings import Settings
from panorai_graph.store.schema import WINDOW
from panorai_graph.store.snapshot import Snapshot

PAINT_PIXEL = np.radians(0.5)


def _plan(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    surfaces, appearances = (
        snapshot.mapping("SELECT stage_run, arrays FROM stored.surfaces"),
        snapshot.keyed("FROM appearances"),
    )
    depths = snapshot.keyed("FROM depths")

    def prepare(scene: Scene, blob: str) -> Job:
        shots, rows = scene.shots, [appearances.get(name) for name in scene.names]
        sources = Sources(
            scene.poses,
            depth_reader(snapshot, scene, depths),
            lambda view: shots[view].features(row) if (row := rows[view]) else None,
            lambda view: shots[view].load(PAINT_PIXEL, "RGB"),
        )
        return partial(_groups, scene, Samples.read(snapshot.blobs, blob), sources, settings)

    for scene in blocks_of(snapshot) if to_verify(snapshot, settings) else []:
        rows, run = [appearances[name] for name in scene.names if name in appearances], f"surfaces:{scene.name}"
        if run in surfaces and rows:
            reads = [surfaces[run], scene.reads, rows, [depths.get(name) for name in scene.names]]
            inputs = [f"run:{run}", *(f"run:{row['stage_run']}" for row in rows)]
            yield Unit(scene.name, reads, inputs, partial(prepare, scene, surfaces[run]))


def _groups(scene: Scene, samples: Samples, sources: Sources, settings: Settings) -> Result:
    names, rows = scene.names, []
    for number, group in enumerate(
        propose(samples, sources, scene.core, settings.surfaces.spacing_deg, settings.groups)
    ):
        looks = [
            {"view": names[view], **dict(zip(WINDOW, window, strict=True))}
            for view, window in zip(group.views, group.windows, strict=True)
        ]
        rows.append({"number": number, "salience": group.salience, "samples": group.samples, "looks": looks})
    return Result(
        {"groups": table_of("groups", [row | {"frame": scene.frame, "survey": scene.survey} for row in rows])}
    )


GROUPS = Stage("groups", 1, ("surfaces", "appearance"), _plan, borrows=("surfaces",))
