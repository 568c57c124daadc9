"""The calibrated camera, which holds the lens models of OpenCV, Kalibr, Basalt, COLMAP and Metashape."""

from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import Literal, Self

import numpy as np
from numpy.polynomial.polynomial import polyval

from panorai_graph.geometry.cameras import Camera, Fisheye, Pinhole
from panorai_graph.geometry.types import Array, Bools, Floats


@dataclass(frozen=True)
class Lens(Camera):
    """A calibrated camera, valid as far off axis as its image radius keeps growing, be that past 90°.

    `projection` puts a bearing at (x, y) on a plane, at radius r. OpenCV's distortion terms move that point, and the
    focal lengths and principal point, in fractions of the width (x) and height (y), carry it to the raster.
    Kannala-Brandt is "equidistant" with `radial` terms.
    """

    fx: float
    fy: float
    cx: float = 0.5
    cy: float = 0.5
    projection: Literal["perspective", "equidistant", "double_sphere"] = "perspective"
    sphere: tuple[float, ...] = (0.0, 0.0, 1.0)  # ξ, alpha and β; with ξ = 0 it is the (extended) unified model
    radial: tuple[float, ...] = ()  # of r², r⁴, …
    rational: tuple[float, ...] = ()  # the same, in the denominator
    tangential: tuple[float, ...] = (0.0, 0.0)  # p1, p2
    prism: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)  # of r² and r⁴ along x, then along y
    skew: tuple[float, ...] = (0.0, 0.0)  # the share of the distorted y that is added to x, and of x to y
    fov_deg: float = 360.0  # of the lit circle

    @classmethod
    def of(cls, camera: "Pinhole | Fisheye | Lens") -> "Lens":
        if isinstance(camera, Pinhole):
            return cls(**asdict(camera))
        if isinstance(camera, Lens):
            return camera
        half = float(np.radians(camera.fov_deg)) / 2
        intrinsics = camera.rx / half, camera.ry / half, camera.cx, camera.cy
        return cls(camera.width, camera.height, *intrinsics, "equidistant", fov_deg=camera.fov_deg)

    @property
    def reach(self) -> float:
        """Radians off axis up to which it is valid."""
        return float(_profile(self)[0][-2])

    @property
    def corner(self) -> float:
        """The radius, on the plane, of the picture's farthest corner."""
        return float(np.hypot(max(self.cx, 1 - self.cx) / self.fx, max(self.cy, 1 - self.cy) / self.fy))

    def turned(self) -> Self:
        """For the picture turned a quarter clockwise, in which the old camera's x is y and its y is -x."""
        (p1, p2), (s1, s2, s3, s4) = self.tangential, self.prism
        terms = replace(self, tangential=(p2, -p1), prism=(-s3, -s4, s1, s2), skew=(-self.skew[1], -self.skew[0]))
        return replace(terms, width=self.height, height=self.width, fx=self.fy, fy=self.fx, cx=1 - self.cy, cy=self.cx)

    def radii(self, off_axis: Floats) -> tuple[Floats, Floats]:
        """On the plane: before and after the radial terms."""
        if self.projection == "double_sphere":
            (xi, alpha, beta), side = self.sphere, np.sin(off_axis)
            ahead = xi + np.cos(off_axis)
            ideal = side / (alpha * np.sqrt(beta * side**2 + ahead**2) + (1 - alpha) * ahead)
        else:
            ideal = np.tan(off_axis) if self.projection == "perspective" else off_axis
        return ideal, ideal * polyval(ideal**2, (1, *self.radial)) / polyval(ideal**2, (1, *self.rational))

    def decentring(self, point: Array) -> Array:
        """How the tangential and prism terms move points on the plane, which are complex numbers here."""
        (p1, p2), (s1, s2, s3, s4), squared = self.tangential, self.prism, point.real**2 + point.imag**2
        along = complex(p2 + s1, p1 + s3) + complex(s2, s4) * squared
        moves: Array = 2 * point * (p2 * point.real + p1 * point.imag) + squared * along
        return moves

    def _polar(self, u: Floats, v: Floats) -> tuple[Floats, Array]:
        """The angle off axis of raster positions, and their direction about it as a complex number."""
        (a, b), x, y = self.skew, (u - self.cx) / self.fx, (v - self.cy) / self.fy
        seen = centred = ((x - a * y) + 1j * (y - b * x)) / (1 - a * b)
        angles, ideal, bent = _profile(self)
        for _ in range(8 if any(self.tangential + self.prism) else 0):
            radius = np.maximum(np.abs(centred), 1e-30)
            centred = seen - self.decentring(centred / radius * np.interp(radius, bent, ideal))
        radius = np.maximum(np.abs(centred), 1e-30)
        return np.interp(radius, bent, angles), centred / radius

    def _unproject(self, u: Floats, v: Floats) -> Floats:
        off_axis, turn = self._polar(u, v)
        side = np.sin(off_axis)
        return np.stack([side * turn.real, side * turn.imag, np.cos(off_axis)], axis=-1)

    def _project(self, bearings: Floats) -> tuple[Floats, Floats, Bools]:
        side = np.hypot(bearings[..., 0], bearings[..., 1])
        off_axis = np.arctan2(side, bearings[..., 2])
        turn = (bearings[..., 0] + 1j * bearings[..., 1]) / np.maximum(side, 1e-30)
        ideal, bent = self.radii(np.minimum(off_axis, self.reach))
        point = turn * bent + (self.decentring(turn * ideal) if any(self.tangential + self.prism) else 0)
        x, y = point.real + self.skew[0] * point.imag, point.imag + self.skew[1] * point.real
        return self.cx + self.fx * x, self.cy + self.fy * y, off_axis <= self.reach

    def support(self) -> Bools:
        return _lit(self)


@lru_cache(maxsize=64)
def _profile(lens: Lens) -> tuple[Floats, Floats, Floats]:
    """Angles off axis, and both radii at each. A last entry far outside keeps unlit pixels' bearings distinct."""
    angles = np.linspace(0, np.radians(min(lens.fov_deg / 2, 89 if lens.projection == "perspective" else 179)), 8192)
    with np.errstate(all="ignore"):
        ideal, bent = lens.radii(angles)
        # A polynomial that turns back would put what is far outside the picture into it.
        end = np.append((np.diff(bent) > 0) & (bent[:-1] < 1.1 * lens.corner), False).argmin() + 1
    angles, ideal, bent = angles[:end], ideal[:end], bent[:end]
    return np.append(angles, np.pi), np.append(ideal, ideal[-1]), np.append(bent, bent[-1] + lens.corner)


@lru_cache(maxsize=16)
def _lit(lens: Lens) -> Bools:
    """Worked out on at most 512 pixels a side and blended, as a photo may have many millions."""
    import cv2  # slow to load

    small = lens.resized(min(lens.width, 512), min(lens.height, 512))
    u, v = np.meshgrid((np.arange(small.width) + 0.5) / small.width, (np.arange(small.height) + 0.5) / small.height)
    angles, _, bent = _profile(lens)
    radius = np.interp(lens._polar(u, v)[0], angles, bent).astype(np.float32)
    lit: Bools = cv2.resize(radius, (lens.width, lens.height)) <= bent[-2]
    lit.flags.writeable = False
    return lit
