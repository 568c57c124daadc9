"""Walks that are mapped in parts, on simulated matches. The parts are made small, so that a short walk has several."""

from dataclasses import replace

import numpy as np
import pytest
from long_walk import STEP, in_metres, relative_error, simulated_matches
from scipy.spatial.transform import Rotation

from panorai_graph.compute.registration import frames, parts
from panorai_graph.compute.registration.frames import Place, place_views
from panorai_graph.compute.registration.likeness import similar_pairs
from panorai_graph.compute.registration.rigs import Rigs
from panorai_graph.compute.registration.staleness import Bases, untried
from panorai_graph.geometry.poses import Pose, Similarity
from panorai_graph.geometry.sphere import length
from panorai_graph.settings import Register, Settings
from panorai_graph.shots import Shot


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(parts, "CORE", 8)
    monkeypatch.setattr(frames, "AT_ONCE", 10)


def ring(count, share=1.0):
    """Poses along so much of a circle."""
    angles = 2 * np.pi * share * np.arange(count) / count
    centres = STEP / angles[1] * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    return Pose(centres, Rotation.random(count, rng=0).as_matrix())


def matched(poses, **options):
    return simulated_matches(poses, 0, points=10, **options)


def placed_by(graph, fixed=None):
    return place_views(graph, fixed or {}, {}, Register())


def poses_in(placed):
    return {view: placed[view].pose for view in sorted(placed)}


def worst_miss(placed, truth):
    return max(length(pose.centre - truth.centre[view]) for view, pose in in_metres(poses_in(placed), truth).items())


def test_a_loop_that_has_drifted_is_closed():
    graph = matched(truth := ring(32))
    # Seen against the way, the world is turned a little, so that each step adds to the heading's error.
    twist = Rotation.from_euler("z", 0.4, degrees=True).as_matrix()
    for view, bearings in enumerate(graph.bearings):
        rays = truth[view].rays(bearings)
        behind = rays @ np.cross([0, 0, 1], truth.centre[view]) < 0
        bearings[behind] = rays[behind] @ twist @ truth.world_from_cam[view]
    unclosed = replace(graph, matches={(a, b): found for (a, b), found in graph.matches.items() if b - a < 4})
    before, after = (relative_error(in_metres(poses_in(placed_by(g)), truth), truth, 0, 31) for g in (unclosed, graph))
    assert before[0] > 200
    assert after[0] < 30


def test_look_alikes_do_not_fold_a_walk():
    graph = matched(truth := ring(24, 0.3))
    for far in (19, 20, 21):  # these also see what the first photos saw
        near, count = far - 17, len(graph.bearings[far])
        graph.bearings[far] = np.vstack([graph.bearings[far], graph.bearings[near + 1]])
        graph.sizes[far] = np.ones(len(graph.bearings[far]))
        graph.matches[near, far] = graph.matches[near, near + 1] + [0, count]
    placed = placed_by(graph)
    assert len(placed) == 24
    assert worst_miss(placed, truth) < 0.02


def test_a_long_walk_joins_poses_that_stay_as_they_are():
    graph = matched(truth := ring(26))
    far = Similarity(3.0, Rotation.random(rng=1).as_matrix(), np.array([5e5, 6e6, 0])).poses(truth)
    fixed = {view: Place("supplied", far[view]) for view in range(6)}
    placed = placed_by(graph, fixed)
    assert all(placed[view] is place for view, place in fixed.items())
    assert max(length(placed[view].pose.centre - far.centre[view]) for view in range(26)) < 3 * 0.02


def test_a_view_that_no_part_holds_joins_afterwards():
    graph = matched(truth := ring(17, 0.4))  # two parts, and one view over
    placed = placed_by(graph)
    assert [place.frame for place in placed.values()] == 17 * ["walk-1"]
    assert worst_miss(placed, truth) < 0.02


def test_a_rig_gives_metres_to_all_parts_and_a_gap_gives_two_frames():
    stations, station = ring(18, 0.4), np.arange(36) // 2
    mounts = Pose(np.tile([[0.1, 0, 0], [-0.3, 0.1, 0]], (18, 1)), np.tile(np.eye(3), (36, 1, 1)))
    graph = matched(truth := stations[station] @ mounts, rigs=Rigs(station, station, mounts), noise_deg=0.01)
    placed = placed_by(replace(graph, matches={(a, b): m for (a, b), m in graph.matches.items() if not a < 8 <= b}))
    assert [placed[view].frame for view in range(36)] == 8 * ["walk-2"] + 28 * ["walk-1"]
    assert placed[8].metres == 1
    span = length(placed[35].pose.centre - placed[8].pose.centre)
    assert span == pytest.approx(length(truth.centre[35] - truth.centre[8]), rel=2e-3)


def test_a_walk_in_no_order_is_mapped_in_parts_too():
    graph, order = matched(truth := ring(24, 0.5)), np.random.default_rng(0).permutation(24)
    matches = {(order[a], order[b]): found for (a, b), found in graph.matches.items()}
    bearings, sizes = ([column[view] for view in order.argsort()] for column in (graph.bearings, graph.sizes))
    placed = placed_by(replace(graph, bearings=bearings, sizes=sizes, matches=matches))
    assert [place.frame for place in placed.values()] == 24 * ["walk-1"]
    assert worst_miss(placed, truth[order.argsort()]) < 0.02


def test_a_return_is_paired_though_the_next_photos_look_more_alike():
    fresh = np.random.default_rng(0).normal(0, 8, (110, 8192))
    signatures = sum(fresh[k : k + 101] for k in range(10))
    signatures[90] += 0.4 * signatures[20]

    def chosen(count):
        steps = {(a, b) for b in range(count) for a in range(max(b - 3, 0), b)}
        packed = signatures[:count].clip(-127, 127).astype(np.int8)
        return similar_pairs(packed, count * ["first"], np.arange(count), Settings(), steps)

    assert (20, 90) in chosen(100)
    assert len(chosen(100) ^ chosen(101)) <= 4


def shot(name, station=None, in_rig=None):
    return Shot(name, "first", "{}", None, None, None, "{}", station or name, in_rig)


def test_a_new_view_reads_only_its_neighbourhood_and_a_failure_is_not_repeated():
    shots, bases = [shot(str(view)) for view in range(50)], {"20": "basis"}
    pairs = [{"view_a": str(view), "view_b": str(view + 1), "key": view} for view in range(49)]
    fixed = {str(view): {"x": view} for view in range(50) if view != 20}
    wanted, attempts = untried(shots, pairs, bases, fixed, {})
    assert wanted == pairs[18:22]
    failed = {"20": {"basis": attempts["20"]}}
    assert untried(shots, pairs[:-1], bases, fixed, failed)[0] == []
    assert untried(shots, pairs, bases, fixed | {"19": {"x": 0}}, failed)[0] == wanted


def test_a_pose_outlasts_another_view_of_its_rig_but_not_a_new_calibration():
    def bases(baseline, without=None):
        shots = [shot(f"{stop}{lens}", stop, (lens * baseline, 0, 0, 1, 0, 0, 0)) for stop in "ab" for lens in (0, 1)]
        return Bases("method", {each.name: each for each in shots if each.name != without})

    assert bases(0.1, without="a1").hold("a0", bases(0.1).of("a0"))
    assert not bases(0.2).hold("a0", bases(0.1).of("a0"))
