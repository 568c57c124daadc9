"""`walkways`: each station's free floor and a coarse copy of its depth, so that `plan` reads no depth map."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from panorai_graph.compute.planning.fans import ANGLES, camera_height, fan_of, underfoot
from panorai_graph.compute.scenes import scenes_of
from panorai_graph.compute.stage import Job, Result, Stage, Unit, table_of
from panorai_graph.geometry.decks import level_from_world
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.rasters import Raster, grid_of
from panorai_graph.geometry.sphere import length, unit
from panorai_graph.geometry.types import Floats
from panorai_graph.observed import NO_POINTS, digests_of, track_reader
from panorai_graph.settings import Settings
from panorai_graph.shots import Shot
from panorai_graph.store.snapshot import Row, Snapshot
from panorai_graph.store.tables.planning import FOLD, HEADINGS, PITCHES, RING

PIXEL = 2 * np.pi / 512  # radians; a handrail is that wide from two camera heights


@dataclass(frozen=True)
class Member:
    """One of a station's views."""

    shot: Shot
    depth: Row
    pose: Pose  # in level axes, about the station's first view


def _plan(snapshot: Snapshot, _: Settings) -> Iterator[Unit]:
    depths, tracks = snapshot.keyed("FROM depths"), track_reader(snapshot)
    # Supplied depth is scaled to the tracks that its view observes.
    supplied = [name for name, row in depths.items() if not row["stage_run"]]
    tracked = dict(zip(supplied, digests_of(snapshot, supplied), strict=True))

    def prepare(row: Row, members: list[Member]) -> Job:
        own = [tracks(m.shot.name) if m.shot.name in tracked else NO_POINTS for m in members]
        return partial(_walkway, row, members, own)

    for scene in scenes_of(snapshot, gated=True):
        poses, stations = scene.poses, defaultdict(list)
        level = level_from_world(poses.world_from_cam)
        for view, shot in enumerate(scene.shots):
            stations[shot.station].append(view)
        for views in stations.values():
            turned = Pose((poses.centre[views] - poses.centre[views[0]]) @ level.T, level @ poses.world_from_cam[views])
            shots = [scene.shots[view] for view in views]
            members = [
                Member(shot, depths[shot.name], turned[k]) for k, shot in enumerate(shots) if shot.name in depths
            ]
            if members:
                row = {"view": shots[0].name, "frame": scene.frame, "ahead": level[0].tolist()}
                maps = [[m.depth, m.shot.reads, tracked.get(m.shot.name)] for m in members]
                reads = [row, level.tolist(), poses[np.array(views)].centre.tolist(), turned.world_from_cam.tolist()]
                inputs = [f"depth:{member.shot.name}" for member in members]
                yield Unit(shots[0].name, [reads, maps], inputs, partial(prepare, row, members))


def _walkway(row: Row, members: list[Member], tracks: list[Floats]) -> Result:
    maps = [
        (member.shot.fitted_depth(member.depth, own).shrunk(PIXEL, average=False), member.pose)
        for member, own in zip(members, tracks, strict=True)
    ]
    points = np.concatenate([_points(*entry) for entry in maps])
    row = row | {"area": 0.0}
    if len(points):
        pitches = ((np.arange(PITCHES) + 0.5) / PITCHES - 0.5) * np.pi
        rays = np.broadcast_arrays(np.cos(ANGLES)[:, None], np.sin(ANGLES)[:, None], np.tan(pitches))
        typical = float(np.median(length(points[::7])))
        codes = 128.5 + FOLD * np.log(_ranges(maps, unit(np.stack(rays, axis=-1))).clip(1e-30) / typical)
        row |= {"typical": typical, "sight": np.nan_to_num(codes.clip(1, 255)).astype(np.uint8).tobytes()}
    if height := camera_height(points[::3]):
        # What a mount hides reaches out from the station. A hole further out is not excused.
        masked = np.logical_and.accumulate(np.isnan(_ranges(maps, unit(underfoot()))), axis=1)
        strays = any(member.depth["stage_run"] for member in members)  # stereo leaves some
        fan = fan_of(points / height, masked, max(depth.camera.pixel_angle for depth, _ in maps), 1 + strays)
        row |= {"height": height, "area": float(((fan.reach * RING * height) ** 2).sum() * np.pi / HEADINGS)}
        row |= {name: values.astype(np.int8).tobytes() for name, values in vars(fan).items()}
    return Result({"walkways": table_of("walkways", [row])})


def _points(depth: Raster, pose: Pose) -> Floats:
    in_cam = (grid_of(depth.camera) * np.where(depth.support, depth.values, 0)[..., None]).reshape(-1, 3)
    in_cam = in_cam.compress(depth.support.ravel(), axis=0).astype(np.float32)
    points: Floats = in_cam @ pose.world_from_cam.T.astype(np.float32) + pose.centre.astype(np.float32)
    return points


def _ranges(maps: list[tuple[Raster, Pose]], rays: Floats) -> Floats:
    """Along level unit rays (..., 3), NaN where unknown. A rig's cameras count as being in one place."""
    found = (depth.nearest(rays @ pose.world_from_cam) for depth, pose in maps)
    ranges: Floats = np.fmin.reduce([np.where(known, values, np.nan) for values, known in found])
    return ranges


WALKWAYS = Stage("walkways", 4, ("surfaces",), _plan)
