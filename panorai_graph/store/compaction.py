"""`compact`: fewer and smaller table files, between two sweeps."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from panorai_graph.errors import InputError, SiteError
from panorai_graph.geometry.types import Ints
from panorai_graph.store import catalog
from panorai_graph.store.blobs import problem_of
from panorai_graph.store.catalog import File
from panorai_graph.store.files import LARGE_BYTES, read_file, replace_files
from panorai_graph.store.history import spent_rows
from panorai_graph.store.schema import INT, TEXT
from panorai_graph.store.snapshot import Snapshot
from panorai_graph.store.sweeping import ITEMS, sweep
from panorai_graph.store.tables import TABLES

REPORT = pa.schema({"item": TEXT, "files": INT, "bytes": INT})

log = logging.getLogger(__name__)


def compact(root: Path, drop_before: int | None = None) -> pa.Table:
    """Rows of (item, files, bytes) freed. Those of `tables` are net of the files that took their place."""
    with catalog.transaction(root) as book:
        head, files = book.head(), book.files()
    if drop_before is not None and not 0 <= drop_before <= head:
        raise InputError(f"{root} has no version {drop_before}; the newest is {head}. `history` lists them.")
    _refuse_damage(root, files)
    freed: Counter[tuple[str, str]] = Counter()
    sweep(root, freed)  # first, as a full disk has no room for merging
    written = _rewrite(root, drop_before or 0, set(files))
    freed.subtract({("tables", "files"): len(written), ("tables", "bytes"): sum(file.bytes for file in written)})
    if not sweep(root, freed):
        log.warning("The site is in use, so files that others may need were left. Compact again when it is idle.")
    rows = [{"item": item, "files": freed[item, "files"], "bytes": freed[item, "bytes"]} for item in ITEMS]
    return pa.Table.from_pylist(rows, REPORT)


def _refuse_damage(root: Path, files: list[File]) -> None:
    """A damaged file hides which blobs are in use, and merging it would give the damage a good hash."""
    for file in files:
        if problem := problem_of(root / "tables" / file.name, file.sha256):
            with catalog.transaction(root) as book:
                if file in book.files():  # or else another `compact` has just merged it
                    raise SiteError(f"{root / 'tables' / file.name} is {problem}. `verify` says what to do first.")


def _rewrite(root: Path, oldest: int, checked: set[File]) -> list[File]:
    """One commit, or none. Returns the new files."""
    folder = root / "tables"
    with catalog.transaction(root, write=True) as book:
        before, dropping = book.files(), oldest > book.oldest()
        _refuse_damage(root, [file for file in before if file not in checked])
        by_table, snapshot = defaultdict(list), Snapshot(root, oldest, before)
        for file in before:
            if file.table in TABLES:  # a later release may have added tables
                by_table[file.table].append(file)
        # All before any file is retired, as the tombstones are among them.
        spent = {n: r for files in by_table.values() if dropping for n, r in spent_rows(snapshot, files).items()}
        for group in (group for files in by_table.values() for group in _groups(files)):
            if len(group) > 1 or group[0].name in spent:
                parts = (_without(read_file(folder, file), spent.get(file.name)) for file in group)
                replace_files(folder, book, group, pa.concat_tables(parts))
        after = book.files()
        if dropping:
            book.drop_before(oldest)
        if dropping or after != before:  # a new version tells those who keep a snapshot to take another
            message = f"{len(before)} table files to {len(after)}" + f", versions before {oldest} dropped" * dropping
            book.add_commit(book.head() + 1, "compact", message)
    return list(set(after) - set(before))


def _groups(files: list[File]) -> Iterator[list[File]]:
    """Each large file alone, and each maker's small ones together, up to a size that memory holds with ease."""
    groups: dict[str, list[File]] = defaultdict(list)
    sizes: Counter[str] = Counter()
    for file in files:
        if file.bytes >= LARGE_BYTES:
            yield [file]
            continue
        groups[file.maker].append(file)
        sizes[file.maker] += file.bytes
        if sizes[file.maker] >= 4 * LARGE_BYTES:
            del sizes[file.maker]
            yield groups.pop(file.maker)
    yield from groups.values()


def _without(rows: pa.Table, numbers: Ints | None) -> pa.Table:
    if numbers is None:
        return rows
    kept = np.ones(len(rows), bool)
    kept[numbers] = False
    return rows.filter(kept)
