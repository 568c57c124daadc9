"""Even samples of the surfaces that several views' depth agrees on. Keypoints crowd on texture; these do not."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import lru_cache

import numpy as np
from scipy.spatial import KDTree

from panorai_graph.compute.depth.walls import shell_of
from panorai_graph.geometry import sphere
from panorai_graph.geometry.groups import best_by, nearest_in
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.sphere import length, tangent_axes, unit
from panorai_graph.geometry.types import Bools, Floats, Ints
from panorai_graph.store.blobs import Blobs

ASKED = 6  # nearest views that a sample is shown to
AGREED = 0.025  # of the range
ON_SHELL = 0.04  # of a plane's distance


@dataclass(frozen=True)
class Samples:
    """Each is in a `cell` of the lattice of its `owner`, the nearest view that sees it. They are sorted by owner."""

    points: Floats
    owner: Ints
    cell: Ints
    tracked: Bools  # whether it is a track's point, taken where depth gave none
    shell: Bools  # whether it lies on the floor, a wall or the ceiling

    @classmethod
    def read(cls, blobs: Blobs, name: str | None) -> "Samples":
        if name:
            return cls(*blobs.arrays(name, *(field.name for field in fields(cls))))
        return cls(np.empty((0, 3)), *np.empty((2, 0), int), *np.empty((2, 0), bool))


def sample_surfaces(poses: Pose, depth: Callable[[int], Raster], tracks: list[Floats], spacing_deg: float) -> Samples:
    """`tracks` are, for each view, the points in its camera's axes of the tracks that no nearer view observes."""
    lattice, parts = _lattice(np.radians(spacing_deg)), []
    for view, near in enumerate(nearest_in(KDTree(poses.centre), poses.centre, ASKED + 1)):
        ranges, known = depth(view).nearest(lattice.data)
        local = np.concatenate([lattice.data[known] * ranges[known, None], tracks[view]])
        cells = np.append(np.flatnonzero(known), lattice.query(unit(tracks[view]))[1])
        tracked, own = np.arange(len(local)) >= known.sum(), length(local)
        points = poses.centre[view] + local @ poses.world_from_cam[view].T
        votes, ceded = 1.0 * tracked, np.zeros(len(local), bool)
        for other in near.tolist():
            bearings, ranges = poses[other].bearings_to(points)
            surface, seen = depth(other).nearest(bearings)
            agrees = seen & (np.abs(surface - ranges) < AGREED * ranges)
            # From the same spot, another map of the same surface confirms nothing.
            votes += agrees & (length(poses.centre[other] - poses.centre[view]) > 0.02 * own)
            votes -= seen & (surface > ranges * (1 + 4 * AGREED))
            if other == view:  # a track behind the surface is a reflection in it
                votes -= 9 * (seen & (surface < ranges * (1 - 4 * AGREED)))
            else:
                ceded |= agrees & (ranges < own * (1 + (1e-4 if other < view else -1e-4)))
        rows = np.flatnonzero((votes > 0) & ~ceded)
        best = best_by(cells[rows], -1.0 * tracked[rows] - 1e-3 * own[rows] / own.max(initial=1e-300), lattice.n)
        rows = rows[best[best >= 0]]
        shell = (np.abs(local[rows] @ _shell(depth(view), lattice.data[known][::8]).T - 1) < ON_SHELL).any(1)
        parts.append((points[rows], np.full(len(rows), view), cells[rows], tracked[rows], shell))
    return Samples(*map(np.concatenate, zip(*parts, strict=True)))


def _shell(depth: Raster, bearings: Floats) -> Floats:
    corners = unit(
        bearings[:, None] + 0.04 * np.array([[0, 0], [1, 0], [0, 1]]) @ tangent_axes(bearings)[..., :2].swapaxes(1, 2)
    )
    ranges, known = depth.nearest(corners)
    a, b, c = (corners * ranges[..., None])[known.all(1)].swapaxes(0, 1)
    return shell_of(a, unit(np.cross(b - a, c - a)))


@lru_cache(maxsize=2)
def _lattice(spacing: float) -> KDTree:
    """With about that many radians between neighbours."""
    return KDTree(sphere.lattice(round(4 * np.pi / spacing**2)))
