"""Plan sheets: one for each deck of each set of joined frames.

A sheet has its own small coordinates, x right and y down, as browsers draw in single precision and a plant grid
counts in millions.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, pairwise
from operator import itemgetter

import numpy as np
from scipy.spatial import KDTree

from panorai_graph.geometry.decks import decks_of, level_from_world
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.types import Bools, Floats
from panorai_graph.queries.pages.inventory import STANDINGS, Inventory
from panorai_graph.store.snapshot import Row

SIZE = 1000.0  # of a sheet's longer side
LETTER, LINE = 7.0, 17.0  # pixels that a label takes
OUTLINING = 20_000  # tracks that find the edges of a sheet; a site with more has stations enough for that
CEILING = 0.4  # of the way from a deck's cameras up to those of the next, which is about where its floor is


@dataclass(frozen=True)
class Sheet:
    """`box` and `heights` are in site coordinates, turned by `level` if z is not up in those."""

    title: str
    unit: str
    frames: list[str]
    level: Floats  # level_from_site (3, 3)
    box: tuple[float, float, float, float]  # west, south, east and north
    heights: tuple[float, float, float]  # from, the cameras', and to
    views: list[Row]
    objects: list[Row]

    @property
    def turned(self) -> bool:
        return not np.array_equal(self.level, np.eye(3))

    @property
    def scale(self) -> float:
        return SIZE / max(self.box[2] - self.box[0], self.box[3] - self.box[1])

    @property
    def size(self) -> list[float]:
        return [round((self.box[axis + 2] - self.box[axis]) * self.scale, 3) for axis in (0, 1)]

    @property
    def bar(self) -> float:
        """A round length for a scale bar, in site units."""
        most = SIZE / 4 / self.scale
        lengths = np.array([1, 2, 5]) * 10 ** np.floor(np.log10(most))
        return float(lengths[lengths <= most].max(initial=lengths[0]))

    def flat(self, points: Floats) -> Floats:
        """The places (N, 2) on the sheet of site points (N, 3)."""
        places: Floats = (points @ self.level[:2].T - [self.box[0], self.box[3]]) * [self.scale, -self.scale]
        return places.round(3)

    def on_deck(self, points: Floats) -> Bools:
        heights = points @ self.level[2]
        inside: Bools = (heights >= self.heights[0]) & (heights < self.heights[2])
        return inside

    def holds(self, row: Row) -> bool:
        return row["frame"] in self.frames and row["x"] is not None and bool(self.on_deck(_points([row]))[0])

    def placed(self, rows: list[Row]) -> list[tuple[Row, list[float]]]:
        return list(zip(rows, self.flat(_points(rows)).tolist(), strict=True))

    @cached_property
    def pins(self) -> list[tuple[Row, list[float], float]]:
        """Each object, its place, and the most sheet units to a pixel at which its label clears those above it."""
        rows = sorted(self.objects, key=lambda row: STANDINGS.index(row["standing"]))
        if not rows:
            return []
        places = self.flat(_points(rows))
        width = LETTER * (2 + np.percentile([len(row["tag"] or row["id"]) for row in rows], 75))
        spread = places / [width, LINE]
        apart, other = KDTree(spread).query(spread, 12, p=np.inf)
        room = np.where(other < np.arange(len(rows))[:, None], apart, apart[:, -1:]).min(1).clip(max=99)
        return list(zip(rows, places.tolist(), room.round(4).tolist(), strict=True))[::-1]

    def route(self, stops: list[Row]) -> str:
        """The SVG path of the steps that begin or end on this deck."""
        steps = [step for stop in stops if stop["frame"] in self.frames for step in pairwise(stop["route"] or [])]
        ends = np.array(steps).reshape(-1, 3)
        drawn = self.flat(ends).reshape(-1, 4)[self.on_deck(ends).reshape(-1, 2).any(1)]
        return "".join("M{},{}L{},{}".format(*step) for step in drawn.tolist())


def sheets_of(inventory: Inventory) -> list[Sheet]:
    spaces: dict[str, list[str]] = {}
    for name, frame in inventory.frames.items():
        spaces.setdefault(frame["space"], []).append(name)
    return [sheet for space, frames in spaces.items() for sheet in _decks(inventory, frames, space * (len(spaces) > 1))]


def stops_of(plan: list[Row]) -> tuple[list[Row], list[Row]]:
    """A plan's rows as stops, each with its `sights`; and the objects that no stop shows."""
    stops: dict[int, Row] = {}
    for row in plan:
        if row["stop"] is not None:
            sights = stops.setdefault(row["stop"], row | {"sights": []})["sights"]
            sights += [row] if row["object"] else []
    return list(stops.values()), [row for row in plan if row["stop"] is None]


def _decks(inventory: Inventory, frames: list[str], name: str) -> Iterator[Sheet]:
    views = [row for row in inventory.views.values() if row["frame"] in frames and row["status"] == "ok"]
    if not views:
        return
    level = level_from_world(Pose.of(views).world_from_cam)
    located = [row for row in inventory.kept if row["frame"] in frames and row["x"] is not None]
    centres, places = _points(views) @ level.T, _points(located) @ level.T
    decks = decks_of(centres)
    eyes = [float(np.median(centres[decks == deck, 2])) for deck in np.unique(decks)]
    limits = [-np.inf, *(low + CEILING * (high - low) for low, high in pairwise(eyes)), np.inf]
    box = _box(np.vstack([centres, places])[:, :2], tracks_of(inventory, frames, OUTLINING) @ level[:2].T)
    for deck, (eye, (low, high)) in enumerate(zip(eyes, pairwise(limits), strict=True), 1):
        title = " · ".join(filter(None, [name, f"Deck {deck}" * (len(eyes) > 1)])) or "Plan"
        stations = {row["station"]: row for row in compress(views, (low <= centres[:, 2]) & (centres[:, 2] < high))}
        objects = list(compress(located, (low <= places[:, 2]) & (places[:, 2] < high)))
        yield Sheet(
            title, inventory.unit(frames[0]), frames, level, box, (low, eye, high), [*stations.values()], objects
        )


def tracks_of(inventory: Inventory, frames: list[str], most: int) -> Floats:
    sql = "SELECT x, y, z FROM tracks WHERE list_contains(?, frame) AND x NOTNULL LIMIT ?"
    return np.column_stack([column.to_numpy() for column in inventory.snapshot.query(sql, frames, most).columns])


def _points(rows: list[Row]) -> Floats:
    return np.array(list(map(itemgetter(*"xyz"), rows)), float).reshape(-1, 3)


def _box(marks: Floats, tracks: Floats) -> tuple[float, float, float, float]:
    """Around the marks (N, 2), and the bulk of the tracks (M, 2) as far as those are near: they find the walls."""
    reach = float(np.ptp(marks, axis=0).max()) or 1.0
    if len(tracks):
        bulk = np.percentile(tracks, [1, 99], axis=0)
        marks = np.vstack([marks, bulk.clip(marks.min(0) - reach / 2, marks.max(0) + reach / 2)])
    margin = 0.08 * (float(np.sqrt(np.ptp(marks, axis=0).prod())) or reach)
    (west, south), (east, north) = (marks.min(0) - margin).tolist(), (marks.max(0) + margin).tolist()
    return west, south, east, north
