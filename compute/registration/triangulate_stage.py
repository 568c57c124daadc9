"""`triangulate`: tracks and their points for each block, behind the pose gate."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from panorai_graph.compute.blocks import blocks_of
from panorai_graph.compute.registration.stored_matches import StoredMatches, connected_pairs, read_matches
from panorai_graph.compute.registration.track_index import Share, shares_in
from panorai_graph.compute.registration.tracking import build_tracks
from panorai_graph.compute.scenes import Scene, scenes_of
from panorai_graph.compute.stage import Job, Result, Stage, Unit
from panorai_graph.errors import some
from panorai_graph.settings import Settings, Triangulate
from panorai_graph.store.snapshot import Row, Snapshot

log = logging.getLogger(__name__)


def _plan(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    supplied, pairs = snapshot.mapping("SELECT view, arrays FROM stored.supplied_tracks"), defaultdict(list)
    for pair in connected_pairs(snapshot):
        pairs[pair["view_a"]].append(pair)

    def prepare(block: Scene, own: list[Row], given: list[str | None], share: Share) -> Job:
        stored = read_matches(snapshot, block.shots, own)
        return partial(_triangulate, block, stored, given, settings.triangulate, share.ceded.to_pylist())

    for block, share in _blocks(snapshot):
        members, given = set(block.names), [supplied.get(name) for name in block.names]
        own = [pair for name in sorted(members) for pair in pairs[name] if pair["view_b"] in members]
        reads = [block.reads, given, [pair["key"] for pair in own], share.digest]
        inputs = [*block.inputs, *(f"run:{pair['stage_run']}" for pair in own)]
        yield Unit(block.name, reads, inputs, partial(prepare, block, own, given, share))


def _blocks(snapshot: Snapshot) -> Iterator[tuple[Scene, Share]]:
    """Each with its guests in its rim."""
    for scene in scenes_of(snapshot, gated=False):
        blocks = [block for block in blocks_of(snapshot, gated=False) if block.key == scene.key]
        shares = shares_in(snapshot, [block.name for block in blocks]) if blocks[0].seed else defaultdict(Share)
        numbers = {name: number for number, name in enumerate(scene.names)}
        for block in blocks:
            core, share = set(block.names) - block.rim, shares[block.name]
            views = np.unique([numbers[name] for name in [*block.names, *share.guests] if name in numbers])
            yield scene.part(views, block.seed, np.array([scene.names[view] in core for view in views])), share


def _triangulate(
    block: Scene, stored: StoredMatches, supplied: list[str | None], options: Triangulate, ceded: list[str]
) -> Result:
    return Result(build_tracks(block, stored.graph(), supplied, options, ceded))


def _check(snapshot: Snapshot) -> None:
    views = snapshot.rows("FROM stored.pose_checks ORDER BY view")
    bad = [
        f"{view['view']} ({view['rejected']} of {view['checked']} observations rejected)"
        for view in views
        if not view["consistent"]
    ]
    for row in snapshot.rows("SELECT DISTINCT survey, advice FROM stored.conventions ORDER BY ALL"):
        log.warning(
            "The supplied poses of survey %s fit the matches only if %s. Convert them, and ingest them again.",
            row["survey"],
            row["advice"],
        )
    if bad and len(bad) == len(views):
        log.warning(
            "pose_inconsistent: the poses disagree with the tracks throughout, so no object is inferred: %s. Poses "
            "must be the camera centre and world_from_cam, with camera axes x right, y down, z forward.",
            some(bad),
        )
    elif bad:
        log.warning("Left out as pose_inconsistent: %s.", some(bad, 20))


TRIANGULATE = Stage("triangulate", 2, ("track_index",), _plan, check=_check)
