"""`presence`: each block's located hypotheses against the rays of each other survey in its space."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from scipy.spatial import KDTree

from panorai_graph.compute.blocks import WHOLE
from panorai_graph.compute.objects.hypothesis import Names, fetch_hypotheses
from panorai_graph.compute.objects.joining import JOINED, carry, space_of
from panorai_graph.compute.objects.loading import Case, cases_of
from panorai_graph.compute.scenes import Scene, scenes_of
from panorai_graph.compute.stage import Job, Result, Stage, Unit, digests, table_of
from panorai_graph.compute.surveys.rays import Rays, sound
from panorai_graph.geometry.groups import evenly, nearest_in
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.types import Floats
from panorai_graph.observed import NO_POINTS, tracks_in_view
from panorai_graph.settings import Presence, Settings
from panorai_graph.shots import DEPTH_PIXEL
from panorai_graph.store.schema import MEASURED
from panorai_graph.store.snapshot import Row, Snapshot, among

MOST_POINTS = 256  # of a hypothesis
WEIGHTS = 0.5, 0.25  # of a matched range and of a filled one: it takes two views, or four, to see through a point


def _plan(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    if len(snapshot.rows("FROM surveys")) < 2:
        return
    found, joined, depths = digests(snapshot, "hypotheses"), snapshot.keyed(JOINED), snapshot.keyed("FROM depths")

    def prepare(case: Case, witness: Scene, frames: list[Row]) -> Job:
        hypotheses, own = fetch_hypotheses(snapshot, f"hypotheses:{case.scene.name}"), witness.own(depths)
        # Nothing checks the range of a track with two views, and a false one would see through anything.
        seen = tracks_in_view(snapshot, witness.names, f"view_count > 2 OR view IN {among(own)}")
        rays = partial(_rays, witness, own, seen)
        return partial(_presence, case.fetch().names, hypotheses, witness, frames, rays, settings.presence)

    scenes = {scene: KDTree(scene.poses.centre) for scene in scenes_of(snapshot, gated=True)}
    for case in cases_of(snapshot, settings):
        own, run = case.scene, f"hypotheses:{case.scene.name}"
        for other in scenes if run in found else []:
            if other.survey != own.survey and space_of(other.frame, joined) == space_of(own.frame, joined):
                frames = [joined[own.frame], joined[other.frame]] if own.frame != other.frame else []
                witness, centres = other, carry(*frames).points(own.poses.centre) if frames else own.poses.centre
                if len(other.shots) > WHOLE:
                    near = np.unique(nearest_in(scenes[other], centres, settings.presence.views))
                    witness = other.part(near, "", np.ones(len(near), bool))
                (tracks, inputs), maps = witness.tracked(snapshot), witness.own(depths)
                inputs = [f"run:{run}", *inputs, *(f"depth:{name}" for name in maps)]
                reads = [found[run], tracks, maps, frames]
                yield Unit(f"{own.name} | {other.name}", reads, inputs, partial(prepare, case, witness, frames))


def _rays(scene: Scene, depths: dict[str, Row], tracks: dict[str, Floats], view: int) -> Rays:
    shot = scene.shots[view]
    row, own = depths.get(shot.name), tracks.get(shot.name, NO_POINTS)
    if not row or not (depth := shot.fitted_depth(row, own)).support.any():
        return Rays(None, None, NO_POINTS if row else own)
    if not row["stage_run"]:
        return Rays(depth, None, own)
    matched = shot.depth(row, MEASURED, DEPTH_PIXEL)
    return Rays(depth, Raster(matched.camera, np.where(matched.support, *WEIGHTS), matched.support), own)


def _presence(
    names: Names,
    hypotheses: tuple[pa.Table, pa.Table],
    witness: Scene,
    frames: list[Row],
    rays: Callable[[int], Rays],
    options: Presence,
) -> Result:
    located = [hypothesis for hypothesis in names.hypotheses(*hypotheses) if len(hypothesis.tracks)]
    if not located:
        return Result({})
    points = carry(*frames).points(names.points) if frames else names.points
    objects = [points[h.tracks[evenly(len(h.tracks), MOST_POINTS)]] for h in located]
    rows = []
    for hypothesis, asked, found in zip(located, objects, sound(objects, witness.poses, rays, options), strict=True):
        each = len(hypothesis.tracks) / len(asked)
        rows.append(
            {"hypothesis": hypothesis.id, "witness": witness.survey, "frame": witness.frame}
            | {"points": len(hypothesis.tracks), "view": None if found.view is None else witness.names[found.view]}
            | {"vacant": each * found.vacant, "occupied": each * found.occupied, "needed": each * found.needed}
        )
    return Result({"soundings": table_of("soundings", rows)})


PRESENCE = Stage("presence", 3, ("hypotheses", "place"), _plan)
