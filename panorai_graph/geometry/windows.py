"""Gnomonic windows: an upright pinhole look at part of the sphere.

A batch of windows is an array (..., 4) of lon, lat, hfov and vfov in degrees.
"""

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
        return float(solid_angles(np.array([self.hfov_deg, self.vfov_deg])))

    def camera(self, width: int, height: int) -> Pinhole:
        fx, fy = 0.5 / np.tan(np.radians([self.hfov_deg, self.vfov_deg]) / 2)
        return Pinhole(width, height, float(fx), float(fy))

    def framed(self, margin: float, squash: float = 1.0) -> "Window":
        """That many times as wide on its tangent plane, and with its sides at most `squash` times one another."""
        halves = margin * np.tan(np.radians(np.minimum([self.hfov_deg, self.vfov_deg], 130)) / 2)
        fov = 2 * np.degrees(np.arctan(np.maximum(halves, halves.max() / squash)))
        return Window(self.lon_deg, self.lat_deg, *fov.tolist())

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
    offsets = _offsets(bearings, axes.take(group, axis=0))
    middle = ((max_by(group, offsets, count, -np.pi) - max_by(group, -offsets, count, -np.pi)) / 2).clip(-1, 1)
    centres = np.einsum("nij,nj->ni", axes, np.column_stack([np.tan(middle), np.ones(count)]))
    half = max_by(group, np.abs(_offsets(bearings, tangent_axes(centres).take(group, axis=0))), count, 0)
    fov = np.minimum(2 * (np.degrees(half) + margin_deg), WIDEST_DEG)
    return np.column_stack([*np.degrees(lon_lat(centres)), fov])


def centres_of(windows: Floats) -> Floats:
    return bearings_at(np.radians(windows[..., 0]), np.radians(windows[..., 1]))


def solid_angles(fov_deg: Floats) -> Floats:
    """Steradians of windows with these fields of view (..., 2)."""
    areas: Floats = 4 * np.arcsin(np.sin(np.radians(fov_deg) / 2).prod(-1))
    return areas


def depth_in(windows: Floats, bearings: Floats) -> Floats:
    """For bearings (N, S, 3): 1 at the centre of their window (N, 4), 0 on its edge, and negative outside."""
    local = bearings @ tangent_axes(centres_of(windows))
    reach = np.abs(local[..., :2]) / np.tan(np.radians(windows[:, None, 2:]) / 2)
    depth: Floats = 1 - np.maximum(reach[..., 0], reach[..., 1]) / np.maximum(local[..., 2], 1e-9)
    return depth


def sample_windows(windows: Floats, side: int) -> tuple[Floats, Floats]:
    """Bearings (N, side², 3) at even angles across each window, and the steradians (N, side²) that each stands for."""
    ticks = (np.arange(side) + 0.5) / side - 0.5
    x, y = np.tan(np.radians(windows[:, 2:].T)[..., None] * [np.tile(ticks, (1, side)), np.repeat(ticks, side)[None]])
    size = np.sqrt(1 + x * x + y * y)
    areas = (1 + x * x) * (1 + y * y) / size**3
    bearings = np.stack([x / size, y / size, 1 / size], axis=-1) @ tangent_axes(centres_of(windows)).swapaxes(1, 2)
    return bearings, areas * (solid_angles(windows[:, 2:]) / areas.sum(1))[:, None]


def overlaps(a: Floats, b: Floats) -> Floats:
    """Solid-angle IoU of windows (N, 4) in one view: exact when they are concentric, close while they overlap much."""
    apart = np.degrees(np.abs(_offsets(centres_of(b), tangent_axes(centres_of(a)))))
    shared = solid_angles(np.clip((a[:, 2:] + b[:, 2:]) / 2 - apart, 0, np.minimum(a[:, 2:], b[:, 2:])))
    ratios: Floats = shared / (solid_angles(a[:, 2:]) + solid_angles(b[:, 2:]) - shared)
    return ratios


def _offsets(bearings: Floats, cam_from_window: Floats) -> Floats:
    """Horizontal and vertical angles (N, 2) from each window's axis."""
    local = np.einsum("nij,ni->nj", cam_from_window, bearings)
    angles: Floats = np.arctan2(local[:, :2], local[:, 2:])
    return angles
