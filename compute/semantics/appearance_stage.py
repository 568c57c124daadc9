"""`appearance`: dense self-supervised features of each photo. Grouping and teaching both read them."""

from collections.abc import Iterator

import numpy as np

from panorai_graph.compute.stage import Result, Stage, Unit, digests, ready, table_of
from panorai_graph.formats import models
from panorai_graph.geometry.cameras import Panorama
from panorai_graph.lexicon import needs_appearance
from panorai_graph.settings import Appearance, Settings
from panorai_graph.shots import Shot, shots_of
from panorai_graph.store.blobs import Blob
from panorai_graph.store.snapshot import Snapshot


def _plan(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    wanted, live = needs_appearance(snapshot, settings), digests(snapshot, "appearance")
    # What exists stays, as the next example would need it again.
    shots = [
        shot for name, shot in shots_of(snapshot).items() if shot.photo and (wanted or f"appearance:{name}" in live)
    ]
    revision = models.revision(settings.appearance.model) if shots else ""
    for shot in shots:
        yield Unit(shot.name, shot.reads, shot.inputs, ready(_describe, shot, revision, settings.appearance), revision)


def _describe(shot: Shot, revision: str, options: Appearance) -> Result:
    from panorai_graph.compute.semantics.encoder import load_encoder, sphere_features  # loads torch

    encoder, rows = load_encoder(options.model, revision, options.device), round(180 / options.patch_deg)
    grid = Panorama(2 * rows, rows)
    found = sphere_features(encoder, shot.masks.apply(shot.load(grid.pixel_angle / encoder.patch, "RGB")), grid)
    features = found.values[found.support]
    packed = np.rint(127 * features / np.abs(features).max(1, keepdims=True)).astype(np.int8)
    blob = Blob.of_arrays({"features": packed, "support": found.support}, compress=False)
    row = {
        "view": shot.name,
        "source": revision,
        "encoder": encoder.fingerprint,
        "camera": grid.to_json(),
        "arrays": blob.name,
    }
    return Result({"appearances": table_of("appearances", [row])}, [blob])


APPEARANCE = Stage("appearance", 2, ("mount",), _plan, parallel=False)
