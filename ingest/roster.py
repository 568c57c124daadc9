"""Naming new views, and finding the view that a side file means."""

import json
import logging
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import count
from pathlib import PurePosixPath
from typing import NamedTuple

from panorai_graph.errors import InputError, some, suggest
from panorai_graph.formats.photos import SUFFIXES
from panorai_graph.store.snapshot import Row

log = logging.getLogger(__name__)


def plain(name: str) -> str:
    """A name as side files compare it: composed accents, forward slashes, no photo extension."""
    path = PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/"))
    return str(path.with_suffix("") if path.suffix.lower() in SUFFIXES else path)


def view_named(given: str, names: Collection[str], origin: str = "") -> str:
    """The name that a person means, with or without its extension and folders. `origin` begins any message."""
    wanted = f"/{plain(given)}"
    found = [given] if given in names else sorted(name for name in names if f"/{plain(name)}".endswith(wanted))
    if not found:
        raise InputError(f"{origin}{given!r} is not a view. {suggest(given, names)}")
    if len(found) > 1:
        raise InputError(f"{origin}{given!r} could mean {some(found)}. Use the view's whole name.")
    return found[0]


class Fit(NamedTuple):
    """How well a name fits a view; the least is the best."""

    earlier: bool  # the view is not of this ingest
    cut: int  # leading folders of the name that were ignored
    inexact: bool
    alias: int  # its name, its source and path, its path, or its file's name
    view: str

    @property
    def by_folder(self) -> bool:
        return self.alias == 1


class Roster:
    """The site's views as this ingest changes them."""

    def __init__(self, views: list[Row], survey: str, stations: dict[str, str]) -> None:
        self.views = {view["name"]: view for view in views}
        self.touched: dict[str, Row] = {}
        self.survey, self.stations = survey, stations  # the latter by view
        self._by_photo = {view["photo"]: view for view in views}
        self._by_alias: dict[str, dict[str, int]] = defaultdict(dict)
        self._by_frame: dict[str, dict[str, int]] = defaultdict(dict)  # the same for the frame that it was cut from
        self.own: set[str] = set()  # the views that this ingest brings
        for view in views:
            self._index(view)

    def add_photo(self, photo: Row, *, restate_camera: bool) -> Row | None:
        """The photo's view: the one that has its content, one that waits for it, or a new one.

        A copy of a photo that this ingest has brought already is none. A scan may come without a picture.
        """
        view = self._by_photo.get(photo["photo"]) if photo["photo"] else None
        if view is None:
            view = self.waiting_for(photo) or self._new(photo["source"], photo["path"])
            view.update(photo)
            self._by_photo[photo["photo"]] = view
        elif restate_camera and view["name"] not in self.own:
            view["camera"] = photo["camera"]
        self._index(view | photo)
        if view["name"] in self.own:
            return None
        self.own.add(view["name"])
        return self.touch(view)

    def has_photos(self) -> bool:
        return any(view["photo"] and view["survey"] == self.survey for view in self.views.values())

    def add_bare(self, name: str, camera: str) -> Row:
        """A view without a photo."""
        view = self._new(self.survey, name)
        view["camera"] = camera
        self.own.add(view["name"])
        self._index(view)
        return self.touch(view)

    def touch(self, view: Row) -> Row:
        self.touched[view["name"]] = view
        return view

    def paired(self, names: Collection[str], origin: object, *, whole: bool = False) -> dict[str, Row]:
        """Side data may cover more views than are ingested so far, but covering none of them is a mistake."""
        paired = self.pair(names, origin, whole=whole)
        strays = [name for name in names if name not in paired]
        if strays and not paired:
            own = [name for name, view in self.views.items() if view["survey"] == self.survey]
            hint = suggest(strays[0], own) if own else "Give the photos, or --poses, too."
            hint += " For another survey, add --survey." if len(own) < len(self.views) else ""
            raise InputError(f"{origin} names no view of survey {self.survey}: {some(strays)}. {hint}")
        if strays:
            log.warning("%s: left out, as survey %s has no such view: %s.", origin, self.survey, some(strays))
        return paired

    def pair(self, names: Iterable[str], origin: object, *, whole: bool = False) -> dict[str, Row]:
        """The view that each name in a side file means: one of this ingest's, or else one of the survey's.

        With `whole`, a name for all of a station's views means the first of them.
        """
        found = {name: best for name in names if (best := self._closest(name, origin, whole))}
        # A table that names this site's folders means other photos by the rows that name other folders.
        if any(fit.by_folder for fit in found.values()):
            found = {name: fit for name, fit in found.items() if fit.by_folder or not fit.cut}
        claimed: dict[str, str] = {}
        for name, fit in sorted(found.items(), key=lambda item: item[1]):
            other = claimed.setdefault(fit.view, name)
            if other != name and found[other].cut == fit.cut:
                raise InputError(
                    f"{origin}: both {other!r} and {name!r} mean the view {fit.view}, by name or as copies of one "
                    "photo. Keep one."
                )
        return {name: self.views[view] for view, name in claimed.items()}

    def _closest(self, name: str, origin: object, whole: bool) -> Fit | None:
        parts, fits = plain(name).split("/"), []
        for cut in range(len(parts)):  # a table may spell out more of the path than the view's name does
            key = "/".join(parts[cut:])
            for view, alias in ((self._by_frame.get(key, {}) if whole else {}) | self._by_alias.get(key, {})).items():
                row = self.views[view]
                # A name for the whole station means its first lens, and never the next when that was withdrawn.
                bereft = whole and self.stations.get(view, view) not in self.views
                if bereft and self._by_alias.get(key, {}).get(view) not in (0, 1):
                    continue
                if (view in self.own or row["survey"] == self.survey) and (row["photo"] or not cut):
                    fits.append(Fit(view not in self.own, cut, view != name, alias, view))
        best = min(fits, default=None)
        if best and len(rivals := [fit.view for fit in fits if fit[:-1] == best[:-1]]) > 1:
            if whole and len(stations := {self.stations.get(view, view) for view in rivals}) == 1:
                return best._replace(view=stations.pop())
            raise InputError(f"{origin}: {name!r} could mean {some(rivals)}. Use the view's whole name.")
        return best

    def waiting_for(self, photo: Row) -> Row | None:
        """The view without a photo that has this one's name, or that of the frame which it was cut from."""
        paths = [photo["path"], *frame_of(photo)]
        views = (self.views[name] for path in paths for name in self._by_alias.get(plain(path), {}))
        return next((view for view in views if not view["photo"] and view["survey"] == self.survey), None)

    def _new(self, source: str, path: str) -> Row:
        path = unicodedata.normalize("NFC", path)
        options = (f"{source}-{n}/{path}" if n > 1 else f"{source}/{path}" if n else path for n in count())
        name = next(option for option in options if option not in self.views)
        self.views[name] = {"name": name, "survey": self.survey, "source": source, "path": path, "photo": None}
        return self.views[name]

    def _index(self, view: Row) -> None:
        aliases = [view["name"], f"{view['source']}/{view['path']}", view["path"], PurePosixPath(view["path"]).name]
        for closeness, alias in enumerate(aliases if view["photo"] else aliases[:3]):
            self._by_alias[plain(alias)].setdefault(view["name"], closeness)
            for frame in frame_of(view | {"path": alias}):
                self._by_frame[plain(frame)].setdefault(view["name"], closeness)


def frame_of(view: Row) -> list[str]:
    """The path of the side-by-side frame that a view was cut from, if it was."""
    frame, cut, lens = view["path"].rpartition("#")
    return [frame] if cut and view.get("camera") and json.loads(view["camera"]).get("lens") == lens else []
