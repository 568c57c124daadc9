"""Photos cut into tiles once and kept on disk, so that memory holds one at a time."""

from pathlib import Path

import numpy as np
import torch

from panorai_graph.compute.splats.losses import Target
from panorai_graph.compute.splats.photos import Photo
from panorai_graph.geometry.rasters import areas_of, grid_of
from panorai_graph.settings import Splat
from panorai_graph.splatting.tiles import Tiles, tiles_of
from panorai_graph.store.schema import FILLED


class Spool:
    def __init__(self, folder: Path, photos: list[Photo], unit: float, options: Splat, device: torch.device) -> None:
        """Ranges come out in multiples of `unit`."""
        self._folder, self._photos, self._unit, self._options, self._device = folder, photos, unit, options, device
        self._widths: dict[int, int] = {}

    def read(self, view: int, width: int) -> tuple[Tiles, Target]:
        photo, path = self._photos[view], self._folder / f"{view}.npy"
        tiles = tiles_of(photo.camera(width), self._options.projection, self._device)
        if self._widths.get(view) != width:
            np.save(path, self._cut(photo, tiles, width))
            self._widths[view] = width
        planes = torch.from_numpy(np.load(path)).to(self._device)
        weights = planes[3] * torch.tensor(tiles.cut(areas_of(tiles.camera)), device=self._device)
        nearness = planes[4:].view(-1).view(torch.float16).view_as(weights).float() if len(planes) > 4 else None
        return tiles, Target(planes[:3] / 255, weights.div_(weights.sum().clamp_min(1e-30)), nearness)

    def _cut(self, photo: Photo, tiles: Tiles, width: int) -> np.ndarray:
        """Bytes (4 or 6, T, PIXELS): RGB, the support, and perhaps the nearness as float16."""
        colours = photo.colours(width)
        planes = [tiles.cut(colours.values), (tiles.cut(colours.support) & tiles.lit).view(np.uint8)[None]]
        if self._options.depth_weight and (depth := photo.depth(FILLED)):
            ranges, known = depth.nearest(grid_of(tiles.camera))
            nearness = np.minimum(known * self._unit / np.where(known, ranges, 1), 1e4).astype(np.float16)
            planes.append(tiles.cut(nearness).view(np.uint8).reshape(2, *tiles.lit.shape))
        return np.concatenate(planes)
