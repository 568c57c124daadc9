"""The loop that fills holes. From a node, rays go out over the picture until each meets a measured point.

A plane is believed when those points lie on it and surround the node, few lie behind it, and no neighbour sees through
it or sees another colour there. Pictures are read by direction from the cells of a cube, whatever their camera.
"""

import numpy as np

from panorai_graph.compute.depth.patchmatch import GRAZING
from panorai_graph.geometry.kernels import F, kernel
from panorai_graph.geometry.types import Bools, Floats

RAYS = 16
FARTHEST = 1.5  # radians that a ray goes
CONE = 0.12  # it also meets what lies within this share of its length
NEAR = 0.035  # of the range: a point this close to a plane is on it
_TURNS = 2 * np.pi * (np.arange(RAYS) + 0.25) / RAYS
DIRECTIONS = np.array([np.cos(_TURNS), np.sin(_TURNS)], F)
# A plane's merit is the number of rays that end on it, changed by:
BEHIND = 0.7  # for each that ends behind it
SMOOTH = 0.75  # for each of the two nodes before it that has the same plane
THROUGH, UNLIKE = 4.0, 3.0  # if all neighbours measured something behind it, or see another colour
LEAST_MERIT = 4.0
BOUNDING = 3.7  # the bonus of a plane with under 1% of the points behind it
UNKNOWN = 1e30  # as an inverse range; fast arithmetic has no infinity


@kernel
def _cell(x: float, y: float, z: float, side: int) -> int:
    a, b, c = abs(x), abs(y), abs(z)
    face, depth, u, v = (0, x, y, z) if a >= b and a >= c else (2, y, z, x) if b >= c else (4, z, x, y)
    scale = F(0.4999 * side) / max(abs(depth), F(1e-20))
    return int(((face + (depth < 0)) * side + int(v * scale + F(side / 2))) * side + int(u * scale + F(side / 2)))


@kernel
def _surround(axes: Floats, colour: Floats, anchors: Floats, side: int, ends: Floats) -> float:
    """Into `ends` (4, 2 RAYS), the bearing and inverse range of what each ray meets first and last; 0 for nothing.

    A ray goes on while the node's own paint comes back behind what it met, as a ceiling does behind a pipe.
    Returns the angle to the nearest end.
    """
    nearest, least = F(FARTHEST), F(1.5 / side)
    for ray in range(RAYS):
        right, down, angle, met, first = DIRECTIONS[0, ray], DIRECTIONS[1, ray], least, F(0), True
        for k in range(4):
            ends[k, ray] = ends[k, RAYS + ray] = 0
        while angle < (min(F(FARTHEST), F(2) * met + F(0.15)) if met else F(FARTHEST)):
            ahead, aside = F(1) - angle * angle * F(0.4), angle * (F(1) - angle * angle * F(0.07))  # tan, nearly
            cell = _cell(
                ahead * axes[0, 0] + aside * (right * axes[1, 0] + down * axes[2, 0]),
                ahead * axes[0, 1] + aside * (right * axes[1, 1] + down * axes[2, 1]),
                ahead * axes[0, 2] + aside * (right * axes[1, 2] + down * axes[2, 2]),
                side,
            )
            gap = anchors[cell, 4]
            if gap <= CONE * angle and not met:
                for k in range(4):
                    ends[k, RAYS + ray] = anchors[cell, k]
                    ends[k, ray] = anchors[cell, k] if first else ends[k, ray]
                nearest, met, first = min(nearest, angle), angle, False
            elif gap > CONE * angle and met:
                off = abs(anchors[cell, 5] - colour[0]) + abs(anchors[cell, 6] - colour[1])
                if off + abs(anchors[cell, 7] - colour[2]) > 12:
                    break
                met = F(0)
            angle += max(gap, least, F(0.3) * CONE * angle + F(0.015) if met else F(0))
    return float(nearest)


@kernel
def _borne(x: float, y: float, z: float, ends: Floats) -> tuple[float, int]:
    """A plane's merit from the rays, and a bit for each that has an end on it."""
    merit, bits = F(0), np.int32(0)
    for end in range(2 * RAYS):
        off, slack = x * ends[0, end] + y * ends[1, end] + z * ends[2, end] - ends[3, end], F(NEAR) * ends[3, end]
        merit += (F(1) - F(0.3) * abs(off) / slack) if abs(off) < slack else F(-BEHIND) if off > slack else F(0)
        bits |= np.int32(1 << end % RAYS) if abs(off) < slack else np.int32(0)
    return float(merit / 2), int(bits)


@kernel
def _widest_gap(bits: int) -> int:
    """The longest run of rays, around the circle, whose bit is not set."""
    gaps, longest = ~(bits | bits << RAYS) & (1 << 2 * RAYS) - 1, 0
    while gaps:
        gaps, longest = gaps & gaps << 1, longest + 1
    return longest


