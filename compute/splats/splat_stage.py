"""`splat`: a Gaussian scene for each survey in each frame, scored on the photos that it never saw."""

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
from panorai_graph.store.snapshot import Row, Snapshot

IDLE = {"test_views", "test_share", "lpips", "device", "warm_start"}  # no part of what a splat learns from given photos
EARLIER = "SELECT s.*, r.version FROM stored.splats s JOIN stored.stage_runs r ON r.id = s.stage_run WHERE s.id = ?"


def _plan(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    seeded = snapshot.keyed("FROM stored.splat_seeds")
    depths = blind_depths(snapshot) if settings.splat.depth_weight else {}
    for scene, tests, _ in splits_of(snapshot):
        if seeds := seeded.get(scene.name):
            maps = [depths[name] for name in scene.names if name in depths]
            basis = content_hash([seeds["arrays"], maps, _reads(scene)])
            inputs = [f"seeds:{scene.name}", *scene.inputs, *(f"run:{m['stage_run']}" for m in maps if m["stage_run"])]
            prepare = partial(_prepare, snapshot, settings, scene, tests, seeds["arrays"], basis)
            yield Unit(scene.name, [basis, _reads(tests)], inputs, prepare)


def _reads(scene: Scene) -> object:
    return [scene.reads, [shot.reads for shot in scene.shots]]


def _prepare(snapshot: Snapshot, settings: Settings, scene: Scene, tests: Scene, seeds: str, basis: str) -> Job:
    from panorai_graph.compute.splats.fitting import Earlier, fit, scored  # loads torch

    options, earlier = settings.splat, None
    about = {"id": scene.name, "frame": scene.frame, "survey": scene.survey, "basis": basis}
    about["recipe"] = _recipe(snapshot, settings, scene, set(scene.names))
    held = photos_of(snapshot, tests, options.fov_deg)
    for row in snapshot.rows(EARLIER, scene.name) if options.warm_start else []:
        learnt = set(row["views"])
        if learnt <= set(scene.names) and row["recipe"] == _recipe(snapshot, settings, scene, learnt):
            splat = Splat.read(snapshot.blobs, row, poses_in(snapshot, scene.frame))
            if learnt < set(scene.names):
                earlier = Earlier(splat, row["views"], row["version"])
            elif row["basis"] == basis or set(row["test_views"]) < set(tests.names):
                return partial(scored, row | about, splat, held, options)
    key = content_hash([basis, about["recipe"], earlier and earlier.version])
    checkpoint = snapshot.root / "checkpoints" / f"splat-{content_hash(scene.name)}" / f"{key}.safetensors"
    photos = photos_of(snapshot, scene, options.fov_deg)
    return partial(fit, about, photos, held, snapshot.blobs.bundle(seeds), earlier, options, checkpoint)


def _recipe(snapshot: Snapshot, settings: Settings, scene: Scene, views: set[str]) -> str:
    """What must be as it was for a splat of these views to be trained on. Poses, lens and mount may be refined."""
    masks: Row = snapshot.mapping("SELECT name, mask FROM stored.views")
    shots = {
        s.name: [s.photo, s.stated_json, masks[s.name], len(s.masks.layers)] for s in scene.shots if s.name in views
    }
    return content_hash([SPLAT.version, settings.splat.model_dump(exclude=IDLE), shots])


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


SPLAT = Stage("splat", 1, ("seeds",), _plan, parallel=False, then=("splat_depth", "cutouts"), admit=_admit)
