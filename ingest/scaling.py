"""What a person says of lengths and control points, checked and turned into rows of `statements`."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from panorai_graph.errors import InputError, some, suggest
from panorai_graph.formats.controls import Pick, read_controls, read_picks
from panorai_graph.formats.hashes import content_hash
from panorai_graph.formats.units import metres_in
from panorai_graph.geometry.placing import UP
from panorai_graph.geometry.poses import mean_up
from panorai_graph.geometry.sphere import unit
from panorai_graph.geometry.types import Floats
from panorai_graph.ingest.ranging import Ranger
from panorai_graph.store.commit import Commit
from panorai_graph.store.schema import SUPPLIED
from panorai_graph.store.snapshot import Row, Snapshot
from panorai_graph.store.tables import TABLES

LENGTHS = (1e-3, 1e6)  # metres
UPRIGHT = np.cos(np.radians(25))


@dataclass(frozen=True)
class Request:
    """The options of `Site.scale`."""

    distance: float | None
    between: Sequence[str] | None
    height: float | None
    control: Path | None
    units: str
    frame: str | None
    forget: bool

    def __post_init__(self) -> None:
        said = [self.distance is not None, self.height is not None, self.control is not None, self.forget]
        if sum(said) != 1 or (self.distance is None) != (self.between is None):
            raise InputError("Give one of --distance with --between, --height, --control and --forget.")
        if self.between is not None and (isinstance(self.between, str) or len(self.between) != 2):
            raise InputError("--between takes two points, each VIEW, VIEW@X,Y or VIEW@X,Y+VIEW@X,Y.")
        metres = metres_in(self.units)
        for given in (self.distance, self.height):
            if given is not None and not LENGTHS[0] <= given * metres <= LENGTHS[1]:
                raise InputError(f"{given:g} {self.units} is no usable length. Give one from 1 mm to 1000 km.")


def record(commit: Commit, request: Request) -> tuple[list[Row], set[str]]:
    """The site's statements once this commit is in, and the ids of those just made."""
    said, old = _Reader(commit.before, request), commit.before.keyed("FROM stored.statements")
    homes = {name: said.home(row) for name, row in old.items()}
    rows: list[Row] = []
    if request.forget:
        dropped = {name for name in old if request.frame in (None, homes[name])}
        if not dropped:
            raise InputError(f"Nothing was said of {request.frame or 'any frame'} with `scale`, so nothing is undone.")
        commit.message = f"forgot {len(dropped)} statements"
    else:
        rows = said.controls(request.control) if request.control else [said.length()]
        commit.message = f"control points of {request.control.name}" if request.control else _told(rows[0])
        # Enough points to tie a frame replace its earlier ones; fewer add to them.
        named = {(said.home(row), row["name"]) for row in rows if row["kind"] == "control"}
        tied = {frame for frame, count in Counter(frame for frame, _ in named).items() if count >= 3}
        points = {name for name, row in old.items() if row["kind"] == "control"}
        dropped = {name for name in points if homes[name] in tied or (homes[name], old[name]["name"]) in named}
    newest = max((row["stated_in"] for row in old.values()), default=0)
    new = {row["id"]: row | {"stated_in": newest} for row in rows}
    if dropped - new.keys() or any(old.get(name) != row for name, row in new.items()):
        new = {name: row | {"stated_in": commit.version} for name, row in new.items()}
    commit.delete("statements", dropped - new.keys())
    commit.put("statements", list(new.values()))
    return list(({name: row for name, row in old.items() if name not in dropped} | new).values()), set(new)


def _told(row: Row) -> str:
    return f"{row['kind']} of {row['length']:g} m: {row['name']}"


def _statement(kind: str, name: str, sights: list[Row], **values: float) -> Row:
    picked = sorted(json.dumps([sight["view"], sight["u"], sight["v"]]) for sight in sights)
    key = content_hash([kind, name if kind == "control" else "", picked], 20)
    blank = dict.fromkeys(TABLES["statements"].arrow.names)
    return blank | {"id": key, "kind": kind, "name": name, "sights": sights, **values}


def _sight(point: int, view: str, pixel: tuple[float, float] | None = None) -> Row:
    u, v = pixel or (None, None)
    return {"point": point, "view": view, "u": u, "v": v, "reach": None, "gauge": None}


