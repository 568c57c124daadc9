"""The rasteriser on the CPU.

Its loops over a tile's pixels have no branches, so that they become vector code. Each is short, since a processor
overlaps the turns of a short loop, and waits out every step of a long one.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
import torch
from numba import prange
from torch import Tensor

from panorai_graph.geometry.kernels import F, kernel, parallel
from panorai_graph.geometry.types import Array, Floats, Ints
from panorai_graph.splatting import blending
from panorai_graph.splatting.blending import CHANNELS, DARK, FAINT, FAN, PIXELS, ROWS, SOLID
from panorai_graph.splatting.tiles import Level

LINE = 16  # floats of a splat's record: one cache line
MOST_LANES = 8  # each has its own copy of the gradients
CHECKED = 8  # splats between two looks at whether a tile is dark
BITS = (1 << np.arange(FAN)).astype(np.int32)
# The rows of a tile's state. In the backward pass, SUMS are their gradients, and WORTH and BEHIND are the products
# of those with one splat's share of the sums and with the share of all behind it.
X, Y, Z, LIGHT, A, B, C, INVERSE, SQUARE, ALPHA, WEIGHT, WORTH, BEHIND, SUMS = range(14)

Record = tuple[Any, ...]
_busy = threading.Lock()  # see `parallel`
_touches = kernel(blending.touches)


def assign(prints: Tensor, ranges: Tensor, levels: list[Level]) -> tuple[Tensor, Tensor]:
    """Tile i shows the splats `members[starts[i]:starts[i + 1]]`, nearest first."""
    with _lanes() as lanes:
        order = torch.from_numpy(np.argsort(ranges.numpy()).astype(np.int32))
        # In the order of the lists, so that each is read from front to back in memory.
        records = torch.from_numpy(_records(prints.numpy())).index_select(0, order).numpy()
        starts, members = np.array([0, len(order)]), np.arange(len(order), dtype=np.int32)
        for level in levels:
            starts, members = _descend(records, starts, members, level.first.numpy(), level.nodes.numpy(), lanes)
    return torch.from_numpy(starts), order.index_select(0, torch.from_numpy(members))


def forward(splats: Tensor, starts: Tensor, members: Tensor, rays: Tensor) -> Tensor:
    """The sums (CHANNELS, T, PIXELS)."""
    sums = torch.empty(CHANNELS, len(rays), PIXELS)
    with _lanes() as lanes:
        _forward(_records(splats.numpy()), starts.numpy(), members.numpy(), rays.numpy(), sums.numpy(), lanes)
    return sums


def backward(splats: Tensor, starts: Tensor, members: Tensor, rays: Tensor, sums: Tensor, wanted: Tensor) -> Tensor:
    """The gradient (ROWS, N) of the splats, from `wanted`, that of the sums."""
    with _lanes() as lanes:
        parts = torch.zeros(min(lanes, MOST_LANES), splats.shape[1], LINE).numpy()
        lists, pixels = (starts.numpy(), members.numpy()), (rays.numpy(), sums.numpy(), wanted.numpy())
        return torch.from_numpy(_backward(_records(splats.numpy()), *lists, *pixels, parts))


@contextmanager
def _lanes() -> Iterator[int]:
    with _busy:
        threads = torch.get_num_threads()
        lanes = min(threads, numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
        numba.set_num_threads(lanes)
        torch.set_num_threads(threads)  # starting numba's pool resets OpenMP's count
        yield lanes


@parallel
def _records(rows: Floats) -> Floats:
    records = np.empty((rows.shape[1], LINE), np.float32)
    for splat in prange(rows.shape[1]):
        for row in range(len(rows)):
            records[splat, row] = rows[row, splat]
    return records


@parallel
def _descend(prints: Floats, starts: Ints, members: Ints, first: Ints, nodes: Floats, lanes: int) -> tuple[Ints, Ints]:
    """From each parent's list to its children's, in the same order."""
    hits, ends = np.empty(len(members), np.uint16), np.empty(first[-1] + 1, np.int64)
    for lane in prange(lanes):
        for parent in range(lane, len(nodes), lanes):
            _test(prints, members, starts, nodes, parent, hits, ends[first[parent] + 1 : first[parent + 1] + 1])
    ends[0] = 0
    for child in range(first[-1]):
        ends[child + 1] += ends[child]
    kept = np.empty(ends[-1], np.int32)
    for lane in prange(lanes):
        for parent in range(lane, len(nodes), lanes):
            for child in range(first[parent], first[parent + 1]):
                pair, place, bit = np.uint64(starts[parent]), np.uint64(ends[child]), child - first[parent]
                while place < np.uint64(ends[child + 1]):
                    kept[place] = members[pair]
                    place += np.uint64(hits[pair] >> bit & 1)
                    pair += np.uint64(1)
    return ends, kept


@kernel
def _test(prints: Floats, members: Ints, starts: Ints, nodes: Floats, parent: int, hits: Array, ends: Ints) -> None:
    """A bit of `hits` for each child that a splat touches, and their numbers into `ends`."""
    own = nodes[parent].copy().reshape(1, 13, FAN)  # of a known shape
    for pair in range(starts[parent], starts[parent + 1]):
        splat, bits = np.uint32(members[pair]), np.int32(0)
        for child in range(FAN):
            bits = np.int32(bits | (BITS[child] if _touches(prints, splat, own, 0, child) else np.int32(0)))
        hits[np.uint64(pair)] = bits
    for child in range(len(ends)):
        count, bit = np.int32(0), np.uint16(BITS[child])
        for pair in range(starts[parent], starts[parent + 1]):
            count = np.int32(count + (hits[np.uint64(pair)] & bit != 0))
        ends[child] = count


@kernel
def _load(s: Floats, n: Any) -> Record:
    """As values. Read from an array, they might change with each store, and no loop that uses them would vectorise."""
    shape = s[n, 0], s[n, 1], s[n, 2], s[n, 3], s[n, 4], s[n, 5], s[n, 6], s[n, 7], s[n, 8], s[n, 9]
    return shape + (s[n, 10], s[n, 11], s[n, 12], s[n, 13], s[n, 14])  # noqa: RUF005  (numba cannot unpack here)


@kernel
def _begin(state: Floats, rays: Floats, tile: int) -> None:
    for pixel in range(PIXELS):
        state[X, pixel], state[Y, pixel] = rays[tile, 0, pixel], rays[tile, 1, pixel]
        state[Z, pixel], state[LIGHT, pixel] = rays[tile, 2, pixel], 1


@kernel
def _is_dark(state: Floats) -> bool:
    lit = 0
    for pixel in range(PIXELS):
        lit += state[LIGHT, pixel] >= F(DARK)
    return lit == 0


@kernel
def _meet(splat: Record, state: Floats) -> None:
    """Fills the rows from A to ALPHA."""
    for pixel in range(PIXELS):
        x, y, z = state[X, pixel], state[Y, pixel], state[Z, pixel]
        state[A, pixel] = splat[0] * x + splat[1] * y + splat[2] * z
        state[B, pixel] = splat[3] * x + splat[4] * y + splat[5] * z
        state[C, pixel] = splat[6] * x + splat[7] * y + splat[8] * z
    for pixel in range(PIXELS):
        a, b, c = state[A, pixel], state[B, pixel], state[C, pixel]
        state[INVERSE, pixel] = inverse = F(1) / (splat[9] * (a * a + b * b) + c * c + F(1e-12))
        state[SQUARE, pixel] = min((a * a + b * b) * inverse, F(32)) if c > F(0) else F(32)
    for pixel in range(PIXELS):
        # exp(-square / 2) to 1e-5, from a quartic for its 16th root.
        x = state[SQUARE, pixel] * F(-1 / 32)
        root = F(1) + x + x * x * (F(1 / 2) + x * F(1 / 6) + x * x * F(1 / 24))
        state[ALPHA, pixel] = root * root
    for pixel in range(PIXELS):
        fall = state[ALPHA, pixel] * state[ALPHA, pixel]
        alpha = min(splat[10] * (fall * fall) * (fall * fall), F(SOLID))
        state[ALPHA, pixel] = alpha if (alpha >= F(FAINT)) & (state[LIGHT, pixel] >= F(DARK)) else F(0)


@parallel
def _forward(splats: Floats, starts: Ints, members: Ints, rays: Floats, sums: Floats, lanes: int) -> None:
    for lane in prange(lanes):
        _blend(splats, starts, members, rays, sums, lane, lanes)


@kernel
def _blend(splats: Floats, starts: Ints, members: Ints, rays: Floats, sums: Floats, lane: int, lanes: int) -> None:
    state = np.empty((SUMS + CHANNELS, PIXELS), np.float32)
    for tile in range(lane, len(rays), lanes):
        _begin(state, rays, tile)
        for channel in range(4):
            for pixel in range(PIXELS):
                state[SUMS + channel, pixel] = 0
        for pair in range(starts[tile], starts[tile + 1]):
            if pair % CHECKED == 0 and _is_dark(state):
                break
            splat = _load(splats, np.uint32(members[pair]))
            _meet(splat, state)
            for pixel in range(PIXELS):
                weight = state[ALPHA, pixel] * state[LIGHT, pixel]
                state[LIGHT, pixel] -= weight
                state[SUMS, pixel] += weight * splat[11]
                state[SUMS + 1, pixel] += weight * splat[12]
                state[SUMS + 2, pixel] += weight * splat[13]
                state[SUMS + 3, pixel] += weight * splat[14] * state[C, pixel] * state[INVERSE, pixel]
        for channel in range(4):
            for pixel in range(PIXELS):
                sums[channel, tile, pixel] = state[SUMS + channel, pixel]
        for pixel in range(PIXELS):
            sums[4, tile, pixel] = F(1) - state[LIGHT, pixel]


@parallel
def _backward(
    splats: Floats, starts: Ints, members: Ints, rays: Floats, sums: Floats, wanted: Floats, parts: Floats
) -> Floats:
    for lane in prange(len(parts)):
        _unblend(splats, starts, members, rays, sums, wanted, parts[lane], lane, len(parts))
    gradient = np.empty((ROWS, len(splats)), np.float32)
    for splat in prange(len(splats)):
        for row in range(ROWS):
            total = F(0)
            for lane in range(len(parts)):
                total += parts[lane, splat, row]
            gradient[row, splat] = total
    return gradient


@kernel
def _unblend(
    splats: Floats,
    starts: Ints,
    members: Ints,
    rays: Floats,
    sums: Floats,
    wanted: Floats,
    gradient: Floats,
    lane: int,
    lanes: int,
) -> None:
    """Front to back, like `_blend`: what lies behind a splat is the whole sum less what has been passed."""
    state = np.empty((SUMS + CHANNELS, PIXELS), np.float32)
    for tile in range(lane, len(rays), lanes):
        _begin(state, rays, tile)
        for pixel in range(PIXELS):
            state[BEHIND, pixel] = 0
        for channel in range(CHANNELS):
            for pixel in range(PIXELS):
                state[SUMS + channel, pixel] = wanted[channel, tile, pixel]
                state[BEHIND, pixel] += wanted[channel, tile, pixel] * sums[channel, tile, pixel]
        for pair in range(starts[tile], starts[tile + 1]):
            if pair % CHECKED == 0 and _is_dark(state):
                break
            member = np.uint32(members[pair])
            splat = _load(splats, member)
            _meet(splat, state)
            _pass(splat, state, gradient, member)


@kernel
def _pass(splat: Record, state: Floats, gradient: Floats, member: Any) -> None:
    """Adds one splat's gradient in a tile, and moves the tile's state behind it."""
    red = green = blue = far = F(0)
    for pixel in range(PIXELS):
        weight = state[ALPHA, pixel] * state[LIGHT, pixel]
        by_red, by_green, by_blue = state[SUMS, pixel], state[SUMS + 1, pixel], state[SUMS + 2, pixel]
        by_range = state[SUMS + 3, pixel] * state[C, pixel] * state[INVERSE, pixel]
        worth = splat[11] * by_red + splat[12] * by_green + splat[13] * by_blue + splat[14] * by_range
        state[WEIGHT, pixel], state[WORTH, pixel] = weight, weight * (worth + state[SUMS + 4, pixel])
        red, green, blue = red + weight * by_red, green + weight * by_green, blue + weight * by_blue
        far += weight * by_range
    opacity = F(0)
    for pixel in range(PIXELS):
        alpha, behind = state[ALPHA, pixel], state[BEHIND, pixel] - state[WORTH, pixel]
        by_log = state[WORTH, pixel] - behind * (alpha / (F(1) - alpha)) if alpha < F(SOLID) else F(0)  # of alpha
        state[LIGHT, pixel] -= state[WEIGHT, pixel]
        state[BEHIND, pixel], state[WORTH, pixel] = behind, by_log
        opacity += by_log
    k = F(0)
    for pixel in range(PIXELS):
        a, b, c, inverse = state[A, pixel], state[B, pixel], state[C, pixel], state[INVERSE, pixel]
        by_square = F(-0.5) * state[WORTH, pixel] * inverse
        pull = state[WEIGHT, pixel] * state[SUMS + 3, pixel] * splat[14] * inverse
        by_d = -by_square * state[SQUARE, pixel] - pull * c * inverse
        by_across = F(2) * (by_square + by_d * splat[9])
        state[A, pixel], state[B, pixel], state[C, pixel] = by_across * a, by_across * b, F(2) * by_d * c + pull
        k += by_d * (a * a + b * b)
    for row in range(3):
        x = y = z = F(0)
        for pixel in range(PIXELS):
            by = state[A + row, pixel]
            x, y, z = x + by * state[X, pixel], y + by * state[Y, pixel], z + by * state[Z, pixel]
        _add(gradient, member, 3 * row, x, y, z)
    _add(gradient, member, 9, k, opacity / max(splat[10], F(FAINT)), red)
    _add(gradient, member, 12, green, blue, far)


@kernel
def _add(gradient: Floats, member: Any, row: int, first: float, second: float, third: float) -> None:
    gradient[member, row] += first
    gradient[member, row + 1] += second
    gradient[member, row + 2] += third
