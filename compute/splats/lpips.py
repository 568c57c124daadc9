"""The perceptual distance LPIPS, version 0.1 (Zhang et al. 2018), from weights that the user supplies."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from panorai_graph.errors import InputError
from panorai_graph.geometry.types import Array, Bools

FIX = "Give a safetensors file with the state dict of lpips.LPIPS(net='vgg') or net='alex'."
SHIFT, SCALE = (-0.030, -0.088, -0.188), (0.458, 0.448, 0.450)  # of RGB that runs from −1 to 1


@dataclass(frozen=True)
class Block:
    """A maximum over `pool` pixels at every second one, and then convolutions, each with a ReLU."""

    pool: int
    layers: tuple[int, ...]  # their numbers in the state dict
    channels: int
    kernel: int = 3
    stride: int = 1


VGG = [
    Block(0, (0, 2), 64),
    Block(2, (5, 7), 128),
    Block(2, (10, 12, 14), 256),
    Block(2, (17, 19, 21), 512),
    Block(2, (24, 26, 28), 512),
]
ALEX = [
    Block(0, (0,), 64, 11, 4),
    Block(3, (3,), 192, 5),
    Block(3, (6,), 384),
    Block(0, (8,), 256),
    Block(0, (10,), 256),
]


def shapes_of(blocks: list[Block]) -> dict[str, tuple[int, ...]]:
    """The tensors that the network needs, by the authors' names."""
    shapes: dict[str, tuple[int, ...]] = {}
    inputs = 3
    for index, block in enumerate(blocks):
        for layer in block.layers:
            shapes[f"net.slice{index + 1}.{layer}.weight"] = (block.channels, inputs, block.kernel, block.kernel)
            shapes[f"net.slice{index + 1}.{layer}.bias"] = (block.channels,)
            inputs = block.channels
        shapes[f"lin{index}.model.1.weight"] = (1, block.channels, 1, 1)
    return shapes


class Lpips:
    def __init__(self, weights: Path) -> None:
        try:
            tensors = safetensors.torch.load_file(weights)
        except (OSError, safetensors.SafetensorError) as error:
            raise InputError(f"Cannot read LPIPS weights from {weights}: {error}. {FIX}") from error
        self._blocks, self._least = (VGG, 16) if "net.slice1.2.weight" in tensors else (ALEX, 31)  # pixels a side
        shapes = shapes_of(self._blocks)
        for name, shape in shapes.items():
            if name not in tensors or tensors[name].shape != shape or not tensors[name].isfinite().all():
                raise InputError(f"{weights} is not LPIPS weights: it has no finite {name} of shape {shape}. {FIX}")
        self._tensors = {name: tensors[name].to(torch.float32, copy=True) for name in shapes}

    @torch.inference_mode()
    def __call__(self, picture: Array, photo: Array, support: Bools) -> float:
        """Between two uint8 RGB (H, W, 3), over `support` (H, W). NaN if that is empty or too small for the network."""
        if min(support.shape) < self._least or not support.any():
            return math.nan
        mask = torch.from_numpy(support.astype(np.float32))[None]
        distance = 0.0
        for index, (a, b) in enumerate(zip(self._features(picture, mask), self._features(photo, mask), strict=True)):
            apart = functional.conv2d(a.sub_(b).square_(), self._tensors[f"lin{index}.model.1.weight"])
            share = functional.adaptive_avg_pool2d(mask, (apart.shape[1], apart.shape[2]))
            distance += float((apart * share).sum() / share.sum())
        return distance

    def _features(self, picture: Array, mask: Tensor) -> Iterator[Tensor]:
        """Each block's output (C, h, w), of unit length at each pixel."""
        rgb = torch.from_numpy(picture.astype(np.float32)) / 127.5 - 1
        # Unsupported pixels become zeros, which is what the network sees beyond a picture's edge.
        x = ((rgb - torch.tensor(SHIFT)) / torch.tensor(SCALE)).permute(2, 0, 1) * mask
        for index, block in enumerate(self._blocks):
            x = functional.max_pool2d(x, block.pool, 2) if block.pool else x
            for layer in block.layers:
                weight, bias = (self._tensors[f"net.slice{index + 1}.{layer}.{part}"] for part in ("weight", "bias"))
                x = functional.conv2d(x, weight, bias, block.stride, padding=min(block.kernel // 2, 2)).relu_()
            yield x / (x.square().sum(0).sqrt() + 1e-10)
