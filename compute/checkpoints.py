"""A training in progress, as one file of tensors."""

import logging
from pathlib import Path

import safetensors.torch
import torch

log = logging.getLogger(__name__)


def plain(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """As safetensors takes them."""
    return {name: values.detach().cpu().contiguous() for name, values in tensors.items()}


def save_checkpoint(path: Path, tensors: dict[str, torch.Tensor], steps: int) -> None:
    path.parent.mkdir(exist_ok=True)
    safetensors.torch.save_file(plain(tensors), path.with_suffix(".part"), {"steps": str(steps)})
    path.with_suffix(".part").replace(path)


def load_checkpoint(path: Path) -> tuple[int, dict[str, torch.Tensor]]:
    """The steps taken and the tensors; 0 and none when there is nothing to go on from."""
    if not path.exists():
        return 0, {}
    try:
        with safetensors.safe_open(path, "pt") as file:
            steps = int(file.metadata()["steps"])
    except safetensors.SafetensorError:  # a power cut can leave it torn
        log.warning("%s is damaged, so training starts again.", path)
        return 0, {}
    log.info("Going on from step %d.", steps)
    return steps, safetensors.torch.load_file(path)
