"""Finding damage in a site, and saying what each damaged file held."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from panorai_graph.errors import some
from panorai_graph.store import catalog
from panorai_graph.store.blobs import problem_of
from panorai_graph.store.catalog import GIVEN, Catalog, File
from panorai_graph.store.presence import present
from panorai_graph.store.schema import TEXT
from panorai_graph.store.snapshot import Snapshot
from panorai_graph.store.tables import TABLES

RESTORE = "Restore it from a copy of the site."
RECOMPUTE = "`verify --repair`, then `run`."
IDS_FROM = {"objects", "object_views", "hypotheses", "hypothesis_views"}  # what lost sightings are rebuilt from
REPORT = pa.schema(dict.fromkeys(["file", "problem", "kind", "holds", "fix"], TEXT))


@dataclass(frozen=True)
class Damage:
    file: str
    problem: str
    kind: str  # `derived`, which a run can make again; `original`; or `history`, which the newest version does not need
    holds: str
    fix: str
    table_file: File | None = None
    stages: frozenset[str] = frozenset()  # that may have written that table file
    runs: frozenset[str] = frozenset()  # that name the blob


def verify(root: Path) -> pa.Table:
    """A row (file, problem, kind, holds, fix) for each file of any version that is missing or altered."""
    return pa.Table.from_pylist([vars(damage) for damage in inspect(root)[1]], REPORT)


def inspect(root: Path) -> tuple[int, list[Damage]]:
    """The version that was inspected, and the damage."""
    with present(root), catalog.transaction(root) as book:
        found = [Damage(catalog.NAME, fault, "original", "the commits", RESTORE) for fault in book.faults()]
        files, lost = book.files(), book.lost()
        problems = {file: problem_of(root / "tables" / file.name, file.sha256) for file in [*files, *lost]}
        broken = {file.table for file in files if problems[file]}
        for file, problem in problems.items():
            if problem and file in lost:
                found.append(Damage(f"tables/{file.name}", problem, "history", file.table, _forget(lost[file])))
            elif problem:
                found.append(_of_table(book, file, problem, broken))
        snapshot = Snapshot(root, book.head(), [file for file in files if not problems[file]])
        return snapshot.version, [*found, *_of_blobs(snapshot)]


def _forget(version: int) -> str:
    return f"Restore it from a copy, or give up the earlier versions with `compact --drop-before {version}`."


def _of_table(book: Catalog, file: File, problem: str, broken: set[str]) -> Damage:
    makers = {file.maker}
    if not file.maker:  # an earlier release wrote it, so any commit that it may hold rows of counts
        commits = book.commits(book.head() if file.tier else file.first_version, file.first_version - 1)
        makers = {{"ingest": GIVEN, "scale": "place"}.get(kind, kind) for _, _, kind, _ in commits}
    table = TABLES.get(file.table)
    # Only a table with a key takes supplied rows beside a stage's.
    computed = table and "stage_run" in table.arrow.names and not (table.key and GIVEN in makers)
    derived = file.table == "stage_runs" or (computed and not (file.table == "sightings" and broken & IDS_FROM))
    kind, fix = ("derived", RECOMPUTE) if derived else ("original", RESTORE)
    return Damage(f"tables/{file.name}", problem, kind, file.table, fix, file, frozenset(makers))


def _of_blobs(snapshot: Snapshot) -> Iterator[Damage]:
    sources = []
    for name, table in TABLES.items():
        run = "stage_run" if "stage_run" in table.arrow.names else "NULL"
        sources += [
            f"SELECT {column} AS blob, '{name}.{column}' AS place, _key, {run}::VARCHAR AS run, _to FROM history.{name}"
            for column in table.blobs
        ]
    uses, blobs = f"({' UNION ALL '.join(sources)})", snapshot.blobs
    names = snapshot.column(f"SELECT DISTINCT blob FROM {uses} WHERE blob NOTNULL ORDER BY blob")
    problems = {name: problem for name in names if (problem := blobs.problem(name))}
    users = defaultdict(list)
    for row in snapshot.rows(f"FROM {uses} WHERE blob IN (SELECT unnest(?))", list(problems)) if problems else []:
        users[row["blob"]].append(row)
    for name, problem in problems.items():
        live = [row for row in users[name] if row["_to"] is None]
        given = [row for row in live if not row["run"]]
        if given:
            kind, fix = "original", "Ingest or teach the same file again, or restore it from a copy of the site."
        elif live:
            kind, fix = "derived", RECOMPUTE
        else:
            kind, fix = "history", _forget(max(row["_to"] for row in users[name]))
        rows = given or live or users[name]
        holds = some(sorted({f"{row['place']} of {row['run'] or row['_key'].partition('/')[2]}" for row in rows}))
        file = blobs.place(name).relative_to(snapshot.root).as_posix()
        yield Damage(file, problem, kind, holds, fix, runs=frozenset(row["run"] for row in live if row["run"]))
