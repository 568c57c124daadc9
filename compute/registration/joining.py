"""Finding where each part lies, from the bodies that it shares with others, and which loops to believe.

Parts are first chained, along the walk where it is unbroken. Every other shared body closes a loop. It is believed if
the drift that the chain may have gathered explains the gap, and is otherwise taken for a look-alike.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.sparse import coo_array, csr_array, eye_array
from scipy.sparse.linalg import SuperLU, splu
from scipy.spatial.transform import Rotation

from panorai_graph.compute.registration.parts import Part
from panorai_graph.geometry.groups import evenly
from panorai_graph.geometry.poses import Pose, Similarity, align_poses
from panorai_graph.geometry.sphere import dot, length
from panorai_graph.geometry.types import Bools, Floats, Ints

# How far two parts may differ on a body. It is generous, as it stands for the drift within them too.
TURN_NOISE, MOVE_NOISE = np.radians(0.5), 0.05  # radians, and steps
GATE = 25.0  # of χ² with six degrees of freedom
LEAST_BASE = 0.2  # steps between two shared bodies, for them to give a scale
MOST_TRIED = 8  # shared bodies, every two of which propose a joint
STEPS = 10


@dataclass(frozen=True)
class Shared:
    """A row for each body that is a guest in one part and at home in another, with its pose in both."""

    host: Ints
    home: Ints
    body: Ints
    as_guest: Pose
    at_home: Pose
    step: Floats  # the host's
    next_door: Bools

    @classmethod
    def of(cls, parts: list[Part], fixed: dict[int, Pose]) -> "Shared | None":
        """The `fixed` bodies are at home in one more part, after the others."""
        homes = {body: (len(parts), pose) for body, pose in fixed.items()}
        for number, part in enumerate(parts):
            homes |= {int(part.bodies[row]): (number, part.poses[row]) for row in np.flatnonzero(part.core).tolist()}
        rows = [
            (number, homes[body][0], body, part.poses[row], homes[body][1], part.step, part.next_door[row])
            for number, part in enumerate(parts)
            for row, body in enumerate(part.bodies.tolist())
            if not part.core[row] and body in homes
        ]
        if not rows:
            return None
        host, home, body, as_guest, at_home, step, next_door = map(list, zip(*rows, strict=True))
        poses = Pose.stack(as_guest), Pose.stack(at_home)
        return cls(np.array(host), np.array(home), np.array(body), *poses, np.array(step), np.array(next_door))

    def __getitem__(self, rows: Ints) -> "Shared":
        return Shared(*(column[rows] for column in vars(self).values()))


@dataclass(frozen=True)
class Layout:
    """By part: the `root` of the group that it hangs in, and the similarity into that root's coordinates."""

    root: Ints
    scale: Floats
    place: Pose

    @classmethod
    def apart(cls, count: int) -> "Layout":
        return cls(np.arange(count), np.ones(count), Pose(np.zeros((count, 3)), np.tile(np.eye(3), (count, 1, 1))))

    def move(self, part: int) -> Similarity:
        return Similarity(float(self.scale[part]), self.place.world_from_cam[part], self.place.centre[part])

    def poses(self, part: Ints, poses: Pose) -> Pose:
        return self.place[part] @ Pose(self.scale[part, None] * poses.centre, poses.world_from_cam)

    def hung(self, root: int, onto: int, move: Similarity) -> "Layout":
        """With one group moved into another."""
        own, moved = self.root == root, move.poses(self.place)
        place = Pose(
            np.where(own[:, None], moved.centre, self.place.centre),
            np.where(own[:, None, None], moved.world_from_cam, self.place.world_from_cam),
        )
        return Layout(np.where(own, onto, self.root), np.where(own, move.scale, 1) * self.scale, place)

    def misfit(self, shared: Shared) -> Floats:
        """How far (M, 6) the two poses of each body are apart, in turn and in place, over the noise."""
        guest, home = self.poses(shared.host, shared.as_guest), self.poses(shared.home, shared.at_home)
        turn = Rotation.from_matrix(guest.world_from_cam @ home.world_from_cam.swapaxes(1, 2)).as_rotvec()
        return np.hstack([turn / TURN_NOISE, (guest.centre - home.centre) / self._noise(shared)[:, None]])

    def fits(self, shared: Shared) -> Bools:
        misfit = self.misfit(shared)
        return dot(misfit, misfit) < GATE

    def slopes(self, shared: Shared) -> csr_array:
        """Of the misfit, by each part's turn, move and log scale about its origin. Roots stay put."""
        blocks, count = np.zeros((2, len(shared.body), 6, 7)), len(shared.body)
        ends, at = np.stack([shared.host, shared.home]), self.poses(shared.home, shared.at_home).centre
        lever = at - self.place.centre[ends]
        blocks[..., :3, :3] = np.eye(3) / TURN_NOISE
        blocks[..., 3:, :3] = np.cross(lever[..., None, :], np.eye(3))
        blocks[..., 3:, 3:6], blocks[..., 3:, 6] = np.eye(3), lever
        blocks[..., 3:, :] /= self._noise(shared)[:, None, None]
        blocks *= ((self.root[ends] != ends) * [[1], [-1]])[..., None, None]
        rows, columns = np.broadcast_arrays(
            np.arange(6 * count).reshape(count, 6, 1), 7 * ends[..., None, None] + np.arange(7)
        )
        return coo_array((blocks.ravel(), (rows.ravel(), columns.ravel())), (6 * count, 7 * len(self.root))).tocsr()

    def relaxed(self, shared: Shared) -> tuple["Layout", SuperLU]:
        """After Gauss-Newton on the misfits; and its normal matrix, whose inverse says how far each part may drift."""
        layout = self
        for _ in range(STEPS):
            slopes = layout.slopes(shared)
            normal = splu((slopes.T @ slopes + 1e-12 * eye_array(slopes.shape[1])).tocsc())
            step = -normal.solve(slopes.T @ layout.misfit(shared).ravel())
            turn, move, growth = np.hsplit(step.reshape(-1, 7), [3, 6])
            turned = Rotation.from_rotvec(turn).as_matrix() @ layout.place.world_from_cam
            layout = Layout(self.root, layout.scale * np.exp(growth[:, 0]), Pose(layout.place.centre + move, turned))
            if np.abs(slopes @ step).max(initial=0) < 0.1:
                break
        return layout, normal

    def _noise(self, shared: Shared) -> Floats:
        noise: Floats = MOVE_NOISE * shared.step * self.scale[shared.host]
        return noise


