"""Gaussians that are being fitted: a column each, with Adam's moments beside it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from panorai_graph.geometry.gaussians import Gaussians
from panorai_graph.splatting.projection import Cloud

MEANS, SCALES, TURNS, LOGIT = slice(0, 3), slice(3, 6), slice(6, 10), 10  # rows; the harmonics follow


@dataclass
class Model:
    state: Tensor  # (3, rows, N): the values and their two moments
    reach: Tensor  # (N,): the range from the nearest camera, in proportion to which a Gaussian moves

    @classmethod
    def of(cls, gaussians: Gaussians, reach: np.ndarray, device: torch.device) -> "Model":
        values = torch.cat([part.reshape(-1, len(gaussians)) for part in vars(Cloud.of(gaussians, device)).values()])
        return cls(torch.stack([values, torch.zeros_like(values), torch.zeros_like(values)]), values.new_tensor(reach))

    def __len__(self) -> int:
        return len(self.reach)

    @property
    def values(self) -> Tensor:
        return self.state[0]

    def cloud(self) -> Cloud:
        """Leaves for autograd that share the values' memory."""
        return Cloud(*(part.detach().requires_grad_() for part in self._parts(self.values)))

    def step(self, cloud: Cloud, rates: list[float], count: int) -> None:
        """From the gradients in `cloud`, with a rate for each of its parts. `count` steps came before."""
        before = self.values[MEANS].clone()
        for leaf, rate, *state in zip(vars(cloud).values(), rates, *map(self._parts, self.state), strict=True):
            if leaf.grad is not None:
                adam_step(state, leaf.grad, rate, count)
        torch.lerp(before, self.values[MEANS], self.reach, out=self.values[MEANS])

    def rebuild(self, columns: Tensor, fresh: Tensor) -> None:
        """Keep these columns, which may repeat. Those that are `fresh` lose their momentum."""
        self.state, self.reach = self.state[..., columns], self.reach[columns]
        self.state[1].mul_(~fresh)

    def _parts(self, rows: Tensor) -> list[Tensor]:
        return [rows[MEANS], rows[SCALES], rows[TURNS], rows[LOGIT], rows[11:14], rows[14:].view(-1, 3, len(self))]


def adam_step(state: list[Tensor], gradient: Tensor, rate: float, count: int) -> None:
    """In place on `state`: the values and their two moments."""
    values, first, second = state
    options: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "lr": rate, "weight_decay": 0.0, "eps": 1e-15}
    options |= {"fused": True, "amsgrad": False, "maximize": False}
    adam([values], [gradient.contiguous()], [first], [second], [], [values.new_tensor(count)], **options)
