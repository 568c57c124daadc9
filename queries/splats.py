"""Finding a site's splats, and taking one out in site coordinates, whole or cut down to an object."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from panorai_graph.errors import InputError, suggest
from panorai_graph.formats.splat_files import write_splat
from panorai_graph.geometry.gaussians import Gaussians
from panorai_graph.splats import Splat, poses_in, site_from_frame
from panorai_graph.store.listing import find_objects
from panorai_graph.store.snapshot import Row, Snapshot

# The newest survey first, and there what was trained before what was imported.
SPLATS = """
    SELECT s.*, f.space, f.mode FROM splats s JOIN surveys v ON v.name = s.survey LEFT JOIN frames f ON f.id = s.frame
    ORDER BY v.number DESC, s.stage_run IS NULL, len(s.views) DESC, s.id"""
MEMBERS = """
    SELECT unnest(members) FROM splat_objects
    WHERE splat = ? AND (object = ? OR object IN (SELECT object FROM aliases WHERE id = ?))"""


def find_splat(snapshot: Snapshot, name: str | None, near: Row | None = None) -> Row:
    """The one named, or the one that best shows `near`, a row of `views` or of `objects`."""
    rows = snapshot.keyed(SPLATS)
    if not rows:
        raise InputError("The site has no splat. `run SITE splat` trains one, and `ingest --splat` imports one.")
    if name is not None and name not in rows:
        raise InputError(f"{name!r} is not a splat. {suggest(name, rows)}")
    found = [row for row in rows.values() if name in (None, row["id"]) and (row["space"] or not row["stage_run"])]
    if not found:
        raise InputError("The splat's views have since moved to another frame. `run SITE splat` trains it there.")
    if near is None:
        return found[0]
    space = snapshot.mapping("SELECT id, space FROM frames").get(near["frame"])
    if not (joined := [row for row in found if row["space"] in (space, None)]):
        raise InputError(
            f"{near.get('name') or near['id']} is in frame {near['frame']}, which is not joined to that of "
            f"{name or 'any splat'}. `run SITE splat` trains one for each frame."
        )
    return min(joined, key=lambda row: (row["survey"] != near["survey"], row["frame"] != near["frame"]))


def read_splat(snapshot: Snapshot, row: Row, alone: str | None = None) -> Splat:
    """With `alone`, only that object's Gaussians."""
    splat = Splat.read(snapshot.blobs, row, poses_in(snapshot, row["frame"]))
    if alone is None:
        return splat
    if not len(members := np.unique(snapshot.query(MEMBERS, row["id"], alone, alone).column(0))):
        raise InputError(
            f"No Gaussian of {row['id']} is linked to {alone}. `run` links them to the objects that it located "
            "in the splat's own survey."
        )
    return replace(splat, gaussians=splat.gaussians[members])


def gaussians_of(snapshot: Snapshot, name: str | None, alone: str | None) -> tuple[Gaussians, Row]:
    row = find_splat(snapshot, name, None if alone is None else find_objects(snapshot, [alone])[0])
    splat = read_splat(snapshot, row, alone)
    return splat.gaussians.moved(site_from_frame(snapshot, row["frame"]) @ splat.frame_from_own), row


def export_splat(snapshot: Snapshot, out: Path, name: str | None, alone: str | None) -> int:
    gaussians, row = gaussians_of(snapshot, name, alone)
    write_splat(out, gaussians, f"site coordinates, {'metres' if row['mode'] == 'metric_3d' else 'no scale'}")
    return len(gaussians)