def join(parts: list[Part], fixed: dict[int, Pose]) -> tuple[Layout, list[Part]]:
    """Where the parts lie, and each without the guests that are not believed. The `fixed` bodies are the last root."""
    layout, believed = Layout.apart(len(parts) + 1), set()
    if shared := Shared.of(parts, fixed):
        layout, chain = _chain(layout, shared)
        layout, kept = _close_loops(layout, shared, chain) if chain.any() else (layout, chain)
        believed = set(zip(shared.host[kept].tolist(), shared.body[kept].tolist(), strict=True))
    return layout, [
        part.keeping(part.core | [(number, body) in believed for body in part.bodies.tolist()])
        for number, part in enumerate(parts)
    ]


def _chain(layout: Layout, shared: Shared) -> tuple[Layout, Bools]:
    """A spanning forest of the surest joints, and the rows that it rests on."""
    joints, used = defaultdict(list), np.zeros(len(shared.body), bool)
    for row in np.argsort(~shared.next_door, kind="stable").tolist():
        joints[frozenset([shared.host[row], shared.home[row]])].append(row)
    for rows in sorted(map(np.array, joints.values()), key=lambda rows: (-shared.next_door[rows].sum(), -len(rows))):
        root, onto = sorted(layout.root[[shared.host[rows[0]], shared.home[rows[0]]]].tolist())
        if root != onto and (joined := _joint(layout, shared[rows], root, onto)):
            layout, used[rows] = joined, joined.fits(shared[rows])
    return layout, used


def _joint(layout: Layout, shared: Shared, root: int, onto: int) -> Layout | None:
    """The way to hang one group onto another that most of their shared bodies agree with, above all those next door."""
    count, backwards = len(shared.body), layout.root[shared.host] == onto
    both = layout.poses(shared.host, shared.as_guest), layout.poses(shared.home, shared.at_home)
    poses = Pose(np.vstack([p.centre for p in both]), np.vstack([p.world_from_cam for p in both]))
    source, target = poses[np.arange(count) + count * backwards], poses[np.arange(count) + count * ~backwards]
    sure = int(shared.next_door.sum())
    tried = sorted({*range(min(sure, MOST_TRIED)), *evenly(count, MOST_TRIED).tolist()})
    best, most = None, 0
    for two in map(np.array, combinations(tried, 2)):
        base = length(np.diff((target if backwards[two[0]] else source).centre[two], axis=0))[0]
        if base < LEAST_BASE * shared.step[two[0]] * layout.scale[shared.host[two[0]]]:
            continue
        if (move := align_poses(source[two], target[two])).scale > 0:
            agree = (trial := layout.hung(root, onto, move)).fits(shared)
            if agree[two].all() and (score := agree.sum() + count * agree[:sure].sum()) > most:
                best, most = trial, score
    return best


def _close_loops(layout: Layout, shared: Shared, chain: Bools) -> tuple[Layout, Bools]:
    """The smallest gaps go first. Each loop that is closed leaves less room for the next."""
    kept = chain.copy()
    layout, normal = layout.relaxed(shared[np.flatnonzero(kept)])
    rows = np.flatnonzero(~chain & (layout.root[shared.host] == layout.root[shared.home]))
    for row in rows[np.argsort(length(layout.misfit(shared)[rows]), kind="stable")]:
        gap = layout.misfit(one := shared[np.array([row])])[0]
        if gap @ gap < GATE:
            kept[row] = True
            continue
        slopes = layout.slopes(one)
        if gap @ np.linalg.solve(np.eye(6) + slopes @ normal.solve(slopes.T.toarray()), gap) < GATE:
            kept[row] = True
            layout, normal = layout.relaxed(shared[np.flatnonzero(kept)])
    return layout.relaxed(shared[np.flatnonzero(kept)])[0], kept
