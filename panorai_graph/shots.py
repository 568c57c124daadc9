"""A view as stages and queries see it: its photo and depth, and the masks that say which pixels are the scene."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from panorai_graph.formats.folders import natural
from panorai_graph.formats.photos import load_photo
from panorai_graph.geometry.cameras import Camera, Panorama, camera_from_json
from panorai_graph.geometry.rasters import Raster, grid_of
from panorai_graph.geometry.sphere import length, unit
from panorai_graph.geometry.types import Array, Bools, Floats
from panorai_graph.geometry.windows import Window
from panorai_graph.store.blobs import Blobs
from panorai_graph.store.schema import FILLED
from panorai_graph.store.snapshot import Row, Snapshot, remembered

DEPTH_PIXEL = 2 * np.pi / 1024  # radians; finer maps are thinned to this for objects and clouds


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
    stated_json: str  # the camera that it was ingested with, which `lenses` may have refined
    station: str  # its own name, unless a rig took it
    in_rig: tuple[float, ...] | None  # `rig_from_cam` as a row, in metres

    @property
    def camera(self) -> Camera:
        return camera_from_json(self.camera_json)

    @property
    def inputs(self) -> list[str]:
        """The nodes behind its pixels and masks."""
        return [f"view:{self.name}", *([f"run:{self.mount_run}"] if self.mount_run else [])]

    @property
    def reads(self) -> object:
        return [self.photo, self.camera_json, self.masks.layers]

    def grid(self, row: Row) -> Camera:
        """The camera of a stored raster of this view."""
        return camera_from_json(_refined(row["camera"], self.stated_json, self.camera_json))

    def corrected(self, bearings: Floats) -> Floats:
        """Bearings through the stated camera, as the one in use has them."""
        if self.stated_json == self.camera_json:
            return bearings
        return self.camera.bearings(camera_from_json(self.stated_json).pixels(bearings)[0])

    def panorama(self, camera: Panorama) -> Raster:
        """Masked RGB, whatever the lens."""
        return self.masks.apply(self.load(camera.pixel_angle, "RGB").onto(camera))

    def depth(self, row: Row, least: float = 0, pixel_angle: float | None = None) -> Raster:
        """A stored range map, masked, where its confidence is at least `least`."""
        arrays = self.masks.blobs.bundle(row["arrays"])
        support = arrays["support"] & (arrays.get("confidence", 255) >= int(255 * least))
        raster = Raster(self.grid(row), arrays["range"], support)
        raster = raster.shrunk(pixel_angle, average=False) if pixel_angle else raster  # a mean range is on no surface
        return raster if row["stage_run"] else self.masks.apply(raster)

    def fitted_depth(self, row: Row, tracks: Floats, least: float = FILLED) -> Raster:
        """The same in the frame's unit: a supplied map is scaled to the view's tracks (N, 3), in camera axes.

        By default, what a network guessed from one photo is left out, since it must not place an object.
        """
        raster = self.depth(row, least, DEPTH_PIXEL)
        if row["stage_run"] or self.masks.blobs.label(row["arrays"], "unit") == "frame":  # a posed scan's own points
            return raster
        scale = range_ratio(raster, tracks, 3)
        return Raster(raster.camera, raster.values * np.float32(scale or 1), raster.support & bool(scale))

    def site_depth(self, row: Row, tracks: Floats | None, scale: float) -> Raster:
        """The same in site units, given its frame's `scale`. Without tracks, it stays as it is stored."""
        if tracks is None:
            return self.depth(row, FILLED, DEPTH_PIXEL)
        raster = self.fitted_depth(row, tracks)
        return Raster(raster.camera, raster.values * np.float32(scale), raster.support)

    def crops(self, windows: list[Window], side: int) -> tuple[Array, Bools]:
        """RGB (N, side, side, 3) and its support. The photo is decoded once, and halved as the windows grow."""
        angles = [2 * np.tan(np.radians(max(window.hfov_deg, window.vfov_deg)) / 2) / side for window in windows]
        photo = self.load(min(angles), "RGB")
        pictures, support = (
            np.zeros((len(windows), side, side, 3), np.uint8),
            np.zeros((len(windows), side, side), bool),
        )
        for number in np.argsort(angles).tolist():
            while 2 * photo.camera.pixel_angle < angles[number] and min(photo.support.shape) > 8:
                photo = photo.shrunk(2 * photo.camera.pixel_angle)
            pictures[number], lit = photo.warp(grid := windows[number].grid(side, side).astype(np.float32))
            support[number] = lit & self.masks.allow(grid)
        return pictures, support

    def features(self, row: Row) -> Raster:
        """Its stored appearance, as unit vectors."""
        packed, support = self.masks.blobs.arrays(row["arrays"], "features", "support")
        values = np.zeros((*support.shape, packed.shape[1]), np.float32)
        values[support] = unit(packed.astype(np.float32))
        return Raster(camera_from_json(row["camera"]), values, support)

    def load(self, pixel_angle: float, mode: str) -> Raster:
        """The photo with its own support; `masks` are not applied."""
        assert self.photo
        return load_photo(self.masks.blobs.path(self.photo), self.camera, pixel_angle, mode)


