"""The SQL box: the site's guard, with a limit on rows and one on time."""

import threading
import time
from typing import Annotated

import duckdb
import pyarrow as pa
from fastapi import APIRouter, Body, Response

from panorai_graph.errors import QueryError
from panorai_graph.store.guard import run_query
from panorai_graph.store.snapshot import Snapshot
from panorai_graph.store.views import VIEWS
from panorai_graph.web.visit import Visiting

router = APIRouter()
MOST_ROWS, MOST_SECONDS = 500, 10.0


class Capped(Snapshot):
    """The guard calls `query` with a statement that it has passed, so the brackets around that hold."""

    def query(self, sql: str, *parameters: object) -> pa.Table:
        text = bytearray(sql.encode())
        for start, _ in duckdb.tokenize(sql):
            if text[start : start + 1] == b";":
                text[start] = ord(" ")
        return super().query(f"FROM (\n{text.decode()}\n) LIMIT {MOST_ROWS + 1}", *parameters)


@router.get("/sql")
def box(visit: Visiting) -> Response:
    return visit.render("sql", tables=VIEWS, most_rows=MOST_ROWS, most_seconds=MOST_SECONDS)


@router.post("/sql")
def answer(visit: Visiting, query: Annotated[str, Body(embed=True)]) -> Response:
    # A connection of its own, so that no page waits for it and an interrupt stops nothing else.
    snapshot = Capped(visit.site.path, visit.edition.site.version)
    started, done = time.monotonic(), threading.Event()

    def watch() -> None:
        done.wait(MOST_SECONDS)
        while not done.wait(0.05):  # an interrupt between two statements is lost
            snapshot.db.interrupt()

    threading.Thread(target=watch, daemon=True).start()
    try:
        table = run_query(snapshot, query)
    except QueryError as error:
        if time.monotonic() - started < MOST_SECONDS:
            raise
        raise QueryError(f"Stopped after {MOST_SECONDS:g} s. Narrow the query, or use `panorai-graph sql`.") from error
    finally:
        done.set()
    try:
        rows = list(zip(*(column.to_pylist() for column in table.slice(0, MOST_ROWS).columns), strict=True))
    except (ValueError, OverflowError, pa.ArrowException) as error:
        raise QueryError(f"A value cannot be shown: {error}. Cast it to VARCHAR.") from error
    return visit.render("answer", columns=table.column_names, rows=rows, cut=len(table) > MOST_ROWS)
