"""A convolutional classifier run densely over the sphere, at a fixed number of pixels a degree.

The sphere is cut into a belt and two caps. The belt's convolutions wrap around, so it has no seam; the caps are
tangent planes, so the poles are not stretched. Scores are class probabilities, comparable between views.
"""

from functools import lru_cache

import numpy as np
import torch
from scipy import ndimage

from panorai_graph.compute.networks import close_seam, device_named, pretrained, quickly, standardised
from panorai_graph.errors import StageError
from panorai_graph.formats.models import require
from panorai_graph.geometry.cameras import Camera, Panorama
from panorai_graph.geometry.rasters import Raster, grid_of
from panorai_graph.geometry.sphere import lon_lat
from panorai_graph.geometry.types import Array, Floats
from panorai_graph.geometry.windows import Window

GRID = Panorama(96, 48)
KEPT = 8  # best classes stored for each pixel of GRID
STRIDE = 32
BELT_DEG = 60  # north and south; there the belt is stretched twofold
CAP_DEG = 90  # field of view
HANDOVER_DEG = (46, 56)  # latitudes over which the caps take over


class Classifier:
    def __init__(self, name: str, device: str = "cpu") -> None:
        model = pretrained("AutoModelForImageClassification", name).to(device_named(device))
        if model.config.model_type not in ("resnet", "regnet"):
            raise StageError(
                f"cams.model is a {model.config.model_type}; dense CAMs need a ResNet or RegNet classifier."
            )
        self._body, self._head = model.base_model.to(memory_format=torch.channels_last), model.classifier[-1]
        self.classes = int(self._head.out_features)
        self._wrap = False
        close_seam(self._body, lambda: self._wrap)

    def logits(self, picture: Array, support: Array, *, wrap: bool) -> Floats:
        """Class logits (H / 32, W / 32, classes). Unsupported pixels are painted the mean colour."""
        self._wrap, device = wrap, self._body.device
        with quickly(device):
            cells = self._body(standardised(picture[None], support[None]).to(device)).last_hidden_state
        with torch.inference_mode():
            logits: Floats = self._head(cells[0].permute(1, 2, 0).float()).cpu().numpy()
        return logits


@lru_cache(maxsize=1)  # by revision too: a folder's weights may change
def load_classifier(name: str, revision: str, device: str) -> Classifier:
    require(name, revision)
    return Classifier(name, device)


def class_scores(classifier: Classifier, photo: Raster, width: int, pooling: float) -> Floats:
    """Probabilities (H, W, classes) on GRID, with the sphere `width` pixels around; `pooling` is in cells."""
    rows = STRIDE * round(width * BELT_DEG / 180 / STRIDE)
    side = STRIDE * round(width / np.pi * np.tan(np.radians(CAP_DEG) / 2) / STRIDE)
    down = 2 * rows / width
    caps = [Window(0, lat, CAP_DEG, CAP_DEG) for lat in (90, -90)]
    tiles: list[tuple[Camera, Floats]] = [(Panorama(width, rows, top=(1 - down) / 2, down=down), np.eye(3))]
    tiles += [(cap.camera(side, side), cap.cam_from_window) for cap in caps]
    grid = grid_of(GRID)
    polar = np.interp(np.degrees(np.abs(lon_lat(grid)[1])), HANDOVER_DEG, [0, 1])
    total = np.zeros((GRID.height, GRID.width, classifier.classes), np.float32)
    for camera, cam_from_tile in tiles:
        picture, support = photo.warp(grid_of(camera) @ cam_from_tile.T.astype(np.float32))
        pixels, inside = camera.pixels(grid @ cam_from_tile)
        weight = inside * (1 - polar if camera.wraps else polar)
        if support.any():
            logits = classifier.logits(picture, support, wrap=camera.wraps)
            total += weight[..., None].astype(np.float32) * _probabilities(logits, pixels, camera.wraps, pooling)
    return total


def _probabilities(logits: Floats, pixels: Floats, wrap: bool, pooling: float) -> Floats:
    """At the tile's `pixels`. Padded strided convolutions centre cell k on pixel 32 k, not on its block's middle."""
    pooled = ndimage.gaussian_filter(logits, pooling, mode=("nearest", "wrap" if wrap else "nearest"), axes=(0, 1))
    cells = torch.from_numpy(np.concatenate([pooled, pooled[:, :1]], axis=1) if wrap else pooled).softmax(-1)
    where = (pixels - 0.5) / STRIDE / (np.array(cells.shape[1::-1]) - 1) * 2 - 1
    sampled = torch.nn.functional.grid_sample(
        cells.permute(2, 0, 1)[None], torch.from_numpy(where).float()[None], padding_mode="border", align_corners=True
    )
    return sampled[0].permute(1, 2, 0).numpy()


def best_classes(scores: Floats) -> dict[str, Array]:
    """`classes` and 8-bit `scores` (KEPT, H, W). Keeping every class's peak means that a new concept needs no rerun."""
    values, classes = torch.from_numpy(scores).permute(2, 0, 1).topk(min(KEPT, scores.shape[-1]), dim=0)
    return {"classes": classes.numpy().astype(np.int32), "scores": np.rint(255 * values.numpy()).astype(np.uint8)}
