"""The tracks that some views observe. Reading them costs those views' blocks, however large the site is."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

import numpy as np

from panorai_graph.geometry.types import Floats
from panorai_graph.store.snapshot import Row, Snapshot, among, remembered

NO_POINTS = np.empty((0, 3))


@remembered
def tracked(snapshot: Snapshot) -> dict[str, Row]:
    """For each view that `triangulate` has seen: its `own` run, all `runs` with its tracks, and their `digest`."""
    return snapshot.keyed("""
        SELECT view, any_value(c.stage_run) AS own, bit_xor(digest) AS digest,
               list_sort(list_distinct(list(t.stage_run) || [own])) AS runs
        FROM stored.pose_checks c LEFT JOIN stored.view_tracks t USING (view) GROUP BY view""")


def runs_behind(snapshot: Snapshot, views: Iterable[str]) -> list[str]:
    found = tracked(snapshot)
    return sorted({run for view in views if view in found for run in found[view]["runs"]})


def digests_of(snapshot: Snapshot, views: Iterable[str]) -> list[int | None]:
    """Each changes when a track that its view observes does."""
    found = tracked(snapshot)
    return [found[view]["digest"] if view in found else None for view in views]


def observed_by(snapshot: Snapshot, views: Sequence[str]) -> str:
    """SQL for those views' observations, each with the columns of its stored track."""
    runs = among(runs_behind(snapshot, views))
    return f"""(
        SELECT view, bx, "by", bz, o.error_deg, t.* EXCLUDE (error_deg)
        FROM stored.observations o JOIN stored.tracks t ON id = track
        WHERE o.stage_run IN {runs} AND t.stage_run IN {runs} AND view IN {among(views)})"""


def tracks_in_view(snapshot: Snapshot, views: Sequence[str], condition: str = "true") -> dict[str, Floats]:
    """By view, the points (N, 3) of the tracks that it observes, in its camera's axes and its frame's unit."""
    seen = snapshot.query(f"""
        SELECT view, list([bx * r, "by" * r, bz * r] ORDER BY id) FROM (
            SELECT o.*, sqrt((o.x - p.x) ^ 2 + (o.y - p.y) ^ 2 + (o.z - p.z) ^ 2) AS r
            FROM {observed_by(snapshot, views)} o JOIN local_poses p USING (view) WHERE {condition})
        GROUP BY view""")
    return {
        view.as_py(): points.values.flatten().to_numpy().reshape(-1, 3)
        for view, points in zip(*seen.columns, strict=True)
    }


def track_reader(snapshot: Snapshot, condition: str = "true") -> Callable[[str], Floats]:
    """The same for any one view. It reads a block at a time, and keeps the last few."""

    @lru_cache(maxsize=16)
    def block(run: str) -> dict[str, Floats]:
        return tracks_in_view(snapshot, _members(snapshot)[run], condition)

    def read(view: str) -> Floats:
        row = tracked(snapshot).get(view)
        return block(row["own"]).get(view, NO_POINTS) if row else NO_POINTS

    return read


@remembered
def _members(snapshot: Snapshot) -> dict[str, list[str]]:
    members = defaultdict(list)
    for view, row in tracked(snapshot).items():
        members[row["own"]].append(view)
    return members
