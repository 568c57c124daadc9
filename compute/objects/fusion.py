"""Reducing a block's hypotheses: affinities between neighbours, fusion of those that are one object, and Soft-NMS."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.spatial import KDTree

from panorai_graph.compute.objects.hypothesis import RANK, Hypothesis
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.sphere import length
from panorai_graph.geometry.types import Floats
from panorai_graph.geometry.windows import solid_angles, windows_around
from panorai_graph.settings import Reduction
from panorai_graph.store.snapshot import Row

SPARSE = 0.6  # share of a region under the windows of its hypotheses


@dataclass(frozen=True)
class Cues:
    """From the anchors: each hypothesis's region by view, and (transfer IoU, cosine) or NaN by pair of regions."""

    regions: dict[str, dict[int, str]]
    areas: dict[str, float]  # steradians, by region
    pairs: dict[tuple[str, str], tuple[float, float]]
    verified: list[int]  # concepts whose objects crops have told apart already


def reduce_hypotheses(
    found: list[Hypothesis], points: Floats, poses: Pose, cues: Cues, options: Reduction, margin_deg: float
) -> tuple[list[Hypothesis], list[Row]]:
    """The hypotheses that stand after fusion, strongest first, and a row for each pair of neighbours."""
    found = sorted(found, key=lambda h: (RANK[h.state], -len(h.tracks), -round(h.score, 5), h.id))
    tenants, sparse = _tenants(found, cues)
    sharing = Counter(pair for region in sparse for pair in combinations(tenants[region], 2))
    pairs = {
        (a, b): _affinity(found[a], found[b], points, poses, cues, sparse)
        for a, b in sorted({*_neighbours(found, points), *(pair for pair, views in sharing.items() if views >= 2)})
    }
    groups = {number: [number] for number in range(len(found))}
    leader = list(range(len(found)))
    for (a, b), row in sorted(pairs.items(), key=lambda item: -round(item[1]["affinity"], 5)):
        first, second = sorted((leader[a], leader[b]))
        across = (pairs.get((min(i, j), max(i, j))) for i in groups[first] for j in groups[second])
        # A chain must not carry a fusion past a contradiction.
        if (
            row["affinity"] >= options.min_affinity
            and first != second
            and not any(p and p["contradiction"] for p in across)
        ):
            for number in groups[second]:
                leader[number] = first
            groups[first] += groups.pop(second)
    standing = [_fuse([found[number] for number in group], points, poses, margin_deg) for group in groups.values()]
    return standing, [row | {"fused": leader[a] == leader[b]} for (a, b), row in pairs.items()]


def soft_nms(standing: list[Hypothesis], points: Floats, sigma: float) -> list[float]:
    """Ranking scores. Each decays by its overlap with those before it; nothing is removed."""
    scores = [hypothesis.score for hypothesis in standing]
    for a, b in _neighbours(standing, points):
        scores[b] *= float(np.exp(-(_closeness(standing[a], standing[b], points) ** 2) / sigma))
    return scores


def _tenants(found: list[Hypothesis], cues: Cues) -> tuple[dict[str, list[int]], set[str]]:
    """The hypotheses in each region, and the regions that their windows leave mostly empty.

    Keypoints crowd on a plain object's few details, so such a region is more likely one object than several small ones.
    """
    tenants: dict[str, list[int]] = defaultdict(list)
    filled: dict[str, float] = defaultdict(float)
    for number, hypothesis in enumerate(found):
        areas = dict(zip(hypothesis.views.tolist(), solid_angles(hypothesis.windows[:, 2:]).tolist(), strict=True))
        for view, region in cues.regions.get(hypothesis.id, {}).items():
            tenants[region].append(number)
            filled[region] += areas[view] / cues.areas[region]
    return tenants, {region for region, share in filled.items() if share < SPARSE}


def _neighbours(found: list[Hypothesis], points: Floats) -> list[tuple[int, int]]:
    """Pairs of located hypotheses whose bounding spheres meet."""
    located = [number for number, hypothesis in enumerate(found) if len(hypothesis.tracks)]
    if not located:
        return []
    centres = np.array([found[number].centre for number in located])
    radii = np.array([length(points[found[n].tracks] - found[n].centre).max() for n in located])
    near = KDTree(centres).query_ball_point(centres, 2 * radii)
    meeting = (
        (i, j) for i, row in enumerate(near) for j in row if length(centres[i] - centres[j]) <= radii[i] + radii[j]
    )
    return sorted({(located[min(i, j)], located[max(i, j)]) for i, j in meeting if i != j})


