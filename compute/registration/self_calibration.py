"""Refining roughly stated lenses, and how a rig's lenses are turned, from matches between a few of its stations.

Every true match meets its epipolar plane, and a wrong lens bends rays off those planes. So pairs of stations are
enough, and no model of the scene is needed.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from panorai_graph.compute.registration.matching import verify
from panorai_graph.geometry.groups import evenly
from panorai_graph.geometry.lenses import Lens
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.sphere import dot, length
from panorai_graph.geometry.types import Bools, Floats, Ints

# How far each may be off: log focal length, two radial terms, the centre in x and y, and the turn within the rig.
DOUBT = {
    "equidistant": np.array([0.2, 0.03, 0.004, 0.01, 0.01, 0.03, 0.03, 0.03]),
    "perspective": np.array([0.1, 0.1, 0.05, 1e-5, 1e-5, 0.03, 0.03, 0.03]),  # its centre trades with any turn
}
ZOOMS = 1.04 ** np.array(sorted(range(-6, 7), key=abs))  # tried first, as the fit only finds what is near
ERRORS = np.radians([1.2, 0.6, 0.3, 0.2])  # within which a match counts, round by round
NOISE = np.radians(0.3)  # of a match; far above its scatter, as the errors of real lenses do not average out
LEAST, MOST = 25, 300  # matches of a pair
GAIN = 1.02  # the stated lens stays unless the refined one fits this much better
STEP = 1e-6


@dataclass(frozen=True)
class Optic:
    """The lenses of a rig that share one centre, and each one's `rig_from_cam` (L, 3, 3)."""

    lenses: list[Lens]
    turns: Floats

    def rays(self, seen: "Seen") -> Floats:
        """In the rig's axes (M, 2, 3, 3): each ray, and how it moves with its pixel's x and with its y."""
        rays = np.empty((*seen.lens.shape, 3, 3))
        for number, lens in enumerate(self.lenses):
            own = seen.lens == number
            rays[own] = lens.bearings(seen.pixels[own, None] + [[0, 0], [1, 0], [0, 1]]) @ self.turns[number].T
        rays[:, :, 1:] -= rays[:, :, :1]
        return rays

    def moved(self, changes: Floats) -> "Optic":
        """By (L, 8), as in DOUBT."""
        lenses = [
            replace(
                lens,
                fx=lens.fx * float(np.exp(zoom)),
                fy=lens.fy * float(np.exp(zoom)),
                radial=(k1, k2),
                cx=lens.cx + x,
                cy=lens.cy + y,
            )
            for lens, (zoom, k1, k2, x, y) in zip(self.lenses, changes[:, :5].tolist(), strict=True)
        ]
        turns = changes[:, 5:] * (np.arange(len(changes)) > 0)[:, None]  # the first lens is the rig's axes
        return Optic(lenses, self.turns @ Rotation.from_rotvec(turns).as_matrix())


@dataclass(frozen=True)
class Seen:
    """Matches as columns: the `pair` of stations (M,), and at both ends the `lens` (M, 2) and `pixels` (M, 2, 2)."""

    pair: Ints
    lens: Ints
    pixels: Floats

    def __getitem__(self, rows: Ints | Bools) -> "Seen":
        return Seen(self.pair[rows], self.lens[rows], self.pixels[rows])

    def thinned(self, most: int) -> "Seen":
        groups = [np.flatnonzero(self.pair == pair) for pair in np.unique(self.pair)]
        return self[np.concatenate([rows[evenly(len(rows), most)] for rows in groups])]


