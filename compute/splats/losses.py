"""How far a rendering is from its photo. The gradient is written out, to save passes over the pixels."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from panorai_graph.splatting.blending import PIXELS

C1, C2 = 0.01**2, 0.03**2  # SSIM's constants, for values from 0 to 1
LEAST_ODDS = 0.1
KNEE = 0.1  # the relative error in range at which the pull has halved


@dataclass(frozen=True)
class Target:
    colours: Tensor  # (3, T, PIXELS) from 0 to 1
    weights: Tensor  # (T, PIXELS): solid angles that sum to 1; 0 where the photo is not the scene
    nearness: Tensor | None  # (T, PIXELS): 1 / range, and 0 where there is none

    def sampled(self, generator: torch.Generator) -> "Target":
        """A tile that spans less than most, as near a pole, is drawn that much less often and then weighs more."""
        spans = self.weights.amax(1)
        odds = (spans / spans.quantile(0.8).clamp_min(1e-30)).clamp(LEAST_ODDS, 1)
        drawn = torch.rand(len(odds), generator=generator, device=odds.device) < odds
        return Target(self.colours, self.weights * (drawn / odds)[:, None], self.nearness)


def similarity(mean_x: Any, mean_y: Any, square_x: Any, square_y: Any, product: Any) -> Any:
    """SSIM from the means of x, y, x², y² and xy over windows, as arrays or tensors."""
    both, each = mean_x * mean_y, mean_x**2 + mean_y**2
    return (2 * both + C1) * (2 * (product - both) + C2) / ((each + C1) * (square_x + square_y - each + C2))


def loss_of(
    sums: Tensor, target: Target, background: Tensor, ssim_weight: float, depth_weight: float
) -> tuple[Tensor, Tensor]:
    """The loss and its gradient by the rasteriser's `sums`: L1, SSIM with the tiles for windows, and the range."""
    gradient, photo, weights = torch.empty_like(sums), target.colours, target.weights
    # Where the photo is masked, the rendering is taken to equal it.
    shown = weights.sign()
    errors = torch.addcmul(sums[:3], background[:, None, None], 1 - sums[4]).sub_(photo).mul_(shown)
    picture = photo + errors
    with torch.enable_grad():
        mean, square, product = (
            part.div_(PIXELS).requires_grad_()
            for part in (picture.sum(2), _dot(picture, picture), _dot(picture, photo))
        )
        unlike = 1 - similarity(mean, photo.mean(2), square, _dot(photo, photo) / PIXELS, product)
        loss = ssim_weight / 3 * (unlike * weights.sum(1)).sum()
        by_mean, by_square, by_product = (
            part[..., None] / PIXELS for part in torch.autograd.grad(loss, (mean, square, product))
        )
    by_colour = torch.addcmul(by_mean, 2 * by_square, picture, out=gradient[:3]).addcmul_(by_product, photo)
    pull = torch.sign(errors, out=picture).mul_(weights * ((1 - ssim_weight) / 3))
    loss = loss.detach() + pull.view(-1) @ errors.view(-1)
    by_colour.mul_(shown).add_(pull)
    gradient[3], gradient[4] = 0, (-background @ by_colour.view(3, -1)).view_as(weights)
    if depth_weight and target.nearness is not None:
        # The weighted sum of relative errors, saturating, so that a wrong range in the map pulls little.
        apart = (sums[3] * target.nearness).sub_(sums[4]).mul_(target.nearness.sign())
        size = apart.abs().add_(KNEE)
        loss += depth_weight * KNEE * (weights.view(-1) @ (size / KNEE).log_().view(-1))
        pull = apart.sign_().div_(size).mul_(weights).mul_(depth_weight * KNEE)
        torch.mul(pull, target.nearness, out=gradient[3])
        gradient[4] -= pull
    return loss, gradient


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(2)
