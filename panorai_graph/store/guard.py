"""Users' SQL: one statement that only reads.

The statement's type proves nothing, as `WITH x AS (COPY … TO …) SELECT 1` counts as a SELECT. So the whole
syntax tree is checked, and the connection is locked as well.
"""

import json
from collections.abc import Iterator
from typing import Any

import duckdb
import pyarrow as pa

from panorai_graph.errors import QueryError
from panorai_graph.store.snapshot import Snapshot

QUERY_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
TABLE_FUNCTIONS = {
    "duckdb_columns",
    "duckdb_functions",
    "duckdb_views",
    "generate_series",
    "json_each",
    "json_tree",
    "range",
    "repeat",
    "unnest",
}
READ_ONLY = "SQL here only reads the site: give one SELECT, DESCRIBE, SUMMARIZE or SHOW statement."


def run_query(snapshot: Snapshot, sql: str, *parameters: object) -> pa.Table:
    try:
        _check(json.loads(snapshot.db.execute("SELECT json_serialize_sql(?::VARCHAR)", [sql]).fetchall()[0][0]))
        return snapshot.query(sql, *parameters)
    except duckdb.Error as error:
        raise QueryError(str(error)) from error
    except RecursionError as error:
        raise QueryError("The query is nested too deeply. Split it with WITH.") from error


def _check(tree: dict[str, Any]) -> None:
    if tree["error"]:
        raise QueryError(
            f"Cannot parse the query: {tree['error_message']}" if tree["error_type"] == "parser" else READ_ONLY
        )
    if len(tree["statements"]) != 1:
        raise QueryError(READ_ONLY)
    for node in _nodes(tree):
        kind = node.get("type")
        if isinstance(kind, str) and kind.endswith("_NODE") and kind not in QUERY_NODES:
            raise QueryError(READ_ONLY)
        if (
            kind == "TABLE_FUNCTION"
            and (name := node["function"].get("function_name", "")).lower() not in TABLE_FUNCTIONS
        ):
            raise QueryError(f"{name}() is not allowed, as SQL here reads only the site's tables. See `SHOW TABLES`.")


def _nodes(tree: object) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from _nodes(branch)
