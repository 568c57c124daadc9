"""A tree of ever larger groups of neighbouring points that look alike."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from panorai_graph.geometry.groups import best_by, distinct_pairs, nearest_pairs
from panorai_graph.geometry.sphere import dot, length
from panorai_graph.geometry.types import Floats, Ints

NEIGHBOURS = 8


@dataclass(frozen=True)
class Tree:
    """The points are nodes 0 to N - 1, and a later node joins two earlier ones. There may be several roots."""

    parent: Ints  # -1 for a root
    cost: Floats  # of the join that made each node
    size: Ints  # in points

    @cached_property
    def start(self) -> Ints:
        """Where each node's points begin in `order`."""
        start, filled, free = np.zeros(len(self.size), int).tolist(), [0] * len(self.size), 0
        for node, parent, size in zip(
            range(len(start))[::-1], self.parent[::-1].tolist(), self.size[::-1].tolist(), strict=True
        ):
            if parent < 0:
                start[node], free = free, free + size
            else:
                start[node] = start[parent] + filled[parent]
                filled[parent] += size
        return np.array(start, int)

    @cached_property
    def order(self) -> Ints:
        """The points, with those of every node side by side."""
        return np.argsort(self.start[self.size == 1])

    def members(self, node: int) -> Ints:
        return self.order[self.start[node] : self.start[node] + self.size[node]]

    def means(self, values: Floats) -> Floats:
        """Of the points' values (N,), over every node."""
        sums = np.append(0, np.cumsum(values[self.order], dtype=float))
        means: Floats = (sums[self.start + self.size] - sums[self.start]) / self.size
        return means


def links_of(points: Floats, reach: Floats) -> Ints:
    """Pairs of near neighbours, each within the larger `reach` of the two."""
    pairs = nearest_pairs(KDTree(points), NEIGHBOURS)
    close: Ints = pairs[length(np.subtract(*points[pairs.T])) < reach[pairs].max(1)]
    return close


def grow_tree(features: Floats, links: Ints) -> Tree:
    """Ward's agglomeration along `links`. Each round joins all pairs that are each other's cheapest."""
    count = len(features)
    means = np.resize(features, (2 * count, features.shape[1]))
    parent, cost, size, top = np.full(2 * count, -1), np.zeros(2 * count), np.ones(2 * count, int), count

    def price(pairs: Ints) -> Floats:
        apart = means[pairs[:, 0]] - means[pairs[:, 1]]
        prices: Floats = dot(apart, apart) / (1 / size[pairs]).sum(1)
        return prices

    prices = price(links)
    while len(links):
        best = best_by(links.ravel(), -prices.repeat(2), top) // 2
        mutual = np.flatnonzero((best[links] == np.arange(len(links))[:, None]).all(1))
        (a, b), new = links[mutual].T, np.arange(top, top + len(mutual))
        parent[a], parent[b], top = new, new, top + len(mutual)
        size[new], cost[new] = size[a] + size[b], prices[mutual]
        means[new] = means[a] + (means[b] - means[a]) * (size[b] / size[new])[:, None]
        moved = (parent[links] >= 0).any(1)
        fresh = distinct_pairs(np.where(parent[links[moved]] >= 0, parent[links[moved]], links[moved]))
        fresh = fresh[fresh[:, 0] != fresh[:, 1]]
        links, prices = np.concatenate([links[~moved], fresh]), np.concatenate([prices[~moved], price(fresh)])
    return Tree(parent[:top], cost[:top], size[:top])
