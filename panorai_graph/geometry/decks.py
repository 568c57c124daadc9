"""Which way is up, and which deck each camera stands on. Nothing here depends on the unit."""

from itertools import pairwise

import numpy as np

from panorai_graph.geometry.poses import mean_up
from panorai_graph.geometry.sphere import length, unit
from panorai_graph.geometry.types import Floats, Ints

NEIGHBOURS = 12  # more than a rig has cameras
LEVEL = np.sin(np.radians(8))  # a steeper step is on stairs, or between decks
GAP = 0.3  # of the usual step; less is a tripod set higher or lower


def decks_of(centres: Floats) -> Ints:
    """The deck (N,) of camera centres (N, 3) with z up, 0 the lowest. One on stairs gets the nearer deck."""
    from scipy.spatial import KDTree  # slow to load

    places = np.unique(centres, axis=0)
    if len(places) < 4:
        return np.zeros(len(centres), int)
    apart, near = KDTree(places).query(places, min(NEIGHBOURS + 1, len(places)))
    usual, rises = _usual_step(apart, near), np.abs(places[near, 2] - places[:, None, 2])
    level = (apart > usual / 4) & (apart < 3 * usual) & (rises < LEVEL * np.minimum(apart, usual))
    heights = np.sort(places[level.any(1), 2])
    decks = np.split(heights, np.flatnonzero(np.diff(heights) > GAP * usual) + 1)
    decks = [deck for deck in decks if len(deck) > 1]
    borders = [(below[-1] + above[0]) / 2 for below, above in pairwise(decks)]
    return np.searchsorted(borders, centres[:, 2])


def _usual_step(apart: Floats, near: Ints) -> float:
    """The median of the shortest steps that join the places, by length, so that those within a rig hardly count."""
    from scipy.sparse import csgraph, csr_array

    own = np.arange(len(near)).repeat(near.shape[1])
    steps = np.sort(csgraph.minimum_spanning_tree(csr_array((apart.ravel() / apart.max(), (own, near.ravel())))).data)
    return float(steps[np.searchsorted(np.cumsum(steps), steps.sum() / 2)] * apart.max())


def level_from_world(world_from_cam: Floats) -> Floats:
    """The rotation (3, 3) that makes z up, given cameras (N, 3, 3) that are held about upright.

    It is the identity if z is near their up. Otherwise it is rounded, so that one more photo seldom changes it.
    """
    mean = mean_up(world_from_cam)
    if length(mean) < 0.5 or unit(mean)[2] > np.cos(np.radians(25)):
        return np.eye(3)
    up = unit(np.round(unit(mean) * 40) + 0.0)
    ahead = unit(np.cross(up, np.eye(3)[int(abs(up[0]) > 0.9)]))
    return np.array([np.cross(ahead, up), ahead, up])
