"""The stations of one space, and what each knows to be free. Coordinates are the site's, turned so that z is up."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from panorai_graph.formats.folders import natural
from panorai_graph.geometry.decks import decks_of, level_from_world
from panorai_graph.geometry.groups import nearest_in
from panorai_graph.geometry.poses import Pose, rotation_from_quaternion
from panorai_graph.geometry.sphere import length
from panorai_graph.geometry.types import Array, Bools, Floats, Ints
from panorai_graph.store.snapshot import Row, Snapshot
from panorai_graph.store.tables.planning import BLIND, BODY, FOLD, HEADINGS, PITCHES, RING, RINGS, RISE

ODD = 1.6  # a height this many times over or under the usual one was measured to the deck beneath, or to a table
ASKED = 8  # the most obstacles looked up around a point
WITNESSES = 4  # later stations asked about a point
RANGES = np.append(np.nan, np.exp((np.arange(1, 256) - 128) / FOLD))


@dataclass(frozen=True)
class Ground:
    """`frames` to `sight` have a row for each station, in the order of the walk."""

    level_from_site: Floats
    views: list[str]
    poses: Pose  # of the views
    station_of: Ints  # by view
    frames: list[str]
    decks: Ints
    surveys: Ints  # their numbers
    centres: Floats
    heights: Floats  # the usual one where none was measured; 0 if there is none at all
    stereo: Bools  # whether its depth was computed
    yaws: Floats  # where headings begin
    reach: Array  # from here on, as in the table `walkways`
    barrier: Array
    floor: Array
    typical: Floats
    sight: Array

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.centres)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: view for view, name in enumerate(self.views)}

    @cached_property
    def blind(self) -> Floats:
        """How far out from each station its mount hides the floor."""
        hidden = (self.sight[..., : PITCHES // 2] > 0).argmax(2).max(1) * np.pi / PITCHES
        radii: Floats = np.tan(hidden).clip(0, BLIND) * self.heights
        return radii

    def floor_at(self, stations: Ints, points: Floats) -> Floats:
        """The floor's z under points (..., 2 or 3) that one can walk straight to from their stations; else NaN."""
        offsets, heights = points[..., :2] - self.centres[stations, :2], self.heights[stations]
        headings, rings = self._headings(stations, offsets), length(offsets) / (RING * heights)
        risen = self.floor[stations, headings, np.minimum(rings, RINGS - 1).astype(int)] * RISE
        # A station is free ground itself, even without a fan.
        free = rings < np.maximum(self.reach[stations, headings], 0.01)
        return np.where(free, self.centres[stations, 2] + (risen - 1) * heights, np.nan)

    def fan(self, stations: Ints, headings: Ints, rings: Ints) -> Floats:
        """The points (..., 3) of the floor in the middle of these cells."""
        angles = self.yaws[stations] + (headings + 0.5) * 2 * np.pi / HEADINGS
        radii, risen = (rings + 0.5) * RING, self.floor[stations, headings, rings] * RISE
        offsets = np.stack(np.broadcast_arrays(radii * np.cos(angles), radii * np.sin(angles), risen - 1), axis=-1)
        points: Floats = self.centres[stations] + offsets * self.heights[stations][..., None]
        return points

    def range_along(self, stations: Ints, rays: Floats) -> Floats:
        """How far the stations see along rays (..., 3) of any length; NaN where they have no depth."""
        pitches = np.arctan2(rays[..., 2], length(rays[..., :2])) / np.pi + 0.5
        codes = self.sight[stations, self._headings(stations, rays), (pitches * (PITCHES - 1e-3)).astype(int)]
        ranges: Floats = RANGES[codes] * self.typical[stations]
        return ranges

    def obstructed(self, stations: Ints, feet: Floats) -> Bools:
        """Whether others found something standing at points (N, 3) of the floor in the fans of these stations.

        Others know better if they came in a later survey, or if the station's mount hid the place. Stereo misses
        things, so it also yields to those that stood much nearer.
        """
        away, height = length((feet - self.centres[stations])[:, :2]), np.median(self.heights)
        trusted = np.where(self.stereo[stations], (away + height) / 2, 0)
        trusted[away < self.blind[stations]] = np.inf
        taken, surveys = np.zeros(len(feet), bool), self.surveys[stations]
        rows = np.flatnonzero((trusted > 0) | (surveys < self.surveys.max()))
        seers, headings = np.nonzero(self.barrier)
        if len(rows) and len(seers):
            rings = self.barrier[seers, headings]
            tree = KDTree(self.fan(seers, headings, rings), balanced_tree=False)
            found = tree.query(feet[rows], ASKED, distance_upper_bound=0.75 * BODY * height)[1]
            rows, found = rows[np.nonzero(found < tree.n)[0]], found[found < tree.n]
            later, nearer = self.surveys[seers[found]] - surveys[rows], rings[found] * RING * height < trusted[rows]
            taken[rows[(later > 0) | ((later == 0) & nearer)]] = True
        return taken

    def built_over(self, stations: Ints, points: Floats, slack: Floats) -> Bools:
        """Whether a later survey than each station's has a surface within `slack` of its point (N, 3).

        One ray that passes through the point clears it.
        """
        taken, surveys = np.zeros(len(points), bool), self.surveys[stations]
        for survey in np.unique(self.surveys)[:-1]:
            later, rows = (
                np.flatnonzero((self.surveys > survey) & (self.typical > 0)),
                np.flatnonzero(surveys == survey),
            )
            if len(later) and len(rows):
                seers = later[nearest_in(KDTree(self.centres[later]), points[rows], WITNESSES)]
                rays = points[rows, None] - self.centres[seers]
                beyond = (self.range_along(seers, rays) - length(rays)) / (slack[rows, None] + length(rays) / FOLD)
                taken[rows] = (np.abs(beyond) <= 1).any(1) & ~(beyond > 1).any(1)
        return taken

    def with_spots(self, owners: Ints, centres: Floats) -> "Ground":
        """With further stations in the fans of their `owners`. They have no fan of their own."""
        rows = np.append(np.arange(len(self.centres)), owners)
        columns = "decks surveys heights stereo yaws reach barrier floor typical sight"
        grown = replace(
            self,
            frames=[self.frames[row] for row in rows],
            centres=np.concatenate([self.centres, centres]),
            **{name: getattr(self, name)[rows] for name in columns.split()},
        )
        for values in (grown.reach, grown.barrier, grown.floor):
            values[len(self.centres) :] = 0
        return grown

    def _headings(self, stations: Ints, offsets: Floats) -> Ints:
        turns = (np.arctan2(offsets[..., 1], offsets[..., 0]) - self.yaws[stations]) / (2 * np.pi) + 2
        headings: Ints = (turns * HEADINGS).astype(int) % HEADINGS
        return headings


