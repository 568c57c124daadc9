"""Measuring in a frame with its depth or its tracks: the range at a pixel, and the cameras' height."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from panorai_graph.errors import InputError
from panorai_graph.geometry.floors import floor_drop
from panorai_graph.geometry.groups import evenly
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.rasters import Raster, areas_of, grid_of
from panorai_graph.geometry.sphere import angle_between, length, tangent_axes, unit
from panorai_graph.geometry.types import Floats
from panorai_graph.ingest.roster import view_named
from panorai_graph.observed import track_reader
from panorai_graph.shots import shots_of
from panorai_graph.store.snapshot import Row, Snapshot

ON_TRACK, NEAR_TRACK = np.radians(0.1), np.radians(2)
EDGE = 1.2  # ratio of the ranges around a pixel from which they are of two surfaces
NEIGHBOURS = 8
FLOOR_VIEWS, FLOOR_SAMPLES = 24, 5000


class Ranger:
    """Lengths are in the unit of the view's frame."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self.shots = snapshot, shots_of(snapshot)
        usable = "view IN (SELECT name FROM views WHERE status = 'ok')"
        self.posed = snapshot.keyed(f"FROM local_poses WHERE {usable} ORDER BY view")

    def leave_out(self, views: list[str]) -> None:
        self.posed = {name: row for name, row in self.posed.items() if name not in views}

    def view_named(self, given: str, origin: str = "") -> str:
        """A posed view. `origin` begins any message."""
        if (view := view_named(given, self.shots, origin)) not in self.posed:
            raise InputError(f"{origin}{view} has no usable pose. `run` the site, or use another view.")
        return view

    def views_of(self, frame: str) -> list[str]:
        return [name for name, row in self.posed.items() if row["frame"] == frame]

    def poses(self, views: list[str]) -> Pose:
        return Pose.of(self.posed[view] for view in views)

    def gauged(self, view: str, span: float) -> Row:
        """A length as a share of the way to a view nearby, which holds in whatever unit the frame gets later."""
        views = self.views_of(self.posed[view]["frame"])
        apart = length(self.poses(views).centre - self.poses([view]).centre)
        near = np.argsort(apart, kind="stable")[: NEIGHBOURS + int((apart < 0.01 * apart.max()).sum())]
        return {"reach": span / apart[near[-1]], "gauge": views[near[-1]]}

    def range_at(self, view: str, bearing: Floats) -> float | None:
        """From a track there, from depth, or from the tracks around it. None on an edge, or with none of them."""
        tracks = self._tracks(view)
        angles = angle_between(unit(tracks), bearing)
        if (angles < ON_TRACK).any():
            return float(length(tracks[angles.argmin()]))
        if depth := self._depth(view):
            steps = depth.camera.pixel_angle * np.array([[x, y, 0] for x in (-1, 0, 1) for y in (-1, 0, 1)])
            ranges, known = depth.nearest(unit(bearing + steps @ tangent_axes(bearing).T))
            if known[4]:
                smooth = Raster(depth.camera, np.where(depth.support, depth.values, 0), depth.support)
                edge = ranges[known].max() > EDGE * ranges[known].min()
                return None if edge else float(smooth.between(bearing[None])[0, 0])
        ranges = length(tracks[angles < NEAR_TRACK])
        return float(np.median(ranges)) if len(ranges) >= 3 and ranges.max() < 1.05 * ranges.min() else None

    def height(self, frame: str, up: Floats) -> float | None:
        """Of the cameras above the floor, from depth or else from tracks."""
        views = self.views_of(frame)
        views = [views[number] for number in evenly(len(views), FLOOR_VIEWS)]
        poses = self.poses(views)
        for points in (self._surface, self._tracks):
            seen = [
                poses[row].rays(own) for row, view in enumerate(views) if (own := points(view)) is not None and len(own)
            ]
            if seen and (drop := floor_drop(np.concatenate(seen), up)):
                return drop
        return None

    @cached_property
    def _tracks(self) -> Callable[[str], Floats]:
        return track_reader(self._snapshot)

    def _depth(self, view: str) -> Raster | None:
        row = self._snapshot.keyed("FROM depths").get(view)
        return self.shots[view].fitted_depth(row, self._tracks(view)) if row else None

    def _surface(self, view: str) -> Floats | None:
        """Points in camera axes, spread evenly over the directions that have depth."""
        if not (depth := self._depth(view)):
            return None
        areas = np.cumsum(areas_of(depth.camera), dtype=float)
        cells = np.searchsorted(areas, np.random.default_rng(0).uniform(0, areas[-1], FLOOR_SAMPLES))
        cells = cells[depth.support.take(cells)]
        points: Floats = grid_of(depth.camera).reshape(-1, 3)[cells] * depth.values.take(cells)[:, None]
        return points
