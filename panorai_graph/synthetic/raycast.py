"""Ray casting of boxes, cylinders and ellipsoids with a solid noise texture."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numba import njit, prange

from panorai_graph.geometry.types import Array, Floats, Ints

BUNDLE = 64  # neighbouring rays share one test against each solid's bounding sphere


class Shape(IntEnum):
    BOX = 0
    CYLINDER = 1  # along its own z
    ELLIPSOID = 2


@dataclass(frozen=True)
class Solid:
    shape: Shape
    centre: Floats  # (3,)
    half: Floats  # (3,) half sizes along its own axes
    world_from_solid: Floats  # (3, 3)
    colour: Floats  # (3,) RGB in [0, 1]
    contrast: float  # of its texture; 0 is plain paint
    instance: int = -1  # the asset it belongs to


def cast(solids: list[Solid], origin: Floats, rays: Floats, pixel_angle: float = 0.0) -> tuple[Floats, Ints, Array]:
    """Range (inf for sky), instance (-1 for none) and RGB along unit world rays (..., 3).

    Texture finer than `pixel_angle` fades out instead of aliasing. At 0, no colour is computed.
    """
    half = np.array([solid.half for solid in solids], float)
    # In its own scaled axes every solid is a unit one.
    unit_from_world = np.array([solid.world_from_solid.T for solid in solids]) / half[:, :, None]
    centres = np.array([solid.centre for solid in solids]) - origin
    shapes = np.array([solid.shape for solid in solids])
    paint = np.array([[*solid.colour, solid.contrast] for solid in solids])
    starts = -np.einsum("sij,sj->si", unit_from_world, centres)
    flat = np.ascontiguousarray(rays.reshape(-1, 3), float)
    ranges, hit, colours = _cast(shapes, centres, half, unit_from_world, starts, paint, flat, pixel_angle)
    instances = np.array([solid.instance for solid in solids] + [-1])[hit]
    return ranges.reshape(rays.shape[:-1]), instances.reshape(rays.shape[:-1]), colours.reshape(rays.shape)


@njit(cache=True, inline="always", error_model="numpy")
def _span(shape: int, o: Floats, x: float, y: float, z: float) -> tuple[float, float]:
    """Where a ray enters and leaves a unit solid; it misses when the first is the larger."""
    enter, leave = -np.inf, np.inf
    if shape != 0:
        w = 1.0 if shape == 2 else 0.0
        a, b = x * x + y * y + w * z * z + 1e-30, o[0] * x + o[1] * y + w * o[2] * z
        square = b * b - a * (o[0] * o[0] + o[1] * o[1] + w * o[2] * o[2] - 1)
        if square < 0:
            return 1.0, 0.0
        enter, leave = (-b - np.sqrt(square)) / a, (-b + np.sqrt(square)) / a
    for axis in range(0 if shape == 0 else 2, 3):
        step = 1 / ((x, y, z)[axis] + 1e-30)
        near, far = (-1 - o[axis]) * step, (1 - o[axis]) * step
        enter, leave = max(enter, min(near, far)), min(leave, max(near, far))
    return enter, leave


@njit(cache=True, fastmath=True)
def _noise(x: float, y: float, z: float, seed: int) -> float:
    """Value noise in [-1, 1] with one cell a unit."""
    i, j, k = int(np.floor(x)), int(np.floor(y)), int(np.floor(z))
    u, v, w = x - i, y - j, z - k
    u, v, w = u * u * (3 - 2 * u), v * v * (3 - 2 * v), w * w * (3 - 2 * w)
    total = 0.0
    for corner in range(8):
        a, b, c = corner & 1, (corner >> 1) & 1, corner >> 2
        h = ((i + a) * 374761393 + (j + b) * 668265263 + (k + c) * 2147483629 + seed * 974634599) & 0x7FFFFFFF
        h = ((h ^ (h >> 13)) * 1274126177) & 0x7FFFFFFF
        total += ((h ^ (h >> 16)) & 0xFFFF) * (u if a else 1 - u) * (v if b else 1 - v) * (w if c else 1 - w)
    return total / 32767.5 - 1


@njit(cache=True, fastmath=True)
def _texture(x: float, y: float, z: float, footprint: float, seed: int) -> float:
    """Stains from 1.2 m down to 1.5 cm, each size faded out before it gets smaller than two pixels."""
    # Oblique axes, or flat faces would show the noise's grid.
    x, y, z = 0.80 * y + 0.60 * z, -0.80 * x + 0.36 * y - 0.48 * z, -0.60 * x - 0.48 * y + 0.64 * z
    total, cell = 0.0, 1.2
    for octave in range(6):
        fade = min(cell / (2 * footprint) - 1, 1.0)
        if fade <= 0:
            break
        total += fade * _noise(x / cell, y / cell, z / cell, seed * 8 + octave)
        cell /= 2.4
    return total


@njit(cache=True, error_model="numpy")
def _shade(
    shape: int, half: Floats, m: Floats, o: Floats, ray: Floats, t: float, pixel: float, seed: int
) -> tuple[float, float]:
    """Diffuse light and texture where a ray meets a solid."""
    x = o[0] + t * (m[0, 0] * ray[0] + m[0, 1] * ray[1] + m[0, 2] * ray[2])
    y = o[1] + t * (m[1, 0] * ray[0] + m[1, 1] * ray[1] + m[1, 2] * ray[2])
    z = o[2] + t * (m[2, 0] * ray[0] + m[2, 1] * ray[1] + m[2, 2] * ray[2])
    a, b, c = x, y, z
    if shape != 2:
        c = z if abs(z) > 1 - 1e-7 else 0.0
        a = 0.0 if c or (shape == 0 and abs(x) < abs(y)) else x
        b = 0.0 if c or (shape == 0 and abs(x) >= abs(y)) else y
    nx, ny, nz = (
        a * m[0, 0] + b * m[1, 0] + c * m[2, 0],
        a * m[0, 1] + b * m[1, 1] + c * m[2, 1],
        a * m[0, 2] + b * m[1, 2] + c * m[2, 2],
    )
    size = np.sqrt(nx * nx + ny * ny + nz * nz)
    facing = abs(nx * ray[0] + ny * ray[1] + nz * ray[2]) / size
    light = 0.78 + 0.27 * (0.36 * nx + 0.48 * ny + 0.8 * nz) / size
    return light, _texture(x * half[0], y * half[1], z * half[2], t * pixel / np.sqrt(max(facing, 0.02)), seed)


@njit(cache=True, parallel=True, error_model="numpy")
def _cast(
    shapes: Ints, centres: Floats, half: Floats, maps: Floats, starts: Floats, paint: Floats, rays: Floats, pixel: float
) -> tuple[Floats, Ints, Array]:
    ranges, hit = np.empty(len(rays)), np.empty(len(rays), np.int32)
    colours = np.empty((len(rays), 3), np.uint8)
    for bundle in prange((len(rays) + BUNDLE - 1) // BUNDLE):
        _cast_bundle(shapes, centres, half, maps, starts, paint, rays, pixel, bundle * BUNDLE, ranges, hit, colours)
    return ranges, hit, colours


@njit(cache=True, error_model="numpy")
def _cast_bundle(
    shapes: Ints, centres: Floats, half: Floats, maps: Floats, starts: Floats, paint: Floats, rays: Floats,
    pixel: float, first: int, ranges: Floats, hit: Ints, colours: Array,
) -> None:  # fmt: skip
    last = min(first + BUNDLE, len(rays))
    axis, chord = rays[(first + last) // 2], 0.0
    for r in range(first, last):
        ranges[r], hit[r] = np.inf, -1
        chord = max(chord, (rays[r, 0] - axis[0]) ** 2 + (rays[r, 1] - axis[1]) ** 2 + (rays[r, 2] - axis[2]) ** 2)
    for s in range(len(shapes)):
        c, m = centres[s], maps[s]
        distance = np.sqrt(c[0] ** 2 + c[1] ** 2 + c[2] ** 2)
        aside = (c[0] - distance * axis[0]) ** 2 + (c[1] - distance * axis[1]) ** 2 + (c[2] - distance * axis[2]) ** 2
        radius = np.sqrt(half[s, 0] ** 2 + half[s, 1] ** 2 + half[s, 2] ** 2)
        if np.sqrt(aside) > 2 * radius + distance * np.sqrt(chord):
            continue
        for r in range(first, last):
            x, y, z = rays[r, 0], rays[r, 1], rays[r, 2]
            enter, leave = _span(
                shapes[s],
                starts[s],
                m[0, 0] * x + m[0, 1] * y + m[0, 2] * z,
                m[1, 0] * x + m[1, 1] * y + m[1, 2] * z,
                m[2, 0] * x + m[2, 1] * y + m[2, 2] * z,
            )
            if 0 < enter <= leave and enter < ranges[r]:
                ranges[r], hit[r] = enter, s
    for r in range(first, last if pixel else first):
        s = hit[r]
        if s < 0:
            for channel in range(3):
                colours[r, channel] = (205, 222, 240)[channel] - (110, 70, 15)[channel] * abs(rays[r, 2])
            continue
        seed = s + int(1000 * (half[s, 0] + half[s, 1]))  # no two plants share a floor
        light, stain = _shade(shapes[s], half[s], maps[s], starts[s], rays[r], ranges[r], pixel, seed)
        for channel in range(3):
            colours[r, channel] = min(max(255 * paint[s, channel] * light * (1 + paint[s, 3] * stain), 0), 255)
