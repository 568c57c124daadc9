"""`damo` and `monocular`: what a network makes of each photo alone. Neither has units until it has a model."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from panorai_graph.compute.depth.stereo_stage import left_alone
from panorai_graph.compute.stage import Result, Stage, Unit, ready, table_of
from panorai_graph.errors import StageError
from panorai_graph.formats import models
from panorai_graph.geometry.cameras import Camera, Panorama
from panorai_graph.geometry.types import Array
from panorai_graph.settings import Monocular, Settings
from panorai_graph.shots import Shot, shots_of
from panorai_graph.store.blobs import Blob
from panorai_graph.store.snapshot import Snapshot

if TYPE_CHECKING:
    from panorai_graph.compute.depth.damo import Damo


def _photos(snapshot: Snapshot, settings: Settings) -> list[Shot]:
    supplied = left_alone(snapshot, settings)
    return [shot for name, shot in shots_of(snapshot).items() if shot.photo and name not in supplied]


def _plan_damo(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    trained, options = snapshot.rows("FROM depth_models"), settings.damo
    if not options.enabled or not (options.model or trained):
        return
    if options.model and not Path(options.model).is_file():
        raise StageError(
            f"damo.model is {options.model}, which is not a file. Name it anew, or clear it: --set damo.model="
        )
    path = Path(options.model) if options.model else snapshot.blobs.path(trained[0]["weights"])
    revision = f"damo@{models.file_hash(path)}" if options.model else trained[0]["id"]
    for shot in _photos(snapshot, settings):
        inputs = shot.inputs if options.model else [*shot.inputs, f"run:{trained[0]['stage_run']}"]
        yield Unit(shot.name, shot.reads, inputs, ready(_damo, shot, path, revision, options.device), revision)


@lru_cache(maxsize=1)
def _network(path: Path, revision: str, device: str) -> "Damo":
    from panorai_graph.compute.depth.learning import load  # loads torch
    from panorai_graph.compute.networks import device_named

    return load(path).to(device_named(device))


def _damo(shot: Shot, path: Path, revision: str, device: str) -> Result:
    from panorai_graph.compute.depth.learning import predict

    network = _network(path, revision, device)
    photo = shot.panorama(Panorama(network.design.width, network.design.width // 2))
    return _raw(
        shot, "damo", photo.camera, {"range": predict(network, photo.values, photo.support), "support": photo.support}
    )


def _plan_monocular(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    shots = _photos(snapshot, settings) if settings.monocular.model else []
    revision = models.revision(settings.monocular.model) if shots else ""
    for shot in shots:
        yield Unit(shot.name, shot.reads, shot.inputs, ready(_monocular, shot, revision, settings.monocular), revision)


def _monocular(shot: Shot, revision: str, options: Monocular) -> Result:
    from panorai_graph.compute.depth.monocular import load_monocular  # loads torch

    network = load_monocular(options.model, revision, options.device)
    photo = shot.masks.apply(shot.load(network.pixel_angle, "RGB"))
    return _raw(shot, "monocular", photo.camera, network.guess(photo))


def _raw(shot: Shot, source: str, camera: Camera, arrays: dict[str, Array]) -> Result:
    blob = Blob.of_arrays(arrays, compress=False)
    row = {"view": shot.name, "source": source, "camera": camera.to_json(), "arrays": blob.name}
    return Result({"raw_depths": table_of("raw_depths", [row])}, [blob])


DAMO = Stage("damo", 1, ("mount",), _plan_damo, parallel=False)
MONOCULAR = Stage("monocular", 1, ("mount",), _plan_monocular, parallel=False)
