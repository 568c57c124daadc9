"""One version of a site, as in-memory DuckDB views over its Parquet files."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import duckdb
import pyarrow as pa

from panorai_graph.store import catalog
from panorai_graph.store.blobs import Blobs, damaged, problem_of
from panorai_graph.store.engines import Engine, connect, literal
from panorai_graph.store.presence import Presence
from panorai_graph.store.schema import FLAG, INT, REAL, TEXT
from panorai_graph.store.tables import TABLES
from panorai_graph.store.views import VIEWS

Row = dict[str, Any]
P = ParamSpec("P")
T = TypeVar("T")

RELATION = re.compile(r'(?:\b(stored|history)"?\s*\.\s*"?)?(\w+)')
CATALOG_WORDS = re.compile(r"\b(show|information_schema|duckdb_\w+)\b", re.IGNORECASE)
MISTAKES = duckdb.ParserException, duckdb.PermissionException, duckdb.InterruptException  # never from damage
SQL_TYPES = {
    TEXT: "VARCHAR",
    INT: "BIGINT",
    REAL: "DOUBLE",
    FLAG: "BOOLEAN",
    pa.int32(): "INTEGER",
    pa.binary(): "BLOB",
}


def among(texts: Iterable[str]) -> str:
    """A list for `IN`. Unlike a parameter, it lets DuckDB skip the row groups that cannot hold any of them."""
    return f"({', '.join(map(literal, texts)) or 'NULL'})"


def remembered(function: Callable[Concatenate["Snapshot", P], T]) -> Callable[Concatenate["Snapshot", P], T]:
    """For a function of a snapshot whose answer nobody changes, and that holds on to no snapshot."""

    @wraps(function)
    def recall(snapshot: "Snapshot", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return snapshot.memo((function, args, *kwargs.items()), lambda: function(snapshot, *args, **kwargs))

    return recall


def _relations_in(sql: str) -> list[tuple[str, str]]:
    """The schema and name of each table and view that it may name. A public view's schema is ""."""
    found = dict.fromkeys(RELATION.findall(sql.lower()))
    return [(schema, name) for schema, name in found if name in (TABLES if schema else VIEWS)]


@cache
def _tables_behind(view: str) -> frozenset[str]:
    tables, waiting = set(), [("", view)]
    for schema, name in waiting:
        tables |= {name} if schema or name == "commits" else set()
        waiting += [] if schema else [other for other in _relations_in(VIEWS[name].sql) if other not in waiting]
    return frozenset(tables)


def sql_type(arrow: pa.DataType) -> str:
    if pa.types.is_struct(arrow):
        return f"STRUCT({', '.join(f'{field.name} {sql_type(field.type)}' for field in arrow)})"
    return sql_type(arrow.value_type) + "[]" if pa.types.is_list(arrow) else SQL_TYPES[arrow]


