"""The hot loop of stereo: each node of a grid seeks the slanted plane on which its patch best matches other photos.

A plane is a vector q in the reference camera's axes: along bearing b its inverse range is q·b. A camera with
x' = R x + t sees that point along R b + t (q·b). The kernels hold no lock, so views run on all cores at once.
"""

import numpy as np

from panorai_graph.compute.depth.cubes import LEVELS, REACH
from panorai_graph.geometry.kernels import F, kernel
from panorai_graph.geometry.types import Array, Floats, Ints

TAPS = 32  # four vectors of AVX2
_TURNS = np.arange(TAPS) * np.pi * (3 - np.sqrt(5))
# A sunflower of radius 1, a little denser in the middle. Its first tap is the centre.
PATCH = (np.linspace(0, 1, TAPS) ** 0.6 * np.array([np.cos(_TURNS), np.sin(_TURNS)])).astype(np.float32)
TAP_PIXELS = 1.9  # a coarser level of the cube is read once taps are this far apart
NOISE = 0.6  # variance of grey levels that is not texture
LIKE = 24.0  # grey levels from the centre's at which a tap counts half; it keeps a patch on its own side of an edge
GRAZING = 0.08  # least cosine between a plane's normal and a line of sight
GAIN = 0.004  # in score, that a plane must bring, so that plain surfaces keep their coarser plane
SETTLED = 1.05  # a score that takes two good matches; such a node tries no distant or random plane


@kernel
def _read(quads: Array, start: int, side: int, h: Floats, taps: Floats, cells: Array) -> bool:
    """Grey values, into `taps[2]`, along h[0] + u h[1] + v h[2] for the patch's (u, v). False if any is unsupported."""
    x, y, z = abs(h[0, 0]), abs(h[0, 1]), abs(h[0, 2])
    m, a, b = (0, 1, 2) if x >= y and x >= z else (1, 2, 0) if y >= z else (2, 0, 1)
    sign = F(1) if h[0, m] > 0 else F(-1)
    x0, x1, x2, y0, y1, y2 = h[0, a], h[1, a], h[2, a], h[0, b], h[1, b], h[2, b]
    z0, z1, z2 = sign * h[0, m], sign * h[1, m], sign * h[2, m]
    volume = abs(z0 * (x1 * y2 - x2 * y1) - z1 * (x0 * y2 - x2 * y0) + z2 * (x0 * y1 - x1 * y0))
    area = volume / (z0 * z0 * z0) * F(np.pi / TAPS / (2 * REACH * TAP_PIXELS) ** 2)
    for _ in range(LEVELS - 1):
        if area * F(side * side) < 1:
            break
        start, side = start + 6 * side * side, side >> 1
    start += (2 * m + (sign < 0)) * side * side
    focal, middle, last, stride = F(side / (2 * REACH)), F(side / 2 - 0.5), F(side - 1.001), F(side)
    for k in range(TAPS):
        u, v = PATCH[0, k], PATCH[1, k]
        scale = focal / max(z0 + u * z1 + v * z2, F(1e-6))
        across = min(max((x0 + u * x1 + v * x2) * scale + middle, F(0)), last)
        down = min(max((y0 + u * y1 + v * y2) * scale + middle, F(0)), last)
        column, row = np.floor(across), np.floor(down)
        taps[0, k], taps[1, k], cells[k] = across - column, down - row, np.int32(row * stride + column)
    for k in range(TAPS):
        cells[k] = quads[np.uint64(start + cells[k])]
    dark = F(0)
    for k in range(TAPS):
        quad = cells[k]
        p, q = F(np.int32(quad & 255)), F(np.int32(quad >> 8 & 255))
        r, s = F(np.int32(quad >> 16 & 255)), F(np.int32(quad >> 24 & 255))
        upper, lower = p + (q - p) * taps[0, k], r + (s - r) * taps[0, k]
        taps[2, k] = upper + (lower - upper) * taps[1, k]
        dark += F(1) - min(p * s, F(1))
    return bool(dark == 0)


@kernel
def _remember(taps: Floats) -> float:
    """Make the patch just read the reference: weights in `taps[3]`, weighted deviations in `taps[4]`. Its variance."""
    centre, total, mean, variance = taps[2, 0], F(0), F(0), F(0)
    for k in range(TAPS):
        taps[3, k] = F(1) / (F(LIKE**2) + (taps[2, k] - centre) * (taps[2, k] - centre))
        total += taps[3, k]
        mean += taps[3, k] * taps[2, k]
    for k in range(TAPS):
        taps[3, k] /= total
        taps[4, k] = taps[3, k] * (taps[2, k] - mean / total)
        variance += taps[4, k] * (taps[2, k] - mean / total)
    return float(variance)


@kernel
def _correlation(taps: Floats, variance: float) -> float:
    """Of the patch just read with the reference, less where one has far more contrast than the other."""
    centre, mean, squares, product = taps[2, 0], F(0), F(0), F(0)
    for k in range(TAPS):
        value = taps[2, k] - centre
        mean += taps[3, k] * value
        squares += taps[3, k] * value * value
        product += taps[4, k] * value
    a, b = F(variance) + F(NOISE), squares - mean * mean + F(NOISE)
    return float(product / max(np.sqrt(a * b), F(0.4) * (a + b)))


