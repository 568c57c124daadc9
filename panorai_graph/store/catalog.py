"""The SQLite catalog: the format version, the commits, and the Parquet files that hold their rows."""

import math
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import astuple, dataclass
from datetime import UTC, datetime
from pathlib import Path

from panorai_graph.errors import InputError, SiteError
from panorai_graph.store.blobs import NO_ROOM

FORMAT = 1
NAME = "catalog.sqlite"
LOCK_WAIT_S = 600
GIVEN = "given"  # the maker of rows that belong to no stage run
FILE = 'name, "table", first_version, tier, bytes, sha256'
FIXES = {
    sqlite3.SQLITE_BUSY: "Another command is writing; repeat this one when that has ended.",
    **dict.fromkeys([sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR], NO_ROOM),
    **dict.fromkeys([sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB], "Restore the site from a copy."),
}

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

    @property
    def maker(self) -> str:
        """The stage of all its rows, `GIVEN`, or "". The name holds it, so that it is known of a lost file."""
        return "".join(self.name.removesuffix(".parquet").split("-", 3)[3:])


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
        rows = self._db.execute(f"SELECT {FILE} FROM files WHERE retired IS NULL ORDER BY first_version, name")
        return [File(*row) for row in rows]

    def files_at(self, version: int) -> list[File]:
        if version < (oldest := self.oldest()):
            raise InputError(f"Version {version} was dropped by `compact --drop-before`; the oldest is {oldest}.")
        return self.files() + [file for file, until in self.lost().items() if version < until]

    def retired(self) -> list[File]:
        return [File(*row) for row in self._db.execute(f"SELECT {FILE} FROM files WHERE retired NOTNULL")]

    def lost(self) -> dict[File, int]:
        """The files that a repair gave up, each with the first version that does without it."""
        rows = self._db.execute(f"SELECT until, {FILE} FROM lost JOIN files USING (name)") if self._has("lost") else []
        return {File(*file): until for until, *file in rows}

    def oldest(self) -> int:
        """The first version that can be read."""
        return int(self._db.execute("SELECT max(version) FROM oldest").fetchone()[0]) if self._has("oldest") else 0

    def faults(self) -> list[str]:
        return [line for (line,) in self._db.execute("PRAGMA integrity_check") if line != "ok"]

    def add_commit(self, version: int, kind: str, message: str) -> None:
        now = datetime.now(UTC).replace(tzinfo=None).isoformat(" ", "seconds")
        self._db.execute("INSERT INTO commits VALUES (?, ?, ?, ?)", [version, now, kind, message])

    def add_file(self, file: File) -> None:
        self._db.execute("INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, NULL)", astuple(file))

    def retire(self, files: list[File], when: float | None = None) -> None:
        rows = [(when or time.time(), file.name) for file in files]
        self._db.executemany("UPDATE files SET retired = ? WHERE name = ?", rows)

    def lose(self, files: list[File], until: int) -> None:
        """Earlier versions keep them, and so say that they are damaged rather than show fewer rows."""
        self._db.execute("CREATE TABLE IF NOT EXISTS lost (name TEXT PRIMARY KEY, until INTEGER)")
        self._db.executemany("INSERT INTO lost VALUES (?, ?)", [(file.name, until) for file in files])
        self.retire(files, math.inf)

    def drop_before(self, version: int) -> None:
        self._db.execute("CREATE TABLE IF NOT EXISTS oldest (version INTEGER)")
        self._db.execute("INSERT INTO oldest VALUES (?)", [version])
        if spent := [file for file, until in self.lost().items() if until <= version]:
            self._db.execute("DELETE FROM lost WHERE until <= ?", [version])
            self.retire(spent)

    def forget_retired(self, before: float) -> list[str]:
        return [name for (name,) in self._db.execute("DELETE FROM files WHERE retired < ? RETURNING name", [before])]

    def _has(self, table: str) -> bool:
        """`lost` and `oldest` are made on first use, so the sites of earlier releases need no migration."""
        return bool(self._db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchall())


def create(root: Path) -> None:
    """Lay out the catalog unless that has been done. A killed or a concurrent writer may have begun to."""
    with _explained(root, write=True), closing(sqlite3.connect(root / NAME, timeout=LOCK_WAIT_S)) as db:
        for wait_s in (0.01, 0.1, 1, 0):
            try:
                if not db.execute("SELECT 1 FROM sqlite_master").fetchall():
                    db.executescript(LAYOUT)
                return
            except sqlite3.OperationalError:  # the switch to WAL does not wait for a lock
                if not wait_s:
                    raise
                time.sleep(wait_s)


@contextmanager
def transaction(root: Path, *, write: bool = False) -> Iterator[Catalog]:
    """A consistent look at the catalog. A writer holds the site's one write lock; a reader never waits."""
    # Even reading in WAL mode makes side files, which a read-only copy of a site cannot take.
    frozen = not os.access(root, os.W_OK) and not (root / f"{NAME}-wal").exists()
    uri = f"{(root / NAME).as_uri()}?{'immutable=1' if frozen else 'mode=rw'}"
    with (
        _explained(root, write),
        closing(sqlite3.connect(uri, timeout=LOCK_WAIT_S, isolation_level=None, uri=True)) as db,
    ):
        found = db.execute("PRAGMA user_version").fetchone()[0]
        if found != FORMAT:
            fix = "Upgrade panorai-graph." if found > FORMAT else "Restore the site from a copy."
            raise SiteError(f"{root} has format {found}, and this release reads format {FORMAT}. {fix}")
        db.execute("PRAGMA synchronous = FULL")
        db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        yield Catalog(db)
        db.execute("COMMIT")


@contextmanager
def _explained(root: Path, write: bool) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        raise SiteError(
            f"{root / NAME} cannot be {'written' if write else 'read'}: {error}. {FIXES.get(code, '')}".rstrip()
        ) from error
