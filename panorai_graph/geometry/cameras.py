"""Cameras: two vectorised maps, pixels ↔ unit bearings. The first pixel's centre is (0.5, 0.5)."""

import json
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from panorai_graph.geometry.sphere import bearings_at, length, lon_lat, unit
from panorai_graph.geometry.types import Bools, Floats


@dataclass(frozen=True)
class Camera(ABC):
    """A lens on a raster. Lens parameters are fractions of the raster, so resizing changes none of them."""

    width: int
    height: int

    @abstractmethod
    def _unproject(self, u: Floats, v: Floats) -> Floats:
        """Unit bearings of raster positions in [0, 1]²."""

    @abstractmethod
    def _project(self, bearings: Floats) -> tuple[Floats, Floats, Bools]:
        """Raster positions, and whether the lens images each bearing at all."""

    @property
    def wraps(self) -> bool:
        """Whether the left and right edges meet."""
        return False

    def bearings(self, pixels: Floats) -> Floats:
        """Unit bearings (..., 3) of pixels (..., 2)."""
        return self._unproject(pixels[..., 0] / self.width, pixels[..., 1] / self.height)

    def pixels(self, bearings: Floats) -> tuple[Floats, Bools]:
        """Pixels (..., 2) of unit bearings (..., 3), and whether each falls in the picture."""
        u, v, imaged = self._project(bearings)
        inside = imaged & (u >= 0) & (u <= 1) & (v >= 0) & (v <= 1)
        return np.stack([u * self.width, v * self.height], axis=-1), inside

    def grid(self) -> Floats:
        """Bearings (H, W, 3) of the pixel centres."""
        u, v = (np.arange(self.width) + 0.5) / self.width, (np.arange(self.height) + 0.5) / self.height
        return self._unproject(*np.broadcast_arrays(u[None], v[:, None]))

    def support(self) -> Bools:
        """Pixels (H, W) that the lens lights."""
        return np.ones((self.height, self.width), bool)

    def solid_angles(self) -> Floats:
        """Steradians (H, W) of each pixel, as the spherical quadrilateral through its corners."""
        u, v = np.linspace(0, 1, self.width + 1), np.linspace(0, 1, self.height + 1)
        corners = self._unproject(*np.broadcast_arrays(u[None], v[:, None]))
        a, b, c, d = corners[:-1, :-1], corners[:-1, 1:], corners[1:, 1:], corners[1:, :-1]
        areas: Floats = (_triangle(a, b, c) + _triangle(a, c, d)) * self.support()
        return areas

    @property
    def pixel_angle(self) -> float:
        """Radians that one pixel spans at the centre of the picture."""
        ends = self.bearings(np.array([[-0.5, 0], [0.5, 0]]) + np.array([self.width, self.height]) / 2)
        return float(length(ends[0] - ends[1]))

    def resized(self, width: int, height: int) -> Self:
        return replace(self, width=width, height=height)

    def shrunk(self, pixel_angle: float) -> Self:
        """With pixels of about that many radians, and never more of them than it has."""
        shrink = min(self.pixel_angle / pixel_angle, 1)
        return self.resized(max(round(self.width * shrink), 1), max(round(self.height * shrink), 1))

    def to_json(self, lens: str | None = None) -> str:
        """`lens` names it within a rig, so that two lenses of one make are never taken for one."""
        return json.dumps({"model": type(self).__name__.lower(), **asdict(self), **({"lens": lens} if lens else {})})


@dataclass(frozen=True)
class Panorama(Camera):
    """Equirectangular. A cropped one gives its box in fractions of the full panorama, and may cross the seam."""

    left: float = 0.0
    top: float = 0.0
    across: float = 1.0
    down: float = 1.0

    @property
    def wraps(self) -> bool:
        return self.across == 1.0

    def _unproject(self, u: Floats, v: Floats) -> Floats:
        return bearings_at(2 * np.pi * (self.left + u * self.across - 0.5), np.pi * (0.5 - self.top - v * self.down))

    def _project(self, bearings: Floats) -> tuple[Floats, Floats, Bools]:
        lon, lat = lon_lat(bearings)
        u = lon / (2 * np.pi) + (0.5 - self.left)
        v = np.clip(0.5 - lat / np.pi, 0, 1) - self.top
        return (u - np.floor(u)) / self.across, v / self.down, np.isfinite(u)


@dataclass(frozen=True)
class Pinhole(Camera):
    """Focal lengths and principal point in fractions of the width (x) and height (y)."""

    fx: float
    fy: float
    cx: float = 0.5
    cy: float = 0.5

    def _unproject(self, u: Floats, v: Floats) -> Floats:
        return unit(np.stack([(u - self.cx) / self.fx, (v - self.cy) / self.fy, np.ones_like(u)], axis=-1))

    def _project(self, bearings: Floats) -> tuple[Floats, Floats, Bools]:
        ahead = bearings[..., 2] > 1e-9
        z = np.where(ahead, bearings[..., 2], 1)
        return self.cx + self.fx * bearings[..., 0] / z, self.cy + self.fy * bearings[..., 1] / z, ahead


@dataclass(frozen=True)
class Fisheye(Camera):
    """Equidistant, valid past 90° off axis. The image circle spans `fov_deg`; its radii are fractions of the raster."""

    fov_deg: float
    rx: float = 0.5
    ry: float = 0.5
    cx: float = 0.5
    cy: float = 0.5

    @classmethod
    def inscribed(cls, width: int, height: int, fov_deg: float) -> Self:
        radius = min(width, height) / 2
        return cls(width, height, fov_deg, radius / width, radius / height)

    def _unproject(self, u: Floats, v: Floats) -> Floats:
        half = float(np.radians(self.fov_deg)) / 2
        x, y = (u - self.cx) / self.rx * half, (v - self.cy) / self.ry * half
        off_axis = np.hypot(x, y)
        shrink = np.sinc(off_axis / np.pi)
        return np.stack([x * shrink, y * shrink, np.cos(off_axis)], axis=-1)

    def _project(self, bearings: Floats) -> tuple[Floats, Floats, Bools]:
        x, y, z = bearings[..., 0], bearings[..., 1], bearings[..., 2]
        radius = np.arctan2(np.hypot(x, y), z) / (float(np.radians(self.fov_deg)) / 2)
        turn = np.arctan2(y, x)
        return self.cx + self.rx * radius * np.cos(turn), self.cy + self.ry * radius * np.sin(turn), radius <= 1

    def support(self) -> Bools:
        x = ((np.arange(self.width) + 0.5) / self.width - self.cx) / self.rx
        y = ((np.arange(self.height) + 0.5) / self.height - self.cy) / self.ry
        lit: Bools = x[None] ** 2 + y[:, None] ** 2 <= 1
        return lit


@lru_cache(maxsize=256)
def camera_from_json(text: str) -> Camera:
    from panorai_graph.geometry.lenses import Lens  # which builds on this module

    fields = json.loads(text)
    fields |= {key: tuple(value) for key, value in fields.items() if isinstance(value, list)}
    fields.pop("lens", None)
    models: dict[object, type[Camera]] = {"panorama": Panorama, "pinhole": Pinhole, "fisheye": Fisheye, "lens": Lens}
    return models[fields.pop("model")](**fields)


def _triangle(a: Floats, b: Floats, c: Floats) -> Floats:
    """Solid angle of spherical triangles (Van Oosterom and Strackee)."""
    volume = np.abs((a * np.cross(b, c)).sum(-1))
    areas: Floats = 2 * np.arctan2(volume, 1 + (a * b + b * c + c * a).sum(-1))
    return areas
