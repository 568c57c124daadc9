"""From candidate tracks to groups, one for each object.

Tracks are first cut into small complete-link pieces. Views then vote on each pair of neighbouring pieces: one CAM
component, or two? The votes, not a distance, decide how far a group reaches.
"""

import heapq
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from panorai_graph.compute.objects.evidence import VOTERS, Evidence, Votes
from panorai_graph.compute.objects.witness import DEPTH_SLACK, Witness
from panorai_graph.geometry.groups import best_by, nearest_pairs, split_by
from panorai_graph.geometry.sphere import dot, length
from panorai_graph.geometry.types import Bools, Floats, Ints
from panorai_graph.settings import Hypotheses

NEIGHBOURS = 12  # pieces that each piece is compared with
FARTHEST = 1.0  # of their range: pieces further apart are not compared
# Fractions of the distance between two pieces. A round body's own surface is up to half of it in front of their middle.
BEHIND, IN_FRONT, ASIDE = 0.3, 0.55, 0.2
BLOCKED = 0.6  # how far a gap that is hidden by another object of the concept counts as a gap
HEARD_WITHIN = 4.0  # times a piece's reach; from further off, a vote weighs next to nothing
DOUBT = 0.1  # of the weight that a near view from the side would have
LEVELS = 0.9 * 0.75 ** np.arange(16)[::-1]  # at which components are labelled
BETWEEN = np.linspace(0, 1, 9)[1:-1, None]  # where the line between two pieces is sampled


@dataclass(frozen=True)
class Groups:
    """A row for each track of each piece. A contested track has a row for each concept."""

    track: Ints  # into the votes' tracks
    piece: Ints
    group: Ints
    concepts: Ints  # by group


def group_tracks(evidence: Evidence, votes: Votes, options: Hypotheses) -> Groups:
    points = evidence.points[votes.tracks]
    track, concept = np.nonzero(votes.candidate)
    score, piece, pieces, pairs = votes.scores[track, concept], np.empty(len(track), int), 0, [np.empty((0, 2), int)]
    for rows in filter(len, split_by(concept, evidence.concepts)):
        at, reach = points[track[rows]], votes.reach[track[rows]]
        labels, leaders = _cut(at, reach * np.radians(options.piece_deg) / 2, score[rows])
        piece[rows] = labels + pieces
        pairs.append(_neighbours(at[leaders], reach[leaders]) + pieces)
        pieces += len(leaders)
    edges, leader = np.concatenate(pairs), best_by(piece, score, pieces)
    same, apart, agreeing = np.zeros(len(edges)), np.zeros(len(edges)), np.zeros(len(edges))
    by_view = split_by(votes.view, len(evidence.poses))
    reach, speaking = votes.reach[track[leader[edges]]].min(1), 0
    for view, near in evidence.near(points[track[leader[edges]]].mean(1), VOTERS):
        # Each piece is represented by its best track among those that this view sees.
        rows = np.flatnonzero(np.isin(track, votes.track[by_view[view]]))
        best = best_by(piece[rows], score[rows], pieces)
        shown, witness = rows[best[best >= 0]], evidence.witness(view)
        speaking += bool(witness.scores.support.any())
        at, number = points[track[shown]], np.where(best >= 0, np.cumsum(best >= 0) - 1, -1)
        ends = number[edges[near]]
        ranges = np.append(length(at - witness.pose.centre), np.inf)[ends[:, 0]]
        asked = (ends[:, 1] >= 0) & (ranges < HEARD_WITHIN * reach[near])
        near, ends = near[asked], ends[asked]
        joined, split, weight = _ask(witness, at, concept[shown], ends, options)
        through, blocked = np.zeros((2, len(near)), bool)
        # Tracks are too sparse to show a narrow gap; depth is not.
        narrow = 0 if witness.depth else np.radians(options.piece_deg) * reach[near]
        wide = joined & (length(at[ends[:, 0]] - at[ends[:, 1]]) > narrow)
        through[wide], blocked[wide] = _between(
            witness, at[ends[wide]], concept[shown[ends[wide, 0]]], at, concept[shown]
        )
        doubt = np.where(joined, through + BLOCKED * blocked, split)
        same[near] += joined * (1 - doubt) * weight
        apart[near] += doubt * weight
        agreeing[near] += joined & (doubt == 0)
    # Views along the line between two pieces would join them whatever the gap, so some doubt stands from the start.
    # A lone view is spared it: it confirms nothing, and its pieces are best proposed together.
    apart += (speaking > 1) * DOUBT * (length(np.subtract(*points[track[leader[edges.T]]])) / reach) ** 2 / 2
    affinity = options.max_separated - apart / np.maximum(same + apart, 1e-300)
    affinity -= options.max_separated * _leap(points[track[leader]], edges)
    affinity[(affinity > 0) & (agreeing < min(options.min_views, speaking))] = 0
    roots, group = np.unique(
        _agglomerate(edges, affinity * score[leader[edges]].min(1) ** 2, pieces), return_inverse=True
    )
    return Groups(track, piece, group[piece], concept[leader[roots]])


def _cut(points: Floats, radii: Floats, scores: Floats) -> tuple[Ints, Ints]:
    """Each point's piece, and each piece's leader. The best free point takes the free points within its radius."""
    tree, piece = KDTree(points), np.full(len(points), -1)
    leaders: list[int] = []
    for leader in np.argsort(-scores.round(5), kind="stable").tolist():
        if piece[leader] < 0:
            near = np.array(tree.query_ball_point(points[leader], radii[leader]))
            piece[near[piece[near] < 0]] = len(leaders)
            leaders.append(leader)
    return piece, np.array(leaders)


