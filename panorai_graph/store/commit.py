"""One atomic change to a site."""

import uuid
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from panorai_graph.store.blobs import Blob, Blobs, sync_folder, write_durably
from panorai_graph.store.catalog import GIVEN, Catalog
from panorai_graph.store.files import merge_tiers, write_file
from panorai_graph.store.schema import INT, TEXT
from panorai_graph.store.snapshot import Row, Snapshot
from panorai_graph.store.tables import TABLES

STAGING = "staging-"


class Staging:
    """Blobs on their way into a site. They are written before the lock is taken, and vanish if nothing commits."""

    def __init__(self, folder: Path, blobs: Blobs) -> None:
        self._folder, self._blobs = folder, blobs

    def add(self, blob: Blob) -> str:
        path = self._folder / blob.name
        with suppress(OSError):  # a link takes no room, and keeps the site's copy though `compact` may remove that
            path.hardlink_to(self._blobs.place(blob.name))
        if not path.exists() or path.read_bytes() != blob.data:  # so adding a blob again mends it
            write_durably(part := self._folder / uuid.uuid4().hex, blob.data)
            part.replace(path)
        return blob.name

    def path(self, name: str) -> Path:
        """Of a blob that is on its way, or in the site."""
        return self._folder / name if (self._folder / name).exists() else self._blobs.path(name)

    def publish(self) -> None:
        folders = set()
        for path in list(self._folder.iterdir()):
            place = self._blobs.place(path.name)
            if place.exists() and place.samefile(path):
                continue
            place.parent.mkdir(parents=True, exist_ok=True)
            path.replace(place)
            folders |= {place.parent, self._blobs.folder}
        for folder in folders:
            sync_folder(folder)


class Commit:
    """Rows to add and end. `before` is the newest version, and stays so while the commit is open."""

    def __init__(self, before: Snapshot) -> None:
        self.before, self.version = before, before.version + 1
        self.message = ""
        self._rows: dict[tuple[str, str], list[pa.Table]] = defaultdict(list)  # by table and maker
        self._ended: list[str] = []

    @property
    def changed(self) -> bool:
        return bool(self._rows or self._ended)

    def put(self, table: str, rows: list[Row]) -> int:
        """Add or replace entities by their key, skipping those that are there already. Returns how many changed."""
        if not rows:
            return 0
        key, schema = TABLES[table].key, TABLES[table].arrow
        assert key is not None
        live = self.before.rows(f'FROM stored.{table} WHERE "{key}" IN (SELECT unnest(?))', [row[key] for row in rows])
        same = {row[key]: row for row in live if not row.get("stage_run")}
        changed = [row for row in pa.Table.from_pylist(rows, schema).to_pylist() if same.get(row[key]) != row]
        self.delete(table, [row[key] for row in changed if row[key] in same])
        keys = pa.array([f"{table}/{row[key]}" for row in changed], TEXT)
        self._add(table, GIVEN, pa.Table.from_pylist(changed, schema), keys)
        return len(changed)

    def delete(self, table: str, keys: Iterable[str]) -> None:
        self._ended += [f"{table}/{key}" for key in keys]

    def add(self, table: str, rows: pa.Table, run: str | None = None) -> None:
        """Add rows that end with their stage run or, without one, never. Columns left out are NULL."""
        given = {"stage_run": run, "version": self.version}
        columns = [
            rows[field.name]
            if field.name in rows.column_names
            else pa.repeat(pa.scalar(given.get(field.name), field.type), len(rows))
            for field in TABLES[table].arrow
        ]
        # Every stage writes `stage_runs`, which would stay in dozens of files if they were kept apart.
        maker = "" if table == "stage_runs" else run.partition(":")[0] if run else GIVEN
        keys = pa.repeat(pa.scalar(run, TEXT), len(rows))
        self._add(table, maker, pa.table(columns, schema=TABLES[table].arrow), keys)

    def end_run(self, run: str) -> None:
        """End the earlier rows of a stage run, in every table."""
        self._ended.append(run)

    def write(self, book: Catalog, kind: str, staging: Staging | None, *, even_if_empty: bool = False) -> None:
        """Files reach the disk first; the catalog's own commit then makes them all visible at once."""
        if staging:
            staging.publish()  # though no row may change, a blob may have been mended
        if not self.changed and not even_if_empty:
            return
        if self._ended:
            ends = {"_key": pa.array(self._ended, TEXT), "_from": pa.array([self.version] * len(self._ended), INT)}
            self._rows["tombstones", ""].append(pa.table(ends))
        folder = self.before.root / "tables"
        folder.mkdir(exist_ok=True)
        for (table, maker), parts in self._rows.items():
            book.add_file(write_file(folder, table, maker, pa.concat_tables(parts), self.version))
        sync_folder(folder)
        book.add_commit(self.version, kind, self.message)
        merge_tiers(folder, book)

    def _add(self, table: str, maker: str, rows: pa.Table, keys: pa.Array) -> None:
        if len(rows):
            since = pa.repeat(pa.scalar(self.version, INT), len(rows))
            self._rows[table, maker].append(rows.append_column("_key", keys).append_column("_from", since))