def refine(stated: Optic, seen: Seen) -> tuple[Optic, int] | None:
    """The refined optic and the matches that it rests on, or None if the photos show no better one."""
    if not len(seen.pair):
        return None
    seen, zero, pixel = seen.thinned(MOST), np.zeros((len(stated.lenses), 8)), stated.lenses[0].pixel_angle

    def fit(optic: Optic, seen: Seen, error: float) -> float:
        """Matches within `error`, each counting by how closely it fits."""
        inliers, poses = _relative_poses(optic, seen, error)
        misses = _misses(optic.rays(seen[inliers]), poses[seen.pair[inliers]])
        return float((1 - np.abs(misses) * pixel / error).clip(0).sum())

    few, changes, start = seen[seen.pair < 3].thinned(MOST // 2), zero, stated
    if len(zero) == 2:  # the second circle of some dual fisheyes is turned on the sensor
        turned = [stated.moved(zero + quarters * np.pi / 2 * np.eye(8)[7]) for quarters in range(4)]
        fits = [fit(optic, few, 3 * ERRORS[0]) for optic in turned]
        start = turned[int(np.argmax(fits * np.array([1.15, 1, 1, 1])))]
    if stated.lenses[0].projection != "perspective":
        zooms = [zero + np.log(zoom) * np.eye(8)[0] for zoom in ZOOMS]
        changes = max(zooms, key=lambda zoom: fit(start.moved(zoom), few, ERRORS[0]))
    for error in ERRORS:
        inliers, poses = _relative_poses(start.moved(changes), seen, error)
        if inliers.sum() < 4 * LEAST:
            return None
        changes = _adjust(start, changes, seen[inliers], poses, error)
    better = fit(start.moved(changes), seen, ERRORS[-1]) > GAIN * fit(stated, seen, ERRORS[-1])
    return (start.moved(changes), int(inliers.sum())) if better else None


def _relative_poses(optic: Optic, seen: Seen, error: float) -> tuple[Bools, Pose]:
    rays, inliers, poses = optic.rays(seen), np.zeros(len(seen.pair), bool), []
    for pair in range(seen.pair.max() + 1):
        own = seen.pair == pair
        inliers[own], pose = verify(rays[own, 0, 0], rays[own, 1, 0], error, LEAST)
        poses.append(pose)
    return inliers, Pose.stack(poses)


def _misses(rays: Floats, poses: Pose) -> Floats:
    """Sampson's distance in pixels. In angles, a lens that squeezes all rays together would seem to fit better."""
    a, b = rays[:, 0], rays[:, 1] @ poses.world_from_cam.swapaxes(1, 2)
    by_a, by_b = dot(a, np.cross(b[:, :1], poses.centre[:, None])), dot(b, np.cross(poses.centre[:, None], a[:, :1]))
    misses: Floats = by_a[:, 0] / np.hypot(length(by_a[:, 1:]), length(by_b[:, 1:])).clip(1e-12)
    return misses


def _adjust(start: Optic, changes: Floats, seen: Seen, poses: Pose, error: float) -> Floats:
    """Gauss-Newton over the lenses and every pair's pose, with Cauchy weights."""
    doubt, count = np.array([DOUBT[lens.projection] for lens in start.lenses]), changes.size
    rows, pixel = np.arange(len(seen.pair)), start.lenses[0].pixel_angle
    firmness = np.append(doubt**-2, np.full(6 * len(poses), 10.0))

    def rays_at(x: Floats) -> Floats:
        return start.moved(x[:count].reshape(-1, 8)).rays(seen)

    def misses(x: Floats, rays: Floats) -> Floats:
        turn, move = x[count:].reshape(-1, 2, 3).swapaxes(0, 1)
        moved = Pose(poses.centre + move, poses.world_from_cam @ Rotation.from_rotvec(turn).as_matrix())
        return _misses(rays, moved[seen.pair]) * pixel

    x, steps = np.append(changes, np.zeros(6 * len(poses))), STEP * np.eye(len(firmness))
    for _ in range(3):
        off, slopes = misses(x, rays := rays_at(x)), np.zeros((len(rows), len(x)))
        for k in {*range(count)} - {5, 6, 7}:
            slopes[:, k] = (misses(x, rays_at(x + steps[k])) - off) / STEP
        for k in range(6):  # a match depends on one pair's pose, so all pairs are stepped at once
            slopes[rows, count + 6 * seen.pair + k] = (misses(x + steps[count + k :: 6].sum(0), rays) - off) / STEP
        weighted = slopes.T / (1 + (3 * off / error) ** 2) / NOISE**2
        x -= np.linalg.solve(weighted @ slopes + np.diag(firmness), weighted @ off + firmness * x)
    return x[:count].reshape(-1, 8)
