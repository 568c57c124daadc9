"""Choosing which photos to match."""

from functools import lru_cache
from itertools import combinations, product

import numpy as np
from scipy.spatial import KDTree

from panorai_graph.compute.registration.likeness import Pairs, similar_pairs
from panorai_graph.compute.registration.rigs import Rigs
from panorai_graph.geometry.cameras import Camera
from panorai_graph.geometry.groups import nearest_in, split_by
from panorai_graph.geometry.poses import POSE, Pose
from panorai_graph.geometry.sphere import angle_between
from panorai_graph.geometry.types import Floats, Ints
from panorai_graph.settings import Settings
from panorai_graph.shots import Shot
from panorai_graph.store.snapshot import Row, Snapshot

OVERLAP = 0.75  # two cameras face alike when their axes are within this share of their half fields together


def choose_pairs(snapshot: Snapshot, shots: list[Shot], features: dict[str, Row], settings: Settings) -> Pairs:
    """By place where poses are supplied; by sequence and similarity for the other photos."""
    if not shots:
        return set()
    options = settings.match
    poses = snapshot.mapping(f"SELECT view, [{', '.join(POSE)}] FROM stored.poses WHERE stage_run IS NULL")
    tracked = set(snapshot.column("SELECT view FROM stored.supplied_tracks"))
    loose, rigs = {k for k, shot in enumerate(shots) if shot.name not in poses}, Rigs.of(shots)
    stops = [views.tolist() for views in split_by(rigs.stop, rigs.stop[-1] + 1)]
    pairs: Pairs = set()
    if loose:
        steps = (
            product(views, later) for k, views in enumerate(stops) for later in stops[k + 1 : k + 1 + options.sequence]
        )
        pairs = {(i, j) for step in steps for i, j in step if shots[i].survey == shots[j].survey}
        signatures = np.array([np.frombuffer(features[shot.name]["signature"], np.int8) for shot in shots])
        within = {pair for views in stops for pair in combinations(views, 2)}
        alike = similar_pairs(signatures, [shot.survey for shot in shots], rigs.stop, settings, pairs | within)
        pairs = {pair for pair in pairs | alike if loose & set(pair)}
    # The lenses of one station tell each other nothing, unless they stand apart.
    pairs |= {pair for views in stops for pair in combinations([k for k in views if rigs.spread[k]], 2)}
    for survey in {shot.survey for shot in shots}:
        posed = [k for k, shot in enumerate(shots) if shot.survey == survey and k not in loose]
        if len(posed) > 1:
            placed = Pose.from_rows(np.array([poses[shots[k].name] for k in posed]))
            fields = np.array([_half_field(shots[k].camera) for k in posed])
            wanted = {(posed[i], posed[j]) for i, j in near_pairs(placed, fields, rigs.stop[posed], options.nearest)}
            pairs |= {pair for pair in wanted if loose or not tracked.issuperset(shots[k].name for k in pair)}
    return pairs


def near_pairs(poses: Pose, fields: Floats, stop: Ints, count: int) -> Pairs:
    """Each view with the `count` nearest of other stations that face its way.

    The nearest of all is taken whichever way it faces, so that wrong orientations still meet matches that tell.
    """
    lenses, axes = int(np.bincount(stop).max()), poses.world_from_cam[:, :, 2]
    nearest = nearest_in(KDTree(poses.centre), poses.centre, (count + 1) * lenses * (4 if fields.min() < np.pi else 1))
    other = stop[nearest] != stop[:, None]
    facing = angle_between(axes[:, None], axes[nearest]) <= OVERLAP * (fields[:, None] + fields[nearest])
    good = other & (facing | (other.cumsum(1) == 1))
    rows, places = np.nonzero(good & (good.cumsum(1) <= count))
    return {(min(i, j), max(i, j)) for i, j in zip(rows.tolist(), nearest[rows, places].tolist(), strict=True)}


@lru_cache(maxsize=64)
def _half_field(camera: Camera) -> float:
    """Radians from the axis to the farthest lit pixel."""
    small = camera.resized(32, 32)
    return np.pi if camera.wraps else float(np.arccos(small.grid()[small.support(), 2].min(initial=1)))