class _Reader:
    """Finds the views that a request names, and measures what only depth and tracks can tell."""

    def __init__(self, snapshot: Snapshot, request: Request) -> None:
        self._request, self._ranger, self._metres = request, Ranger(snapshot), metres_in(request.units)
        self._frame_of = {view: row["frame"] for view, row in self._ranger.posed.items()}
        self._frames = sorted(set(self._frame_of.values()))
        if not self._frames and not request.forget:
            raise InputError("No view has a usable pose yet. `run` the site first.")
        if request.frame not in (None, *self._frames):
            raise InputError(f"{request.frame!r} is not a frame. {suggest(str(request.frame), self._frames)}")

    def home(self, statement: Row) -> str | None:
        return next((self._frame_of[s["view"]] for s in statement["sights"] if s["view"] in self._frame_of), None)

    def length(self) -> Row:
        request = self._request
        if request.height is not None:
            return self._height(request.height * self._metres)
        assert request.between and request.distance
        ends = [self._located(read_picks(text), point) for point, text in enumerate(request.between)]
        frames = {frame for end in ends for frame in end} | ({request.frame} if request.frame else set())
        if len(frames) > 1:
            raise InputError(f"A distance must lie in one frame, and this names {some(sorted(frames))}. See `views`.")
        sights = [sight for end in ends for own in end.values() for sight in own]
        return _statement("distance", " to ".join(request.between), sights, length=request.distance * self._metres)

    def controls(self, path: Path) -> list[Row]:
        """One for each point in each frame that sees it."""
        rows = [
            _statement("control", point.name, sights, **dict(zip("xyz", point.place * self._metres, strict=True)))
            for point in read_controls(path)
            for frame, sights in self._located(point.picks, 0).items()
            if self._request.frame in (None, frame)
        ]
        if not rows:
            raise InputError(f"{path} names no view of {self._request.frame}. Leave out --frame.")
        return rows

    def _height(self, metres: float) -> Row:
        if not self._request.frame and len(self._frames) > 1:
            raise InputError(f"The site has the frames {some(self._frames)}. Say whose height it is with --frame.")
        frame = self._request.frame or self._frames[0]
        views = self._ranger.views_of(frame)
        if frame == SUPPLIED and unit(mean_up(self._ranger.poses(views).world_from_cam)) @ UP < UPRIGHT:
            raise InputError("--height needs z to be up, and in the supplied poses it is not. Use --distance.")
        if (drop := self._ranger.height(frame, UP)) is None:
            raise InputError(
                f"No floor is evident at one height below the cameras of {frame}. "
                "`run` the site as far as depth, or use --distance."
            )
        sight = _sight(0, views[0]) | self._ranger.gauged(views[0], drop)
        return _statement("height", "camera above floor", [sight], length=metres)

    def _located(self, picks: list[Pick], point: int) -> dict[str, list[Row]]:
        """One point's sights, by frame."""
        groups: dict[str, dict[str, Pick]] = defaultdict(dict)
        for pick in picks:
            view = self._ranger.view_named(pick.view, f"{pick.origin}: ")
            if groups[self._frame_of[view]].setdefault(view, pick).pixel != pick.pixel:
                raise InputError(f"{pick.origin}: the point is picked twice in {view}. Keep one.")
        return {frame: self._sights(own, point) for frame, own in groups.items()}

    def _sights(self, picks: dict[str, Pick], point: int) -> list[Row]:
        if len(centres := [view for view, pick in picks.items() if not pick.pixel]) > 1:
            raise InputError(
                f"{picks[centres[1]].origin}: one point cannot be the centre of both {centres[0]} and {centres[1]}. "
                "Give its pixels in the columns u and v."
            )
        sights = []
        for view, pick in sorted(picks.items()):
            sights.append(_sight(point, view, pick.pixel))
            bearing = self._bearing(view, pick) if pick.pixel else None
            if bearing is not None and len(picks) == 1:
                if (span := self._ranger.range_at(view, bearing)) is None:
                    raise InputError(
                        f"{pick.origin}: {view} has no sure range at that pixel, which is on an edge or has neither "
                        "depth nor tracks. Pick the point in a second view too."
                    )
                sights[-1] |= self._ranger.gauged(view, span)
        return sights

    def _bearing(self, view: str, pick: Pick) -> Floats:
        camera, pixel = self._ranger.shots[view].camera, np.array(pick.pixel)
        if (pixel >= 0).all() and (pixel <= (camera.width, camera.height)).all() and pixel.max() > 1:
            bearing = camera.bearings(pixel)
            if camera.pixels(bearing[None])[1].all():
                return bearing
        raise InputError(
            f"{pick.origin}: {pixel[0]:g},{pixel[1]:g} is not in the picture of {view}. "
            f"Give x and y in its {camera.width}×{camera.height} pixels."
        )
