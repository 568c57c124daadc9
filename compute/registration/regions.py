"""Which rigid bodies are paired with which, and the regions of that graph in which there is something to place."""

from collections import defaultdict
from collections.abc import Iterable

from panorai_graph.compute.registration.rigs import Rigs

Partners = dict[int, set[int]]  # by body


def partners_of(pairs: Iterable[tuple[int, int]], rigs: Rigs) -> Partners:
    partners, body = defaultdict(set), rigs.body.tolist()
    for a, b in pairs:
        partners[body[a]].add(body[b])
        partners[body[b]].add(body[a])
    return dict(partners)


def regions_of(loose: set[int], partners: Partners) -> list[set[int]]:
    """The sets of `loose` bodies that hang together, in the order of the walk. Those with no pair are in none."""
    regions, left = [], loose & partners.keys()
    for seed in sorted(left):
        region, edge = set[int](), {seed} & left
        while edge:
            region |= edge
            left -= edge
            edge = _beside(edge, partners) & left
        regions += [region] if region else []
    return regions


def anchors_of(region: set[int], placed: set[int], partners: Partners) -> set[int]:
    """The `placed` bodies that touch a region, and those that share their points: all that placing it needs."""
    touching = _beside(region, partners) & placed
    return touching | _beside(touching, partners) & placed


def _beside(bodies: set[int], partners: Partners) -> set[int]:
    return {other for body in bodies for other in partners[body]}