def grounds_of(snapshot: Snapshot) -> list[Ground]:
    """One for each space. Views that failed the pose gate are left out."""
    rows = snapshot.query("""
        SELECT v.name, coalesce(station, v.name) AS station, v.frame, space, s.number, coalesce(taken, '') AS taken,
               v.x, v.y, v.z, v.qw, v.qx, v.qy, v.qz, [f.qw, f.qx, f.qy, f.qz] AS turn, f.scale * height AS height,
               f.scale * typical AS typical, ahead, reach, barrier, floor, sight,
               v.name IN (SELECT view FROM depths WHERE stage_run NOTNULL) AS stereo
        FROM views v JOIN frames f ON f.id = v.frame JOIN surveys s ON s.name = v.survey
        LEFT JOIN stored.walkways w ON (w.view, w.frame) = (v.name, v.frame) WHERE status = 'ok'""").to_pylist()
    spaces: dict[str, list[Row]] = {}
    for row in sorted(rows, key=lambda row: (row["number"], row["taken"], natural(row["name"]), row["name"])):
        spaces.setdefault(row["space"], []).append(row)
    return [_ground(views) for views in spaces.values()]


def _ground(views: list[Row]) -> Ground:
    in_site = Pose.of(views)
    level = level_from_world(in_site.world_from_cam)
    poses = Pose(in_site.centre @ level.T, level @ in_site.world_from_cam)
    leads: dict[tuple[str, str], int] = {}
    for view, row in enumerate(views):
        if (key := (row["frame"], row["station"])) not in leads or row["ahead"]:
            leads[key] = view
    numbers, firsts = {key: station for station, key in enumerate(leads)}, list(leads.values())
    rows = [views[view] for view in firsts]
    heights, surveys = np.array([row["height"] for row in rows], float), np.array([row["number"] for row in rows])
    sound = np.isfinite(heights)
    for survey in np.unique(surveys[sound]):
        own = heights[surveys == survey]
        sound[surveys == survey] = np.abs(np.log(own / np.nanmedian(own))) < np.log(ODD)
    turns = level @ rotation_from_quaternion(np.array([row["turn"] for row in rows], float))
    ahead = np.einsum("nij,nj->ni", turns, [row["ahead"] or [1.0, 0, 0] for row in rows])

    def unpacked(column: str, *shape: int) -> Array:
        nothing = bytes(int(np.prod(shape)))
        return np.frombuffer(b"".join(row[column] or nothing for row in rows), np.uint8).reshape(-1, *shape)

    return Ground(
        level,
        [row["name"] for row in views],
        poses,
        np.array([numbers[row["frame"], row["station"]] for row in views]),
        [row["frame"] for row in rows],
        decks_of(poses.centre)[firsts],
        surveys,
        poses.centre[firsts],
        np.where(sound, heights, np.median(heights[sound]) if sound.any() else 0),
        np.array([row["stereo"] for row in rows]),
        np.arctan2(ahead[:, 1], ahead[:, 0]),
        unpacked("reach", HEADINGS) * sound[:, None],
        unpacked("barrier", HEADINGS) * sound[:, None],
        unpacked("floor", HEADINGS, RINGS).view(np.int8) * sound[:, None, None],
        np.array([row["typical"] for row in rows], float),
        unpacked("sight", HEADINGS, PITCHES),
    )
