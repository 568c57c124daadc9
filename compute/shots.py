"""A view as stages see it: its photo, and the masks that say which of its pixels are the scene."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from panorai_graph.formats.folders import natural
from panorai_graph.formats.photos import load_photo
from panorai_graph.geometry.cameras import Camera, camera_from_json
from panorai_graph.geometry.rasters import Raster, grid_of
from panorai_graph.geometry.types import Bools, Floats
from panorai_graph.store.blobs import Blobs
from panorai_graph.store.snapshot import Snapshot


@dataclass(frozen=True)
class Masks:
    """The supplied mask and the mount's, each as (blob, camera JSON). Being blob names, they hash their content."""

    blobs: Blobs
    layers: tuple[tuple[str, str], ...]

    def allow(self, bearings: Floats) -> Bools:
        """Whether each bearing is the scene."""
        allowed = np.ones(bearings.shape[:-1], bool)
        for blob, camera in self.layers:
            allowed &= _mask(self.blobs, blob, camera).nearest(bearings)[1]
        return allowed

    def apply(self, raster: Raster) -> Raster:
        if not self.layers:
            return raster
        return Raster(raster.camera, raster.values, raster.support & self.allow(grid_of(raster.camera)))


@lru_cache(maxsize=8)
def _mask(blobs: Blobs, blob: str, camera: str) -> Raster:
    (support,) = blobs.arrays(blob, "support")
    return Raster(camera_from_json(camera), support, support)


@dataclass(frozen=True)
class Shot:
    name: str
    survey: str
    camera_json: str
    photo: str | None
    masks: Masks
    mount_run: str | None

    @property
    def camera(self) -> Camera:
        return camera_from_json(self.camera_json)

    @property
    def inputs(self) -> list[str]:
        """The nodes behind its pixels and masks."""
        return [f"view:{self.name}", *([f"run:{self.mount_run}"] if self.mount_run else [])]

    def load(self, pixel_angle: float, mode: str) -> Raster:
        """The photo with its own support; `masks` are not applied."""
        assert self.photo
        return load_photo(self.masks.blobs.path(self.photo), self.camera, pixel_angle, mode)


def shots_of(snapshot: Snapshot) -> dict[str, Shot]:
    """Every view by name, in the order of the walk, whatever the order of ingest."""
    rows = snapshot.rows("""
        SELECT v.*, s.number, m.mask AS mount, m.mask_camera AS mount_camera, m.stage_run
        FROM stored.views v JOIN surveys s ON s.name = v.survey
        LEFT JOIN stored.mounts m ON (m.survey, m.camera) = (v.survey, v.camera) AND v.photo NOTNULL""")
    rows.sort(key=lambda row: (row["number"], row["taken"] or "", natural(row["name"]), row["name"]))
    shots = {}
    for row in rows:
        layers = tuple((row[kind], row[f"{kind}_camera"]) for kind in ("mask", "mount") if row[kind])
        masks = Masks(snapshot.blobs, layers)
        shots[row["name"]] = Shot(row["name"], row["survey"], row["camera"], row["photo"], masks, row["stage_run"])
    return shots
