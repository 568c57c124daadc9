"""In-memory DuckDB databases for snapshots. Starting one takes 20 ms, so those that are done with are used again."""

import os
import tempfile
import uuid
import weakref
from collections import defaultdict, deque
from contextlib import suppress
from pathlib import Path

import duckdb

Engine = duckdb.DuckDBPyConnection
Spare = tuple[Path, Engine, set[tuple[str, str]]]

# By process, as a forked one has none of their threads and must not even close them.
_idle: dict[int, deque[Spare]] = defaultdict(lambda: deque(maxlen=3))


def literal(text: str | Path) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def connect(folder: Path, owner: object, views: set[tuple[str, str]]) -> Engine:
    """A connection with no views, that can open no file outside `folder`, and whose settings are locked.

    It lasts as long as its `owner`, which lists the schema and name of each view that it makes in `views`.
    """
    idle = _idle[os.getpid()]
    engine = _emptied(idle, folder) or _start(folder)
    weakref.finalize(owner, idle.append, (folder, engine, views)).atexit = False
    return engine


def _emptied(idle: deque[Spare], folder: Path) -> Engine | None:
    with suppress(IndexError, duckdb.Error):
        while (spare := idle.pop())[0] != folder:
            pass
        _, engine, views = spare
        for schema, name in views:
            engine.execute(f"DROP VIEW IF EXISTS {schema or 'main'}.{name}")
        engine.unregister("commit_log")
        return engine
    return None


def _start(folder: Path) -> Engine:
    engine = duckdb.connect()
    engine.execute(f"""
        SET temp_directory = {literal(Path(tempfile.gettempdir(), f"panorai-graph-{uuid.uuid4().hex}"))};
        SET allowed_directories = [{literal(folder)}];
        SET autoinstall_known_extensions = false;
        SET autoload_known_extensions = false;
        SET python_enable_replacements = false;
        SET enable_progress_bar = false;
        SET enable_external_file_cache = false;
        SET enable_external_access = false;
        SET lock_configuration = true;
        CREATE SCHEMA stored;
        CREATE SCHEMA history""")
    return engine
