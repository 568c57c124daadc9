"""Poses for as many views as can be adjusted at once: rough ones from pycolmap, then an adjustment on all matches."""

from dataclasses import dataclass

import numpy as np

from panorai_graph.compute.registration.adjustment import Sights, adjust
from panorai_graph.compute.registration.linking import GROSS_ERROR, Links, MatchGraph, alone_in_view, link, thin
from panorai_graph.compute.registration.mapper import map_views
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.types import Floats, Ints
from panorai_graph.settings import Register

LEAST_STEREO = 30  # points that a rig saw with two of its lenses at once, for it to give the scale
SLACK = 3  # on the largest error, while poses are rough


@dataclass(frozen=True)
class Model:
    poses: dict[int, Pose]
    points: Floats
    chained: set[int]  # views placed by consecutive photos alone, as other pairs matched look-alikes
    metric: bool


@dataclass(frozen=True)
class Bundle:
    """An adjusted model. `sights` number the `bodies` by their rows."""

    views: dict[int, Pose]
    bodies: Ints
    poses: Pose  # of the bodies
    points: Floats  # as triangulated before the last adjustment
    adjusted_points: Floats
    sights: Sights
    metric: bool


def build_model(graph: MatchGraph, fixed: dict[int, Pose], options: Register) -> Model | None:
    """The largest set of views that hang together. Given `fixed` poses, the views that join them, in their frame."""
    # The mapper works near the origin, which supplied coordinates may be far from.
    origin = np.mean([pose.centre for pose in fixed.values()], axis=0) if fixed else np.zeros(3)
    poses, chained = rough_poses(graph, _shifted(fixed, -origin), options)
    if not poses or not (bundle := polish(graph.steps() if chained else graph, poses, set(fixed), options)):
        return None
    views = _shifted(bundle.views, origin) | fixed
    return Model(views, bundle.points + origin, set(views) if chained else set(), bundle.metric)


def lone_station(graph: MatchGraph, options: Register) -> Model | None:
    """A rig with a size needs no second station: its calibration is its views' poses."""
    rigs = graph.rigs
    view = min((a for a, b in graph.matches if rigs.body[a] == rigs.body[b]), default=None)
    if view is None:
        return None
    poses = rigs.completed({view: rigs.mounts[view]})
    points = graph.points(link(graph.among(set(poses)).matches), poses, np.radians(options.max_error_deg))[1]
    return Model(poses, points, set(), True) if len(points) else None


def rough_poses(graph: MatchGraph, fixed: dict[int, Pose], options: Register) -> tuple[dict[int, Pose], bool]:
    """None at all unless a view is gained; and whether only the pairs of consecutive photos are to be trusted."""
    poses, steps = map_views(graph, fixed, options) if graph.matches else {}, graph.steps()
    if len(poses) < max(len(fixed) + 1, 2):
        return {}, False
    # Among identical bays, a photo may match the next bay better than its neighbour, which folds the walk onto itself.
    if not fixed and len(fit := steps.fitting(poses, GROSS_ERROR).matches) < len(steps.among(set(poses)).matches):
        chain = map_views(steps, fixed, options)
        if len(chain) >= len(poses) and len(steps.fitting(chain, GROSS_ERROR).matches) > len(fit):
            return chain, True
    return poses, False


def polish(
    graph: MatchGraph, poses: dict[int, Pose], fixed: set[int], options: Register, *, thinned_first: bool = False
) -> Bundle | None:
    """Rough poses adjusted twice on the pairs that fit them, unless those give no points."""
    matches, rigs, views = graph.fitting(poses, GROSS_ERROR).matches, graph.rigs, np.array(sorted(poses))
    whole = link(matches)
    bodies, first, body = np.unique(rigs.body[views], return_index=True, return_inverse=True)
    free = ~np.isin(bodies, rigs.body[list(fixed)])
    for slack, links in (SLACK, link(thin(matches, options.matches_per_pair)) if thinned_first else whole), (1, whole):
        seen, points = graph.points(links, poses, slack * np.radians(options.max_error_deg))
        if not len(points):
            return None
        start = Pose.stack([poses[view] for view in views[first]]) @ rigs.mounts[views[first]].inverse()
        adjusted, moved = adjust(start, free, points, sights := _sights(graph, seen, bodies))
        placed = adjusted[body] @ rigs.mounts[views]
        poses = {view: placed[row] for row, view in enumerate(views.tolist())}
    twice = ~alone_in_view(seen.track, rigs.body[seen.view]) & rigs.spread[seen.view]
    return Bundle(poses, bodies, adjusted, points, moved, sights, len(np.unique(seen.track[twice])) >= LEAST_STEREO)


def _sights(graph: MatchGraph, seen: Links, bodies: Ints) -> Sights:
    bearings, sizes = seen.gather(graph.bearings).astype(float), seen.gather(graph.sizes).astype(float)
    body = np.searchsorted(bodies, graph.rigs.body[seen.view])
    return Sights.of(seen.track, body, graph.rigs.mounts[seen.view], bearings, sizes + np.quantile(sizes, 0.1))


def _shifted(poses: dict[int, Pose], shift: Floats) -> dict[int, Pose]:
    return {view: Pose(pose.centre + shift, pose.world_from_cam) for view, pose in poses.items()}