def _neighbours(points: Floats, reach: Floats) -> Ints:
    pairs = nearest_pairs(KDTree(points), NEIGHBOURS)
    close: Ints = pairs[length(np.subtract(*points[pairs.T])) < FARTHEST * reach[pairs].min(1)]
    return close


def _leap(points: Floats, edges: Ints) -> Floats:
    """From 0 to nearly 1 as an edge grows long for the spacing of pieces at both its ends, which hints at a gap."""
    lengths = length(points[edges[:, 0]] - points[edges[:, 1]])
    spacing = np.zeros(len(points))
    for piece, rows in enumerate(split_by(edges.ravel(), len(points))):
        spacing[piece] = np.sort(lengths[rows // 2])[:3].max(initial=0)
    leaps: Floats = np.interp(lengths / np.maximum(spacing[edges].max(1), 1e-300), [2, 4], [0, 0.9])
    return leaps


def _ask(
    witness: Witness, points: Floats, concepts: Ints, pairs: Ints, options: Hypotheses
) -> tuple[Bools, Bools, Floats]:
    """Whether a view joins or splits each pair (N, 2) of the points, and the weight of its word."""
    bearings, (a, b) = witness.pose.bearings_to(points)[0], pairs.T
    cells, own = witness.scores.cells(bearings)[0], witness.score(bearings)[np.arange(len(points)), concepts]
    scores, concept = np.minimum(own[a], own[b]), concepts[a]
    judged = scores >= options.min_score
    # A probe ripples from patch to patch along a thin object, so its valleys must be deeper.
    floor = scores * options.valley ** np.where(np.isin(concept, witness.taught), 2.5, 1)
    level = np.searchsorted(LEVELS, floor, side="right").clip(1) - 1
    joined, keys = np.zeros(len(pairs), bool), np.where(judged, concept * len(LEVELS) + level, -1)
    for key in np.flatnonzero(np.bincount(keys[judged])).tolist():
        labels = witness.components(key // len(LEVELS), LEVELS[key % len(LEVELS)]).values.take(cells)
        joined |= (keys == key) & (labels[a] == labels[b])
    split = judged & ~joined
    # A gap that something nearer, or a mask, covers is no gap.
    rows = np.flatnonzero(split)
    line = points[a[rows], None] * (1 - BETWEEN) + points[b[rows], None] * BETWEEN
    sight = witness.look(line.reshape(-1, 3))
    along = witness.score(sight.bearings.reshape(line.shape))[np.arange(len(rows)), :, concept[rows]]
    covered = (sight.hidden.reshape(along.shape) & (along < floor[rows, None])) | np.isnan(along)
    split[rows] = ~covered.any(1)
    # Two points can be told apart only as far as the view sees them apart.
    return joined, split, 1 - dot(bearings[a], bearings[b])


def _between(witness: Witness, ends: Floats, concept: Ints, points: Floats, concepts: Ints) -> tuple[Bools, Bools]:
    """Whether the middle of each pair shows something well behind it, and whether something well in front.

    Another object of the same concept fills a gap in the CAM either way. Depth tells, or else the candidate `points`
    that lie in that direction and off the line between the pair.
    """
    middle, span = ends.mean(1), ends[:, 1] - ends[:, 0]
    (bearings, ranges), size = witness.pose.bearings_to(middle), length(span)
    slack, beyond, rest = DEPTH_SLACK / 2 * ranges, np.zeros((len(ends), 2)), np.ones(len(ends), bool)
    if witness.depth:
        measured, known = witness.depth.nearest(bearings)
        beyond[known], rest = (measured - ranges)[known, None], ~known
    if rest.any():
        towards, distances = witness.pose.bearings_to(points)
        tree = KDTree(np.column_stack([towards, 4 * concepts]))  # a fourth coordinate keeps the concepts apart
        nearest = tree.query(np.column_stack([bearings, 4 * concept])[rest], 2)[1]
        offsets, line = points[nearest] - middle[rest, None], span[rest, None]
        aside = length(offsets - line * (dot(offsets, line) / dot(line, line)).clip(-0.5, 0.5)[..., None])
        beyond[rest] = np.where(aside > (ASIDE * size + slack)[rest, None], distances[nearest] - ranges[rest, None], 0)
    return beyond.min(1) > BEHIND * size + slack, -beyond.max(1) > IN_FRONT * size + slack


def _agglomerate(edges: Ints, weights: Floats, count: int) -> Ints:
    """Greedy additive edge contraction: keep merging the two groups whose edges sum highest, while that is positive."""
    links: dict[int, dict[int, float]] = defaultdict(dict)
    for (a, b), weight in zip(edges.tolist(), weights.round(6).tolist(), strict=True):
        links[a][b] = links[b][a] = weight
    heap = [(-weight, a, b) for a in links for b, weight in links[a].items() if a < b and weight > 0]
    heapq.heapify(heap)
    merges = []
    while heap:
        gain, a, b = heapq.heappop(heap)
        if links[a].get(b) != -gain:
            continue
        a, b = (a, b) if len(links[a]) >= len(links[b]) else (b, a)
        merges.append((a, b))
        for other, weight in links.pop(b).items():
            del links[other][b]
            if other != a:
                total = links[a][other] = links[other][a] = links[a].get(other, 0) + weight
                if total > 0:
                    heapq.heappush(heap, (-total, a, other))
    root = np.arange(count)
    for a, b in reversed(merges):
        root[b] = root[a]
    return root
