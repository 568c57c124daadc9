"""Reading a scene's evidence from the store."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from panorai_graph.compute.objects.evidence import Evidence
from panorai_graph.compute.objects.witness import Witness
from panorai_graph.compute.scenes import Scene
from panorai_graph.compute.shots import Shot
from panorai_graph.formats.concepts import Concept, channels_for
from panorai_graph.geometry.cameras import Panorama, camera_from_json
from panorai_graph.geometry.groups import split_by
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.sphere import length
from panorai_graph.geometry.types import Floats
from panorai_graph.store.snapshot import Row

SCORE_WIDTHS = (256, 512)  # the range of panoramas that concept scores are put on
DEPTH_WIDTH = 1024
IN_MEMORY = 128  # witnesses


@dataclass(frozen=True)
class StoredEvidence:
    scene: Scene
    concepts: list[Concept]
    cams: dict[str, Row]
    depths: dict[str, Row]
    tracks: pa.Table
    observations: pa.Table

    def load(self) -> Evidence:
        points, poses = _stack(self.tracks, "x", "y", "z"), self.scene.poses
        track = pc.index_in(self.observations["track"], self.tracks["id"]).to_numpy().astype(np.intp)
        view = pc.index_in(self.observations["view"], pa.array(self.scene.names)).to_numpy().astype(np.intp)
        bearings, by_view = _stack(self.observations, "bx", "by", "bz"), split_by(view, len(poses))
        ranges = length(points[track] - poses.centre[view])

        @lru_cache(maxsize=IN_MEMORY)
        def witness(number: int) -> Witness:
            shot, seen = self.scene.shots[number], (bearings[by_view[number]], ranges[by_view[number]])
            scores = concept_scores(shot, self.cams.get(shot.name), self.concepts)
            return Witness(poses[number], scores, _depth(shot, self.depths.get(shot.name), *seen), *seen)

        return Evidence(points, poses, len(self.concepts), track, view, bearings, witness)


def concept_scores(shot: Shot, cam: Row | None, concepts: list[Concept]) -> Raster:
    """Each concept's weighted proxies, on a full panorama. A proxy that this CAM lacks adds nothing."""
    if cam is None:
        return Raster(Panorama(2, 1), np.full((1, 2, len(concepts)), np.nan, np.float32), np.zeros((1, 2), bool))
    weights = np.zeros((len(cam["channels"]), len(concepts)), np.float32)
    for column, concept in enumerate(concepts):
        for proxy, weight in zip(concept.proxies, concept.weights, strict=True):
            weights[channels_for(proxy, cam["channels"]), column] += weight
    offered = weights.any(0)
    scores, support = shot.masks.blobs.arrays(cam["arrays"], "scores", "support")
    if cam["stage_run"]:
        # A classifier's classes exclude each other, so its heaviest proxy alone can give a concept the full score.
        (classes,) = shot.masks.blobs.arrays(cam["arrays"], "classes")
        maps = np.einsum("khw,khwc->chw", scores, weights[classes] / np.maximum(weights.max(0), 1e-9))
    else:
        maps = np.tensordot(weights[weights.any(1)].T, scores[weights.any(1)], 1)
    camera = camera_from_json(cam["camera"])
    width = int(np.clip(2 * round(np.pi / camera.pixel_angle), *SCORE_WIDTHS))
    grid, layers = Panorama(width, width // 2), [Raster(camera, layer / np.float32(255), support) for layer in maps]
    if camera != grid:
        layers = [layer.shrunk(grid.pixel_angle).onto(grid) for layer in layers]
    raster = shot.masks.apply(Raster(grid, np.stack([layer.values for layer in layers], axis=-1), layers[0].support))
    raster.values[~raster.support] = 0
    raster.values[..., ~offered] = np.nan
    return raster


def _depth(shot: Shot, depth: Row | None, bearings: Floats, ranges: Floats) -> Raster | None:
    """Depth in the frame's unit, whatever its own: it is scaled to fit the tracks that the view observes."""
    if depth is None:
        return None
    values, support = shot.masks.blobs.arrays(depth["arrays"], "range", "support")
    raster = Raster(camera_from_json(depth["camera"]), values, support)
    raster = shot.masks.apply(raster.shrunk(2 * np.pi / DEPTH_WIDTH, average=False))  # a mean range is on no surface
    measured, known = raster.nearest(bearings)
    if known.sum() < 3:
        return None
    return Raster(raster.camera, raster.values * np.float32(np.median(ranges[known] / measured[known])), raster.support)


def _stack(table: pa.Table, *columns: str) -> Floats:
    return np.stack([table[column].to_numpy() for column in columns], axis=1)
