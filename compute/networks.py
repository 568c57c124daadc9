"""What the stages that run torch networks share."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError

from panorai_graph.errors import StageError
from panorai_graph.formats.models import model_file
from panorai_graph.geometry.types import Array

MEAN, STD = 255 * np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)  # of ImageNet


def standardised(pictures: Array, support: Array, mean: Array = MEAN, std: Array = STD) -> torch.Tensor:
    """RGB pictures (N, H, W, 3) as a network's input (N, 3, H, W). Unsupported pixels get the mean colour."""
    return torch.from_numpy((pictures - mean) / std * support[..., None]).permute(0, 3, 1, 2)


def pretrained(kind: str, model: str) -> Any:
    """A transformers model of that class, by hub name or folder. Only safetensors are read, and no code of its own."""
    import transformers  # slow to load

    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    model_file(model, "config.json")
    folder = model_file(model, "model.safetensors").parent
    try:
        network, report = getattr(transformers, kind).from_pretrained(
            folder, use_safetensors=True, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
        )
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise StageError(f"{model} does not load as {kind}: {str(error).splitlines()[0]:.200}") from error
    if len(report["missing_keys"]) > len(network.state_dict()) // 20:  # they would be random
        raise StageError(f"{model} lacks many of the weights of {kind}. Choose a model that was trained for this task.")
    return network.eval()


def device_named(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise StageError("The device is cuda, and PyTorch finds none. Install its CUDA build, or use cpu or auto.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def has_bfloat16() -> bool:
    """Whether this CPU multiplies them itself. Elsewhere they are slower than float32."""
    return torch.cpu._is_avx512_bf16_supported() and not os.environ.get("PANORAI_GRAPH_FLOAT32")


@contextmanager
def quickly(device: torch.device) -> Iterator[None]:
    """Inference whose answer needs only two digits. The caller turns it back into float32."""
    # Unlike inference_mode, no_grad lets autocast keep the weights that it has converted.
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, enabled=device.type == "cpu" and has_bfloat16()):
        yield


def wrapped(x: torch.Tensor, columns: int) -> torch.Tensor:
    """With that many columns from the other side of the seam added left and right."""
    return torch.cat([x[..., -columns:], x, x[..., :columns]], dim=-1)


def close_seam(network: torch.nn.Module, wraps: Callable[[], bool] = lambda: True) -> None:
    """Make a network's convolutions and poolings read across the left and right edges whenever `wraps()`."""

    def pad_by_hand(layer: torch.nn.Conv2d | torch.nn.MaxPool2d, pad: int) -> None:
        def before(_: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> torch.Tensor:
            layer.padding = (pad, 0 if wraps() else pad)
            return wrapped(inputs[0], pad) if wraps() else inputs[0]

        layer.register_forward_pre_hook(before)

    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.MaxPool2d) and (pad := int(np.max(layer.padding))):
            pad_by_hand(layer, pad)
