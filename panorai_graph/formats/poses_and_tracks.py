"""The pose and track tables."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from panorai_graph.errors import InputError
from panorai_graph.formats.limits import HUGE
from panorai_graph.formats.tables import read_sheet
from panorai_graph.formats.text import read_text
from panorai_graph.geometry.poses import BODY_FROM_CAM, POSE, Pose
from panorai_graph.geometry.sphere import length, unit
from panorai_graph.geometry.types import Array, Floats

NAVVIS = ["filename", *(f"pano_pos_{axis}" for axis in "xyz"), *(f"pano_ori_{axis}" for axis in "wxyz")]


@dataclass(frozen=True)
class PoseTable:
    """By view: a centre and unit `world_from_cam` quaternion (7,), or a centre alone (3,)."""

    poses: dict[str, Floats] = field(default_factory=dict)
    positions: dict[str, Floats] = field(default_factory=dict)
    metric: bool = False  # whether the format itself says metres


def read_poses(path: Path) -> PoseTable:
    navvis = NAVVIS[1] in read_text(path)[:100_000].lower()
    name, *numbers = NAVVIS if navvis else ["name", *POSE]
    sheet = read_sheet(path, [name, *numbers[:3]], optional=numbers[3:])
    lacking = [column for column in numbers if column not in sheet.cells.column_names]
    if 0 < len(lacking) < 4:
        raise InputError(f"{path} lacks the columns {', '.join(lacking)}. Give a whole quaternion, or none of it.")
    (names, view), poses = sheet.labels(name), sheet.numbers(*numbers[: 7 - len(lacking)])
    first = np.unique(view, return_index=True)[1]
    sheet.refuse((poses != poses[first[view]]).any(1), "it has another pose further up. Keep one.", name)
    if lacking:
        return PoseTable(positions=dict(zip(names, poses[first], strict=True)), metric=navvis)
    cause = f"{', '.join(numbers[3:])} is not a unit quaternion. Check the columns."
    sheet.refuse(np.abs(length(poses[:, 3:]) - 1) > 0.02, cause)
    poses[:, 3:] = unit(poses[:, 3:])
    if navvis:
        poses = (Pose.from_rows(poses) @ Pose(np.zeros(3), BODY_FROM_CAM)).rows()
    return PoseTable(dict(zip(names, poses[first], strict=True)), metric=navvis)


def read_tracks(path: Path) -> dict[str, dict[str, Array]]:
    """Each view's `tracks` (N,) and unit `bearings` (N, 3), sorted by track so that row order does not matter."""
    sheet = read_sheet(path, ["track", "view", "bx", "by", "bz"])
    (tracks, track), (views, view) = sheet.labels("track"), sheet.labels("view")
    bearings = sheet.numbers("bx", "by", "bz")
    sheet.refuse(length(bearings) < 1 / HUGE, "bx, by, bz is zero, which is no direction.")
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
