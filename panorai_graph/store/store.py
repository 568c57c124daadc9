"""A site's folder: snapshots to read and commits to write."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from panorai_graph.errors import InputError, SiteError
from panorai_graph.store import catalog
from panorai_graph.store.blobs import Blobs
from panorai_graph.store.commit import STAGING, Commit, Staging
from panorai_graph.store.presence import present
from panorai_graph.store.snapshot import Snapshot


class Store:
    def __init__(self, root: Path, *, create: bool = False) -> None:
        self.root = root.resolve()
        if not (self.root / catalog.NAME).is_file():
            if not create:
                raise SiteError(f"{root} is not a site. Check the path, or start one with `map` or `ingest`.")
            if root.exists() and (root.is_file() or any(catalog.NAME not in path.name for path in root.iterdir())):
                raise SiteError(
                    f"{root} exists and is not a site. Name a new folder; the site comes before the photos."
                )
            self.root.mkdir(parents=True, exist_ok=True)
        if create and not (self.root / "tables").exists():
            catalog.create(self.root)
        self.head()  # refuses another format at once

    def head(self) -> int:
        with catalog.transaction(self.root) as book:
            return book.head()

    def snapshot(self, version: int | None = None) -> Snapshot:
        with present(self.root), catalog.transaction(self.root) as book:
            head = book.head()
            version = head if version is None else version
            if not 0 <= version <= head:
                raise InputError(f"{self.root} has no version {version}; the newest is {head}. `history` lists them.")
            return Snapshot(self.root, version, book.files_at(version))

    def kinds_between(self, after: int, upto: int) -> set[str]:
        with catalog.transaction(self.root) as book:
            return {kind for _, _, kind, _ in book.commits(upto, after)}

    def refreshed(self, snapshot: Snapshot) -> Snapshot:
        """The newest version, with all that this snapshot has loaded and that still holds."""
        if snapshot.version == self.head():
            return snapshot
        newest = self.snapshot()
        newest.inherit(snapshot, self.kinds_between(snapshot.version, newest.version))
        return newest

    @contextmanager
    def staging(self) -> Iterator[Staging]:
        with present(self.root), tempfile.TemporaryDirectory(prefix=STAGING, dir=self.root) as folder:
            yield Staging(Path(folder), Blobs(self.root / "blobs"))

    @contextmanager
    def commit(self, kind: str, staging: Staging | None = None) -> Iterator[Commit]:
        """Hold the write lock, and commit on leaving. An error, or a commit with no change, makes no version."""
        with catalog.transaction(self.root, write=True) as book:
            commit = Commit(Snapshot(self.root, book.head(), book.files()))
            yield commit
            commit.write(book, kind, staging)
