"""Chaining pairwise matches into tracks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from panorai_graph.compute.registration.rigs import Rigs
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.triangulation import epipolar_errors, triangulate
from panorai_graph.geometry.types import Array, Bools, Floats, Ints

GROSS_ERROR = np.radians(2)  # rough poses stay within it; a false pair does not
LEAST_PARALLAX = np.radians(0.75)  # for a point to take part in an adjustment

Matches = dict[tuple[int, int], Ints]  # keypoint numbers (M, 2) by pair of views


class ByView(Protocol):
    """An array for each view's keypoints, which may be read only when it is asked for."""

    def __getitem__(self, view: int, /) -> Array: ...


@dataclass(frozen=True)
class MatchGraph:
    """Each view's keypoint `bearings` and `sizes`, and the matches between views."""

    bearings: ByView
    sizes: ByView
    matches: Matches
    rigs: Rigs

    def steps(self) -> "MatchGraph":
        """Only the pairs of photos that follow each other. They are the least likely to match a look-alike."""
        stop = self.rigs.stop
        return replace(self, matches={(a, b): m for (a, b), m in self.matches.items() if abs(stop[a] - stop[b]) <= 1})

    def fitting(self, poses: Mapping[int, Pose], max_error: float) -> "MatchGraph":
        """Only the pairs of posed views most of whose matches fit the poses."""
        kept = {}
        for (a, b), pairs in self.among(set(poses)).matches.items():
            sample = pairs[:: len(pairs) // 50 + 1]
            rays = [poses[view].rays(self.bearings[view][sample[:, k]]) for k, view in enumerate((a, b))]
            if (epipolar_errors(poses[b].centre - poses[a].centre, *rays) <= max_error).mean() > 0.6:
                kept[a, b] = pairs
        return replace(self, matches=kept)

    def among(self, views: set[int]) -> "MatchGraph":
        return replace(self, matches={k: m for k, m in self.matches.items() if views.issuperset(k)})

    def points(self, links: "Links", poses: Mapping[int, Pose], max_error: float) -> tuple["Links", Floats]:
        """The well-placed points among posed views, and their observations, renumbered."""
        links = links[alone_in_view(links.track, links.view) & np.isin(links.view, list(poses))]
        seen = Pose.stack([poses[view] for view in sorted(poses)])[np.searchsorted(sorted(poses), links.view)]
        found = triangulate(links.track, seen.centre, seen.rays(links.gather(self.bearings).astype(float)), max_error)
        links = links[found.inlier & (found.parallax > LEAST_PARALLAX)[links.track]]
        kept, track = np.unique(links.track, return_inverse=True)
        return Links(track, links.view, links.keypoint), found.points[kept]


@dataclass(frozen=True)
class Links:
    """Matched keypoints as columns, sorted by view and keypoint. Tracks are numbered in order of first keypoint."""

    track: Ints
    view: Ints
    keypoint: Ints

    def __getitem__(self, rows: Array) -> "Links":
        return Links(self.track[rows], self.view[rows], self.keypoint[rows])

    def gather(self, per_view: ByView) -> Array:
        """Each row's entry in per-view keypoint arrays. Only the views that have rows are touched."""
        if not len(self.view):
            return per_view[0][:0]
        starts = np.flatnonzero(np.diff(self.view, prepend=-1))
        runs = zip(self.view[starts].tolist(), np.split(self.keypoint, starts[1:]), strict=True)
        return np.concatenate([per_view[view][keypoints] for view, keypoints in runs])

    def tracks_of(self, view: int, keypoints: Ints) -> Ints:
        start, end = np.searchsorted(self.view, [view, view + 1])
        tracks: Ints = self.track[start + np.searchsorted(self.keypoint[start:end], keypoints)]
        return tracks


def link(matches: Matches) -> Links:
    ends = [pairs + (np.array(views) << 32) for views, pairs in matches.items()]
    nodes, edges = np.unique(np.concatenate([np.empty((0, 2), np.int64), *ends]), return_inverse=True)
    graph = coo_array((np.ones(len(edges), bool), tuple(edges.reshape(-1, 2).T)), shape=(len(nodes), len(nodes)))
    return Links(connected_components(graph, directed=False)[1].astype(np.int64), nodes >> 32, nodes & 0xFFFFFFFF)


def thin(matches: Matches, most: int) -> Matches:
    """At most `most` matches a pair. All pairs prefer the same long tracks, so the thinned ones still chain."""
    links = link(matches)
    lengths = np.bincount(links.track, alone_in_view(links.track, links.view))
    priority = np.minimum(lengths, 5) + 2 * np.random.default_rng(0).random(len(lengths))
    return {
        views: pairs[np.argsort(-priority[links.tracks_of(views[0], pairs[:, 0])])[:most]]
        for views, pairs in matches.items()
    }


def alone_in_view(track: Ints, view: Ints) -> Bools:
    """False where a track has two observations in one view: at most one is right, and nothing says which."""
    _, group, counts = np.unique(track * (view.max(initial=0) + 1) + view, return_inverse=True, return_counts=True)
    alone: Bools = counts[group] == 1
    return alone
