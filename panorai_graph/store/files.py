"""Writing Parquet files, and merging small ones."""

import hashlib
import time
import uuid
from collections import defaultdict
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from panorai_graph.store.blobs import problem_of, sync_folder, write_durably
from panorai_graph.store.catalog import Catalog, File

FILES_A_TIER = 32
LARGE_BYTES = 8 << 20  # opening a file costs little beside reading this much, so it is merged no further
GRACE_S = 3600  # a query that began before a merge may still open the merged files


def write_file(folder: Path, table: str, maker: str, rows: pa.Table, first_version: int, tier: int = 0) -> File:
    sink = pa.BufferOutputStream()
    # Measured numbers do not repeat, and a dictionary of them takes most of a commit's time.
    plain = [field.name for field in rows.schema if pa.types.is_floating(field.type)]
    coded = [
        name + ".list.element" * pa.types.is_list(rows[name].type) for name in rows.column_names if name not in plain
    ]
    pq.write_table(rows, sink, compression="snappy", use_dictionary=coded, row_group_size=1 << 17)
    data = memoryview(sink.getvalue())
    name = "-".join(filter(None, [table, f"{first_version:06}", uuid.uuid4().hex[:12], maker])) + ".parquet"
    write_durably(folder / name, data)
    return File(name, table, first_version, tier, len(data), hashlib.sha256(data).hexdigest())


def read_file(folder: Path, file: File, columns: list[str] | None = None) -> pa.Table:
    with pq.ParquetFile(folder / file.name) as parquet:
        return parquet.read(columns)


def replace_files(folder: Path, book: Catalog, files: list[File], rows: pa.Table) -> None:
    """They are of one table and one maker, oldest first."""
    first, tier = files[0], max(file.tier for file in files) + 1
    if len(rows):
        book.add_file(write_file(folder, first.table, first.maker, rows, first.first_version, tier))
        sync_folder(folder)
    book.retire(files)


def merge_tiers(folder: Path, book: Catalog) -> None:
    """Merge each full tier of a table into one file of the next. Every row stays, and so does every version."""
    tiers = defaultdict(list)
    for file in book.files():
        if file.bytes < LARGE_BYTES:
            tiers[file.table, file.maker, file.tier].append(file)
    for files in tiers.values():
        if len(files) >= FILES_A_TIER:
            # Merging a damaged file would give the damage a good hash.
            sound = [file for file in files if not problem_of(folder / file.name, file.sha256)]
            if len(sound) >= FILES_A_TIER:
                replace_files(folder, book, sound, pa.concat_tables(read_file(folder, file) for file in sound))
    for name in book.forget_retired(time.time() - GRACE_S):
        (folder / name).unlink(missing_ok=True)