class Snapshot:
    """Public tables are in `main`, live stored rows in `stored`, and all rows with `_from` and `_to` in `history`."""

    def __init__(self, root: Path, version: int, files: list[catalog.File] | None = None) -> None:
        """Whoever lists the `files` must be `present` or hold the write lock, or `compact` may remove one meanwhile."""
        self.root, self.version, self._presence = root, version, Presence(root)
        if files is None:
            with catalog.transaction(root) as book:
                files = book.files_at(version)
        self.blobs = Blobs(root / "blobs")
        self._files = [file for file in files if file.first_version <= version]
        self._defined: set[tuple[str, str]] = set()
        self._memos: dict[Hashable, tuple[Any, set[str]]] = {}  # each with the tables that it was made from
        self._read: set[str] = set()

    def query(self, sql: str, *parameters: object) -> pa.Table:
        """Run the package's own SQL. A user's goes through `guard.run_query`."""
        with self._naming_damage():
            # Defining a view reads its files' footers, so only those that the query may name are defined.
            self._define_names_in(" ".join(VIEWS) if CATALOG_WORDS.search(sql) else sql)
            return self.db.sql(sql, params=list(parameters) or None).to_arrow_table()

    def batches(self, sql: str, *parameters: object) -> pa.RecordBatchReader:
        """`query`, for results that may not fit in memory. No other query may run until it is read."""
        with self._naming_damage():
            self._define_names_in(sql)
            return self.db.sql(sql, params=list(parameters) or None).to_arrow_reader()

    def recall(self, sql: str, *parameters: object) -> pa.Table:
        """`query`, remembered. A version never changes, and stages plan with many of the same questions."""
        return self.memo((sql, repr(parameters)), lambda: self.query(sql, *parameters))

    def memo(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._memos:
            outer, self._read = self._read, set()
            try:
                self._memos[key] = make(), self._read
            finally:
                self._read = outer
        value: T = self._memos[key][0]
        self._read |= self._memos[key][1]
        return value

    def inherit(self, older: "Snapshot", kinds: set[str]) -> None:
        """Take over what it remembers of the tables that commits of these kinds, if all are stages, left alone."""
        files, before = set(self._files), set(older._files)
        if kinds <= {file.maker for file in files}:
            touched = (files ^ before) | {file for file in files if file.maker in ("", *kinds)}
            changed = {"commits", *(file.table for file in touched)}
            self._memos = {key: memo for key, memo in older._memos.items() if changed.isdisjoint(memo[1])}

    def rows(self, sql: str, *parameters: object) -> list[Row]:
        rows: list[Row] = self.recall(sql, *parameters).to_pylist()
        return rows

    def keyed(self, sql: str, *parameters: object) -> dict[Any, Row]:
        """Rows by their first column."""
        return {next(iter(row.values())): row for row in self.rows(sql, *parameters)}

    def column(self, sql: str, *parameters: object) -> list[Any]:
        values: list[Any] = self.recall(sql, *parameters).column(0).to_pylist()
        return values

    def mapping(self, sql: str, *parameters: object) -> dict[Any, Any]:
        """The second column by the first."""
        keys, values = self.recall(sql, *parameters).columns
        return dict(zip(keys.to_pylist(), values.to_pylist(), strict=True))

    @cached_property
    def db(self) -> Engine:
        """It is valid for as long as the snapshot is held."""
        return connect(self.root / "tables", self, self._defined)

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        """Damage shows as almost any error, often without the file's name, so the hashes decide."""
        try:
            yield
        except (duckdb.Error, OSError, ValueError) as error:
            read = {"tombstones", *(name for schema, name in self._defined if schema)}
            for file in [] if isinstance(error, MISTAKES) else self._files:
                if file.table in read and (
                    problem := problem_of(path := self.root / "tables" / file.name, file.sha256)
                ):
                    raise damaged(path, problem) from error
            raise

    def _define_names_in(self, sql: str) -> None:
        for schema, name in _relations_in(sql):
            self._read |= {name} if schema else _tables_behind(name)
            if (schema, name) in self._defined:
                continue
            self._defined.add((schema, name))
            if schema:
                body = self._live(name) if schema == "stored" else self._all(name)
            else:
                body = VIEWS[name].sql
                self._define_names_in(body)
            if name == "commits":
                self._load_commits()
            self.db.execute(f"CREATE VIEW {schema or 'main'}.{name} AS {body}")

    def _scan(self, table: str) -> str:
        paths = [literal(self.root / "tables" / file.name) for file in self._files if file.table == table]
        if not paths:
            nulls = ", ".join(f'NULL::{sql_type(field.type)} AS "{field.name}"' for field in TABLES[table].on_disk)
            return f"(SELECT {nulls} WHERE false)"
        return f"(FROM read_parquet([{', '.join(paths)}], hive_partitioning = false) WHERE _from <= {self.version})"

    def _live(self, table: str) -> str:
        if not {table, "tombstones"} <= {file.table for file in self._files}:
            return f"SELECT * EXCLUDE (_key, _from) FROM {self._scan(table)}"
        return f"""
            SELECT r.* EXCLUDE (_key, _from) FROM {self._scan(table)} r
            LEFT JOIN (SELECT _key, max(_from) AS _to FROM {self._scan("tombstones")} GROUP BY _key) t USING (_key)
            WHERE t._to IS NULL OR t._to <= r._from"""

    def _all(self, table: str) -> str:
        return f"""
            SELECT r.*, t._from AS _to FROM {self._scan(table)} r
            ASOF LEFT JOIN {self._scan("tombstones")} t ON r._key = t._key AND r._from < t._from"""

    def _load_commits(self) -> None:
        schema = pa.schema([("version", INT), ("time", TEXT), ("kind", TEXT), ("message", TEXT)])
        with catalog.transaction(self.root) as book:
            rows = [dict(zip(schema.names, row, strict=True)) for row in book.commits(self.version)]
        self.db.register("commit_log", pa.Table.from_pylist(rows, schema))
