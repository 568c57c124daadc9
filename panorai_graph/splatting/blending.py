"""What every rasteriser computes.

A splat is a column of `ROWS` numbers: vectors a, b and c, then k, opacity, red, green, blue and range. At a pixel
whose ray is p, with A = a·p, B = b·p, C = c·p and D = k (A² + B²) + C², its alpha is opacity · exp(-(A² + B²) / 2D),
and it lies at range · C / D. Both projections take this form. Splats are blended from the nearest centre on, into
`CHANNELS` sums weighted by alpha and transmittance: of red, green, blue, the range, and 1.
"""

from typing import Any

import numpy as np

ROWS, CHANNELS = 15, 5
SIDE = 8  # of a tile, in pixels
PIXELS = SIDE * SIDE
FAN = 16  # children of a node in the tree over the tiles
FAINT = 1 / 255  # a smaller alpha counts as 0, and so does any where C is not positive
SOLID = 0.99  # a larger one counts as this
DARK = 1e-3  # a pixel takes no more splats once less light than this comes through
HALF = np.float32(0.5)  # keeps a compiled root in single precision


def touches(prints: Any, splat: Any, nodes: Any, parent: Any, child: Any) -> Any:
    """Whether a splat may show in a node; never False when it does. The indices are numbers, or tensors of them.

    `prints` (N, 13) are a, b and c, scaled so that the splat shows where A² + B² < C², and then the centre and radius
    of a ball around those rays. `nodes` (parents, 13, FAN) are the centre, three half axes and radius of each child.
    """
    x, y, z = nodes[parent, 0, child], nodes[parent, 1, child], nodes[parent, 2, child]
    dx, dy, dz = x - prints[splat, 9], y - prints[splat, 10], z - prints[splat, 11]
    reach = prints[splat, 12] + nodes[parent, 12, child]
    # The splat's rays fill a cone. The plane that touches it on the node's side may have the whole node beyond it.
    a = prints[splat, 0] * x + prints[splat, 1] * y + prints[splat, 2] * z
    b = prints[splat, 3] * x + prints[splat, 4] * y + prints[splat, 5] * z
    size = (a * a + b * b) ** HALF
    gx = a * prints[splat, 0] + b * prints[splat, 3] - size * prints[splat, 6]
    gy = a * prints[splat, 1] + b * prints[splat, 4] - size * prints[splat, 7]
    gz = a * prints[splat, 2] + b * prints[splat, 5] - size * prints[splat, 8]
    slack = (
        abs(gx * nodes[parent, 3, child] + gy * nodes[parent, 4, child] + gz * nodes[parent, 5, child])
        + abs(gx * nodes[parent, 6, child] + gy * nodes[parent, 7, child] + gz * nodes[parent, 8, child])
        + abs(gx * nodes[parent, 9, child] + gy * nodes[parent, 10, child] + gz * nodes[parent, 11, child])
    )
    return (dx * dx + dy * dy + dz * dz <= reach * abs(reach)) & (gx * x + gy * y + gz * z <= slack)
