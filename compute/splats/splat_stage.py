"""`splat`: a Gaussian scene for each survey in each frame, scored on the photos that it never saw."""

import logging
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from panorai_graph.compute.scenes import Scene
from panorai_graph.compute.splats.blind_stages import blind_depths
from panorai_graph.compute.splats.photos import photos_of
from panorai_graph.compute.splats.split_stage import splits_of
from panorai_graph.compute.stage import Job, Stage, Unit, content_hash
from panorai_graph.errors import InputError
from panorai_graph.settings import Settings
from panorai_graph.splats import Splat, poses_in
from panorai_graph.store.snapshot import Snapshot

log = logging.getLogger(__name__)


def _plan(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    options, seeded = settings.splat, snapshot.keyed("FROM stored.splat_seeds")
    # A warm start is for new photos. After any other change, the result is that of a new start.
    recipe = content_hash([SPLAT.version, options.model_dump(exclude={"test_views", "test_share", "lpips", "device"})])

    def prepare(scene: Scene, tests: Scene, reads: object) -> Job:
        from panorai_graph.compute.splats.fitting import Earlier, fit  # loads torch

        earlier = None
        for row in snapshot.rows(EARLIER, scene.name, recipe) if options.warm_start else []:
            if set(row["views"]) < set(scene.names):
                splat = Splat.read(snapshot.blobs, row, poses_in(snapshot, scene.frame))
                earlier = Earlier(splat, row["views"], row["version"])
        seeds = snapshot.blobs.bundle(seeded[scene.name]["arrays"])
        key = content_hash([reads, recipe, earlier and earlier.version])
        photos, held = (photos_of(snapshot, part, options.fov_deg) for part in (scene, tests))
        about = {"id": scene.name, "frame": scene.frame, "survey": scene.survey, "recipe": recipe}
        return partial(
            fit, about, photos, held, seeds, earlier, options, snapshot.root / "checkpoints" / f"{key}.safetensors"
        )

    depths = blind_depths(snapshot) if options.depth_weight else {}
    for scene, tests, _ in splits_of(snapshot):
        if row := seeded.get(scene.name):
            maps = [depths[name] for name in scene.names if name in depths]
            reads = [
                row["arrays"],
                maps,
                [[part.reads, [shot.reads for shot in part.shots]] for part in (scene, tests)],
            ]
            inputs = [
                f"seeds:{scene.name}",
                *scene.inputs,
                *(f"run:{row['stage_run']}" for row in maps if row["stage_run"]),
            ]
            yield Unit(scene.name, reads, inputs, partial(prepare, scene, tests, reads))


def _admit(_: Snapshot, settings: Settings) -> None:
    """What would otherwise fail only after the depth, or after the training."""
    options = settings.splat
    if options.device == "cuda":
        from panorai_graph.compute.networks import device_named

        device_named(options.device)
        if not find_spec("triton"):
            raise InputError("splat.device=cuda needs Triton. Install it, or use cpu.")
    if options.lpips:
        from panorai_graph.compute.splats.lpips import Lpips

        Lpips(Path(options.lpips))


EARLIER = """
    SELECT s.*, r.version FROM stored.splats s JOIN stored.stage_runs r ON r.id = s.stage_run
    WHERE s.id = ? AND recipe = ?"""
SPLAT = Stage("splat", 1, ("seeds",), _plan, parallel=False, then=("splat_depth", "cutouts"), admit=_admit)
