"""Reductions over rows that are numbered by group, and choices of rows."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csc_array

from panorai_graph.geometry.types import Array, Floats, Ints

if TYPE_CHECKING:
    from scipy.spatial import KDTree


def sum_by(group: Ints, values: Array, count: int) -> Floats:
    """Sums (count, ...) of values (M, ...) by group."""
    if values.ndim == 1:
        return np.bincount(group, values, count)
    members = csc_array((np.ones(len(group)), group, np.arange(len(group) + 1)), shape=(count, len(group)))
    sums: Floats = members @ values.reshape(len(values), int(np.prod(values.shape[1:])))
    return sums.reshape(count, *values.shape[1:])


def best_by(group: Ints, values: Array, count: int) -> Ints:
    """The index (count,) of each group's largest value, the first of equals; -1 for an empty group."""
    winners = np.flatnonzero(values == max_by(group, values, count, -np.inf)[group])[::-1]
    best = np.full(count, -1)
    best[group[winners]] = winners
    return best


def max_by(group: Ints, values: Array, count: int, least: float) -> Floats:
    """Maxima (count,) or (count, K) by group, none below `least`."""
    if values.ndim > 1:  # ufunc.at is fast only in one dimension
        return np.stack([max_by(group, column, count, least) for column in values.T], axis=1)
    top = np.full(count, float(least))
    np.maximum.at(top, group, values.astype(float))
    return top


def mean_by(group: Ints, values: Array, weights: Array, count: int) -> Floats:
    """Weighted means (count, ...) by group. NaN values are left out, and a group with none left gives NaN."""
    weights = np.expand_dims(weights, tuple(range(1, values.ndim))) * ~np.isnan(values)
    total = sum_by(group, weights, count)
    means: Floats = sum_by(group, np.nan_to_num(values) * weights, count) / np.where(total > 0, total, np.nan)
    return means


def split_by(group: Ints, count: int) -> list[Ints]:
    """The row numbers of each group."""
    return np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group, minlength=count))[:-1])[:count]


def distinct_pairs(pairs: Ints) -> Ints:
    """Unordered pairs (N, 2), each once and with the lower number first."""
    keys = np.sort((np.minimum(*pairs.T).astype(np.int64) << 32) | np.maximum(*pairs.T))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return np.stack([keys >> 32, keys & 0xFFFFFFFF], axis=1)


def nearest_in(tree: "KDTree", points: Floats, most: int) -> Ints:
    """The numbers (..., K) of the tree's points nearest to each point: `most` of them, or all that it has."""
    numbers: Ints = tree.query(points, list(range(1, min(most, tree.n) + 1)))[1]
    return numbers


def nearest_pairs(tree: "KDTree", most: int) -> Ints:
    """Distinct pairs (N, 2) of the tree's points, of which one is among the `most` nearest to the other."""
    nearest = nearest_in(tree, tree.data, most + 1)
    pairs = distinct_pairs(np.stack([np.indices(nearest.shape)[0], nearest], axis=-1).reshape(-1, 2))
    apart: Ints = pairs[pairs[:, 0] != pairs[:, 1]]
    return apart


def evenly(count: int, most: int) -> Ints:
    """At most `most` of the numbers below `count`, spread from the first to the last."""
    return np.unique(np.linspace(0, count - 1, most).round().astype(int))


def voxel_keys(places: Floats) -> Ints:
    """One number for each unit voxel, at 21 bits an axis."""
    keys: Ints = (np.floor(places).astype(np.int64) & 0x1FFFFF) @ [1, 1 << 21, 1 << 42]
    return keys
