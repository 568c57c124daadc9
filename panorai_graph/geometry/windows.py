"""Gnomonic windows: an upright pinhole look at part of the sphere."""

from dataclasses import dataclass

import numpy as np

from panorai_graph.geometry.cameras import Pinhole
from panorai_graph.geometry.groups import max_by, sum_by
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.sphere import bearings_at, lon_lat, tangent_axes
from panorai_graph.geometry.types import Array, Bools, Floats, Ints

WIDEST_DEG = 170.0  # a tangent plane cannot reach 180


@dataclass(frozen=True)
class Window:
    lon_deg: float
    lat_deg: float
    hfov_deg: float
    vfov_deg: float

    @classmethod
    def around(cls, bearings: Floats, margin_deg: float = 0.0) -> "Window":
        """The window centred on unit bearings (N, 3) that holds them with a margin on each side."""
        return cls(*windows_around(np.zeros(len(bearings), int), bearings, 1, margin_deg)[0].tolist())

    @property
    def cam_from_window(self) -> Floats:
        return tangent_axes(bearings_at(np.radians(self.lon_deg), np.radians(self.lat_deg)))

    @property
    def solid_angle(self) -> float:
        return float(4 * np.arcsin(np.prod(np.sin(np.radians([self.hfov_deg, self.vfov_deg]) / 2))))

    def camera(self, width: int, height: int) -> Pinhole:
        fx, fy = 0.5 / np.tan(np.radians([self.hfov_deg, self.vfov_deg]) / 2)
        return Pinhole(width, height, float(fx), float(fy))

    def contains(self, bearings: Floats) -> Bools:
        return self.camera(1, 1).pixels(bearings @ self.cam_from_window)[1]

    def grid(self, width: int, height: int) -> Floats:
        """Bearings (H, W, 3), in camera axes, of the window's pixels."""
        grid: Floats = self.camera(width, height).grid() @ self.cam_from_window.T
        return grid

    def crop(self, raster: Raster, width: int, height: int) -> tuple[Array, Bools]:
        """The window's picture and its support. It costs its own pixels, whatever the raster's size."""
        return raster.warp(self.grid(width, height))


def windows_around(group: Ints, bearings: Floats, count: int, margin_deg: float) -> Floats:
    """Rows (count, 4) of lon, lat, hfov and vfov in degrees: for each group of bearings, the window that holds it."""
    axes = tangent_axes(sum_by(group, bearings, count))
    # The mean leans towards where the bearings crowd; the middle of their span gives a tighter window.
    offsets = _offsets(bearings, axes[group])
    middle = ((max_by(group, offsets, count, -np.pi) - max_by(group, -offsets, count, -np.pi)) / 2).clip(-1, 1)
    centres = np.einsum("nij,nj->ni", axes, np.column_stack([np.tan(middle), np.ones(count)]))
    half = max_by(group, np.abs(_offsets(bearings, tangent_axes(centres)[group])), count, 0)
    fov = np.minimum(2 * (np.degrees(half) + margin_deg), WIDEST_DEG)
    return np.column_stack([*np.degrees(lon_lat(centres)), fov])


def _offsets(bearings: Floats, cam_from_window: Floats) -> Floats:
    """Horizontal and vertical angles (N, 2) from each window's axis."""
    local = np.einsum("nij,ni->nj", cam_from_window, bearings)
    angles: Floats = np.arctan2(local[:, :2], local[:, 2:])
    return angles
