"""Cutting a long walk into parts, and mapping each on its own.

A part is a run of the walk, its core, and the guests that are paired with it: the stations just before and after, and
those that pass the same place at another time. Guests are placed from the core's points, so a look-alike among them
cannot fold the core. Of its observations a part keeps only their stiffness, so memory does not grow with them.
"""

import heapq
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from panorai_graph.compute.registration.adjustment import stiffness
from panorai_graph.compute.registration.levelling import usual_step
from panorai_graph.compute.registration.linking import MatchGraph, link
from panorai_graph.compute.registration.mapper import resect
from panorai_graph.compute.registration.mapping import SLACK, polish, rough_poses
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.types import Bools, Floats, Ints
from panorai_graph.settings import Register

CORE = 40  # bodies; the mapper's time for each grows with their number
MOST_GUESTS = 40
FAR = 8  # stations along the walk, from which on a pair is ranked by its matches alone

Pair = tuple[int, int]


@dataclass(frozen=True)
class Part:
    """Rigid bodies in coordinates of their own, with the origin among them."""

    bodies: Ints
    poses: Pose
    core: Bools
    next_door: Bools  # a guest that was placed by the photo before or after it
    stiffness: csr_array
    step: float  # the usual one of its core
    points: Floats
    chained: bool
    metric: bool

    def keeping(self, kept: Bools) -> "Part":
        """With the other bodies left free, so that they hold nothing in place."""
        if kept.all():
            return self
        whole, own = self.stiffness.toarray(), kept.repeat(6)
        across = whole[own][:, ~own]
        rest = whole[own][:, own] - across @ np.linalg.pinv(whole[~own][:, ~own], hermitian=True) @ across.T
        rows = np.flatnonzero(kept)
        columns = self.bodies[rows], self.poses[rows], self.core[rows], self.next_door[rows]
        return Part(*columns, csr_array(rest), self.step, self.points, self.chained, self.metric)


def map_parts(graph: MatchGraph, loose: set[int], options: Register) -> list[Part]:
    """Parts whose cores share out the `loose` bodies, as far as those can be mapped."""
    pairs_of: dict[int, list[Pair]] = defaultdict(list)
    for pair in graph.matches:
        for body in graph.rigs.bodies_of(pair):
            pairs_of[body].append(pair)
    parts, waiting = [], set(loose)
    for seed in sorted(loose):
        while seed in waiting:  # the mapper may prefer a piece of the core that lacks the seed
            core = _grow(graph, pairs_of, seed, waiting)
            own = {pair: graph.matches[pair] for body in sorted(core) for pair in pairs_of[body]}
            if part := _map_part(replace(graph, matches=own), core, options):
                parts.append(part)
                core = set(part.bodies[part.core].tolist())
            waiting -= core
    return parts


def _rank(graph: MatchGraph, pair: Pair) -> tuple[int, int, Pair]:
    """The closer two photos are in time, the less likely it is that they only look alike."""
    return min(int(np.ptp(graph.rigs.stop[list(pair)])), FAR), -len(graph.matches[pair]), pair


def _grow(graph: MatchGraph, pairs_of: dict[int, list[Pair]], seed: int, waiting: set[int]) -> set[int]:
    """Along the walk where it is unbroken, and else along the strongest pairs."""
    core, edge = set[int](), [((0, 0, (0, 0)), seed)]
    while edge and len(core) < CORE:
        if (body := heapq.heappop(edge)[1]) in waiting and body not in core:
            core.add(body)
            for pair in pairs_of[body]:
                heapq.heappush(edge, (_rank(graph, pair), int(graph.rigs.body[list(pair)].sum()) - body))
    return core


def _map_part(graph: MatchGraph, core: set[int], options: Register) -> Part | None:
    rigs = graph.rigs
    poses, chained = rough_poses(graph.among(rigs.views_of(core)), {}, options)
    if not poses:
        return None
    graph, poses = graph.steps() if chained else graph, rigs.completed(poses)
    guests, next_door = _guests(graph, poses, options)
    if not (bundle := polish(graph, poses | guests, set(), options, thinned_first=True)):
        return None
    inside, bodies = np.isin(bundle.bodies, rigs.body[list(poses)]), bundle.bodies
    middle = bundle.poses.centre[inside].mean(0)
    part = Part(
        bodies,
        Pose(bundle.poses.centre - middle, bundle.poses.world_from_cam),
        inside,
        np.isin(bodies, next_door),
        csr_array(stiffness(bundle.poses, bundle.adjusted_points, bundle.sights)),
        usual_step(bundle.poses.centre[inside]),
        (bundle.points - middle).astype(np.float32),
        chained,
        bundle.metric,
    )
    return part.keeping(inside | (np.bincount(bundle.sights.body, minlength=len(bodies)) >= options.min_inliers))


def _guests(graph: MatchGraph, poses: dict[int, Pose], options: Register) -> tuple[dict[int, Pose], list[int]]:
    """The poses of other views, each from the first pair that gives one; and the bodies of those next door."""
    rigs, max_error = graph.rigs, SLACK * np.radians(options.max_error_deg)
    seen, points = graph.points(link(graph.among(set(poses)).matches), poses, max_error)
    crossing = [pair for pair in graph.matches if (pair[0] in poses) != (pair[1] in poses)]
    guests, next_door, stops = dict[int, Pose](), [], list[int]()
    for gap, _, pair in sorted(_rank(graph, pair) for pair in crossing):
        side = int(pair[0] in poses)
        guest = pair[side]
        # A walk that follows the core for long is tied to it well enough by a few of its stations.
        spare = gap == FAR and (np.abs(np.array(stops) - rigs.stop[guest]) < FAR).sum() >= 2
        if guest in guests or spare or len(stops) == MOST_GUESTS:
            continue
        known, matches = seen[seen.view == pair[1 - side]], graph.matches[pair]
        _, rows, found = np.intersect1d(matches[:, 1 - side], known.keypoint, return_indices=True)
        bearings = graph.bearings[guest][matches[rows, side]]
        if pose := resect(bearings, points[known.track[found]], max_error, options.min_inliers):
            guests |= rigs.completed({guest: pose})
            next_door += [int(rigs.body[guest])] if gap <= 1 else []
            stops.append(rigs.stop[guest])
    return guests, next_door