@kernel
def _random(state: Ints) -> float:
    """In [-1, 1), from Knuth's 64-bit congruential generator."""
    state[0] = state[0] * 6364136223846793005 + 1442695040888963407
    return float((state[0] >> 40) / 2**23)


@kernel
def improve(
    planes: Floats, scores: Floats, axes: Floats, radius: float, quads: Array, cubes: Ints, motions: Floats,
    jitter: float, guesses: int, turn: int,
) -> None:  # fmt: skip
    """One sweep over `planes` (H, W, 3), in place. Even turns go down and right, and odd ones back.

    `axes` (H, W, 3, 3) has each node's bearing and two tangents as rows, and `radius` is the patch's, in radians.
    `cubes` (1 + N, 2) has the start in `quads` and the side of each photo, the reference first, and `motions`
    (N, 3, 4) is [R t]. `scores` (H, W) gets the sum of the correlations to the fourth. A node tries its neighbours'
    planes, its own moved by `jitter`, and `guesses` random ones with inverse ranges up to 1. With no `jitter`
    it only scores.
    """
    height, width, views = planes.shape[0], planes.shape[1], len(motions)
    taps, cells, state = np.empty((5, TAPS), F), np.empty(TAPS, np.int32), np.full(1, turn + 1, np.int64)
    frame, h, turned = np.empty((3, 3), F), np.empty((3, 3), F), np.empty((views, 3, 3), F)
    centres = np.empty((views, 3), F)
    for view in range(views):
        for k in range(3):
            centres[view, k] = -(motions[view, :, k] * motions[view, :, 3]).sum()
    step, w, best = -1 if turn % 2 else 1, np.empty(3, F), np.empty(3, F)
    for node in range(height * width):
        i, j = divmod(height * width - 1 - node if turn % 2 else node, width)
        for row in range(3):
            for k in range(3):
                frame[row, k] = axes[i, j, row, k] * (F(radius) if row else F(1))
        variance = _remember(taps) if _read(quads, cubes[0, 0], cubes[0, 1], frame, taps, cells) else 0.0
        if variance < NOISE:
            scores[i, j] = 0
            continue
        for view in range(views):
            for row in range(3):
                for k in range(3):
                    r = motions[view, k]
                    turned[view, row, k] = r[0] * frame[row, 0] + r[1] * frame[row, 1] + r[2] * frame[row, 2]
        top = -1.0
        for trial in range(7 + guesses if jitter else 1):
            # w is the plane along the node's own axes: inverse range, and its two slopes.
            if trial < 5:
                far = 5 if trial > 2 else 1
                if trial > 2 and top > SETTLED:
                    continue
                si = min(max(i - step * far, 0), height - 1) if trial % 2 else i
                sj = (j - step * far + width) % width if trial and not trial % 2 else j
                for row in range(3):
                    w[row] = (
                        planes[si, sj, 0] * axes[i, j, row, 0]
                        + planes[si, sj, 1] * axes[i, j, row, 1]
                        + planes[si, sj, 2] * axes[i, j, row, 2]
                    )
                change = abs(w[0] - best[0]) + radius * (abs(w[1] - best[1]) + abs(w[2] - best[2]))
                if trial and change < 0.01 * radius * best[0]:
                    continue
            elif trial < 7:
                size = jitter * _random(state) ** 2 * (best[0] + 0.02)
                w[0] = best[0] + size * radius * _random(state) * (1 if trial == 5 else 0.1)
                for row in (1, 2):
                    w[row] = best[row] + size * _random(state) * (0 if trial == 5 else 0.5)
            elif top > SETTLED:
                break
            else:
                w[0] = _random(state) ** 2
                for row in (1, 2):
                    slope = _random(state)
                    w[row] = w[0] * 2 * slope * abs(slope)
            tilt = GRAZING * np.sqrt(w[0] * w[0] + w[1] * w[1] + w[2] * w[2])
            if trial and not tilt < w[0] < 4:
                continue
            qx = w[0] * axes[i, j, 0, 0] + w[1] * axes[i, j, 1, 0] + w[2] * axes[i, j, 2, 0]
            qy = w[0] * axes[i, j, 0, 1] + w[1] * axes[i, j, 1, 1] + w[2] * axes[i, j, 2, 1]
            qz = w[0] * axes[i, j, 0, 2] + w[1] * axes[i, j, 1, 2] + w[2] * axes[i, j, 2, 2]
            score = 0.0
            for view in range(views if w[0] > 0 else 0):
                if score + views - view < top:
                    break
                if qx * centres[view, 0] + qy * centres[view, 1] + qz * centres[view, 2] > 0.95:  # behind the plane
                    continue
                for k in range(3):
                    shift = motions[view, k, 3]
                    h[0, k] = turned[view, 0, k] + shift * w[0]
                    h[1, k] = turned[view, 1, k] + shift * w[1] * F(radius)
                    h[2, k] = turned[view, 2, k] + shift * w[2] * F(radius)
                if _read(quads, cubes[view + 1, 0], cubes[view + 1, 1], h, taps, cells):
                    # Only good matches count, so a view that something blocks is neutral.
                    score += max(_correlation(taps, variance), 0.0) ** 4
            if score > top + (GAIN if trial > 6 else 0):
                top, best[0], best[1], best[2] = score, w[0], w[1], w[2]
                planes[i, j, 0], planes[i, j, 1], planes[i, j, 2] = qx, qy, qz
                scores[i, j] = score
