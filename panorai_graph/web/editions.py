"""One version of the site as all requests share it, with what has been worked out from it."""

import threading
from collections.abc import Callable, Hashable
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from panorai_graph.errors import InputError
from panorai_graph.geometry.types import Array
from panorai_graph.queries.pages.backdrop import cloud_of
from panorai_graph.queries.pages.inventory import Inventory
from panorai_graph.queries.pages.sheets import Sheet, sheets_of
from panorai_graph.site import Site
from panorai_graph.store.snapshot import Row, Snapshot
from panorai_graph.store.store import Store

T = TypeVar("T")
UNTOUCHED = "views", "surveys", "frames", "shots", "_clouds"  # by a review, and so handed on to its version
CROPS = 12  # of each verdict


class Shared(Snapshot):
    """A DuckDB connection serves one thread at a time."""

    def __init__(self, root: Path, version: int) -> None:
        super().__init__(root, version)
        self._turn = threading.RLock()

    def query(self, sql: str, *parameters: object) -> pa.Table:
        with self._turn:
            return super().query(sql, *parameters)


class Edition(Inventory):
    def __init__(self, site: Site) -> None:
        super().__init__(Shared(site.path, site.version))
        self.site = site
        self._kept: dict[Hashable, Any] = {}
        self._clouds: dict[Hashable, tuple[Array, float]] = {}
        self._turns: dict[Hashable, threading.Lock] = {}

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """Requests that come while it is being made wait for it."""
        with self._turns.setdefault(key, threading.Lock()):
            if key not in self._kept:
                self._kept[key] = make()
        made: T = self._kept[key]
        return made

    @property
    def sheets(self) -> list[Sheet]:
        return self.once("sheets", lambda: sheets_of(self))

    def sheet(self, number: int) -> Sheet:
        if not 0 <= number < len(self.sheets):
            raise InputError(f"There is no plan sheet {number}. Choose one on the plan page.")
        return self.sheets[number]

    def cloud(self, sheet: Sheet) -> tuple[Array, float]:
        with self._turns.setdefault(key := (*sheet.frames, sheet.box, sheet.heights), threading.Lock()):
            if key not in self._clouds:
                self._clouds[key] = cloud_of(self, sheet)
        return self._clouds[key]

    def shown_in(self, name: str) -> list[Row]:
        """The views on an object's page."""
        return self.once(("evidence", name), lambda: self.evidence([name], most=CROPS).get(name, []))


class Editions:
    """The last two that were asked for."""

    def __init__(self, site: Site) -> None:
        self._site, self._store, self._turn = site, Store(site.path), threading.Lock()
        self._last: Edition | None = None
        # The newest version is part of the key, since a later commit may merge and then delete an older one's files.
        self._kept = lru_cache(maxsize=2)(lambda version, _newest: self._open(version))

    def get(self, version: int | None) -> Edition:
        with self._turn:
            return self._kept(self._site.version if version is None else version, self._store.head())

    def _open(self, version: int) -> Edition:
        last, self._last = self._last, Edition(self._site.at(version))
        if last and self._store.kinds_between(last.site.version, version) == {"review"}:
            vars(self._last).update({name: vars(last)[name] for name in UNTOUCHED if name in vars(last)})
        return self._last
