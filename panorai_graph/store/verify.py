"""Finding damage in a site."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from panorai_graph.store import catalog
from panorai_graph.store.schema import TEXT
from panorai_graph.store.snapshot import Snapshot
from panorai_graph.store.tables import TABLES


def verify(root: Path) -> pa.Table:
    """A row (file, problem) for each file of any version that is missing or altered."""
    rows = [{"file": path.relative_to(root).as_posix(), "problem": problem} for path, problem in _problems(root)]
    return pa.Table.from_pylist(rows, pa.schema([("file", TEXT), ("problem", TEXT)]))


def _problems(root: Path) -> Iterator[tuple[Path, str]]:
    with catalog.transaction(root) as book:
        head, files, faults = book.head(), book.files(), book.faults()
    yield from ((root / catalog.NAME, fault) for fault in faults)
    sound = []
    for file in files:
        if problem := _problem(root / "tables" / file.name, file.sha256):
            yield root / "tables" / file.name, problem
        else:
            sound.append(file)
    snapshot = Snapshot(root, head, sound)
    sources = [
        f"SELECT {column.names} AS blob FROM history.{name}"
        for name, table in TABLES.items()
        for column in table.columns
        if column.blob
    ]
    for blob in snapshot.column(f"FROM ({' UNION '.join(sources)}) WHERE blob NOTNULL ORDER BY blob"):
        if problem := _problem(snapshot.blobs.place(blob), Path(blob).stem):
            yield snapshot.blobs.place(blob), problem


def _problem(path: Path, sha256: str) -> str | None:
    if not path.is_file():
        return "missing"
    with path.open("rb") as file:
        return None if hashlib.file_digest(file, "sha256").hexdigest() == sha256 else "altered"
