"""`neighbours`: which photos each view is matched against in stereo, and how near its scene comes."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from panorai_graph.compute.blocks import blocks_of
from panorai_graph.compute.scenes import Scene
from panorai_graph.compute.stage import Job, Result, Stage, Unit, table_of
from panorai_graph.geometry.groups import split_by
from panorai_graph.geometry.sphere import angle_between, length, unit
from panorai_graph.geometry.types import Floats, Ints
from panorai_graph.observed import observed_by
from panorai_graph.settings import Neighbours, Settings
from panorai_graph.store.schema import WITHHELD
from panorai_graph.store.snapshot import Snapshot

LEAST_SHARED = 5  # tracks
LEAST_WORTH = 0.004  # of the average one; from about the same spot, a photo matches at any range


def _plan(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    for block in blocks_of(snapshot):
        if pictured := [shot.name for shot in block.shots if shot.photo]:
            (reads, inputs), options = block.tracked(snapshot), settings.neighbours
            prepare = partial(choosing, snapshot, block, pictured, options, "neighbours")
            yield Unit(block.name, [reads, pictured], inputs, prepare)


def choosing(snapshot: Snapshot, scene: Scene, views: Sequence[str], options: Neighbours, table: str) -> Job:
    """The job that gives these views neighbours among themselves, as rows of `table`."""
    sql = f"""
        SELECT view, dense_rank() OVER (ORDER BY id) - 1 AS track, x, y, z
        FROM {observed_by(snapshot, views)} WHERE NOT {WITHHELD} ORDER BY track, view"""
    return partial(_neighbours, scene, snapshot.query(sql), options, table)


def _neighbours(scene: Scene, seen: pa.Table, options: Neighbours, table: str) -> Result:
    names, centres, rows = scene.names, scene.poses.centre, []
    view, track = pc.index_in(seen["view"], pa.array(names)).to_numpy(), seen["track"].to_numpy()
    offsets = np.column_stack([seen[axis].to_numpy() for axis in "xyz"]) - centres[view]
    by_track = csr_array((np.ones(len(track)), (track, np.arange(len(track)))), (track.max(initial=0) + 1, len(track)))
    for number, own in enumerate(split_by(view, len(names))):
        if not scene.core[number]:
            continue
        shared, theirs = by_track[track[own]].nonzero()
        shared, theirs = shared[view[theirs] != number], theirs[view[theirs] != number]
        chosen = _choose(shared, view[theirs], _worth(offsets[own[shared]], offsets[theirs], options), options.count)
        if not chosen:
            continue
        # In whole octaves of the baseline, so that a few new tracks do not make the view's depth stale.
        baseline = length(centres[chosen] - centres[number]).mean()
        octaves = np.floor(np.log2(np.percentile(length(offsets[own]), 2) / baseline))
        nearest = baseline * 2 ** min(octaves, 2)
        rows.append({"view": names[number], "neighbours": [names[other] for other in chosen], "nearest": nearest})
    return Result({table: table_of(table, rows)})


def _worth(own: Floats, theirs: Floats, options: Neighbours) -> Floats:
    """Of a second view on a point: a narrow angle measures little, and a wide one or another scale matches badly."""
    angles, zoom = np.degrees(angle_between(unit(own), unit(theirs))), length(own) / length(theirs)
    wide = np.minimum(angles / options.parallax_deg, 1) ** 2 / (1 + (angles / (4 * options.parallax_deg)) ** 2)
    worth: Floats = wide * np.minimum(zoom, 1 / zoom)
    return worth


def _choose(track: Ints, view: Ints, worth: Floats, count: int) -> list[int]:
    """Greedily, each pick making its tracks count for less, so that the views cover every side."""
    views, view, shared = np.unique(view, return_inverse=True, return_counts=True)
    need, free = (
        np.ones(track.max(initial=0) + 1),
        (shared >= LEAST_SHARED) & (np.bincount(view, worth) > LEAST_WORTH * shared),
    )
    chosen: list[int] = []
    while free.any() and len(chosen) < count:
        best = np.where(free, np.bincount(view, worth * need[track]), -1).round(6).argmax()
        need[track[view == best]] *= 1 - 0.7 * worth[view == best]
        free[best] = False
        chosen.append(int(views[best]))
    return sorted(chosen)


NEIGHBOURS = Stage("neighbours", 1, ("place",), _plan)
