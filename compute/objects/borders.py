"""Objects at the borders of blocks. Each block finds all of one that reaches into it, and their claims become one."""

from collections import Counter, defaultdict
from itertools import combinations

import numpy as np
from scipy.spatial import KDTree

from panorai_graph.compute.objects.hypothesis import Hypothesis
from panorai_graph.compute.objects.joining import box_of
from panorai_graph.compute.scenes import Scene
from panorai_graph.compute.stage import content_hash
from panorai_graph.geometry.sphere import length
from panorai_graph.geometry.types import Floats
from panorai_graph.store.schema import BOX
from panorai_graph.store.snapshot import Row

LINKED = 0.05  # of the smaller claim's points; a long pipe's two pieces share little more
VOUCHED = 0.4  # least sum of its claims' shares. Below it, a better placed block has found something else there
ALL_OF = 0.8  # of an object's points; a claim with as many stands for it


def outside(points: Floats, block: Scene) -> Floats:
    """How much farther each point is from the block's core than from its rim, or 0."""
    centres = block.poses.centre
    farther: Floats = KDTree(centres[block.core]).query(points)[0] - KDTree(centres).query(points)[0]
    return farther


def near_core(found: list[Hypothesis], points: Floats, block: Scene) -> list[Hypothesis]:
    """Those that reach into the core, or are near enough to fuse with one that does."""
    if not block.rim:
        return found

    def near(h: Hypothesis) -> bool:
        own = points[h.tracks]
        return bool(outside(own, block).min() <= 2 * length(own - h.centre).max())

    return [h for h in found if (near(h) if len(h.tracks) else block.core[h.views[0]])]


def stitch(claims: list[Row]) -> list[Row]:
    """One claim for each object. A claim's `parts` are those whose verdicts it has, the first of them deciding."""
    holders = defaultdict(list)
    for number, claim in enumerate(claims):
        for point in claim["border"] or ():
            holders[claim["survey"], claim["concept"], point].append(number)
    shared = Counter(pair for numbers in holders.values() for pair in combinations(numbers, 2))
    groups = [[number] for number in range(len(claims))]
    for (a, b), count in sorted(shared.items(), key=lambda item: (-item[1], item[0])):
        # What one block tells apart stays apart.
        apart = set.intersection(*({claims[k]["block"] for k in groups[end]} for end in (a, b)))
        if not apart and count >= LINKED * min(claims[a]["points"], claims[b]["points"]):
            for number in (both := groups[a] + groups[b]):
                groups[number] = both
    objects = ([claims[k] for k in group] for group in {group[0]: group for group in groups}.values())
    return [_joined(parts) for parts in objects if sum(part["share"] or 1 for part in parts) >= VOUCHED]


def _joined(parts: list[Row]) -> Row:
    lead, *_ = parts = sorted(parts, key=lambda part: (-(part["share"] or 1) * part["points"], part["id"]))
    points = {point for part in parts for point in part["border"] or ()}
    if lead["points"] >= ALL_OF * len(points):
        return lead | {"parts": [lead["id"]]}
    centres, boxes = np.array([[part[axis] for axis in "xyz"] for part in parts]), np.array([*map(box_of, parts)])
    weights = [part["share"] * part["points"] for part in parts]
    centre, box = np.average(centres, axis=0, weights=weights), np.array([boxes[:, 0].min(0), boxes[:, 1].max(0)])
    members = sorted(member for part in parts for member in part["members"] or [part["id"]])
    return lead | {
        "id": content_hash([lead["concept"], members])[:20],
        "score": float(np.average([part["score"] for part in parts], weights=weights)),
        **dict(zip([*"xyz", *BOX], [*centre, *box.ravel()], strict=True)),
        "radius": float((length(centres - centre) + [part["radius"] for part in parts]).max()),
        "tracks": sorted({track for part in parts for track in part["tracks"]}),
        "points": len(points),
        "members": members,
        "parts": [part["id"] for part in parts],
    }
