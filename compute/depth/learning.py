"""Training DAMO, and its weights as safetensors."""

import json
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import safetensors
import safetensors.torch
import torch

from panorai_graph.compute.checkpoints import load_checkpoint, plain, save_checkpoint
from panorai_graph.compute.depth.damo import Damo, Design, berhu, row_weights
from panorai_graph.compute.networks import device_named, pretrained, standardised
from panorai_graph.errors import StageError
from panorai_graph.geometry.groups import evenly
from panorai_graph.geometry.types import Array, Bools, Floats
from panorai_graph.settings import Training

log = logging.getLogger(__name__)

SAVE_EVERY_S = 20.0
POLY = 0.9  # the usual power of the learning rate's decay

Pair = tuple[Array, Bools, Floats]  # a full panorama's RGB, its support, and its range with NaN where unknown
Examples = Sequence[Callable[[], Pair]]


def train(examples: Examples, options: Training, checkpoint: Path) -> Damo:
    """Go on from `checkpoint` if it exists. A step's batch depends on its number alone, so a break changes nothing."""
    device = device_named(options.device)
    network = _fresh(examples, options).to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    first = _restore(checkpoint, network, optimiser)
    rate = options.learning_rate or (2e-3 if options.size == "small" else 1e-4)
    weights, saved = row_weights(options.weight, options.width // 2).to(device), time.monotonic()
    for step in range(first, options.steps):
        pictures, truth = (part.to(device) for part in _batch(examples, options, step))
        optimiser.param_groups[0]["lr"] = rate * (1 - step / options.steps) ** POLY
        optimiser.zero_grad()
        loss = berhu(network(pictures), truth.nan_to_num(), weights * truth.isfinite())
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        if time.monotonic() - saved > SAVE_EVERY_S:
            _keep(checkpoint, network, optimiser, step + 1)
            log.info("Step %d of %d: loss %.4f", step + 1, options.steps, loss.item())
            saved = time.monotonic()
    if not all(values.isfinite().all() for values in network.state_dict().values()):
        checkpoint.unlink(missing_ok=True)
        raise StageError("Training diverged. Lower training.learning_rate.")
    trained: Damo = network.eval()
    return trained


def predict(network: Damo, picture: Array, support: Bools) -> Floats:
    with torch.inference_mode():
        ranges: Floats = network(standardised(picture[None], support[None]).to(network.typical.device))[0].cpu().numpy()
    return ranges


def to_bytes(network: Damo, steps: int) -> bytes:
    about = json.dumps({"design": asdict(network.design), "steps": steps})
    return safetensors.torch.save(plain(network.state_dict()), {"damo": about})


def load(path: Path) -> Damo:
    try:
        with safetensors.safe_open(path, "pt") as file:
            about = json.loads(file.metadata()["damo"])
        network, steps = Damo(Design(**about["design"])), int(about["steps"])
        network.load_state_dict(safetensors.torch.load_file(path))
    except (OSError, safetensors.SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise StageError(
            f"{path} is not a DAMO model ({error!r:.200}). `train depth --out FILE` writes one."
        ) from error
    if steps < 1:
        raise StageError(f"{path} is untrained, so its depth would be noise. Run `train depth`.")
    return network.eval()


def _fresh(examples: Examples, options: Training) -> Damo:
    encoder = pretrained("ResNetModel", options.encoder) if options.size == "paper" and options.encoder else None
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(options.seed)
        network = Damo(Design(options.size, options.width, options.strip_pooling, options.deformable), encoder)
    ranges = np.array([examples[number]()[2] for number in evenly(len(examples), 32)])
    if not np.isfinite(ranges).any():
        raise StageError("The training data has no valid range.")
    network.typical.fill_(float(np.nanmedian(ranges)))
    return network


def _batch(examples: Examples, options: Training, step: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Each panorama is turned, perhaps mirrored, and lit a little differently."""
    rng, drawn = np.random.default_rng([options.seed, step]), []
    for number in rng.integers(len(examples), size=options.batch).tolist():
        columns = (np.arange(options.width) * rng.choice([-1, 1]) + rng.integers(options.width)) % options.width
        drawn.append([part.take(columns, axis=1) for part in examples[number]()])
    pictures, support, ranges = map(np.stack, zip(*drawn, strict=True))
    gains = rng.uniform(0.8, 1.2, (options.batch, 1, 1, 1)) * rng.uniform(0.95, 1.05, (options.batch, 1, 1, 3))
    return standardised(pictures * gains.astype(np.float32), support), torch.from_numpy(ranges)


def _keep(path: Path, network: Damo, optimiser: torch.optim.Optimizer, steps: int) -> None:
    moments = optimiser.state_dict()["state"]
    tensors = network.state_dict() | {f"{k}/{name}": x for k, state in moments.items() for name, x in state.items()}
    save_checkpoint(path, tensors, steps)


def _restore(path: Path, network: Damo, optimiser: torch.optim.Optimizer) -> int:
    steps, tensors = load_checkpoint(path)
    if not steps:
        return 0
    state, parameters = optimiser.state_dict(), list(network.parameters())
    for key in [key for key in tensors if "/" in key]:
        number, name = key.split("/")
        # The fused optimiser needs each moment laid out as its parameter is.
        values = tensors.pop(key)
        state["state"].setdefault(int(number), {})[name] = (
            torch.empty_like(parameters[int(number)]).copy_(values) if values.ndim else values
        )
    network.load_state_dict(tensors)
    optimiser.load_state_dict(state)
    return steps
