"""Models of any size: parts are mapped and joined, and then bent to agree on the bodies that they share.

Each part resists as its observations would, so this is, to second order, one bundle adjustment of them all.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import block_diag, bsr_array, csr_array, diags_array
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from panorai_graph.compute.registration.adjustment import stepped
from panorai_graph.compute.registration.joining import join
from panorai_graph.compute.registration.linking import MatchGraph
from panorai_graph.compute.registration.mapping import Model
from panorai_graph.compute.registration.parts import Part, map_parts
from panorai_graph.geometry.groups import evenly
from panorai_graph.geometry.poses import Pose, Similarity, align_poses
from panorai_graph.geometry.types import Bools, Floats, Ints
from panorai_graph.settings import Register

STEPS = 8
SETTLED = 1e-4  # radians: no body turned further in the last step
LEVELLED_ON = 12  # parts whose points the model keeps


def build_in_parts(graph: MatchGraph, loose: set[int], fixed: dict[int, Pose], options: Register) -> list[Model]:
    """Each set of `loose` bodies that hang together. Given the `fixed` poses of views, only the set that joins them."""
    graph = replace(graph, rigs=graph.rigs.centred())
    rigs, origin = graph.rigs, np.mean([pose.centre for pose in fixed.values()], axis=0) if fixed else np.zeros(3)
    held = {
        int(rigs.body[v]): Pose(p.centre - origin, p.world_from_cam) for v, p in fixed.items() if rigs.first[v] == v
    }
    layout, parts = join(map_parts(graph, loose, options), held)
    models, roots = [], set(layout.root[:-1].tolist())
    for root in sorted(roots & {len(parts)} if fixed else roots):
        own = np.flatnonzero(layout.root[:-1] == root).tolist()
        group = [parts[number] for number in own]
        bodies, poses = fuse(group, [layout.move(number) for number in own], held)
        firsts = np.searchsorted(rigs.body, bodies).tolist()
        views = {view: Pose(poses.centre[k] + origin, poses.world_from_cam[k]) for k, view in enumerate(firsts)}
        points = [
            _move(part, poses[np.searchsorted(bodies, part.bodies)]).points(part.points) + origin
            for part in (group[k] for k in evenly(len(group), LEVELLED_ON))
        ]
        chained = rigs.views_of(body for part in group if part.chained for body in part.bodies[part.core].tolist())
        metric = any(part.metric for part in group)
        models.append(Model(rigs.completed(views) | fixed, np.concatenate(points), chained, metric))
    return models


def fuse(parts: list[Part], moves: list[Similarity], held: dict[int, Pose]) -> tuple[Ints, Pose]:
    """The parts' bodies, and the poses that bend the parts least. `moves` say roughly where they lie."""
    start: dict[int, Pose] = {}
    # Without poses to join, a rig's metres are the unit.
    units = [move.scale for part, move in zip(parts, moves, strict=True) if part.metric and not held]
    to_unit = Similarity(1 / float(np.median(units or 1)), np.eye(3), np.zeros(3))
    for part, move in zip(parts, moves, strict=True):
        moved = (to_unit @ move).poses(part.poses)
        start |= {int(part.bodies[row]): moved[row] for row in np.flatnonzero(part.core).tolist()}
    bodies = np.unique(np.concatenate([part.bodies for part in parts]))
    poses = Pose.stack([start.get(body) or held[body] for body in bodies.tolist()])
    for _ in range(STEPS):
        step = _step(parts, bodies, poses, np.isin(bodies, list(start)))
        poses = stepped(poses, step)
        if np.abs(step.reshape(-1, 6)[:, :3]).max() < SETTLED:
            break
    return bodies, poses


def _move(part: Part, poses: Pose) -> Similarity:
    """From a part's coordinates to those in which its bodies have `poses`."""
    move = align_poses(part.poses, poses)
    if not part.metric:
        return move
    return Similarity(1.0, move.rotation, poses.centre.mean(0) - move.rotation @ part.poses.centre.mean(0))


def _step(parts: list[Part], bodies: Ints, poses: Pose, free: Bools) -> Floats:
    """Gauss-Newton. A part costs sᵀSs, where s leads from its own poses to the common ones, moved onto it."""
    matrices, forces, slopes = [part.stiffness for part in parts], [], []
    for number, part in enumerate(parts):
        own = poses[np.searchsorted(bodies, part.bodies)]
        back = _move(part, own).inverse()
        bent = back.poses(own)
        turn = Rotation.from_matrix(part.poses.world_from_cam.swapaxes(1, 2) @ bent.world_from_cam).as_rotvec()
        force = part.stiffness @ np.hstack([turn, bent.centre - part.poses.centre]).ravel()
        # Moving a part as a whole changes nothing. Left in, shrinking would seem to ease every bend.
        whole = _whole_moves(bent, part.metric)
        forces.append(force - whole @ (whole.T @ force))
        slope = np.eye(6)
        slope[3:, 3:] = back.scale * back.rotation
        slopes.append(np.broadcast_to(slope, (len(own), 6, 6)))
        if free.all() and number == np.argmax([other.metric for other in parts]):  # something must stay put
            matrices[number] = csr_array(part.stiffness + part.stiffness.diagonal().mean() * whole @ whole.T)
    rows = np.searchsorted(bodies, np.concatenate([part.bodies for part in parts]))
    blocks = np.concatenate(slopes) * free[rows, None, None]
    spread = bsr_array((blocks, rows, np.arange(len(rows) + 1)), (6 * len(rows), 6 * len(bodies))).tocsr()
    spread.eliminate_zeros()
    normal = spread.T @ block_diag(matrices, "csr") @ spread
    normal += diags_array(1e-12 * normal.diagonal() + ~free.repeat(6))
    factors = splu(normal.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    step: Floats = -factors.solve(spread.T @ np.concatenate(forces))
    return step


def _whole_moves(poses: Pose, rigid: bool) -> Floats:
    """An orthonormal basis (6N, 6 or 7) of the steps that turn, move or scale all poses alike."""
    steps = np.zeros((len(poses), 6, 7))
    steps[:, :3, :3] = poses.world_from_cam.swapaxes(1, 2)
    steps[:, 3:, :3] = np.cross(poses.centre[:, None], np.eye(3))
    steps[:, 3:, 3:6], steps[:, 3:, 6] = np.eye(3), poses.centre
    basis: Floats = np.linalg.qr(steps.reshape(-1, 7)[:, : 7 - rigid])[0]
    return basis
