"""A self-supervised vision transformer (DINOv2) run densely over the sphere, at a fixed number of degrees a patch."""

from functools import lru_cache

import numpy as np
import torch

from panorai_graph.compute.networks import device_named, pretrained, standardised
from panorai_graph.errors import StageError
from panorai_graph.formats.models import fingerprint, require
from panorai_graph.geometry.cameras import Panorama
from panorai_graph.geometry.rasters import Raster, grid_of
from panorai_graph.geometry.sphere import lon_lat, unit
from panorai_graph.geometry.types import Array, Bools, Floats
from panorai_graph.geometry.windows import Window

BELT_DEG = 54  # north and south; beyond, tangent caps take over
CAP_DEG = 84
TILE, OVERLAP = 30, 2  # patches across a tile of the belt, and more on each side
PLACES = 12  # directions in feature space that tell where in a tile a patch is, and not what it shows


class Encoder:
    def __init__(self, model: str, device: str) -> None:
        self._network = pretrained("AutoModel", model).to(device_named(device))
        if not self._network.config.model_type.startswith("dinov2"):
            raise StageError(f"appearance.model is a {self._network.config.model_type}; it must be a DINOv2.")
        self.fingerprint = fingerprint(model)
        self.patch = int(self._network.config.patch_size)
        # Noise shows nothing, so whatever its features have in large patterns comes from position.
        noise = np.random.default_rng(0).uniform(64, 192, (2, 24 * self.patch, 24 * self.patch, 3)).astype(np.float32)
        blank = np.mean([self._tokens(picture, np.ones(picture.shape[:2], bool)) for picture in noise], axis=0)
        blank = blank.reshape(-1, blank.shape[-1])
        self._places = np.linalg.svd(blank - blank.mean(0), full_matrices=False)[2][:PLACES]

    def describe(self, picture: Array, support: Bools) -> Floats:
        """Unit features (H / patch, W / patch, D), without their bias of position."""
        tokens = self._tokens(picture, support)
        return unit(tokens - tokens @ self._places.T @ self._places)

    def _tokens(self, picture: Array, support: Bools) -> Floats:
        rows, columns = (side // self.patch for side in support.shape)
        with torch.inference_mode():
            tokens = self._network(
                standardised(picture[None], support[None]).to(self._network.device)
            ).last_hidden_state
        patches: Floats = tokens[0, -rows * columns :].reshape(rows, columns, -1).cpu().numpy()
        return patches


@lru_cache(maxsize=1)  # by revision too: a folder's weights may change
def load_encoder(model: str, revision: str, device: str) -> Encoder:
    require(model, revision)
    return Encoder(model, device)


def sphere_features(encoder: Encoder, photo: Raster, grid: Panorama) -> Raster:
    """Unit features on `grid`, one patch a pixel. Rows and tiles that the photo does not reach cost nothing."""
    patch, bearings = encoder.patch, grid_of(grid)
    support, polar = photo.nearest(bearings)[1], np.abs(lon_lat(bearings)[1]) > np.radians(BELT_DEG)
    picture, lit = photo.warp(grid_of(grid.resized(grid.width * patch, grid.height * patch)))
    parts = []
    for tile in np.array_split(np.arange(grid.width), max(round(grid.width / TILE), 1)):
        columns = np.arange(tile[0] - OVERLAP, tile[-1] + 1 + OVERLAP) % grid.width
        if len(rows := np.flatnonzero((support & ~polar)[:, tile].any(1))):
            rows = np.arange(rows[0], rows[-1] + 1)
            pixels = np.ix_(*((cells[:, None] * patch + np.arange(patch)).ravel() for cells in (rows, columns)))
            weights = np.minimum(np.minimum(np.arange(len(columns)), np.arange(len(columns))[::-1]) + 0.5, 2 * OVERLAP)
            parts.append((np.ix_(rows, columns), encoder.describe(picture[pixels], lit[pixels]) * weights[:, None]))
    for cap in (Window(0, 90, CAP_DEG, CAP_DEG), Window(0, -90, CAP_DEG, CAP_DEG)):
        if (inside := polar & support & cap.contains(bearings)).any():
            side = round(0.75 * CAP_DEG / np.degrees(grid.pixel_angle))  # overhead and underfoot, things are near
            tokens = encoder.describe(*cap.crop(photo, side * patch, side * patch))
            where = (
                cap.camera(side, side).pixels(bearings[inside] @ cap.cam_from_window)[0].astype(int).clip(0, side - 1)
            )
            parts.append((np.nonzero(inside), tokens[where[:, 1], where[:, 0]]))
    total = np.zeros((grid.height, grid.width, parts[0][1].shape[-1] if parts else 1), np.float32)
    for place, features in parts:
        total[place] += features
    return Raster(grid, unit(total), support & total.any(-1))
