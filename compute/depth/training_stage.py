"""`training`: DAMO learns from the site's own depth, from rendered rooms, or from a 3D60 folder."""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from panorai_graph.compute.depth import examples, learning
from panorai_graph.compute.stage import Result, Stage, Unit, content_hash, ready, table_of
from panorai_graph.errors import InputError
from panorai_graph.formats import models
from panorai_graph.formats.dataset_3d60 import find_pairs, read_pair
from panorai_graph.geometry.cameras import Panorama
from panorai_graph.geometry.depth_errors import depth_errors
from panorai_graph.geometry.groups import evenly
from panorai_graph.geometry.rasters import grid_of
from panorai_graph.geometry.types import Floats
from panorai_graph.observed import tracks_in_view
from panorai_graph.settings import Settings, Training
from panorai_graph.shots import Shot, shots_of
from panorai_graph.store.blobs import Blob
from panorai_graph.store.snapshot import Row, Snapshot

log = logging.getLogger(__name__)

# Never a network's own guesses: only supplied depth, or else stereo's.
TRUSTED = """
    SELECT d.*, f.scale
    FROM (FROM stored.depths WHERE stage_run IS NULL UNION ALL BY NAME FROM depth_layers WHERE source = 'stereo') d
    JOIN views v ON v.name = d.view LEFT JOIN frames f ON f.id = v.frame WHERE v.photo NOTNULL
    QUALIFY row_number() OVER (PARTITION BY view ORDER BY stage_run NULLS FIRST) = 1"""
SPARED_EVERY, MOST_SPARED = 8, 64  # examples that it does not learn from, to measure it on


def _plan(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    options, views, inputs = settings.training, [], []
    reads: object = None
    if options.data == "plant":
        pool = examples.rendered(range(options.rooms), options.width)
    elif options.data == "site":
        maps, shots = snapshot.keyed(TRUSTED), shots_of(snapshot)
        if not maps:
            raise InputError("No photo of the site has supplied or stereo depth. `run` it first, or use --data plant.")
        # A supplied map may be in any unit. One that no tracks can scale is used only if all are like it.
        tracks = tracks_in_view(snapshot, list(maps))
        views = [name for name in shots if name in maps and name in tracks] or [name for name in shots if name in maps]
        pool = [partial(_own, shots[name], maps[name], tracks.get(name), options.width) for name in views]
        reads = [[shots[name].reads, maps[name]["arrays"], maps[name]["scale"], name in tracks] for name in views]
        inputs = [f"view:{name}" for name in views]
    else:
        pairs = find_pairs(Path(options.data))
        pool = [partial(read_pair, *pair, options.width) for pair in pairs]
        reads = [[(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in pair] for pair in pairs]
    encoder = models.revision(options.encoder) if options.size == "paper" and options.encoder else None
    key = content_hash([reads, encoder, options.model_dump(exclude={"device"})])
    checkpoint = snapshot.root / "checkpoints" / f"{key}.safetensors"
    yield Unit(
        "damo",
        key,
        inputs,
        ready(_train, examples.remembered(pool, options.width), views, options, checkpoint),
        encoder,
    )


def _own(shot: Shot, row: Row, tracks: Floats | None, width: int) -> learning.Pair:
    photo = shot.panorama(Panorama(width, width // 2))
    ranges, known = shot.site_depth(row, tracks, row["scale"]).nearest(grid_of(photo.camera))
    return photo.values, photo.support, np.where(known & photo.support, ranges, np.nan).astype(np.float32)


def _train(pool: learning.Examples, views: list[str], options: Training, checkpoint: Path) -> Result:
    spared = set(evenly(len(pool), min(len(pool) // SPARED_EVERY, MOST_SPARED) + 2)[1:-1].tolist())
    learnt = [number for number in range(len(pool)) if number not in spared]
    log.info("Training on %d panoramas for %d steps.", len(learnt), options.steps)
    network = learning.train([pool[number] for number in learnt], options, checkpoint)
    tests = (pool[number]() for number in sorted(spared))
    errors = [depth_errors(learning.predict(network, *test[:2]), test[2], median_scaling=True) for test in tests]
    errors = [row for row in errors if row["coverage"]]
    blob = Blob.of(learning.to_bytes(network, options.steps), ".safetensors")
    row = {
        "id": f"damo@{blob.name[:40]}",
        "weights": blob.name,
        "data": Path(options.data).name,
        "examples": len(learnt),
        "views": [views[number] for number in learnt] if views else [],
        "steps": options.steps,
        "abs_rel": float(np.mean([row["abs_rel"] for row in errors])) if errors else None,
    }
    checkpoint.unlink(missing_ok=True)
    return Result({"depth_models": table_of("depth_models", [row])}, [blob])


TRAINING = Stage("training", 1, (), _plan, parallel=False)
