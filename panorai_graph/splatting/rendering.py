"""A differentiable picture of Gaussians, on whichever device holds them."""

from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from panorai_graph.geometry.cameras import Camera
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.types import Floats
from panorai_graph.splatting.picture import Picture
from panorai_graph.splatting.projection import Cloud, Projected, project
from panorai_graph.splatting.tiles import Tiles, tiles_of
from panorai_graph.splatting.unscented import within_boxes

OPAQUE = 0.5  # the least alpha of a pixel that has a range


def rasteriser(device: torch.device) -> ModuleType:
    """A module with `assign`, `forward` and `backward`."""
    return import_module(f"panorai_graph.splatting.{'cuda' if device.type == 'cuda' else 'cpu'}")


class _Blend(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, splats: Tensor, starts: Tensor, members: Tensor, rays: Tensor) -> Tensor:
        sums: Tensor = rasteriser(rays.device).forward(splats.detach(), starts, members, rays)
        context.save_for_backward(splats, starts, members, rays, sums)
        return sums

    @staticmethod
    def backward(context: Any, wanted: Tensor) -> tuple[Tensor | None, ...]:
        saved = (part.detach() for part in context.saved_tensors)
        return rasteriser(wanted.device).backward(*saved, wanted.contiguous()), None, None, None


def blend(seen: Projected, tiles: Tiles, projection: str, wanted: Tensor | None = None) -> Tensor:
    """The sums (CHANNELS, T, PIXELS) of `blending`. Tiles that are not `wanted` (T,) stay 0."""
    starts, members = rasteriser(tiles.rays.device).assign(seen.prints, seen.splats[-1].detach(), tiles.only(wanted))
    if projection == "unscented":
        starts, members = within_boxes(seen, tiles, starts, members)
    sums: Tensor = _Blend.apply(seen.splats, starts, members, tiles.rays)  # type: ignore[no-untyped-call]
    return sums


@torch.no_grad()
def render(
    cloud: Cloud,
    camera: Camera,
    pose: Pose,
    projection: str = "ray",
    *,
    finest: float = 0,
    gains: Floats | None = None,
    behind: Floats | None = None,
) -> Picture:
    """Splats are blurred as for pixels of `finest` radians or more: thinner than they were trained, they leave gaps.

    `behind` is RGB from 0 to 1, as one colour or one for each pixel.
    """
    tiles = tiles_of(camera, projection, cloud.means.device)
    lit = None if gains is None else cloud.means.new_tensor(gains)
    seen = project(cloud, pose, max(camera.pixel_angle, finest), projection, tiles.charted, lit)
    sums = tiles.joined(blend(seen, tiles, projection).cpu().numpy())
    colour, alpha = sums[..., :3], sums[..., 4]
    if behind is not None:
        colour = colour + ((1 - alpha) * camera.support())[..., None] * behind.astype(np.float32)
    colour = np.rint(255 * colour.clip(0, 1)).astype(np.uint8)
    return Picture(colour, sums[..., 3] / np.maximum(alpha, 1e-6), alpha, alpha >= OPAQUE)
