"""Sorting views into frames: new photos join a frame that exists, and the rest start their own."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from panorai_graph.compute.registration.fusing import build_in_parts
from panorai_graph.compute.registration.levelling import level
from panorai_graph.compute.registration.linking import MatchGraph
from panorai_graph.compute.registration.mapping import Model, build_model, lone_station
from panorai_graph.compute.registration.regions import Partners, anchors_of, partners_of, regions_of
from panorai_graph.compute.registration.rigs import Rigs
from panorai_graph.geometry.poses import Pose, Similarity, align_poses
from panorai_graph.settings import Register
from panorai_graph.store.schema import SUPPLIED

AT_ONCE = 64  # new bodies, or twice as many with their anchors; more are mapped in parts
TOO_FEW = 4  # for a part of their own, however many anchors they have


class Place(NamedTuple):
    frame: str
    pose: Pose
    chained: bool = False
    metres: float | None = None  # in the frame's unit, where the poses themselves say


Placed = dict[int, Place]  # by view


def place_views(graph: MatchGraph, fixed: Placed, former: Placed, options: Register) -> Placed:
    """`fixed` poses stay as they are. `former` ones are redone, and only lend their frame's name and coordinates."""
    placed = dict(fixed)
    for frame in sorted({place.frame for place in fixed.values()}):
        placed |= _joining(graph, frame, placed, options, in_parts=True)
    partners = partners_of(graph.matches, graph.rigs)
    for batch, _ in _batches(regions_of(_loose(graph, placed), partners), set(), partners):
        views = graph.rigs.views_of(batch)
        while models := _models(graph.among(views - placed.keys()), {}, options):
            strays: Placed = {}
            for model in (model for model in models if strays.keys().isdisjoint(model.poses)):
                placed = (new := _framed(model, graph.rigs, placed, former)) | placed
                if not _at_once(batch, set()):  # what its parts left out may yet join the whole
                    strays |= _joining(graph, new[min(new)].frame, placed, options, in_parts=False)
                    placed |= strays
    if not placed and (alone := lone_station(graph, options)):
        placed = _framed(alone, graph.rigs, placed, former)
    return placed


def _joining(graph: MatchGraph, frame: str, placed: Placed, options: Register, *, in_parts: bool) -> Placed:
    """The views that are not `placed` yet and can join a frame. Without `in_parts`, only small regions try."""
    members = {view: place for view, place in placed.items() if place.frame == frame}
    metres = members[min(members)].metres
    own = replace(graph, rigs=(rigs := graph.rigs.in_unit(metres)))
    poses, chained = rigs.completed({view: place.pose for view, place in members.items()}), set[int]()
    partners, posed = partners_of(graph.matches, rigs), rigs.bodies_of(poses)
    regions = [r for r in regions_of(_loose(own, placed) - posed, partners) if anchors_of(r, posed, partners)]
    batches = [batch for batch in _batches(regions, posed, partners) if in_parts or _at_once(*batch)]
    for loose, anchors in batches:
        fixed = {view: poses[view] for view in sorted(rigs.views_of(anchors))}
        near = own.among(rigs.views_of(loose) - placed.keys() | fixed.keys())
        for model in _models(near, fixed, options) if len(fixed) >= 2 else []:
            poses, chained = rigs.completed(model.poses) | poses, chained | model.chained
    joined = {view: Place(frame, pose, view in chained, metres) for view, pose in poses.items() if view not in placed}
    if all(_at_once(*batch) for batch in batches):
        return joined
    return joined | _joining(graph, frame, placed | joined, options, in_parts=False)  # what the parts left out


def _loose(graph: MatchGraph, placed: Iterable[int]) -> set[int]:
    """The bodies that have a view with a pair and no place."""
    return graph.rigs.bodies_of({view for pair in graph.matches for view in pair}.difference(placed))


def _at_once(loose: set[int], anchors: set[int]) -> bool:
    return len(loose) <= TOO_FEW or (len(loose) <= AT_ONCE and len(loose) + len(anchors) <= 2 * AT_ONCE)


def _batches(regions: list[set[int]], posed: set[int], partners: Partners) -> list[tuple[set[int], set[int]]]:
    """Loose bodies and their anchors, largest first. Small regions go together, as each mapping has its own cost."""
    batches: list[tuple[set[int], set[int]]] = []
    for region in sorted(regions, key=len, reverse=True):
        anchors = anchors_of(region, posed, partners)
        if batches and _at_once(*(both := (batches[-1][0] | region, batches[-1][1] | anchors))):
            batches[-1] = both
        else:
            batches.append((region, anchors))
    return batches


def _models(graph: MatchGraph, fixed: dict[int, Pose], options: Register) -> list[Model]:
    """Largest first."""
    if not _at_once(loose := _loose(graph, fixed), graph.rigs.bodies_of(fixed)):
        return sorted(build_in_parts(graph, loose, fixed, options), key=lambda model: -len(model.poses))
    return [model] if (model := build_model(graph, fixed, options)) else []


def _framed(model: Model, rigs: Rigs, placed: Placed, former: Placed) -> Placed:
    whole = rigs.completed(model.poses)
    views, taken = sorted(whole), {place.frame for place in placed.values()}
    poses, shared = Pose.stack([whole[view] for view in views]), defaultdict(list)
    for row, view in enumerate(views):
        if view in former and former[view].frame not in {*taken, SUPPLIED}:
            shared[former[view].frame].append(row)
    frame, rows = max(shared.items(), key=lambda item: len(item[1]), default=("", []))
    before = [former[views[row]] for row in rows]
    if len({tuple(place.pose.centre) for place in before}) >= 2:
        move = align_poses(poses[np.array(rows)], Pose.stack([place.pose for place in before]))
    else:
        taken |= {place.frame for place in former.values()}
        frame = next(name for n in count(1) if (name := f"walk-{n}") not in taken)
        move = level(poses, model.points)
    metres = 1.0 if model.metric else None
    if metres:
        middle = poses.centre[rows or [0]].mean(0)
        move = Similarity(1.0, move.rotation, move.points(middle) - move.rotation @ middle)
    poses = move.poses(poses)
    return {view: Place(frame, poses[row], view in model.chained, metres) for row, view in enumerate(views)}
