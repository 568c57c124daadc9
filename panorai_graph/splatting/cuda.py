"""The rasteriser on a CUDA card. A program takes one tile, and meets its pixels with a batch of splats at a time."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from panorai_graph.splatting import blending
from panorai_graph.splatting.blending import FAN, touches
from panorai_graph.splatting.tiles import Level

CHUNK = 1 << 19  # pairs of a splat and a parent that are tested at once, in about 0.6 GB
WARPS = 1  # to a tile: its sums then need no barrier
BATCH = tl.constexpr(4)  # with 8, `_unblend` takes all the registers that a thread may have
# Kernels can read a global only as a constexpr.
ROWS, CHANNELS, PIXELS = tl.constexpr(blending.ROWS), tl.constexpr(blending.CHANNELS), tl.constexpr(blending.PIXELS)
LINE = tl.constexpr(triton.next_power_of_2(blending.ROWS))
FAINT, SOLID, DARK = tl.constexpr(blending.FAINT), tl.constexpr(blending.SOLID), tl.constexpr(blending.DARK)


def assign(prints: Tensor, ranges: Tensor, levels: list[Level]) -> tuple[Tensor, Tensor]:
    """Tile i shows the splats `members[starts[i]:starts[i + 1]]`, nearest first."""
    members = ranges.argsort(stable=True).int()
    owners = torch.zeros_like(members)
    for level in levels:
        chunks = zip(torch.split(owners, CHUNK), torch.split(members, CHUNK), strict=True)
        owners, members = map(torch.cat, zip(*(_descend(prints.T, *chunk, level) for chunk in chunks), strict=True))
        owners, order = owners.sort(stable=True)
        members = members[order]
    tiles = torch.arange(int(levels[-1].first[-1]) + 1, dtype=torch.int32, device=owners.device)
    return torch.searchsorted(owners, tiles), members


def forward(splats: Tensor, starts: Tensor, members: Tensor, rays: Tensor) -> Tensor:
    """The sums (CHANNELS, T, PIXELS)."""
    sums = rays.new_zeros(blending.CHANNELS, len(rays), blending.PIXELS)
    _launch(_blend, splats, starts, members, rays, sums)
    return sums


def backward(splats: Tensor, starts: Tensor, members: Tensor, rays: Tensor, sums: Tensor, wanted: Tensor) -> Tensor:
    """The gradient (ROWS, N) of the splats, from `wanted`, that of the sums."""
    gradient = splats.new_zeros(splats.T.shape)
    _launch(_unblend, splats, starts, members, rays, sums, wanted, gradient)
    return gradient.T.contiguous()


def _descend(prints: Tensor, parents: Tensor, members: Tensor, level: Level) -> tuple[Tensor, Tensor]:
    """From pairs of a parent and a splat to pairs of a child and a splat."""
    parents, children = parents.long(), torch.arange(FAN, device=parents.device)
    pair, child = touches(prints, members.long()[:, None], level.nodes, parents[:, None], children).nonzero().T
    return (level.first[parents[pair]] + child).int(), members[pair]


def _launch(kernel: Any, splats: Tensor, starts: Tensor, members: Tensor, *rest: Tensor) -> None:
    """Kernels read splats as (N, ROWS), since a tile's are scattered, and write to the last tensor."""
    if len(members):
        parts = [part.contiguous() for part in (splats.T, starts, members, *rest)]
        # Triton launches on the current card, wherever the tensors are.
        with torch.cuda.device_of(splats):  # type: ignore[no-untyped-call]
            kernel[(len(starts) - 1,)](*parts, num_warps=WARPS)


@triton.jit  # type: ignore[untyped-decorator]
def _tile(starts: tl.tensor, rays: tl.tensor) -> Any:
    """Its range of pairs, its pixels' places in a channel, a channel's length, and its rays. Offsets have 64 bits."""
    tile, pixel = tl.program_id(0).to(tl.int64), tl.arange(0, PIXELS)[None, :]
    ray = rays + tile * 3 * PIXELS + pixel
    x, y, z = tl.load(ray), tl.load(ray + PIXELS), tl.load(ray + 2 * PIXELS)
    plane = tl.num_programs(0).to(tl.int64) * PIXELS
    return tl.load(starts + tile), tl.load(starts + tile + 1), tile * PIXELS + pixel, plane, x, y, z


@triton.jit  # type: ignore[untyped-decorator]
def _batch(members: tl.tensor, pair: tl.tensor, end: tl.tensor) -> Any:
    """The offsets of the next splats, and which are real: past the list's end, its last one stands in."""
    pairs = pair + tl.arange(0, BATCH)[:, None]
    return tl.load(members + tl.minimum(pairs, end - 1)).to(tl.int64) * ROWS, pairs < end


