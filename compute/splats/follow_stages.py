"""What follows from a splat: `splat_depth`, its range from each view, and `cutouts`, each object's Gaussians."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial

import cv2
import numpy as np
from scipy.spatial import KDTree

from panorai_graph.compute.depth.depth_stage import Layer, depth_row
from panorai_graph.compute.depth.stereo_stage import photo_for_depth
from panorai_graph.compute.objects.hypothesis import SAMPLED
from panorai_graph.compute.scenes import scenes_of
from panorai_graph.compute.stage import Job, Result, Stage, Unit, content_hash, table_of
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.sphere import length
from panorai_graph.geometry.types import Ints
from panorai_graph.settings import Settings
from panorai_graph.shots import Shot
from panorai_graph.splats import Splat, poses_in
from panorai_graph.store.blobs import Blobs
from panorai_graph.store.schema import BOX, FILLED
from panorai_graph.store.snapshot import Row, Snapshot

STEP = 1.25  # in range among a pixel's neighbours; beyond it, the pixel's own is a blend of two surfaces
MARGIN = 0.08  # around an object's box, as a share of its diagonal
SIGHTED = f"""
    SELECT object, samples, surfaces, [{", ".join(BOX)}] AS box FROM stored.sightings
    LEFT JOIN {SAMPLED} USING (hypothesis) WHERE (frame, survey) = (?, ?) AND x NOTNULL ORDER BY surfaces, object"""


def _reader(snapshot: Snapshot, rows: dict[str, Row]) -> Callable[[str], Splat]:
    return lru_cache(1)(lambda name: Splat.read(snapshot.blobs, rows[name], poses_in(snapshot, rows[name]["frame"])))


def _plan_depth(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    rows = snapshot.keyed("FROM stored.splats WHERE stage_run NOTNULL")
    read = _reader(snapshot, rows)

    def prepare(name: str, shot: Shot, pose: Pose) -> Job:
        return partial(_depth, read(name), shot, pose, settings.stereo.width)

    for scene in scenes_of(snapshot, gated=True) if rows else []:
        if row := rows.get(scene.name):
            own, poses = {*row["views"], *row["test_views"]}, scene.poses
            placed = content_hash([row["arrays"], scene.rows])  # the splat follows all of its views
            for number, shot in enumerate(scene.shots):
                if shot.name in own:
                    reads, inputs = (
                        [placed, shot.reads],
                        [f"splat:{scene.name}", *shot.inputs],
                    )
                    yield Unit(shot.name, reads, inputs, partial(prepare, scene.name, shot, poses[number]))


def _depth(splat: Splat, shot: Shot, pose: Pose, width: int) -> Result:
    photo = photo_for_depth(shot, width)
    picture, around = splat.render(photo.camera, pose), np.ones((3, 3), np.uint8)
    smooth = cv2.dilate(picture.range, around) < STEP * cv2.erode(picture.range, around)
    known = picture.support & photo.support & smooth
    row, blob = depth_row(shot, photo, Layer("splat", picture.range * known, (FILLED + 0.1) * known))
    return Result({"splat_depths": table_of("splat_depths", [row])}, [blob])


def _plan_cutouts(snapshot: Snapshot, _: Settings) -> Iterator[Unit]:
    rows = snapshot.keyed("FROM stored.splats")
    read = _reader(snapshot, rows)

    def prepare(name: str, sighted: list[Row]) -> Job:
        return partial(_cutouts, rows[name], read(name), sighted, snapshot.blobs)

    for name, row in rows.items():
        if sighted := snapshot.rows(SIGHTED, row["frame"], row["survey"]):
            inputs = [f"splat:{name}", *(found["object"] for found in sighted)]
            yield Unit(name, [row["arrays"], sighted], inputs, partial(prepare, name, sighted))


def _cutouts(row: Row, splat: Splat, sighted: list[Row], blobs: Blobs) -> Result:
    """A Gaussian in an object's box is the object's if the surface sample nearest to it is. That leaves the floor."""
    means, rows = splat.frame_from_own.points(splat.gaussians.means.astype(float)), []
    sizes = splat.frame_from_own.scale * np.exp(splat.gaussians.log_scales.max(1))
    index, samples = KDTree(means), lru_cache(1)(lambda blob: KDTree(blobs.arrays(blob, "points")[0]))
    for found in sighted:
        low, high = np.reshape(found["box"], (2, 3))
        middle, half = (low + high) / 2, (high - low) / 2 + MARGIN * length(high - low)
        near: Ints = np.array(index.query_ball_point(middle, half.max(), np.inf, return_sorted=True), int)
        near = near[(np.abs(means[near] - middle) <= half).all(1) & (sizes[near] < length(half) / 2)]
        if found["samples"]:
            near = near[np.isin(samples(found["surfaces"]).query(means[near])[1], found["samples"])]
        if len(near):
            rows.append({"object": found["object"], "gaussians": len(near), "members": near})
    rows = [own | {"splat": row["id"], "of_arrays": row["arrays"]} for own in rows]
    return Result({"splat_objects": table_of("splat_objects", rows)})


SPLAT_DEPTH = Stage("splat_depth", 1, (), _plan_depth, parallel=False, borrows=("stereo.width",))
CUTOUTS = Stage("cutouts", 1, (), _plan_cutouts)
