"""The pose and track tables."""

from pathlib import Path

import numpy as np

from panorai_graph.formats.tables import read_sheet
from panorai_graph.geometry.sphere import length, unit
from panorai_graph.geometry.types import Array, Floats

POSE = ["x", "y", "z", "qw", "qx", "qy", "qz"]


def read_poses(path: Path) -> dict[str, Floats]:
    """Each view's centre and unit `world_from_cam` quaternion (7,)."""
    sheet = read_sheet(path, ["name", *POSE])
    (names, view), poses = sheet.labels("name"), sheet.numbers(*POSE)
    sheet.refuse(np.abs(length(poses[:, 3:]) - 1) > 0.02, "qw, qx, qy, qz is not a unit quaternion. Check the columns.")
    first = np.unique(view, return_index=True)[1]
    sheet.refuse((poses != poses[first[view]]).any(1), "it has another pose further up. Keep one.", "name")
    poses[:, 3:] = unit(poses[:, 3:])
    return dict(zip(names, poses[first], strict=True))


def read_tracks(path: Path) -> dict[str, dict[str, Array]]:
    """Each view's `tracks` (N,) and unit `bearings` (N, 3), sorted by track so that row order does not matter."""
    sheet = read_sheet(path, ["track", "view", "bx", "by", "bz"])
    (tracks, track), (views, view) = sheet.labels("track"), sheet.labels("view")
    bearings = sheet.numbers("bx", "by", "bz")
    sheet.refuse(length(bearings) == 0, "bx, by, bz is zero, which is no direction.")
    if max(map(len, tracks)) > 200:
        sheet.refuse(
            np.array([len(name) > 200 for name in tracks])[track], "a track's id takes at most 200 characters."
        )
    # A spreadsheet or pandas may have written track 7 as 7.0.
    ids = np.array([name[:-2] if name.endswith(".0") and name[:-2].isdigit() else name for name in tracks])
    order = np.lexsort((*bearings.T, ids.argsort().argsort()[track], view))
    track, view, bearings = track[order], view[order], bearings[order]
    repeat = (np.diff(track) == 0) & (np.diff(view) == 0) & (np.diff(bearings, axis=0) == 0).all(1)
    rows = np.flatnonzero(np.append(True, ~repeat))
    parts = np.split(rows, np.flatnonzero(np.diff(view[rows])) + 1)
    return {views[view[part[0]]]: {"tracks": ids[track[part]], "bearings": unit(bearings[part])} for part in parts}