@triton.jit  # type: ignore[untyped-decorator]
def _meet(splat: tl.tensor, real: tl.tensor, x: tl.tensor, y: tl.tensor, z: tl.tensor, light: tl.tensor) -> Any:
    """A, B, C, 1 / D, the fall-off, alpha, the light that reaches each splat, and that which passes them all."""
    a = tl.load(splat) * x + tl.load(splat + 1) * y + tl.load(splat + 2) * z
    b = tl.load(splat + 3) * x + tl.load(splat + 4) * y + tl.load(splat + 5) * z
    c = tl.load(splat + 6) * x + tl.load(splat + 7) * y + tl.load(splat + 8) * z
    across = a * a + b * b
    inverse = 1 / (tl.load(splat + 9) * across + c * c + 1e-12)
    fall = tl.exp(-0.5 * across * inverse)
    alpha = tl.load(splat + 10) * fall
    alpha = tl.where(real & (alpha >= FAINT) & (c > 0), tl.minimum(alpha, SOLID), 0)
    # Light only falls, so DARK can wait until after the product: it changes nothing before the first dark splat.
    after = light * tl.cumprod(1 - alpha, 0)
    before = after / (1 - alpha)
    return a, b, c, inverse, fall, tl.where(before >= DARK, alpha, 0), before, tl.min(after, 0, keep_dims=True)


@triton.jit  # type: ignore[untyped-decorator]
def _blend(splats: tl.tensor, starts: tl.tensor, members: tl.tensor, rays: tl.tensor, sums: tl.tensor) -> None:
    pair, end, place, plane, x, y, z = _tile(starts, rays)
    light = tl.full(x.shape, 1, tl.float32)
    red = tl.full(x.shape, 0, tl.float32)
    green, blue, far, cover = red, red, red, red
    while (pair < end) & (tl.max(light) >= DARK):
        offset, real = _batch(members, pair, end)
        splat = splats + offset
        _a, _b, c, inverse, _fall, alpha, before, light = _meet(splat, real, x, y, z, light)
        weight = alpha * before
        red += tl.sum(weight * tl.load(splat + 11), 0, keep_dims=True)
        green += tl.sum(weight * tl.load(splat + 12), 0, keep_dims=True)
        blue += tl.sum(weight * tl.load(splat + 13), 0, keep_dims=True)
        far += tl.sum(weight * tl.load(splat + 14) * c * inverse, 0, keep_dims=True)
        cover += tl.sum(weight, 0, keep_dims=True)
        pair += BATCH
    tl.store(sums + place, red)
    tl.store(sums + place + plane, green)
    tl.store(sums + place + 2 * plane, blue)
    tl.store(sums + place + 3 * plane, far)
    tl.store(sums + place + 4 * plane, cover)


@triton.jit  # type: ignore[untyped-decorator]
def _unblend(
    splats: tl.tensor,
    starts: tl.tensor,
    members: tl.tensor,
    rays: tl.tensor,
    sums: tl.tensor,
    wanted: tl.tensor,
    gradient: tl.tensor,
) -> None:
    """Front to back, like `_blend`: what lies behind a splat is the whole sum less what has been passed."""
    pair, end, place, plane, x, y, z = _tile(starts, rays)
    light = tl.full(x.shape, 1, tl.float32)
    # Here the channels' names stand for their gradients, and `rest` is those times the sums still to come.
    want, rows = wanted + place, tl.arange(0, LINE)[None, :]
    red, green, blue = tl.load(want), tl.load(want + plane), tl.load(want + 2 * plane)
    far, cover = tl.load(want + 3 * plane), tl.load(want + 4 * plane)
    rest = tl.full(x.shape, 0, tl.float32)
    for channel in tl.static_range(CHANNELS):
        rest += tl.load(want + channel * plane) * tl.load(sums + place + channel * plane)
    while (pair < end) & (tl.max(light) >= DARK):
        offset, real = _batch(members, pair, end)
        splat = splats + offset
        a, b, c, inverse, fall, alpha, before, light = _meet(splat, real, x, y, z, light)
        weight, pull = alpha * before, tl.load(splat + 14) * far * inverse
        worth = tl.load(splat + 11) * red + tl.load(splat + 12) * green
        worth += tl.load(splat + 13) * blue + pull * c + cover
        behind = rest - tl.cumsum(weight * worth, 0)
        rest -= tl.sum(weight * worth, 0, keep_dims=True)
        by_alpha = tl.where((alpha > 0) & (alpha < SOLID), before * worth - behind / (1 - alpha), 0)
        across, by_square = a * a + b * b, -0.5 * by_alpha * alpha * inverse
        by_d = -(by_square * across + weight * pull * c) * inverse
        by_across = 2 * (by_square + by_d * tl.load(splat + 9))
        by_a, by_b, by_c = by_across * a, by_across * b, 2 * by_d * c + weight * pull
        shape = by_a * x, by_a * y, by_a * z, by_b * x, by_b * y, by_b * z, by_c * x, by_c * y, by_c * z, by_d * across
        look = by_alpha * fall, weight * red, weight * green, weight * blue, weight * far * c * inverse
        # One atomic for all rows, which lie side by side, and none for what is hidden.
        terms, totals = shape + look, tl.full((BATCH, LINE), 0, tl.float32)
        for row in tl.static_range(ROWS):
            totals = tl.where(rows == row, tl.sum(terms[row], 1, keep_dims=True), totals)
        tl.atomic_add(gradient + offset + rows, totals, real & (totals != 0), sem="relaxed")
        pair += BATCH
