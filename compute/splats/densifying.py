"""Where Gaussians are added: MCMC relocation (Kheradmand and others, 2024), or 3DGS's cloning and splitting."""

from math import comb

import numpy as np
import torch
from torch import Tensor

from panorai_graph.compute.splats.model import LOGIT, MEANS, SCALES, TURNS, Model
from panorai_graph.splatting.projection import axes_of

DEAD = 0.005  # opacity
MOST_COPIES = 8  # that the correction of opacity and size counts
# Row n: the weights of opacity^(k + 1) in the integral along a line through n + 1 copies, one behind the other.
INTEGRALS = [[comb(n + 1, k + 1) * (-1) ** k / (k + 1) ** 0.5 for k in range(MOST_COPIES)] for n in range(MOST_COPIES)]
STRAINED = 2e-4  # mean gradient by the bearing in radians, from which a Gaussian is cloned or split
LARGE = 0.01  # radians of deviation, from which it is split
SHRINK = 1.6  # of each half


def relocate(model: Model, count: int, strain: Tensor, generator: torch.Generator) -> None:
    """Dead Gaussians, and new ones up to `count`, go onto live ones, such that the picture hardly changes.

    The paper draws those by opacity. Here their `strain` (N,) counts too, which matters in a short training.
    """
    opacities = model.values[LOGIT].sigmoid()
    alive = torch.nonzero(opacities > DEAD)[:, 0]
    if not 0 < len(alive) < count:
        return
    odds = (opacities[alive] * (strain[alive] + 1e-3 * strain.mean() + 1e-30)).double()
    drawn = torch.multinomial(odds, count - len(alive), replacement=True, generator=generator)
    columns = torch.cat([alive, alive[drawn]]).sort().values
    copies = torch.bincount(columns)[columns].clamp_max(MOST_COPIES)
    model.rebuild(columns, copies > 1)
    shared = torch.nonzero(copies > 1)[:, 0]
    whole, copies = opacities[columns[shared]].clamp_max(0.99), copies[shared]
    each = 1 - (1 - whole) ** (1 / copies)
    powers = each[:, None] ** torch.arange(1, MOST_COPIES + 1, device=each.device)
    model.values[SCALES, shared] += (whole / (each.new_tensor(INTEGRALS)[copies - 1] * powers).sum(1)).log()
    model.values[LOGIT, shared] = each.clamp_min(2 * DEAD).logit()
    _scatter(model, shared, 0.5, generator)  # or the copies would get the same gradients


def wander(model: Model, size: float, generator: torch.Generator) -> None:
    """Langevin noise, in deviations, for the Gaussians that are nearly transparent."""
    faint = torch.nonzero(model.values[LOGIT] < -3)[:, 0]
    _scatter(model, faint, size * 2 * torch.sigmoid(100 * (DEAD - model.values[LOGIT, faint].sigmoid())), generator)


def clone_and_split(model: Model, most: int, strain: Tensor, generator: torch.Generator) -> None:
    """Dead Gaussians go. Of the most strained, small ones are doubled and large ones halved."""
    alive = torch.nonzero(model.values[LOGIT].sigmoid() > DEAD)[:, 0]
    if not len(alive):
        return
    worst = strain[alive].topk(min(max(most - len(alive), 0), len(alive)))
    columns = torch.cat([alive, alive[worst.indices[worst.values > STRAINED]]]).sort().values
    doubled = torch.bincount(columns)[columns] > 1
    model.rebuild(columns, doubled)
    large = model.values[SCALES].amax(0).exp() > LARGE * model.reach
    _scatter(model, halves := torch.nonzero(doubled & large)[:, 0], 1, generator)
    model.values[SCALES, halves] -= np.log(SHRINK)
    _scatter(model, torch.nonzero(doubled & ~large)[:, 0], 0.2, generator)


def _scatter(model: Model, columns: Tensor, size: float | Tensor, generator: torch.Generator) -> None:
    """Move them by a draw from their own distributions, times `size`."""
    values = model.values[: TURNS.stop, columns]
    steps = torch.randn(3, len(columns), generator=generator, device=values.device) * values[SCALES].exp() * size
    model.values[MEANS, columns] = values[MEANS] + (axes_of(values[TURNS], np.eye(3)) * steps[:, None]).sum(0)