def range_ratio(depth: Raster, tracks: Floats, least: int) -> float | None:
    """The tracks' range over the map's, if at least so many of them (N, 3), in camera axes, fall on it."""
    measured, known = depth.nearest(unit(tracks))
    return float(np.median(length(tracks[known]) / measured[known])) if known.sum() >= least else None


def _refined(grid: str, stated: str, camera: str) -> str:
    """A raster in a photo's own pixels follows its lens when that is refined."""
    if stated == camera:
        return grid
    raster = camera_from_json(grid)
    own = raster.resized(1, 1) == camera_from_json(stated).resized(1, 1)
    return camera_from_json(camera).resized(raster.width, raster.height).to_json() if own else grid


@remembered
def shots_of(snapshot: Snapshot, *, stated: bool = False) -> dict[str, Shot]:
    """Every view by name, in the order of the walk, whatever the order of ingest. A station's views are together.

    With `stated`, cameras and masks are as they were ingested.
    """
    learnt = f"v.photo NOTNULL AND {not stated}"
    rows = snapshot.rows(f"""
        SELECT v.*, s.number, m.mask AS mount, m.mask_camera AS mount_camera, m.stage_run,
               coalesce(l.camera, v.camera) AS used, coalesce(r.station, v.name) AS station,
               CASE WHEN l.qw NOTNULL THEN [r.x, r.y, r.z, l.qw, l.qx, l.qy, l.qz]
                    WHEN r.x NOTNULL THEN [r.x, r.y, r.z, r.qw, r.qx, r.qy, r.qz] END AS in_rig,
               min(coalesce(taken, '')) OVER (PARTITION BY coalesce(r.station, v.name)) AS time
        FROM stored.views v JOIN surveys s ON s.name = v.survey LEFT JOIN stored.stations r ON r.view = v.name
        LEFT JOIN stored.lenses l ON (l.survey, l.stated) = (v.survey, v.camera) AND {learnt}
        LEFT JOIN stored.mounts m ON (m.survey, m.camera) = (v.survey, coalesce(l.camera, v.camera)) AND {learnt}""")
    rows.sort(key=_place_in_walk)
    shots = {}
    for row in rows:
        name, given, used = row["name"], row["camera"], row["used"]
        layers = [(row["mask"], _refined(row["mask_camera"], given, used))] if row["mask"] else []
        masks = Masks(snapshot.blobs, (*layers, *([(row["mount"], row["mount_camera"])] if row["mount"] else [])))
        rig = row["station"], row["in_rig"] and tuple(row["in_rig"])
        shots[name] = Shot(name, row["survey"], used, row["photo"], masks, row["stage_run"], given, *rig)
    return shots


def _place_in_walk(row: Row) -> tuple[object, ...]:
    station, name = row["station"], row["name"]
    return row["number"], row["time"], natural(station), station, name != station, natural(name), name
