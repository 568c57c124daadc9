"""Values on a camera's pixels, read by bearing."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from panorai_graph.geometry.cameras import Camera
from panorai_graph.geometry.types import Array, Bools, Floats, Ints


@dataclass(frozen=True)
class Raster:
    """`values` (H, W, ...) seen through `camera`. Only `support` (H, W) says which are valid."""

    camera: Camera
    values: Array
    support: Bools

    def cells(self, bearings: Floats) -> tuple[Ints, Bools]:
        """The flat numbers of the pixels that unit bearings (..., 3) fall in, and whether each is valid."""
        pixels, inside = self.camera.pixels(bearings.astype(np.float32, copy=False))
        column = pixels[..., 0].astype(np.intp).clip(0, self.camera.width - 1)
        cells = pixels[..., 1].astype(np.intp).clip(0, self.camera.height - 1) * self.camera.width + column
        return cells, inside & self.support.take(cells)

    def nearest(self, bearings: Floats) -> tuple[Array, Bools]:
        """The values of those pixels, and whether each is valid."""
        cells, valid = self.cells(bearings)
        return self.values.reshape(-1, *self.values.shape[2:]).take(cells, axis=0), valid

    def warp(self, bearings: Floats) -> tuple[Array, Bools]:
        """Bilinear values on a grid of unit bearings (H', W', 3), continuous over the seam, and their support."""
        import cv2  # slow to load, and queries never warp

        pixels, inside = self.camera.pixels(bearings)
        # OpenCV puts the first pixel's centre at 0. Clamping keeps its wrap-around to the seam alone.
        x = (pixels[..., 0] - 0.5).astype(np.float32)
        y = np.clip(pixels[..., 1] - 0.5, 0, self.camera.height - 1).astype(np.float32)
        if not self.camera.wraps:
            x = np.clip(x, 0, self.camera.width - 1)
        values = cv2.remap(self.values, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
        valid = cv2.remap(self.support.view(np.uint8), x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_WRAP)
        return values, inside & (valid > 0)

    def between(self, bearings: Floats) -> Floats:
        """Bilinear values (N, C) at unit bearings (N, 3), from supported pixels only, for any number of channels."""
        from scipy.sparse import csr_array  # slow to load

        (width, height), place = (self.camera.width, self.camera.height), self.camera.pixels(bearings)[0] - 0.5
        corners = np.floor(place).astype(np.intp)[:, None] + [[0, 0], [1, 0], [0, 1], [1, 1]]
        columns = corners[..., 0] % width if self.camera.wraps else corners[..., 0].clip(0, width - 1)
        cells = corners[..., 1].clip(0, height - 1) * width + columns
        weights = (1 - np.abs(corners - place[:, None])).prod(-1) * self.support.take(cells)
        weights = (weights / np.maximum(weights.sum(1, keepdims=True), 1e-9)).astype(np.float32)
        blend = csr_array((weights.ravel(), cells.ravel(), 4 * np.arange(len(cells) + 1)), (len(cells), width * height))
        values: Floats = blend @ self.values.reshape(width * height, -1)
        return values

    def shrunk(self, pixel_angle: float, *, average: bool = True) -> "Raster":
        """With pixels of about that many radians, if its own are finer. Without `average`, values are sampled."""
        return self.resized(self.camera.shrunk(pixel_angle), average=average)

    def resized(self, camera: Camera, *, average: bool = True) -> "Raster":
        """On fewer pixels of the same lens."""
        import cv2

        if camera == self.camera:
            return self
        size, sample = (camera.width, camera.height), cv2.INTER_NEAREST_EXACT
        values = cv2.resize(self.values, size, interpolation=cv2.INTER_AREA if average else sample)
        return Raster(camera, values, cv2.resize(self.support.view(np.uint8), size, interpolation=sample).view(bool))

    def onto(self, camera: Camera) -> "Raster":
        """The same scene through another camera with the same axes. Shrink first if that one is much coarser."""
        values, support = self.warp(grid_of(camera))
        return Raster(camera, values, support & camera.support())


@lru_cache(maxsize=8)
def grid_of(camera: Camera) -> Floats:
    """`camera.grid()` in float32, shared between calls and so read-only."""
    grid = camera.grid().astype(np.float32)
    grid.flags.writeable = False
    return grid


@lru_cache(maxsize=8)
def areas_of(camera: Camera) -> Floats:
    """`camera.solid_angles()`, shared in the same way."""
    areas = camera.solid_angles().astype(np.float32)
    areas.flags.writeable = False
    return areas
