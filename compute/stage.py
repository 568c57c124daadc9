"""What a stage declares: its units, what each reads, and the function that computes it."""

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import ParamSpec

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from panorai_graph.formats.hashes import content_hash as content_hash
from panorai_graph.geometry.types import Array
from panorai_graph.settings import Settings
from panorai_graph.store.blobs import Blob
from panorai_graph.store.snapshot import Row, Snapshot
from panorai_graph.store.tables import TABLES

P = ParamSpec("P")


@dataclass(frozen=True)
class Result:
    """Rows by table, and the blobs that they name. Workers return it; only the runner writes."""

    rows: dict[str, pa.Table]
    blobs: list[Blob] = field(default_factory=list)

    def digest(self) -> str:
        total = hashlib.sha256()
        for name, table in sorted(self.rows.items()):
            total.update(name.encode())
            for batch in table.combine_chunks().to_batches():
                total.update(batch.serialize())
        return total.hexdigest()[:32]


Job = Callable[[], Result]  # it may be pickled and run on another machine, where it can read blobs


@dataclass(frozen=True)
class Unit:
    name: str
    reads: object  # JSON that changes whenever the content of an input does
    inputs: list[str]  # the nodes read, for lineage
    prepare: Callable[[], Job]  # called only when stale; may query the snapshot, which the job itself may not
    model: str | None = None


@dataclass(frozen=True)
class Stage:
    name: str
    version: int  # raise it when the same inputs would give another result
    needs: tuple[str, ...]
    plan: Callable[[Snapshot, Settings], Iterable[Unit]]
    parallel: bool = True  # False when one unit uses every core itself
    check: Callable[[Snapshot], None] | None = None  # after its last commit; may stop the run
    borrows: tuple[str, ...] = ()  # other groups of settings that it uses, or single ones
    then: tuple[str, ...] = ()  # later stages that run whenever it does
    admit: Callable[[Snapshot, Settings], None] | None = None  # may refuse settings before the site keeps them

    def parameters(self, settings: Settings) -> str:
        """The settings that it uses, by their keys."""
        used = {self.name, *self.borrows}
        return json.dumps({key: value for key, value in settings.flat().items() if used & {key, key.split(".")[0]}})

    def key(self, unit: Unit, parameters: str) -> str:
        return content_hash([self.version, parameters, unit.model, unit.reads])


def ready(function: Callable[P, Result], *args: P.args, **kwargs: P.kwargs) -> Callable[[], Job]:
    """The `prepare` of a unit that needs nothing more from the snapshot."""
    return lambda: partial(function, *args, **kwargs)


def table_of(table: str, rows: list[Row]) -> pa.Table:
    """Rows for a stored table. The commit fills in the run and the version."""
    return pa.Table.from_pylist(
        rows, pa.schema(f for f in TABLES[table].arrow if f.name not in ("stage_run", "version"))
    )


def columns_of(names: Iterable[str], values: Array) -> dict[str, pa.Array]:
    """Named columns from an array (N, names). NaN, a missing cue, becomes NULL."""
    return {
        name: pa.array(column, mask=np.isnan(column))
        for name, column in zip(names, values.T.astype(float), strict=True)
    }


def digests(snapshot: Snapshot, stage: str) -> dict[str, str]:
    """The hash of each of a stage's live results, by run id."""
    return {run["id"]: run["digest"] for run in runs_of(snapshot, stage)}


def runs_of(snapshot: Snapshot, stage: str) -> list[Row]:
    runs = snapshot.recall("SELECT stage, id, key, digest FROM stored.stage_runs")
    own: list[Row] = runs.filter(pc.equal(runs["stage"], stage)).to_pylist()
    return own
