"""A grey photo of any camera as a cube map. On a face, a plane's picture is a homography, with no trigonometry."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.sphere import unit
from panorai_graph.geometry.types import Array, Floats

REACH = 1.2  # tangent of a face's half angle; past 1, so that a patch lies whole on the face of its centre
LEVELS = 5


@dataclass(frozen=True)
class Cube:
    """`quads` holds LEVELS cubes (6, side, side), each of half the side of the one before.

    A quad packs a pixel and those to its right, below, and below right, so one load serves a bilinear sample.
    Grey 0 is outside the photo's support. Face 2a looks along axis a and face 2a + 1 against it; its columns follow
    the next axis and its rows the one after.
    """

    quads: Array
    side: int


def cube_of(photo: Raster) -> Cube:
    """Of an RGB photo."""
    photo = Raster(photo.camera, cv2.cvtColor(photo.values, cv2.COLOR_RGB2GRAY), photo.support)
    side = 2**LEVELS * max(round(2 * REACH / photo.camera.pixel_angle / 2**LEVELS), 2)
    levels = [np.zeros((6, side >> level, side >> level, 4), np.uint8) for level in range(LEVELS)]
    for face in range(6):
        if not photo.nearest(cube_bearings(32, REACH)[face])[1].any():
            continue
        grey, support = photo.warp(cube_bearings(side, REACH)[face])
        lit = support.view(np.uint8)
        for quads in levels:
            pixels = np.maximum(grey, 1) * lit
            for corner, (down, right) in enumerate(np.ndindex(2, 2)):
                quads[face, :-1, :-1, corner] = pixels[down:, right:][: len(pixels) - 1, : len(pixels) - 1]
            grey = cv2.resize(cv2.GaussianBlur(grey, (3, 3), 0.6), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            lit = lit[::2, ::2] & lit[1::2, 1::2]
    return Cube(np.concatenate([quads.ravel() for quads in levels]).view("<u4"), side)


@lru_cache(maxsize=8)
def cube_bearings(side: int, reach: float) -> Floats:
    """Of the pixels (6, side, side, 3)."""
    ticks = (reach * ((np.arange(side) + 0.5) * 2 / side - 1)).astype(np.float32)
    x, y = np.meshgrid(ticks, ticks)
    faces = [np.roll(np.dstack([np.full_like(x, (-1) ** face), x, y]), face // 2, axis=2) for face in range(6)]
    return unit(np.stack(faces))
