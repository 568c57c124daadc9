"""3DGUT's footprints: each Gaussian's sigma points go through the camera, and their spread gives its box of tiles."""

import numpy as np
import torch
from torch import Tensor

from panorai_graph.geometry.cameras import Panorama
from panorai_graph.geometry.sphere import length, unit
from panorai_graph.splatting.blending import SIDE
from panorai_graph.splatting.projection import Projected
from panorai_graph.splatting.tiles import Tiles

SPREAD = 3**0.5  # deviations to a sigma point. The centre weighs 0 in the mean and 2 in the variance, as in 3DGUT


def within_boxes(seen: Projected, tiles: Tiles, starts: Tensor, members: Tensor) -> tuple[Tensor, Tensor]:
    """The tiles' lists of splats, without those whose box misses the tile."""
    camera, device = tiles.camera, members.device
    steps = SPREAD * seen.axes * seen.deviations[:, None]
    points = torch.cat([seen.points[None], seen.points + steps, seen.points - steps]).permute(0, 2, 1).cpu().numpy()
    pixels, imaged = camera.pixels(unit(points))
    offsets = _shortest(pixels[1:] - pixels[0], tiles)
    mean = offsets.mean(0)
    halves = seen.cutoffs.cpu().numpy()[:, None] * np.sqrt(offsets.var(0) + 2 * mean**2) + SIDE / 2
    # The transform says nothing of a Gaussian that leaves the lens's field or comes near a pole, where no box is small.
    unbounded = ~imaged.all(0)
    if isinstance(camera, Panorama):
        reach = (seen.cutoffs * seen.deviations.amax(0)).cpu().numpy()
        unbounded |= length(points[0][:, ::2]) < 2 * reach
    halves[unbounded] = np.inf
    corners = np.stack(np.divmod(tiles.cells[:, 0], camera.width)[::-1], axis=1)
    splat, counts = members.cpu().numpy(), starts.diff().cpu().numpy()
    apart = np.repeat(corners.astype(np.float32) + SIDE / 2, counts, axis=0) - (pixels[0] + mean).take(splat, axis=0)
    inside = np.abs(_shortest(apart, tiles)) <= halves.take(splat, axis=0)
    kept = torch.from_numpy(inside[:, 0] & inside[:, 1]).to(device)
    return torch.cat([starts[:1], kept.cumsum(0)])[starts], members[kept]


def _shortest(offsets: np.ndarray, tiles: Tiles) -> np.ndarray:
    """Pixel offsets (..., 2), across the seam where that is shorter."""
    if tiles.camera.wraps:
        offsets[..., 0] -= tiles.camera.width * np.rint(offsets[..., 0] / tiles.camera.width)
    return offsets
