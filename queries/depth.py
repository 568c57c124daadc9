"""A view's depth."""

from dataclasses import dataclass

import numpy as np

from panorai_graph.errors import InputError, suggest
from panorai_graph.geometry.types import Bools, Floats
from panorai_graph.store.snapshot import Row, Snapshot

# A computed map is in its frame's unit, and `scale` carries it to the site's. Without a pose, it has its network's.
SCALED = """
    SELECT d.*, CASE WHEN d.stage_run NOTNULL AND v.status = 'ok' THEN f.scale ELSE 1 END AS scale
    FROM {} d JOIN views v ON v.name = d.view LEFT JOIN frames f ON f.id = v.frame"""


@dataclass(frozen=True)
class Depth:
    """Radial `range` (H, W) and its `confidence` from 0 to 1, valid only where `support` is True."""

    range: Floats
    support: Bools
    confidence: Floats
    source: str


def depth_row(snapshot: Snapshot, view: str, source: str | None) -> Row:
    every = f"({SCALED.format('depths')} UNION ALL BY NAME {SCALED.format('depth_layers')})"
    own = {row["source"]: row for row in snapshot.rows(f"FROM {every} WHERE view = ?", view)}
    if not own:
        hint = suggest(view, snapshot.column(f"SELECT DISTINCT view FROM {every}"))
        raise InputError(
            f"{view!r} is not a view with depth; `run` computes it, and `ingest --depth` supplies it. {hint}"
        )
    source = source or snapshot.mapping("SELECT view, source FROM depths WHERE view = ?", view).get(view, "")
    if source not in own:
        raise InputError(f"{view} has no depth {f'from {source!r}' if source else 'in use'}. {suggest(source, own)}")
    return own[source]


def read_depth(snapshot: Snapshot, view: str, source: str | None) -> Depth:
    row = depth_row(snapshot, view, source)
    arrays = snapshot.blobs.bundle(row["arrays"])
    confidence = (
        arrays["confidence"] / np.float32(255) if "confidence" in arrays else arrays["support"].astype(np.float32)
    )
    return Depth(arrays["range"] * np.float32(row["scale"]), arrays["support"], confidence, row["source"])
