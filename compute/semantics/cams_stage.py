"""`cams`: class evidence for each photo that came without any."""

from collections.abc import Iterator

import numpy as np

from panorai_graph.compute.stage import Result, Stage, Unit, digests, ready, table_of
from panorai_graph.formats import models
from panorai_graph.geometry.rasters import grid_of
from panorai_graph.lexicon import concepts_of, taught
from panorai_graph.settings import Cams, Settings
from panorai_graph.shots import Shot, shots_of
from panorai_graph.store.blobs import Blob
from panorai_graph.store.snapshot import Snapshot


def _plan(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    supplied = set(snapshot.column("SELECT view FROM stored.cams WHERE stage_run IS NULL"))
    shots = [shot for name, shot in shots_of(snapshot).items() if shot.photo and name not in supplied]
    if not any(concept.proxies and concept.id not in taught(snapshot) for concept in concepts_of(snapshot)):
        live = digests(snapshot, "cams")
        shots = [shot for shot in shots if f"cams:{shot.name}" in live]  # only what exists stays
    revision = models.revision(settings.cams.model) if shots else ""
    for shot in shots:
        yield Unit(shot.name, shot.reads, shot.inputs, ready(_cams, shot, revision, settings.cams), revision)


def _cams(shot: Shot, revision: str, options: Cams) -> Result:
    from panorai_graph.compute.semantics import classifier  # loads torch

    network = classifier.load_classifier(options.model, revision, options.device)
    scores = []
    for octave in range(options.octaves):
        width = classifier.STRIDE * max(round(360 * options.pixels_per_deg / 2**octave / classifier.STRIDE), 6)
        photo = shot.masks.apply(shot.load(2 * np.pi / width, "RGB"))
        scores.append(classifier.class_scores(network, photo, width, options.pooling))
    support = photo.nearest(grid_of(classifier.GRID))[1]
    channels = models.class_names(options.model)
    blob = Blob.of_arrays(classifier.best_classes(np.mean(scores, axis=0) * support[..., None]) | {"support": support})
    row = {"view": shot.name, "source": revision, "camera": classifier.GRID.to_json(), "channels": channels}
    return Result({"cams": table_of("cams", [row | {"arrays": blob.name}])}, [blob])


CAMS = Stage("cams", 1, ("mount",), _plan, parallel=False)
