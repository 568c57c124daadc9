"""A scene's photos and depth as a splat may use them."""

from dataclasses import dataclass

import numpy as np

from panorai_graph.compute.scenes import Scene
from panorai_graph.compute.splats.blind_stages import blind_depths
from panorai_graph.geometry.cameras import Camera
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.rasters import Raster, grid_of
from panorai_graph.geometry.types import Floats
from panorai_graph.observed import NO_POINTS, track_reader
from panorai_graph.shots import Shot
from panorai_graph.store.snapshot import Row, Snapshot


@dataclass(frozen=True)
class Photo:
    shot: Shot
    pose: Pose
    fov_deg: float
    depth_row: Row | None = None
    tracks: Floats | None = None  # in its camera's axes, to scale a supplied map

    def pixel_angle(self, width: int) -> float:
        """At which it has as many pixels as a panorama that wide."""
        camera = self.shot.camera
        return camera.pixel_angle * float(np.sqrt(2 * camera.width * camera.height)) / width

    def camera(self, width: int) -> Camera:
        return self.shot.camera.shrunk(self.pixel_angle(width))

    def colours(self, width: int) -> Raster:
        """RGB, masked, and cut down to the field of view."""
        photo = self.shot.masks.apply(self.shot.load(self.pixel_angle(width), "RGB"))
        inside = grid_of(photo.camera)[..., 2] >= np.cos(np.radians(self.fov_deg) / 2) - 1e-6
        return Raster(photo.camera, photo.values, photo.support & inside)

    def depth(self, least: float) -> Raster | None:
        """In the frame's unit, where its confidence is at least `least`."""
        tracks = NO_POINTS if self.tracks is None else self.tracks
        return self.shot.fitted_depth(self.depth_row, tracks, least) if self.depth_row else None


def photos_of(snapshot: Snapshot, scene: Scene, fov_deg: float) -> list[Photo]:
    if not scene.shots:
        return []
    depths, poses, tracks = blind_depths(snapshot), scene.poses, track_reader(snapshot)
    photos = []
    for number, shot in enumerate(scene.shots):
        row = depths.get(shot.name)
        own = tracks(shot.name) if row and not row["stage_run"] else None
        photos.append(Photo(shot, poses[number], fov_deg, row, own))
    return photos
