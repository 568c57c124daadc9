"""Complete-link association of anchors across views, and suppression of clusters that repeat one another."""

from collections import defaultdict
from dataclasses import dataclass, field
from math import dist

import numpy as np

from panorai_graph.compute.anchors.cues import Pairs
from panorai_graph.compute.anchors.families import SHAPES, Families
from panorai_graph.compute.anchors.regions import Regions
from panorai_graph.geometry.windows import overlaps
from panorai_graph.settings import Anchors

Affinities = dict[int, dict[int, float]]  # between regions


@dataclass
class Cluster:
    anchors: dict[int, int] = field(default_factory=dict)  # by region
    views: set[int] = field(default_factory=set)
    weakest: float = 1.0  # of the affinities within it
    score: float = 0.0
    suppressed_by: int | None = None


def affinities_of(pairs: Pairs) -> Affinities:
    links: Affinities = defaultdict(dict)
    known = ~np.isnan(affinity := pairs.affinity)
    for (a, b), value in zip(pairs.regions[known].tolist(), affinity[known].round(6).tolist(), strict=True):
        links[a][b] = links[b][a] = value
    return links


def associate(regions: Regions, families: Families, links: Affinities, options: Anchors) -> list[Cluster]:
    """An anchor joins a cluster that lacks its view, that some cue links it to, and in which no member disagrees.

    Members with no cue between them, such as views from opposite sides, need only be in the same place.
    """
    kept = np.flatnonzero(families.decision == "kept")
    views, centres, radii = regions.view.tolist(), regions.centre.tolist(), regions.radius.tolist()
    clusters: list[Cluster] = []
    # Like is matched with like: the first anchors of families with each other, then the second, and so on.
    homes: dict[int, dict[int, int]] = defaultdict(dict)
    tiers: dict[int, int] = defaultdict(int)
    # Large regions first, whatever their score: the near views of an object are its best witnesses.
    for anchor in kept[
        np.lexsort((-families.score[kept].round(6), -regions.areas.sum(1)[families.region[kept]].round(6)))
    ].tolist():
        region = anchor // len(SHAPES)
        home, own, offers = homes[tiers[region]], links.get(region, {}), []
        tiers[region] += 1
        for number in {home[other] for other, value in own.items() if value >= options.min_affinity and other in home}:
            cluster = clusters[number]
            if views[region] in cluster.views:
                continue
            values = [own[member] for member in cluster.anchors if member in own]
            seed = next(iter(cluster.anchors))
            if (
                min(values) >= options.min_affinity
                and dist(centres[region], centres[seed]) <= radii[region] + radii[seed]
            ):
                offers.append((sum(values), min(values), -number))
        _, weakest, number = max(offers, default=(0, 1.0, -len(clusters)))
        if not offers:
            clusters.append(Cluster())
        cluster, home[region] = clusters[-number], -number
        cluster.anchors[region], cluster.weakest = anchor, min(cluster.weakest, weakest)
        cluster.views.add(views[region])
    logs = np.log(np.maximum(families.score, 1e-9)).tolist()
    for cluster in clusters:
        mean = float(np.exp(sum(logs[anchor] for anchor in cluster.anchors.values()) / len(cluster.anchors)))
        cluster.score = (mean * cluster.weakest) ** 0.5 if len(cluster.anchors) > 1 else mean
    _suppress(clusters, families, options.cluster_nms_iou)
    return clusters


def _suppress(clusters: list[Cluster], families: Families, least: float) -> None:
    """Only scale and aspect alternatives go: a cluster whose every anchor overlaps a kept one of its own family."""
    count = len(SHAPES)
    first, second = np.divmod(np.arange(len(families.region) * count), count)
    second += first // count * count
    both = (families.decision == "kept")[first] & (families.decision == "kept")[second]
    first, second = first[both], second[both]
    close = overlaps(families.window[first], families.window[second]) >= least
    alike = set(zip(first[close].tolist(), second[close].tolist(), strict=True))
    keepers: dict[int, list[int]] = defaultdict(list)
    for number in sorted(range(len(clusters)), key=lambda n: (-len(clusters[n].anchors), -round(clusters[n].score, 6))):
        anchors = clusters[number].anchors
        covers = [
            next((k for k in keepers[r] if (a, clusters[k].anchors[r]) in alike), None) for r, a in anchors.items()
        ]
        if None in covers:
            for region in anchors:
                keepers[region].append(number)
        else:
            clusters[number].suppressed_by = covers[0]
