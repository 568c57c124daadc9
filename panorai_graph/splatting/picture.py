"""What a rendering gives. This module loads no torch."""

from dataclasses import dataclass

from panorai_graph.geometry.types import Array, Bools, Floats


@dataclass(frozen=True)
class Picture:
    colour: Array  # (H, W, 3) uint8 RGB
    range: Floats  # (H, W), the mean over what the pixel shows
    alpha: Floats  # (H, W)
    support: Bools  # (H, W): where the range is valid
