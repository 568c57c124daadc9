"""From the groups in which crops see a concept (wholes, parts, rows of several, things beside one) to objects."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from panorai_graph.compute.objects.evidence import Evidence
from panorai_graph.compute.semantics.looks import MARGIN
from panorai_graph.geometry.groups import split_by
from panorai_graph.geometry.sphere import angle_between, length, unit
from panorai_graph.geometry.types import Bools, Floats, Ints
from panorai_graph.geometry.windows import depth_in

TOUCH, GAP = 2.0, 3.0  # spacings within which samples touch, and past which they leave a gap
JOINED = 1.0  # touching samples over the root of the smaller group's size; a surface cut in two has 2 or more
APART = (2.0, 2.7)  # standard deviations between two things, as they touch more; the halves of a bar have 2.45
WHOLE = -0.7  # the salience of a thing that is complete by itself
ALIKE = 0.6  # cosine of the features of two parts with a bridge between them
CERTAIN = 3.0  # logits past which more odds say no more
PEER, WORSE = 0.7, 2.0  # logits below another group: as convincing, and only showing the object beside it


@dataclass(frozen=True)
class Candidate:
    """`spacing` is the distance between its sorted `samples`. `views` and `windows` are its crops."""

    group: int
    samples: Ints
    points: Floats
    spacing: float
    odds: float
    salience: float
    views: Ints
    windows: Floats

    def __getitem__(self, rows: Bools | Ints) -> "Candidate":
        return replace(self, samples=self.samples[rows], points=self.points[rows])

    @property
    def rank(self) -> float:
        """A whole object scores no better than its best part, but it stands out more, and is larger."""
        return round(min(self.odds, CERTAIN) + 1.5 * self.salience + 0.25 * float(np.log(len(self.samples))), 4)

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.points)

    @cached_property
    def radius(self) -> float:
        return float(np.quantile(length(self.points - self.points.mean(0)), 0.9))


def choose_instances(candidates: list[Candidate], evidence: Evidence) -> list[list[Candidate]]:
    """Each object's groups, its best first."""
    ranked = sorted(candidates, key=lambda candidate: -candidate.rank)
    near = _near(ranked)
    taken = _disjoint(ranked, near, evidence)
    home: dict[int, int] = {}  # for each group that stands, the first group of its object
    for number, candidate in taken.items():
        earlier = sorted(near[number] & home.keys())
        hosts = sorted({home[other] for other in earlier if _together(candidate, taken[other], evidence)})
        if hosts and _part_of(candidate, taken[hosts[0]], evidence):
            # It may be the part between two others, unless they each stand out far more than it does.
            joined = [host for host in hosts if taken[host].salience < candidate.salience + 0.7]
            home = {key: hosts[0] if first in joined else first for key, first in home.items()} | {number: hosts[0]}
        elif not hosts and sum(_shown(candidate, taken[other], evidence) for other in earlier) < 1:
            home[number] = number
    objects: dict[int, list[Candidate]] = {}
    for number, first in home.items():
        objects.setdefault(first, []).append(taken[number])

    def borrowed(first: int) -> float:
        """A railing behind a car may stand out more than the car does, and so have been taken before it."""
        others = (other for other in sorted(near[first] & home.keys()) if home[other] != first)
        return sum(_shown(taken[first], taken[other], evidence) for other in others)

    return [parts for first, parts in objects.items() if borrowed(first) < 1]


def _disjoint(ranked: list[Candidate], near: list[set[int]], evidence: Evidence) -> dict[int, Candidate]:
    """Of nested groups the best stands, but a row of several gives up each one that is a group of its own."""
    taken: dict[int, Candidate] = {}
    for number, candidate in enumerate(ranked):
        holders = [k for k in near[number] & taken.keys() if np.isin(candidate.samples, taken[k].samples).any()]
        if not holders:
            taken[number] = candidate
        elif len(holders) == 1:
            whole, fellows = taken[holders[0]], [ranked[other] for other in near[holders[0]] - {holders[0]}]
            rest = whole[~np.isin(whole.samples, candidate.samples)]
            if _one_of_several(candidate, whole, rest, fellows, evidence):
                taken[holders[0]], taken[number] = rest, candidate
    return taken


def _near(ranked: list[Candidate]) -> list[set[int]]:
    centres, near = np.array([c.points.mean(0) for c in ranked]).reshape(-1, 3), [set[int]() for _ in ranked]
    for number, others in enumerate(KDTree(centres).query_ball_point(centres, [5 * c.radius for c in ranked])):
        for other in others:
            near[number].add(other)
            near[other].add(number)
    return near


