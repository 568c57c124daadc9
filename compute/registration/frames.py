"""Sorting views into frames: new photos join a frame that exists, and the rest start their own."""

from collections import defaultdict
from itertools import count
from typing import NamedTuple

from panorai_graph.compute.registration.levelling import level
from panorai_graph.compute.registration.linking import MatchGraph
from panorai_graph.compute.registration.mapping import build_model
from panorai_graph.geometry.poses import Pose, align_poses
from panorai_graph.settings import Register


class Place(NamedTuple):
    frame: str
    pose: Pose
    chained: bool = False


Placed = dict[int, Place]  # by view


def place_views(graph: MatchGraph, fixed: Placed, former: Placed, options: Register) -> Placed:
    """`fixed` poses stay as they are. `former` ones are redone, and only lend their frame's name and coordinates."""
    placed = dict(fixed)
    neighbours = defaultdict(set)
    for a, b in graph.matches:
        neighbours[a].add(b)
        neighbours[b].add(a)
    for frame in sorted({place.frame for place in fixed.values()}):
        loose = neighbours.keys() - placed.keys()
        members = {view for view, place in fixed.items() if place.frame == frame}
        # The views that touch a new photo, and those that share their points, are all that the mapper needs.
        touching = {view for new in loose for view in neighbours[new] & members}
        anchors = {view: fixed[view].pose for near in touching for view in {near} | neighbours[near] & members}
        if len(anchors) >= 2 and (model := build_model(graph.among(loose | anchors.keys()), anchors, options)):
            placed |= {view: Place(frame, pose) for view, pose in model.poses.items() if view in loose}
    while model := build_model(graph.among(neighbours.keys() - placed.keys()), {}, options):
        views = sorted(model.poses)
        poses, taken = Pose.stack([model.poses[view] for view in views]), {place.frame for place in placed.values()}
        shared = defaultdict(list)
        for row, view in enumerate(views):
            if view in former and former[view].frame not in taken:
                shared[former[view].frame].append(row)
        frame, rows = max(shared.items(), key=lambda item: len(item[1]), default=("", []))
        if len(rows) >= 2:
            move = align_poses(
                Pose.stack([poses[row] for row in rows]), Pose.stack([former[views[row]].pose for row in rows])
            )
        else:
            taken |= {place.frame for place in former.values()}
            frame, move = next(name for n in count(1) if (name := f"walk-{n}") not in taken), level(poses, model.points)
        poses = move.poses(poses)
        placed |= {view: Place(frame, poses[row], model.chained) for row, view in enumerate(views)}
    return placed
