"""`stereo`: each photo matched against its neighbours. `depth` checks the result."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from panorai_graph.compute.scenes import scenes_of
from panorai_graph.compute.stage import Result, Stage, Unit, ready, table_of
from panorai_graph.geometry.cameras import Camera
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.rasters import Raster
from panorai_graph.settings import Settings
from panorai_graph.shots import Shot
from panorai_graph.store.blobs import Blob
from panorai_graph.store.snapshot import Snapshot

if TYPE_CHECKING:
    from panorai_graph.compute.depth.cubes import Cube


@dataclass(frozen=True)
class Rig:
    """A view and then its neighbours."""

    shots: list[Shot]
    poses: Pose
    nearest: float
    inputs: list[str]

    @property
    def reads(self) -> object:
        return [[shot.reads for shot in self.shots], self.poses.centre.tolist(), self.poses.world_from_cam.tolist()]


def rigs_of(snapshot: Snapshot, prefix: str = "") -> dict[str, Rig]:
    chosen, rigs = snapshot.keyed(f"FROM stored.{prefix}neighbours"), {}
    for scene in scenes_of(snapshot, gated=True):
        numbers, poses = {name: number for number, name in enumerate(scene.names)}, scene.poses
        for row in (chosen[name] for name in numbers if name in chosen):
            if all(name in numbers for name in row["neighbours"]):  # or else `neighbours` has yet to run
                members = np.array([numbers[name] for name in [row["view"], *row["neighbours"]]])
                shots = [scene.shots[member] for member in members]
                inputs = [f"run:{row['stage_run']}", *(node for shot in shots for node in shot.inputs)]
                rigs[row["view"]] = Rig(shots, poses[members], row["nearest"], list(dict.fromkeys(inputs)))
    return rigs


def left_alone(snapshot: Snapshot, settings: Settings) -> set[str]:
    """The views whose depth is not computed, as it was supplied."""
    supplied = snapshot.column("SELECT view FROM stored.depths WHERE stage_run IS NULL")
    return set() if settings.depth.beside_supplied else set(supplied)


@lru_cache(maxsize=16)
def photo_for_depth(shot: Shot, width: int) -> Raster:
    """Masked RGB with `width` pixels around the sphere, or up to twice as dense if the lens sees little of it."""
    return shot.masks.apply(shot.load(2 * np.pi / width * max(np.sqrt(_share(shot.camera)), 0.5), "RGB"))


def _share(camera: Camera) -> float:
    return round(float(camera.resized(64, 64).solid_angles().sum() / (4 * np.pi)), 2)


@lru_cache(maxsize=8)
def _cube(shot: Shot, width: int) -> "Cube":
    from panorai_graph.compute.depth.cubes import cube_of

    return cube_of(photo_for_depth(shot, width))


def plan_stereo(snapshot: Snapshot, settings: Settings, prefix: str = "") -> Iterator[Unit]:
    """`prefix` is that of the tables that it reads and writes."""
    rigs, supplied = rigs_of(snapshot, prefix) if settings.stereo.enabled else {}, left_alone(snapshot, settings)
    wanted = {shot.name for name, rig in rigs.items() if name not in supplied for shot in rig.shots}
    for name, rig in rigs.items():
        if name in wanted:
            yield Unit(name, [rig.reads, rig.nearest], rig.inputs, ready(_match, rig, settings.stereo.width, prefix))


def _match(rig: Rig, width: int, prefix: str) -> Result:
    from panorai_graph.compute.depth.matching import match_planes  # loads numba

    camera, cubes = photo_for_depth(rig.shots[0], width).camera, [_cube(shot, width) for shot in rig.shots]
    matched = match_planes(camera, rig.poses[0], cubes, rig.poses[1:], rig.nearest)
    planes = (matched.planes * rig.nearest)[matched.sure].astype(np.float16)
    blob = Blob.of_arrays(
        {"planes": planes, "sure": matched.sure, "unit": np.array(rig.nearest, np.float32)}, compress=False
    )
    row = {"view": rig.shots[0].name, "source": "stereo", "camera": matched.camera.to_json(), "arrays": blob.name}
    return Result({f"{prefix}raw_depths": table_of("raw_depths", [row])}, [blob])


STEREO = Stage("stereo", 1, ("neighbours",), plan_stereo)
