"""Choosing objects among nested groups, and the tree that the groups come from."""

from types import SimpleNamespace

import numpy as np

from panorai_graph.compute.objects.instances import Candidate, choose_instances
from panorai_graph.compute.semantics.hierarchy import grow_tree, links_of
from panorai_graph.geometry.poses import Pose

SIDE = np.array([[x, 5, z] for x in np.arange(0, 4, 0.1) for z in np.arange(0, 1.4, 0.1)])  # of a car
POINTS = np.vstack([SIDE + np.array([4.7 * k, 0, 0]) for k in range(3)])
EVIDENCE = SimpleNamespace(
    poses=(POSES := Pose(np.zeros((1, 3)), np.eye(3)[None])),
    witness=lambda _: SimpleNamespace(pose=POSES[0], features=None),
)


def objects(*groups):
    """The span in x of each object, from groups of (least x, most x, odds, salience)."""
    candidates = []
    for number, (low, high, odds, salience) in enumerate(groups):
        rows = np.flatnonzero((POINTS[:, 0] >= low) & (POINTS[:, 0] < high))
        window = np.array([[0.0, 0, 5, 5]])
        candidates.append(Candidate(number, rows, POINTS[rows], 0.1, odds, salience, np.array([0]), window))
    spans = (np.concatenate([part.points[:, 0] for part in parts]) for parts in choose_instances(candidates, EVIDENCE))
    return sorted((round(xs.min(), 1), round(xs.max(), 1)) for xs in spans)


def test_a_row_that_is_one_group_gives_up_each_of_its_objects():
    each = [(4.7 * k - 0.01, 4.7 * k + 4.1, 4, -0.4) for k in (1, 0, 2)]
    assert objects((0, 20, 4, 0), *each) == [(0, 3.9), (4.7, 8.6), (9.4, 13.3)]


def test_parts_of_one_object_are_not_several():
    assert objects((0, 4.1, 4, -0.3), (0, 2, 4, -0.4), (2, 4.1, 4, -0.4)) == [(0, 3.9)]
    assert objects((0, 1.5, 4, -1), (2.5, 4.1, 4, -1), (1.5, 2.5, 3, -1.2)) == [(0, 3.9)]


def test_the_tree_holds_each_look_alike_patch_as_a_lasting_node():
    rng, kind = np.random.default_rng(0), (POINTS[:, 0] > 2).astype(int) + (POINTS[:, 0] > 4.2)
    features = np.eye(3)[kind] + rng.normal(0, 0.1, POINTS.shape)
    tree = grow_tree(features, links_of(POINTS, np.full(len(POINTS), 0.3)))
    assert (tree.parent < 0).sum() == 3  # nothing joins across a gap
    assert sorted(tree.order) == list(range(len(POINTS)))
    lasting = np.flatnonzero((tree.parent >= 0) & (tree.size > 20) & (tree.cost[tree.parent] > 50 * tree.cost))
    assert sorted(tree.means(kind)[lasting]) == [0, 1]
    assert all(tree.size[node] == np.sum(kind == kind[tree.members(node)[0]]) for node in lasting)


def test_a_group_whose_crop_only_shows_a_better_one_is_no_object():
    car, railing = np.arange(len(SIDE)), np.arange(len(SIDE), 2 * len(SIDE))
    view, both = np.array([0]), np.array([[70.0, -55, 110, 110]])
    groups = [Candidate(0, car, POINTS[car], 0.1, 4, -1.5, view, both)]
    assert (
        len(choose_instances([Candidate(1, railing, POINTS[railing], 0.1, 4, 0.2, view, both), *groups], EVIDENCE)) == 2
    )
    found = choose_instances([Candidate(1, railing, POINTS[railing], 0.1, 1.2, 0.2, view, both), *groups], EVIDENCE)
    assert [parts[0].group for parts in found] == [0]