def _closeness(a: Hypothesis, b: Hypothesis, points: Floats) -> float:
    """Near 1 when one's centre lies within the other's spread, whatever their shapes and the world's axes."""
    spread = sum(np.cov(points[h.tracks].T, bias=True).reshape(3, 3) for h in (a, b))
    apart = a.centre - b.centre
    floor = 1e-3 * (np.trace(spread) + apart @ apart) + 1e-200
    return float(np.exp(-apart @ np.linalg.solve(spread + floor * np.eye(3), apart) / 8))


def _contact(a: Hypothesis, b: Hypothesis, points: Floats) -> float:
    """Near 1 when a minor part, such as a valve's wheel, lies within its own size of the other. Peers get none."""
    part, whole = sorted((a, b), key=lambda h: len(h.tracks))
    gap = KDTree(points[whole.tracks]).query(points[part.tracks])[0].min()
    reach = 1.5 * length(points[part.tracks] - part.centre).max() * (1 - len(part.tracks) / len(whole.tracks))
    return float(np.exp(-((gap / reach) ** 2) / 2)) if reach > 0.1 * gap else 0.0


def _affinity(a: Hypothesis, b: Hypothesis, points: Floats, poses: Pose, cues: Cues, sparse: set[str]) -> Row:
    """The product of the factors at hand. A missing one is left out; a contradiction makes it 0."""
    in_a, in_b = cues.regions.get(a.id, {}), cues.regions.get(b.id, {})
    together = [in_a[view] == in_b[view] for view in in_a.keys() & in_b.keys()]
    # Across views, only regions that are not the other's too: a shared region agrees with itself.
    own_a, own_b = set(in_a.values()) - set(in_b.values()), set(in_b.values()) - set(in_a.values())
    keys = [key for first in own_a for second in own_b for key in ((first, second), (second, first))]
    transfers, cosines = np.array([cues.pairs[key] for key in keys if key in cues.pairs]).reshape(-1, 2).T
    between = {"transfer": transfers, "appearance": (1 + cosines) / 2}
    factors = {name: float(np.nanmedian(values)) for name, values in between.items() if np.isfinite(values).any()}
    factors["geometry"] = max(_closeness(a, b, points), _contact(a, b, points))
    if together:
        factors["shared_regions"] = float(np.mean(together))
    # In a sparse region, the distance counts against the region's size and not against the clumps' own.
    views = [view for view, region in in_a.items() if in_b.get(view) == region and region in sparse]
    if len(views) >= max(2, len(together) / 2):
        ranges = np.minimum(*(length(poses.centre[views] - h.centre) for h in (a, b)))
        size = np.median(ranges * np.sqrt([cues.areas[in_a[view]] for view in views]))
        factors["geometry"] = max(factors["geometry"], float(np.exp(-((length(a.centre - b.centre) / size) ** 2) / 2)))
    contradictions = {
        "concept": a.concept != b.concept,
        "verified": a.concept in cues.verified,
        "separated": together.count(False) >= 2,
        "depth": factors.get("transfer") == 0,
        "unlinked": not together and "transfer" not in factors,
    }
    contradiction = next((name for name, holds in contradictions.items() if holds), None)
    affinity = 0.0 if contradiction else float(np.prod(list(factors.values())))
    return {"hypothesis_a": a.id, "hypothesis_b": b.id, **factors, "contradiction": contradiction, "affinity": affinity}


def _fuse(members: list[Hypothesis], points: Floats, poses: Pose, margin_deg: float) -> Hypothesis:
    """The pooled support, in the strongest member's state."""
    lead = members[0]
    if len(members) == 1:
        return lead
    tracks, weights = np.unique(np.concatenate([h.tracks for h in members])), [h.score * len(h.tracks) for h in members]
    # The strongest member speaks for the whole wherever it is judged at all.
    said = [(v in ("occluded", "unseen"), k, row) for k, h in enumerate(members) for row, v in enumerate(h.verdicts)]
    chosen = dict(
        sorted({int(members[k].views[row]): (members[k], row) for _, k, row in sorted(said, reverse=True)}.items())
    )
    views = np.array(list(chosen))
    view, track = np.divmod(np.arange(len(views) * len(tracks)), len(tracks))
    return replace(
        lead,
        id="",
        score=float(np.average([h.score for h in members], weights=weights)),
        views=views,
        verdicts=np.array([h.verdicts[row] for h, row in chosen.values()]),
        scores=np.array([h.scores[row] for h, row in chosen.values()]),
        windows=windows_around(view, poses[views[view]].bearings_to(points[tracks[track]])[0], len(views), margin_deg),
        utility=np.full((len(views), 2), np.nan),
        tracks=tracks,
        centre=np.average([h.centre for h in members], axis=0, weights=weights),
        members=sorted(h.id for h in members),
    )
