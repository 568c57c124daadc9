"""Lenses from other tools' models: exact where `Lens` has the terms, and otherwise fitted."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np

from panorai_graph.errors import InputError
from panorai_graph.geometry.lenses import Lens
from panorai_graph.geometry.types import Array, Floats

Projection = Literal["perspective", "equidistant"]
# From angles off axis, and directions about it as complex numbers, to complex points on the plane of a `Lens`.
Plane = Callable[[Floats, Array], Array]

PROJECTIONS: tuple[Projection, ...] = ("equidistant", "perspective")
CLOSE = 0.25  # pixels by which a fit may miss the lens that a file states
TURNS = np.exp(2j * np.pi * np.arange(24) / 24)


def equisolid(lens: Lens) -> Lens:
    """With its terms applied at r = 2 sin(θ/2), which is twice the double sphere's radius at ξ = alpha = 1."""
    radial = tuple(term * 4**power for power, term in enumerate(lens.radial, 1))
    terms = replace(lens, radial=radial, tangential=tuple(2 * term for term in lens.tangential))
    return replace(terms, fx=2 * lens.fx, fy=2 * lens.fy, projection="double_sphere", sphere=(1.0, 1.0, 1.0))


def field_of_view(lens: Lens, omega: float) -> Lens:
    """Devernay and Faugeras's: r = atan(2 tan θ tan(ω/2)) / ω."""
    if abs(omega) < 1e-6:
        return lens
    return _imitate(
        lens, lambda angle, turn: turn * np.arctan2(2 * np.tan(omega / 2) * np.sin(angle), np.cos(angle)) / omega
    )


def blended(lens: Lens, share: float) -> Lens:
    """With its radial terms applied at r = share · tan θ + (1 − share) · θ."""
    flat = replace(lens, projection="equidistant")
    return _imitate(lens, lambda angle, turn: turn * flat.radii(share * np.tan(angle) + (1 - share) * angle)[1])


def decentred_last(lens: Lens) -> Lens:
    """With its tangential and prism terms applied after the radial ones, as in Project Aria's Fisheye624."""

    def plane(angle: Floats, turn: Array) -> Array:
        point: Array = turn * lens.radii(angle)[1]
        return point + lens.decentring(point)

    return _imitate(lens, plane) if any(lens.tangential + lens.prism) else lens


def simplified(lens: Lens, projection: Projection, radial: int, *, tangential: bool) -> tuple[Lens, float]:
    """The nearest lens with just those terms, and the most pixels by which it misses."""
    spare = lens.radial[radial:] + lens.rational + lens.prism + lens.skew + (() if tangential else lens.tangential)
    if lens.projection == projection and not any(spare):
        return replace(lens, radial=(*lens.radial, *[0.0] * radial)[:radial]), 0.0

    def plane(angle: Floats, turn: Array) -> Array:
        side = np.sin(angle) * turn
        pixels = lens.pixels(np.stack(np.broadcast_arrays(side.real, side.imag, np.cos(angle)), axis=-1))[0]
        x, y = np.moveaxis((pixels / [lens.width, lens.height] - [lens.cx, lens.cy]) / [lens.fx, lens.fy], -1, 0)
        points: Array = x + 1j * y
        return points

    return _fit(lens, plane, lens.reach, projection, radial, 2 * tangential)


def cost(lens: Lens, fit: tuple[Lens, float]) -> float:
    """Ranks fits by their miss. One must be clearly better to turn a pinhole into a fisheye, or the reverse."""
    return fit[1] + CLOSE * (fit[0].projection != lens.projection)


def _imitate(lens: Lens, plane: Plane) -> Lens:
    """A fit to the whole picture or, failing that, to the inscribed circle, past which a fisheye is dark."""
    angles = np.radians(np.linspace(0, 179, 3581))
    with np.errstate(all="ignore"):
        radii = (plane(angles[:, None], TURNS) / TURNS).real.mean(1)
    end = np.append(np.diff(radii) > 0, False).argmin() + 1
    widest, least = np.interp([1.01 * lens.corner, min(0.5 / lens.fx, 0.5 / lens.fy)], radii[:end], angles[:end])
    decentring = 6 * any(lens.tangential + lens.prism)
    for reach in np.linspace(widest, min(least, np.pi / 2), 6).tolist() if end > 1 else []:
        fits = [_fit(lens, plane, reach, projection, 10, decentring) for projection in PROJECTIONS]
        fitted, miss = min(fits, key=lambda fit: fit[1])
        if miss <= CLOSE:
            return fitted
    raise InputError(f"No lens here comes within {CLOSE} pixels of its camera. Calibrate it with OpenCV's models.")


def _fit(
    lens: Lens, plane: Plane, reach: float, projection: Projection, radial: int, decentring: int
) -> tuple[Lens, float]:
    """Least squares, linear in a common scale, `radial` terms and the first of p1, p2 and the four prism terms."""
    bare = Lens(lens.width, lens.height, lens.fx, lens.fy, lens.cx, lens.cy, projection)
    # Chebyshev nodes keep the polynomial from swinging at the rim.
    angles, turns = np.meshgrid(0.9999 * reach * np.sin(np.linspace(0.02, np.pi / 2, 60)), TURNS)
    points = plane(angles, turns)
    inside = (np.abs(lens.cx + lens.fx * points.real - 0.5) < 0.55) & (
        np.abs(lens.cy + lens.fy * points.imag - 0.5) < 0.55
    )
    angles, turns, points = angles[inside], turns[inside], points[inside]
    if not inside.any() or (projection == "perspective" and angles.max() > np.radians(89)):
        return bare, np.inf
    ideal = bare.radii(angles)[0]
    columns = [turns * ideal ** (2 * power + 1) for power in range(radial + 1)]
    columns += [_with(bare, term).decentring(turns * ideal) for term in np.eye(6)[:decentring]]
    sizes = np.abs(columns).max(1)
    basis = np.transpose(columns) / sizes
    weights = np.linalg.lstsq(np.vstack([basis.real, basis.imag]), np.concatenate([points.real, points.imag]))[0]
    miss = np.abs(basis @ weights - points).max() * max(lens.fx * lens.width, lens.fy * lens.height)
    scale = float(weights[0] / sizes[0])
    terms = weights[1:] / sizes[1:] / scale
    fitted = _with(bare, np.pad(terms[radial:], (0, 6 - decentring)))
    fitted = replace(fitted, fx=scale * lens.fx, fy=scale * lens.fy, radial=tuple(terms[:radial].tolist()))
    return replace(fitted, fov_deg=2 * float(np.degrees(reach))), float(miss) if scale > 0 else np.inf


def _with(lens: Lens, decentring: Floats) -> Lens:
    return replace(lens, tangential=tuple(decentring[:2].tolist()), prism=tuple(decentring[2:].tolist()))
