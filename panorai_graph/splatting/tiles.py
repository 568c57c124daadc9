"""A camera's lit pixels in tiles, under a tree that bounds their rays. Nothing after this knows the lens."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch

from panorai_graph.geometry.cameras import Camera, Panorama
from panorai_graph.geometry.sphere import length, unit
from panorai_graph.geometry.types import Array, Bools, Floats, Ints
from panorai_graph.splatting.blending import FAN, PIXELS, SIDE

NOWHERE = -1e9  # the radius of a node that nothing touches


@dataclass(frozen=True)
class Level:
    """Parent i has the nodes from `first[i]` up to `first[i + 1]`. Those of the last level are the tiles."""

    first: torch.Tensor  # (parents + 1,)
    nodes: torch.Tensor  # (parents, 13, FAN), as `blending.touches` reads them


@dataclass(frozen=True)
class Tiles:
    camera: Camera
    charted: bool  # whether a ray is (x, y, 1) on the equidistant plane, and not a bearing
    cells: Ints  # (T, PIXELS) flat pixel numbers; past the picture's edge, the last pixel again
    lit: Bools  # (T, PIXELS); False for those repeats too
    rays: torch.Tensor  # (T, 3, PIXELS)
    levels: list[Level]

    def cut(self, values: Array) -> Array:
        """(H, W) as (T, PIXELS), or (H, W, C) as (C, T, PIXELS)."""
        flat = values.reshape(-1, *values.shape[2:]).take(self.cells, axis=0)
        return np.ascontiguousarray(np.moveaxis(flat, 2, 0)) if values.ndim == 3 else flat

    def joined(self, values: Array) -> Array:
        """(C, T, PIXELS) as (H, W, C), with 0 where the lens gives no light."""
        picture = np.zeros((self.camera.height * self.camera.width, len(values)), values.dtype)
        picture[self.cells[self.lit]] = values[:, self.lit].T
        return picture.reshape(self.camera.height, self.camera.width, -1)

    def only(self, wanted: torch.Tensor | None) -> list[Level]:
        """The tree, in which no splat reaches a tile that is not `wanted` (T,)."""
        if wanted is None:
            return self.levels
        first, nodes = self.levels[-1].first, self.levels[-1].nodes.clone()
        tiles = (first[:-1, None] + torch.arange(FAN, device=first.device)).clamp_max(len(wanted) - 1)
        nodes[:, 12].masked_fill_(~wanted[tiles], NOWHERE)
        return [*self.levels[:-1], Level(first, nodes)]


@lru_cache(maxsize=8)
def tiles_of(camera: Camera, projection: str, device: torch.device) -> Tiles:
    rows, columns = np.indices((-(-camera.height // SIDE), -(-camera.width // SIDE))).reshape(2, -1)
    # In this order, each block of 4 × 4 tiles is one run, and so is each block of blocks.
    keys = sum(((rows >> 2 * k & 3) << 2 | columns >> 2 * k & 3) << 4 * k for k in range(8))
    order, within = np.argsort(keys), np.arange(PIXELS)
    y, x = SIDE * rows[order, None] + within // SIDE, SIDE * columns[order, None] + within % SIDE
    cells = np.minimum(y, camera.height - 1) * camera.width + np.minimum(x, camera.width - 1)
    lit = (y < camera.height) & (x < camera.width) & camera.support().take(cells)
    keys, cells, lit = np.sort(keys)[lit.any(1)], cells[lit.any(1)], lit[lit.any(1)]
    # An unlit pixel borrows a ray of its tile, since its own may point anywhere.
    shown = np.where(lit, cells, cells[np.arange(len(cells)), lit.argmax(1), None])
    rays = camera.grid().reshape(-1, 3).take(shown, axis=0)
    if charted := projection == "jacobian" and not isinstance(camera, Panorama):
        off_axis = np.arctan2(length(rays[..., :2]), rays[..., 2])
        rays = np.concatenate([unit(rays[..., :2]) * off_axis[..., None], np.ones((*cells.shape, 1))], axis=-1)
    levels = [Level(*(torch.from_numpy(part).to(device) for part in level)) for level in _tree(keys, rays)]
    return Tiles(camera, charted, cells, lit, torch.tensor(rays.swapaxes(1, 2).copy(), device=device).float(), levels)


def _tree(keys: Ints, rays: Floats) -> list[tuple[Ints, Floats]]:
    """From the root down. Each node's box holds the corners of its children's."""
    levels: list[tuple[Ints, Floats]] = []
    points = rays
    while True:
        middle = points.mean(1)
        # Along the longest spread first, as tiles near a pole are thin.
        offsets = points - middle[:, None]
        axes = np.linalg.eigh(offsets.swapaxes(1, 2) @ offsets)[1].swapaxes(1, 2)
        along = axes @ offsets.swapaxes(1, 2)
        low, high = along.min(2), along.max(2)
        centres = middle + np.einsum("ni,nij->nj", (low + high) / 2, axes)
        halves = axes * ((high - low) / 2 + 1e-6)[..., None]
        boxes = np.column_stack([centres, halves.reshape(-1, 9), length(points - centres[:, None]).max(1) + 1e-6])
        keys, first = np.unique(keys >> 4, return_index=True)
        first = np.append(first, len(boxes))
        children = np.minimum(first[:-1, None] + np.arange(FAN), first[1:, None] - 1)
        nodes = np.ascontiguousarray(boxes[children].swapaxes(1, 2), np.float32)
        nodes[:, 12][np.arange(FAN) >= np.diff(first)[:, None]] = NOWHERE
        levels.insert(0, (first, nodes))
        if len(keys) == 1:
            return levels
        corners = centres[:, None] + (2 * np.indices((2, 2, 2)).reshape(3, 8).T - 1) @ halves
        points = corners[children].reshape(len(keys), -1, 3)
