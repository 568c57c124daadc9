"""The rasteriser on the CPU. Its loops over a tile's pixels have no branches, so that they become vector code."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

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
_busy = threading.Lock()  # see `parallel`
_touches = kernel(blending.touches)


def assign(prints: Tensor, ranges: Tensor, levels: list[Level]) -> tuple[Tensor, Tensor]:
    """Tile i shows the splats `members[starts[i]:starts[i + 1]]`, nearest first."""
    with _lanes() as lanes:
        records, members = _records(prints.numpy()), np.argsort(ranges.numpy()).astype(np.int32)
        starts = np.array([0, len(members)])
        for level in levels:
            starts, members = _descend(records, starts, members, level.first.numpy(), level.nodes.numpy(), lanes)
    return torch.from_numpy(starts), torch.from_numpy(members)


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
        arrays = (part.numpy() for part in (starts, members, rays, sums, wanted))
        return torch.from_numpy(_backward(_records(splats.numpy()), *arrays, parts))


@contextmanager
def _lanes() -> Iterator[int]:
    with _busy:
        numba.set_num_threads(lanes := min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS))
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
def _test(prints: Floats, members: Ints, starts: Ints, nodes: Floats, parent: int, hits: Array, counts: Ints) -> None:
    own, total = nodes[parent].copy().reshape(1, 13, FAN), np.zeros(FAN, np.int32)
    for pair in range(starts[parent], starts[parent + 1]):
        splat, bits = np.uint32(members[pair]), np.int32(0)
        for child in range(FAN):
            hit = np.int32(_touches(prints, splat, own, 0, child))
            total[child] += hit
            bits = np.int32(bits | hit << child)
        hits[pair] = bits
    for child in range(len(counts)):
        counts[child] = total[child]


@kernel
def _fall(square: float) -> float:
    """exp(-square / 2), to 1e-5: a quartic for its 16th root. Past 32, it stays far below FAINT."""
    x = min(square, F(32)) * F(-1 / 32)
    root = F(1) + x * (F(1) + x * (F(1 / 2) + x * (F(1 / 6) + x * F(1 / 24))))
    root *= root
    root *= root
    root *= root
    return root * root  # type: ignore[no-any-return]


@kernel
def _meet(splat: Floats, x: float, y: float, z: float, light: float) -> tuple[float, ...]:
    """A, B, C, 1 / D, (A² + B²) / D, the fall-off and alpha."""
    a = splat[0] * x + splat[1] * y + splat[2] * z
    b = splat[3] * x + splat[4] * y + splat[5] * z
    c = splat[6] * x + splat[7] * y + splat[8] * z
    across = a * a + b * b
    inverse = F(1) / (splat[9] * across + c * c + F(1e-12))
    fall = _fall(across * inverse)
    alpha = min(splat[10] * fall, F(SOLID))
    shows = (alpha >= F(FAINT)) & (c > F(0)) & (light >= F(DARK))
    return a, b, c, inverse, across * inverse, fall, alpha if shows else F(0)


@kernel
def _is_dark(state: Floats) -> bool:
    lit = 0
    for pixel in range(PIXELS):
        lit += state[3, pixel] >= F(DARK)
    return lit == 0


@parallel
def _forward(splats: Floats, starts: Ints, members: Ints, rays: Floats, sums: Floats, lanes: int) -> None:
    for lane in prange(lanes):
        _blend(splats, starts, members, rays, sums, lane, lanes)


@kernel
def _blend(splats: Floats, starts: Ints, members: Ints, rays: Floats, sums: Floats, lane: int, lanes: int) -> None:
    # One array of a fixed shape, so that the compiler knows that its rows do not overlap: ray, light, four sums.
    state, splat = np.empty((8, PIXELS), np.float32), np.empty(LINE, np.float32)
    for tile in range(lane, len(rays), lanes):
        for pixel in range(PIXELS):
            state[0, pixel], state[1, pixel] = rays[tile, 0, pixel], rays[tile, 1, pixel]
            state[2, pixel], state[3, pixel] = rays[tile, 2, pixel], 1
            state[4, pixel] = state[5, pixel] = state[6, pixel] = state[7, pixel] = 0
        for pair in range(starts[tile], starts[tile + 1]):
            if pair % CHECKED == 0 and _is_dark(state):
                break
            member = np.uint32(members[pair])
            for row in range(LINE):
                splat[row] = splats[member, row]
            for pixel in range(PIXELS):
                light = state[3, pixel]
                _, _, c, inverse, _, _, alpha = _meet(splat, state[0, pixel], state[1, pixel], state[2, pixel], light)
                weight = alpha * light
                state[3, pixel] = light - weight
                state[4, pixel] += weight * splat[11]
                state[5, pixel] += weight * splat[12]
                state[6, pixel] += weight * splat[13]
                state[7, pixel] += weight * splat[14] * c * inverse
        for channel in range(4):
            for pixel in range(PIXELS):
                sums[channel, tile, pixel] = state[4 + channel, pixel]
        for pixel in range(PIXELS):
            sums[4, tile, pixel] = F(1) - state[3, pixel]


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
    # Rows: ray, light, the sums' gradients, and their product with what is still to come.
    state, splat = np.empty((10, PIXELS), np.float32), np.empty(LINE, np.float32)
    for tile in range(lane, len(rays), lanes):
        for pixel in range(PIXELS):
            state[0, pixel], state[1, pixel] = rays[tile, 0, pixel], rays[tile, 1, pixel]
            state[2, pixel], state[3, pixel], state[9, pixel] = rays[tile, 2, pixel], 1, 0
        for channel in range(CHANNELS):
            for pixel in range(PIXELS):
                state[4 + channel, pixel] = wanted[channel, tile, pixel]
                state[9, pixel] += wanted[channel, tile, pixel] * sums[channel, tile, pixel]
        for pair in range(starts[tile], starts[tile + 1]):
            if pair % CHECKED == 0 and _is_dark(state):
                break
            member = np.uint32(members[pair])
            for row in range(LINE):
                splat[row] = splats[member, row]
            ax = ay = az = bx = by = bz = cx = cy = cz = k = opacity = red = green = blue = far = F(0)
            for pixel in range(PIXELS):
                x, y, z, light = state[0, pixel], state[1, pixel], state[2, pixel], state[3, pixel]
                a, b, c, inverse, square, fall, alpha = _meet(splat, x, y, z, light)
                weight, pull = alpha * light, splat[14] * state[7, pixel] * inverse
                worth = splat[11] * state[4, pixel] + splat[12] * state[5, pixel] + splat[13] * state[6, pixel]
                worth += pull * c + state[8, pixel]
                behind = state[9, pixel] - weight * worth
                state[3, pixel], state[9, pixel] = light - weight, behind
                by_alpha = light * worth - behind / (F(1) - alpha)
                by_alpha = by_alpha if (alpha > F(0)) & (alpha < F(SOLID)) else F(0)
                by_square = F(-0.5) * by_alpha * alpha * inverse
                by_d = -by_square * square - weight * pull * c * inverse
                by_across = F(2) * (by_square + by_d * splat[9])
                by_a, by_b, by_c = by_across * a, by_across * b, F(2) * by_d * c + weight * pull
                ax, ay, az = ax + by_a * x, ay + by_a * y, az + by_a * z
                bx, by, bz = bx + by_b * x, by + by_b * y, bz + by_b * z
                cx, cy, cz = cx + by_c * x, cy + by_c * y, cz + by_c * z
                k, opacity = k + by_d * (a * a + b * b), opacity + by_alpha * fall
                red, green = red + weight * state[4, pixel], green + weight * state[5, pixel]
                blue, far = blue + weight * state[6, pixel], far + weight * state[7, pixel] * c * inverse
            totals = ax, ay, az, bx, by, bz, cx, cy, cz, k, opacity, red, green, blue, far
            for row in range(ROWS):
                gradient[member, row] += totals[row]
