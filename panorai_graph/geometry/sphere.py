"""Directions on the unit sphere, in camera axes: x right, y down, z forward. Angles are in radians."""

import numpy as np

from panorai_graph.geometry.types import Floats


def dot(a: Floats, b: Floats) -> Floats:
    """Dot products along the last axis."""
    products: Floats = np.einsum("...i,...i->...", a, b)
    return products


def length(vectors: Floats) -> Floats:
    lengths: Floats = np.sqrt(dot(vectors, vectors))
    return lengths


def unit(vectors: Floats) -> Floats:
    """Vectors (..., K) scaled to length 1. A zero vector stays zero."""
    scaled: Floats = vectors / np.maximum(length(vectors), 1e-30)[..., None]
    return scaled


def bearings_at(lon: Floats, lat: Floats) -> Floats:
    """Unit bearings (..., 3). Longitude grows to the right and latitude upwards."""
    lon, lat = np.broadcast_arrays(lon, lat)
    ring = np.cos(lat)
    return np.stack([ring * np.sin(lon), -np.sin(lat), ring * np.cos(lon)], axis=-1)


def lon_lat(bearings: Floats) -> tuple[Floats, Floats]:
    """Longitude in [-π, π] and latitude of directions (..., 3) of any length."""
    x, y, z = bearings[..., 0], bearings[..., 1], bearings[..., 2]
    return np.arctan2(x, z), np.arctan2(-y, np.sqrt(x * x + z * z))


def angle_between(a: Floats, b: Floats) -> Floats:
    """The angle between unit vectors, accurate near 0 and π, where arccos is not."""
    angles: Floats = 2 * np.arctan2(length(a - b), length(a + b))
    return angles


def tangent_axes(bearings: Floats) -> Floats:
    """Rotations (..., 3, 3) whose columns are right, down and forward for an upright look along each bearing."""
    lon, lat = lon_lat(bearings)
    forward = bearings_at(lon, lat)
    right = np.stack([np.cos(lon), np.zeros_like(lon), -np.sin(lon)], axis=-1)
    return np.stack([right, np.cross(forward, right), forward], axis=-1)


def lattice(count: int) -> Floats:
    """Fibonacci's: that many bearings (count, 3), evenly over the sphere."""
    steps = np.arange(count)
    return bearings_at(steps * np.pi * (3 - np.sqrt(5)), np.arcsin(1 - (2 * steps + 1) / max(count, 1)))
