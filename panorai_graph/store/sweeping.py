"""Removing the files that nothing needs. No step changes what any version holds, so it may be killed anywhere."""

import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path

from panorai_graph.store import catalog, files
from panorai_graph.store.blobs import problem_of
from panorai_graph.store.catalog import Catalog
from panorai_graph.store.commit import STAGING
from panorai_graph.store.presence import present
from panorai_graph.store.tables import TABLES

ITEMS = ["tables", "blobs", "staging", "checkpoints"]
ABANDONED_S = 30 * 86400  # until then, a stopped training can go on from its checkpoint


def sweep(root: Path, freed: Counter[tuple[str, str]]) -> bool:
    """Counts (item, "files") and (item, "bytes") into `freed`. Returns whether nobody else was using the site."""
    # Table files and blobs enter a site only under the write lock, so none of those seen here is on its way in.
    with catalog.transaction(root, write=True) as book:
        with present(root, alone=True) as alone:
            doomed = {"staging": list(root.glob(f"{STAGING}*")), "checkpoints": _abandoned(root)} if alone else {}
        # Whoever comes from now on sees no retired file.
        book.forget_retired(time.time() - (0 if alone else files.GRACE_S))
        listed = {file.name for file in book.files() + book.retired()}
        doomed["tables"] = [path for path in root.glob("tables/*.parquet") if path.name not in listed]
        if all(file.table in TABLES for file in book.files()):  # a later release's table may name blobs
            named = _named_blobs(root, book)
            doomed["blobs"] = [path for path in root.glob("blobs/??/*") if path.name not in named]
        for item, paths in doomed.items():
            for path in paths:
                sizes = [file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file()]
                freed.update({(item, "files"): len(sizes), (item, "bytes"): sum(sizes)})
                (shutil.rmtree if path.is_dir() else Path.unlink)(path)
    return alone


def _abandoned(root: Path) -> list[Path]:
    """Old checkpoints and every training's scratch files, moved to where no training that starts now can find them."""
    found = [path for path in root.glob("checkpoints/**/*") if path.is_file()]
    stale = [p for p in found if p.suffix != ".safetensors" or time.time() - p.stat().st_mtime > ABANDONED_S]
    if not stale:
        return []
    aside = Path(tempfile.mkdtemp(prefix=STAGING, dir=root))
    for number, path in enumerate(stale):
        path.rename(aside / str(number))
    return [aside]


def _named_blobs(root: Path, book: Catalog) -> set[str]:
    """Retired files count too, since a reader that has one may ask for its blobs."""
    folder, named = root / "tables", set()
    retired = [file for file in book.retired() if not problem_of(folder / file.name, file.sha256)]
    for file in book.files() + retired:
        if file.table in TABLES and (columns := TABLES[file.table].blobs):
            named |= {name for column in files.read_file(folder, file, columns) for name in column.to_pylist()}
    return named
