"""A large scene cut into blocks, so that a unit's time and memory do not grow with the site.

The cut depends on the stations' names and places alone, and a new station changes it only around itself.
"""

import hashlib

import numpy as np
from scipy.spatial import KDTree

from panorai_graph.compute.scenes import Scene, scenes_of
from panorai_graph.geometry.groups import mean_by, nearest_in, split_by
from panorai_graph.geometry.sphere import length
from panorai_graph.geometry.types import Floats, Ints
from panorai_graph.store.snapshot import Snapshot, remembered

WHOLE = 96  # stations; a scene of no more is one block
CORE = 32  # stations in a block's core, on average
RIM = 12  # nearest stations that a block reads around each of those
ACROSS, BESIDE = 96, 4  # nearest stations among which one across a gap is sought, and those taken with it


@remembered
def blocks_of(snapshot: Snapshot, gated: bool = True) -> list[Scene]:
    return [block for scene in scenes_of(snapshot, gated=gated) for block in blocks_in(scene)]


def blocks_in(scene: Scene) -> list[Scene]:
    """Each view is in the core of one. A core is the stations nearest to a seed, whose hash is the least around."""
    stations, station = np.unique([shot.station for shot in scene.shots], return_inverse=True)
    if len(stations) <= WHOLE:
        return [scene]
    luck = np.array([np.frombuffer(hashlib.sha256(name.encode()).digest(), "<u8") / 2**64 for name in stations])
    centres = mean_by(station, scene.poses.centre, np.ones(len(station)), len(stations))
    # A tree settles ties, as on a grid, by its shape, which a station far away may change.
    centres += 1e-6 * KDTree(centres).query(centres, [CORE])[0] * luck[:, 1:]
    near = nearest_in(tree := KDTree(centres), centres, ACROSS)
    seeds = np.flatnonzero(luck[:, 0] == luck[near[:, : CORE + 1], 0].min(1))
    home, views = KDTree(centres[seeds]).query(centres)[1], split_by(station, len(stations))
    blocks = []
    for number, core in enumerate(split_by(home, len(seeds))):
        opposite = _across(tree, centres[core], near[core, RIM + 1 :], near[core, : RIM + 1])
        read = np.unique([*core, *near[core, : RIM + 1].ravel(), *near[opposite, :BESIDE].ravel()])
        members = np.sort(np.concatenate([views[k] for k in read]))
        if len(core):
            blocks.append(scene.part(members, str(stations[seeds[number]]), home[station[members]] == number))
    return blocks


def _across(tree: KDTree, centres: Floats, others: Ints, taken: Ints) -> Ints:
    """Those of `others` with no station between them and their row's centre, as in the next aisle.

    They see the far side of what stands in the gap.
    """
    rows, columns = np.nonzero(~np.isin(others, taken))
    here, there = centres[rows], tree.data[others[rows, columns]]
    clear: Ints = others[rows, columns][tree.query((here + there) / 2)[0] > 0.45 * length(there - here)]
    return clear
