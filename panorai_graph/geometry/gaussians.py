"""Gaussians, with the parameters and the spherical harmonics of a standard 3DGS file."""

from dataclasses import dataclass
from math import isqrt
from typing import Any

import numpy as np

from panorai_graph.geometry.poses import Similarity, quaternion_from_rotation
from panorai_graph.geometry.sphere import unit
from panorai_graph.geometry.types import Array, Floats

FLAT = 0.28209479177387814  # the harmonic of degree 0


@dataclass(frozen=True)
class Gaussians:
    means: Floats  # (N, 3)
    log_scales: Floats  # (N, 3) of the deviations along its own axes
    quaternions: Floats  # (N, 4) w first, from those axes to the world's; of any length
    logits: Floats  # (N,) of the opacity
    harmonics: Floats  # (N, (degree + 1)², 3); RGB from 0 to 1 is 0.5 plus their sum along the line of sight

    def __len__(self) -> int:
        return len(self.means)

    def __getitem__(self, rows: Array | slice) -> "Gaussians":
        return Gaussians(*(values[rows] for values in vars(self).values()))

    @classmethod
    def joined(cls, parts: "list[Gaussians]") -> "Gaussians":
        return cls(*(np.concatenate(values) for values in zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def degree(self) -> int:
        return isqrt(self.harmonics.shape[1]) - 1

    @property
    def opacities(self) -> Floats:
        opacities: Floats = 0.5 + 0.5 * np.tanh(self.logits / 2)
        return opacities

    @property
    def colours(self) -> Floats:
        """RGB (N, 3) from 0 to 1, as the mean over all lines of sight."""
        colours: Floats = np.clip(0.5 + FLAT * self.harmonics[:, 0], 0, 1)
        return colours

    def of_degree(self, degree: int) -> "Gaussians":
        kept = self.harmonics[:, : (degree + 1) ** 2]
        harmonics = np.pad(kept, [(0, 0), (0, (degree + 1) ** 2 - kept.shape[1]), (0, 0)])
        return Gaussians(self.means, self.log_scales, self.quaternions, self.logits, harmonics)

    def moved(self, motion: Similarity) -> "Gaussians":
        """They look the same from a camera that has moved with them."""
        w, x, y, z = quaternion_from_rotation(motion.rotation)
        product = np.array([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]], np.float32)
        # Each degree's harmonics turn into one another, so a fit on enough directions is exact.
        sights = unit(np.random.default_rng(0).normal(size=(64, 3)))
        before, after = (
            np.column_stack([np.full(64, FLAT), *shading(directions.T, self.degree)])
            for directions in (sights, sights @ motion.rotation.T)
        )
        harmonics = np.linalg.lstsq(after, before)[0].astype(np.float32) @ self.harmonics
        log_scales = self.log_scales + np.float32(np.log(motion.scale))
        return Gaussians(motion.points(self.means), log_scales, self.quaternions @ product.T, self.logits, harmonics)


def shading(directions: Any, degree: int) -> list[Any]:
    """The real harmonics of degrees 1 to `degree` at unit directions (3, N), an array or a tensor."""
    x, y, z = directions
    terms = [-0.48860251 * y, 0.48860251 * z, -0.48860251 * x] if degree > 0 else []
    if degree > 1:
        xy, zz, apart = x * y, z * z, x * x - y * y
        terms += [1.09254843 * xy, -1.09254843 * y * z, 0.31539157 * (3 * zz - 1), -1.09254843 * x * z]
        terms += [0.54627422 * apart]
    if degree > 2:
        ring = -0.45704580 * (5 * zz - 1)
        terms += [-0.59004359 * y * (apart + 2 * x * x), 2.89061144 * xy * z, y * ring, 0.37317633 * z * (5 * zz - 3)]
        terms += [x * ring, 1.44530572 * z * apart, -0.59004359 * x * (apart - 2 * y * y)]
    return terms
