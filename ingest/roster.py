"""Naming new views, and finding the view that a side file means."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from pathlib import PurePosixPath

from panorai_graph.errors import InputError, some
from panorai_graph.formats.photos import SUFFIXES
from panorai_graph.store.snapshot import Row


def plain(name: str) -> str:
    """A name as side files compare it: composed accents, forward slashes, no photo extension."""
    path = PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/"))
    return str(path.with_suffix("") if path.suffix.lower() in SUFFIXES else path)


class Roster:
    """The site's views as this ingest changes them."""

    def __init__(self, views: list[Row], survey: str, *, any_survey: bool) -> None:
        self.views = {view["name"]: view for view in views}
        self.touched: dict[str, Row] = {}
        self._survey, self._any_survey = survey, any_survey
        self._by_photo = {view["photo"]: view for view in views}
        self._by_alias: dict[str, dict[str, int]] = defaultdict(dict)
        self.own: set[str] = set()  # the views that this ingest brings
        for view in views:
            self._index(view)

    def add_photo(self, photo: Row, *, restate_camera: bool) -> Row:
        """The photo's view: the one that has its content, one that waits for it, or a new one."""
        view = self._by_photo.get(photo["photo"])
        if view is None:
            view = self._waiting_for(photo) or self._new(photo["source"], photo["path"])
            view.update(photo)
            self._by_photo[photo["photo"]] = view
        elif restate_camera:
            view["camera"] = photo["camera"]
        self.own.add(view["name"])
        self._index(view | photo)
        return self.touch(view)

    def add_bare(self, name: str, camera: str) -> Row:
        """A view without a photo."""
        view = self._new(self._survey, name) | {"camera": camera}
        self.views[view["name"]] = view
        self.own.add(view["name"])
        self._index(view)
        return self.touch(view)

    def touch(self, view: Row) -> Row:
        self.touched[view["name"]] = view
        return view

    def find(self, name: str, origin: object) -> Row | None:
        """The view meant by a name in a side file: first among this ingest's, then the survey's, then the site's."""
        parts = plain(name).split("/")
        # A table may spell out more of the path than the view's name does.
        tails = ("/".join(parts[start:]) for start in range(len(parts)))
        ranks = {}
        for cut, tail in enumerate(tails):
            for found, closeness in self._by_alias.get(tail, {}).items():
                elsewhere = self.views[found]["survey"] != self._survey
                usable = found in self.own or self._any_survey or not elsewhere
                if usable and found not in ranks and (not cut or self.views[found]["photo"]):
                    ranks[found] = (found not in self.own, elsewhere, cut, found != name, closeness)
        best = [found for found, rank in ranks.items() if rank == min(ranks.values())]
        if len(best) > 1:
            raise InputError(f"{origin}: {name!r} could mean {some(best)}. Use the view's whole name.")
        return self.views[best[0]] if best else None

    def pair(self, names: Iterable[str], origin: object) -> dict[str, Row]:
        """The view of each name that has one."""
        paired: dict[str, Row] = {}
        claimed: dict[str, str] = {}
        for name in names:
            if view := self.find(name, origin):
                if (other := claimed.setdefault(view["name"], name)) != name:
                    raise InputError(f"{origin}: both {other!r} and {name!r} mean the view {view['name']}. Keep one.")
                paired[name] = view
        return paired

    def _waiting_for(self, photo: Row) -> Row | None:
        views = (self.views[name] for name in self._by_alias.get(plain(photo["path"]), {}))
        return next((view for view in views if not view["photo"] and view["survey"] == self._survey), None)

    def _new(self, source: str, path: str) -> Row:
        path = unicodedata.normalize("NFC", path)
        options = (f"{source}-{n}/{path}" if n > 1 else f"{source}/{path}" if n else path for n in count())
        name = next(option for option in options if option not in self.views)
        self.views[name] = {"name": name, "survey": self._survey, "source": source, "path": path, "photo": None}
        return self.views[name]

    def _index(self, view: Row) -> None:
        aliases = [view["name"], f"{view['source']}/{view['path']}", view["path"], PurePosixPath(view["path"]).name]
        for closeness, alias in enumerate(aliases):
            self._by_alias[plain(alias)].setdefault(view["name"], closeness)
