"""Pretrained networks that guess depth from one photo: those of transformers, and UniK3D."""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from panorai_graph.compute.depth.aligning import FACES
from panorai_graph.compute.networks import MEAN, STD, device_named, pretrained, standardised
from panorai_graph.errors import StageError
from panorai_graph.formats.models import model_file, require
from panorai_graph.formats.text import read_text
from panorai_graph.geometry.rasters import Raster, grid_of
from panorai_graph.geometry.types import Array


class OnFaces:
    """A model of ordinary photos, run on the sphere's tangent faces."""

    def __init__(self, model: str, device: str) -> None:
        self._network = pretrained("AutoModelForDepthEstimation", model).to(device_named(device))
        config, steps = self._network.config, json.loads(read_text(model_file(model, "preprocessor_config.json")))
        # MiDaS and relative Depth Anything give inverse depth. The others give depth.
        midas = config.model_type == "dpt" and (config.is_hybrid or not config.backbone_config)
        self._metric = not midas and getattr(config, "depth_estimation_type", "metric") == "metric"
        self._mean, self._std = np.zeros(3, np.float32), np.full(3, 255, np.float32)
        if steps.get("do_normalize"):
            self._mean, self._std = (
                255 * np.array(steps.get(key, usual / 255), np.float32)
                for key, usual in (("image_mean", MEAN), ("image_std", STD))
            )
        size = steps.get("size", 384)
        self.side = int(size["height"] if isinstance(size, dict) else size)

    @property
    def pixel_angle(self) -> float:
        return FACES[0].camera(self.side, self.side).pixel_angle

    def guess(self, photo: Raster) -> dict[str, Array]:
        """`faces` (6, side, side) of inverse z, NaN where there is none."""
        faces = np.full((len(FACES), self.side, self.side), np.nan, np.float32)
        for face, window in zip(faces, FACES, strict=True):
            picture, support = window.crop(photo, self.side, self.side)
            if support.mean() > 0.02:
                pixels = standardised(picture[None], support[None], self._mean, self._std).to(self._network.device)
                with torch.inference_mode():
                    depth = self._network(pixel_values=pixels).predicted_depth[None]
                values = torch.nn.functional.interpolate(depth, support.shape, mode="bilinear")[0, 0].cpu().numpy()
                support &= values > 0  # relative models give 0 for the sky
                face[support] = 1 / values[support] if self._metric else values[support]
        return {"faces": faces, "metric": np.array(self._metric)}


class Unik3d:
    """It takes any camera, as a bearing for each pixel."""

    pixel_angle = 2 * np.pi / 1024

    def __init__(self, model: str, device: str) -> None:
        try:
            from unik3d.models import UniK3D
        except ImportError as error:
            raise StageError(
                f"{model} needs the unik3d package ({error}). Install it from its authors' repository, "
                "or run it elsewhere and give its output to `ingest --points`."
            ) from error
        self._network: Any = UniK3D.from_pretrained(model_file(model, "model.safetensors").parent)
        self._network = self._network.to(device_named(device)).eval()
        self._network.resolution_level = 9  # its finest

    def guess(self, photo: Raster) -> dict[str, Array]:
        rgb, rays = (torch.tensor(values).permute(2, 0, 1) for values in (photo.values, grid_of(photo.camera)))
        with torch.inference_mode():
            ranges = self._network.infer(rgb=rgb, rays=rays)["distance"][0, 0].float().cpu().numpy()
        support = photo.support & np.isfinite(ranges) & (ranges > 0)
        return {"range": np.where(support, ranges, 0), "support": support}


@lru_cache(maxsize=1)  # by revision too: a folder's weights may change
def load_monocular(model: str, revision: str, device: str) -> OnFaces | Unik3d:
    require(model, revision)
    return (Unik3d if "unik3d" in Path(model).name.lower() else OnFaces)(model, device)