@kernel
def _doubt(bearing: Floats, inverse: float, colour: Floats, others: Floats, motions: Floats, side: int) -> float:
    doubt, alike = 0.0, False
    for view in range(len(motions)):
        m = motions[view]
        x = m[0, 0] * bearing[0] + m[0, 1] * bearing[1] + m[0, 2] * bearing[2] + m[0, 3] * inverse
        y = m[1, 0] * bearing[0] + m[1, 1] * bearing[1] + m[1, 2] * bearing[2] + m[1, 3] * inverse
        z = m[2, 0] * bearing[0] + m[2, 1] * bearing[1] + m[2, 2] * bearing[2] + m[2, 3] * inverse
        seen, theirs = others[view, _cell(x, y, z, side)], inverse / np.sqrt(x * x + y * y + z * z)
        if not seen[7]:
            continue
        off = F(0)
        for k in range(3):
            off = max(off, max(seen[k] - colour[k], colour[k] - seen[3 + k]) / (F(8) + F(0.1) * colour[k]))
        alike = alike or off < 1
        if seen[6] < 0.85 * theirs:
            doubt += THROUGH
        elif off > 1 and not 1.1 * theirs < seen[6] < UNKNOWN / 2:  # unless something nearer blocks the sight
            doubt += UNLIKE
    return doubt / max(len(motions), 2) + (0 if alike else UNLIKE)


@kernel
def _through(ends: Floats, first: int) -> tuple[float, float, float]:
    """The plane through the ends of three rays a third of a turn apart, by Cramer's rule; 0 if they span none."""
    x, y, z, volume = F(0), F(0), F(0), F(0)
    rays = first, (first + RAYS // 3) % RAYS, (first + 2 * RAYS // 3) % RAYS
    for k in range(3):
        a, b, c = rays[k], rays[(k + 1) % 3], rays[(k + 2) % 3]
        u = ends[1, b] * ends[2, c] - ends[2, b] * ends[1, c]
        v = ends[2, b] * ends[0, c] - ends[0, b] * ends[2, c]
        w = ends[0, b] * ends[1, c] - ends[1, b] * ends[0, c]
        x, y, z = x + ends[3, a] * u, y + ends[3, a] * v, z + ends[3, a] * w
        volume = ends[0, a] * u + ends[1, a] * v + ends[2, a] * w
    scale = F(1) / volume if abs(volume) > 1e-6 else F(0)
    return x * scale, y * scale, z * scale


@kernel
def choose_planes(
    holes: Bools, axes: Floats, colours: Floats, anchors: Floats, walls: Floats, others: Floats, motions: Floats
) -> tuple[Floats, Floats]:
    """For the nodes in `holes` (H, W): planes (H, W, 4) with their bonus last, and merits (H, W); 0 where none will do.

    `anchors` (cells, 8) has the nearest measured bearing, its inverse range, the angle to it, and the cell's colour.
    `walls` (K, 4) are planes to try, each with a bonus. `others` (N, cells, 8) is what each neighbour sees: the least
    and the most of each colour, the inverse range, and whether it sees anything.
    """
    (height, width), side = holes.shape, round(np.sqrt(len(anchors) / 6))
    planes, merits = np.zeros((height, width, 4), F), np.zeros((height, width), F)
    # Rays serve the nodes near where they were shot. Each column remembers its last: ends, origin and reach.
    ends, shot = np.empty((width, 4, 2 * RAYS), F), np.zeros((width, 4), F)
    for i in range(height):
        for j in range(width):
            if not holes[i, j]:
                continue
            bearing, fresh = axes[i, j, 0], True
            for k in (j, max(j - 1, 0)):
                apart = (bearing[0] - shot[k, 0]) ** 2 + (bearing[1] - shot[k, 1]) ** 2 + (bearing[2] - shot[k, 2]) ** 2
                if fresh and apart < shot[k, 3] ** 2:
                    fresh = False
                    for row in range(4 if k < j else 0):
                        shot[j, row] = shot[k, row]
                        for end in range(2 * RAYS):
                            ends[j, row, end] = ends[k, row, end]
            if fresh:
                shot[j, 0], shot[j, 1], shot[j, 2] = bearing[0], bearing[1], bearing[2]
                shot[j, 3] = 0.5 * _surround(axes[i, j], colours[i, j], anchors, side, ends[j])
            # Little was measured behind an outermost plane, so a plane that goes there must be closely surrounded.
            limit = F(0)
            for wall in walls:
                if wall[3] > BOUNDING:
                    limit = max(limit, wall[0] * bearing[0] + wall[1] * bearing[1] + wall[2] * bearing[2])
            top, up, left = LEAST_MERIT, planes[max(i - 1, 0), j], planes[i, max(j - 1, 0)]
            for trial in range(2 + len(walls) + RAYS // 4):
                if trial < 2 + len(walls):
                    tried = left if trial == 0 else up if trial == 1 else walls[trial - 2]
                    x, y, z, bonus = tried[0], tried[1], tried[2], tried[3]
                else:
                    x, y, z = _through(ends[j], (4 * trial + i + j) % RAYS)
                    bonus = F(0)
                inverse = x * bearing[0] + y * bearing[1] + z * bearing[2]
                if not inverse > GRAZING * np.sqrt(x * x + y * y + z * z):
                    continue
                merit, bits = _borne(x, y, z, ends[j])
                merit += bonus + SMOOTH * (int(x == up[0]) + int(x == left[0]))
                gap = RAYS // 5 if inverse < (1 - 2 * NEAR) * limit else RAYS * 9 // 16 if bonus > 1 else RAYS // 2 - 1
                if merit <= top or _widest_gap(bits) > gap:
                    continue
                merit -= _doubt(bearing, inverse, colours[i, j], others, motions, side)
                if merit > top:
                    top = merits[i, j] = merit
                    planes[i, j, 0], planes[i, j, 1], planes[i, j, 2], planes[i, j, 3] = x, y, z, bonus
    return planes, merits
