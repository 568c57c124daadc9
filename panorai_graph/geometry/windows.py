"""Gnomonic windows: an upright pinhole look at part of the sphere."""

from dataclasses import dataclass

import numpy as np

from panorai_graph.geometry.cameras import Pinhole
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.sphere import bearings_at, lon_lat, tangent_axes, unit
from panorai_graph.geometry.types import Array, Bools, Floats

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
        centre = unit(bearings.mean(0))
        axes = tangent_axes(centre)
        offsets = _offsets(bearings @ axes)
        # The mean leans towards where the bearings crowd; the middle of their span gives a tighter window.
        middle = np.clip((offsets.min(0) + offsets.max(0)) / 2, -1, 1)
        centre = axes @ unit(np.append(np.tan(middle), 1))
        half = np.degrees(np.abs(_offsets(bearings @ tangent_axes(centre))).max(0))
        hfov, vfov = np.minimum(2 * (half + margin_deg), WIDEST_DEG)
        lon, lat = np.degrees(lon_lat(centre))
        return cls(float(lon), float(lat), float(hfov), float(vfov))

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


def _offsets(bearings_in_window: Floats) -> Floats:
    """Horizontal and vertical angles (N, 2) from the window's axis."""
    angles: Floats = np.arctan2(bearings_in_window[:, :2], bearings_in_window[:, 2:])
    return angles
