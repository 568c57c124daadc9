"""The SQLite catalog: the format version, the commits, and the Parquet files that hold their rows."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import astuple, dataclass
from datetime import UTC, datetime
from pathlib import Path

from panorai_graph.errors import SiteError

FORMAT = 1
NAME = "catalog.sqlite"
LOCK_WAIT_S = 600

LAYOUT = f"""
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS commits (version INTEGER PRIMARY KEY, time TEXT, kind TEXT, message TEXT);
CREATE TABLE IF NOT EXISTS files (
    name TEXT PRIMARY KEY, "table" TEXT, first_version INTEGER, tier INTEGER, bytes INTEGER, sha256 TEXT, retired REAL
);
CREATE INDEX IF NOT EXISTS files_by_retirement ON files (retired);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


@dataclass(frozen=True)
class File:
    name: str
    table: str
    first_version: int
    tier: int  # how many compactions its rows have been through
    bytes: int
    sha256: str


class Catalog:
    """One transaction on the catalog."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def head(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(version), 0) FROM commits").fetchone()[0])

    def commits(self, upto: int, after: int = 0) -> list[tuple[int, str, str, str]]:
        sql = "SELECT * FROM commits WHERE version > ? AND version <= ? ORDER BY version"
        return self._db.execute(sql, [after, upto]).fetchall()

    def files(self) -> list[File]:
        columns = 'name, "table", first_version, tier, bytes, sha256'
        rows = self._db.execute(f"SELECT {columns} FROM files WHERE retired IS NULL ORDER BY first_version, name")
        return [File(*row) for row in rows]

    def faults(self) -> list[str]:
        return [line for (line,) in self._db.execute("PRAGMA integrity_check") if line != "ok"]

    def add_commit(self, version: int, kind: str, message: str) -> None:
        now = datetime.now(UTC).replace(tzinfo=None).isoformat(" ", "seconds")
        self._db.execute("INSERT INTO commits VALUES (?, ?, ?, ?)", [version, now, kind, message])

    def add_file(self, file: File) -> None:
        self._db.execute("INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, NULL)", astuple(file))

    def retire(self, files: list[File]) -> None:
        self._db.executemany("UPDATE files SET retired = ? WHERE name = ?", [(time.time(), f.name) for f in files])

    def forget_retired(self, before: float) -> list[str]:
        return [name for (name,) in self._db.execute("DELETE FROM files WHERE retired < ? RETURNING name", [before])]


def create(root: Path) -> None:
    with closing(sqlite3.connect(root / NAME, timeout=LOCK_WAIT_S)) as db:
        db.executescript(LAYOUT)


@contextmanager
def transaction(root: Path, *, write: bool = False) -> Iterator[Catalog]:
    """A consistent look at the catalog. A writer holds the site's one write lock; a reader never waits."""
    # Even reading in WAL mode makes side files, which a read-only copy of a site cannot take.
    frozen = not os.access(root, os.W_OK) and not (root / f"{NAME}-wal").exists()
    uri = f"{(root / NAME).as_uri()}?{'immutable=1' if frozen else 'mode=rw'}"
    try:
        with closing(sqlite3.connect(uri, uri=True, timeout=LOCK_WAIT_S, isolation_level=None)) as db:
            found = db.execute("PRAGMA user_version").fetchone()[0]
            if found != FORMAT:
                fix = "Upgrade panorai-graph." if found > FORMAT else "Restore the site from a copy."
                raise SiteError(f"{root} has format {found}, and this release reads format {FORMAT}. {fix}")
            db.execute("PRAGMA synchronous = FULL")
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield Catalog(db)
            db.execute("COMMIT")
    except sqlite3.Error as error:
        raise SiteError(f"{root / NAME} cannot be {'written' if write else 'read'}: {error}.") from error