def _one_of_several(
    part: Candidate, whole: Candidate, rest: Candidate, fellows: list[Candidate], evidence: Evidence
) -> bool:
    """Whether it is as convincing as the whole, and stands apart from a rest that is convincing too."""
    least = min(whole.odds, CERTAIN) - PEER
    if part.odds < least or part.salience < whole.salience - 0.7 or len(rest.samples) < 7:
        return False
    if not any(other.odds >= least and np.isin(other.samples, rest.samples).all() for other in fellows):
        return False
    pairs = rest.tree.query_pairs(GAP * rest.spacing, output_type="ndarray")
    count, piece = connected_components(
        csr_array((np.ones(len(pairs)), pairs.T), (len(rest.samples),) * 2), directed=False
    )
    pieces = sorted(split_by(piece, count), key=len)[-3:]
    return not any(_together(part, rest[rows], evidence) for rows in pieces if 4 * len(rows) > len(pieces[-1]))


def _together(a: Candidate, b: Candidate, evidence: Evidence) -> bool:
    """Whether they meet along an edge, one lies within the other's spread, or the same thing goes on between them."""
    small, large = sorted((a, b), key=lambda candidate: len(candidate.samples))
    (gaps, nearest), spacing = large.tree.query(small.points), max(a.spacing, b.spacing)
    spread = sum(np.cov(c.points.T, bias=True) for c in (a, b)) + np.eye(3) * max(spacing, large.radius / 8) ** 2
    apart = a.points.mean(0) - b.points.mean(0)
    touch = (gaps < TOUCH * spacing).sum() / np.sqrt(len(gaps))
    wholes = min(a.salience, b.salience) > WHOLE  # as two cars are, which the ground and their shadows tie together
    joined = JOINED * (2.5 if wholes else 1)
    if touch > joined or apart @ np.linalg.solve(spread, apart) < np.interp(touch, [0, joined], APART) ** 2:
        return True
    facing = gaps <= np.quantile(gaps, 0.25)
    ends = np.array([small.points[facing].mean(0), large.points[nearest[facing]].mean(0)])
    close = length(ends[1] - ends[0]) < min(2 * large.radius, 3 * small.radius)
    return not wholes and bool(close) and _bridged(ends, small, large, evidence)


def _part_of(part: Candidate, host: Candidate, evidence: Evidence) -> bool:
    """Whether it is more than the object's surroundings, whose crops show the object too, only less clearly."""
    doubt = 1 + _shown(part, host, evidence) + 2 * max(part.radius / host.radius - 1, 0)
    return part.odds > min(host.odds, CERTAIN + 1) - WORSE / doubt


def _bridged(ends: Floats, a: Candidate, b: Candidate, evidence: Evidence) -> bool:
    """Plain paint looks like the rest of its object, and dark glass has no depth. A real gap shows something else."""
    line, votes = ends[0] + np.linspace(0.2, 0.8, 5)[:, None] * (ends[1] - ends[0]), []
    narrow = length(ends[1] - ends[0]) < a.radius + b.radius
    for witness in map(evidence.witness, np.union1d(a.views, b.views).tolist()):
        bearings, ranges = witness.pose.bearings_to(ends)
        angle = float(angle_between(*bearings))
        if witness.features and angle * ranges.mean() > 0.7 * length(ends[1] - ends[0]):  # from the side
            features = witness.features()
            *own, between = (features.nearest(witness.pose.bearings_to(x)[0])[0] for x in (a.points, b.points, line))
            sight = witness.look(line)
            if angle > 2 * features.camera.pixel_angle and sight.hidden.mean() < 0.5:
                glass = narrow and witness.depth and witness.depth.nearest(sight.bearings)[1].mean() < 0.5
                first, second = (unit(part.mean(0)) for part in own)
                usual, least = unit(first + second), np.quantile(np.vstack(own) @ unit(first + second), 0.15)
                votes.append(bool(glass or (first @ second > ALIKE and np.sort(between @ usual)[1] > least)))
    return bool(votes) and bool(np.mean(votes) > 0.5)


def _shown(weak: Candidate, strong: Candidate, evidence: Evidence) -> float:
    """How far its crops owe their score to a more convincing object that is in them too; 1 is wholly."""
    shares = []
    for view, window in zip(weak.views, weak.windows, strict=True):
        bearings, ranges = evidence.poses[view].bearings_to(strong.points)
        inside = depth_in(np.array([[*window[:2], *[min(MARGIN * window[2:].max(), 160)] * 2]]), bearings[None])[0] >= 0
        own = (weak.spacing / evidence.poses[view].bearings_to(weak.points)[1]) ** 2
        shares.append(max(inside.mean(), ((strong.spacing / ranges[inside]) ** 2).sum() / own.sum()))
    return float(np.mean(shares) * np.interp(min(strong.odds, CERTAIN + 0.5) - weak.odds, [0.4, 0.5, WORSE], [0, 2, 4]))
