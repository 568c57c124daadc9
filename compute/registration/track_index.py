"""`track_index`: which blocks observe each supplied track, so that just one triangulates it, from all of its views."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from panorai_graph.compute.blocks import blocks_of
from panorai_graph.compute.stage import Result, Stage, Unit, ready
from panorai_graph.settings import Settings
from panorai_graph.store.blobs import Blobs
from panorai_graph.store.snapshot import Snapshot, among

# A track that several blocks observe goes to the one with most of its views. These are the rows of the others.
CEDED = """
    WITH own AS (FROM stored.block_tracks WHERE stage_run IN {}),
    owners AS (
        SELECT track, arg_min(stage_run, (-len(views), stage_run)) AS owner FROM own
        GROUP BY track HAVING count(*) > 1),
    ceded AS MATERIALIZED (FROM own JOIN owners USING (track) WHERE stage_run <> owner)
    SELECT stage_run AS run, list(track) AS names, bit_xor(hash(track)) AS digest FROM ceded GROUP BY stage_run
    UNION ALL
    SELECT owner, list(view), NULL FROM (SELECT DISTINCT owner, unnest(views) AS view FROM ceded) GROUP BY owner"""


@dataclass
class Share:
    """The tracks that a block leaves to others, and the other blocks' views that observe its own."""

    ceded: pa.Array = field(default_factory=lambda: pa.array([], pa.string()))
    digest: int = 0
    guests: list[str] = field(default_factory=list)


def shares_in(snapshot: Snapshot, blocks: list[str]) -> dict[str, Share]:
    """By name, for the blocks of one scene."""
    shares: dict[str, Share] = defaultdict(Share)
    found = snapshot.query(CEDED.format(among(f"track_index:{block}" for block in blocks)))
    for run, names, digest in zip(*found.columns, strict=True):
        share = shares[run.as_py().partition(":")[2]]
        if digest.is_valid:
            share.ceded, share.digest = names.values, digest.as_py()
        else:
            share.guests = names.as_py()
    return shares


def _plan(snapshot: Snapshot, _: Settings) -> Iterator[Unit]:
    supplied = snapshot.mapping("SELECT view, arrays FROM stored.supplied_tracks")
    for block in blocks_of(snapshot, gated=False):
        own = {name: supplied[name] for name in block.names if name in supplied and name not in block.rim}
        if block.seed and own:
            yield Unit(block.name, own, [f"view:{name}" for name in own], ready(_index, snapshot.blobs, own))


def _index(blobs: Blobs, supplied: dict[str, str]) -> Result:
    tracks = [blobs.arrays(blob, "tracks")[0] for blob in supplied.values()]
    views = pa.array(list(supplied)).take(np.repeat(np.arange(len(tracks)), [len(own) for own in tracks]))
    seen = pa.table({"track": pa.array(np.concatenate(tracks), pa.string()), "views": views})
    grouped = seen.group_by("track", use_threads=False).aggregate([("views", "list")])
    return Result({"block_tracks": grouped.rename_columns({"views_list": "views"})})


TRACK_INDEX = Stage("track_index", 1, ("register",), _plan)
