"""The points that a splat starts from, and the Gaussians that stand on them."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.sparse import csc_array, csr_array, eye_array
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from panorai_graph.geometry.gaussians import FLAT, Gaussians
from panorai_graph.geometry.groups import best_by, nearest_in, voxel_keys
from panorai_graph.geometry.poses import Pose, quaternion_from_rotation
from panorai_graph.geometry.rasters import Raster, areas_of, grid_of
from panorai_graph.geometry.sphere import length
from panorai_graph.geometry.types import Array, Floats, Ints

BUSY = 12.0  # grey levels across a few pixels, from which a patch gets the finest voxels
PLAINEST = 3.0  # how many times coarser those of a plain patch are
NEIGHBOURS = 8  # that give a Gaussian its shape
WIDEST = 0.05  # radians of a first Gaussian's deviation, as the nearest camera sees it
BLACK, WHITE = 10, 245  # grey levels beyond which a colour says nothing of the exposure
OPACITY = 0.4


@dataclass(frozen=True)
class Seeds:
    points: Floats  # (N, 3) in the frame
    colours: Array  # (N, 3) uint8
    owner: Ints  # the view that gave it
    coarseness: Floats  # its voxel's side, relative to the others'

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: Array) -> "Seeds":
        return Seeds(*(values[rows] for values in vars(self).values()))

    @classmethod
    def joined(cls, parts: "list[Seeds]") -> "Seeds":
        return cls(*(np.concatenate(values) for values in zip(*(vars(part).values() for part in parts), strict=True)))


def from_depth(view: int, photo: Raster, depth: Raster, pose: Pose, count: int, rng: np.random.Generator) -> Seeds:
    """About `count` of a view's pixels, more of them where the photo has detail."""
    ranges, known = depth.nearest(grid := grid_of(photo.camera))
    spread = cv2.morphologyEx(cv2.cvtColor(photo.values, cv2.COLOR_RGB2GRAY), cv2.MORPH_GRADIENT, np.ones((3, 3)))
    coarseness = np.clip(np.sqrt(BUSY * PLAINEST / (cv2.blur(spread, (3, 3)) + 1.0)), 1, PLAINEST)
    odds = areas_of(photo.camera) * (known & photo.support) / coarseness**2
    kept = rng.random(odds.shape) * odds.sum() < odds * count
    points = pose.centre + pose.rays(grid[kept] * ranges[kept, None])
    return Seeds(points, photo.values[kept], np.full(len(points), view), coarseness[kept])


def exposures(track: Ints, view: Ints, colours: Floats, views: int) -> Floats:
    """Log gains (views, 3) about 0, under which each track has one colour. Observations (M,) are sorted by track."""
    sound = ((colours > BLACK) & (colours < WHITE)).all(1)
    track, view, logs = track[sound], view[sound], np.log(colours[sound])
    linked = np.flatnonzero(np.diff(track) == 0)
    steps, rows = logs[linked + 1] - logs[linked], np.arange(len(linked))
    between = csr_array(
        (np.repeat([1.0, -1], len(rows)), (np.tile(rows, 2), view[np.append(linked + 1, linked)])), (len(rows), views)
    )
    weights = np.ones(len(rows))
    for _ in range(4):  # highlights and edges are outliers
        weighted = between.T.multiply(weights)
        gains = splu(csc_array(weighted @ between + 0.01 * eye_array(views))).solve(weighted @ steps)
        weights = 1 / (1 + (length(between @ gains - steps) / 0.1) ** 2)
    centred: Floats = gains - gains.mean(0)
    return centred


def thinned(seeds: Seeds, centres: Floats, count: int, rng: np.random.Generator) -> Seeds:
    """One seed a voxel, that of the nearest view. Voxels double with the range, and are sized to leave `count`."""
    if len(seeds) <= count:
        return seeds
    places = seeds.points - centres.mean(0)
    octaves = np.rint(np.log2(seeds.coarseness * np.maximum(KDTree(centres).query(seeds.points)[0], 1e-30)))
    places, salt = places / 2 ** octaves[:, None], octaves.astype(np.int64) * 0x1F3D5B79A1C3E5
    fine, coarse = -14.0, 2.0  # log2 of a voxel's angle
    for _ in range(12):
        keys = np.sort(voxel_keys(places / 2 ** (middle := (fine + coarse) / 2)) ^ salt)
        fine, coarse = (middle, coarse) if np.count_nonzero(np.diff(keys)) >= count else (fine, middle)
    voxels, voxel = np.unique(voxel_keys(places / 2**fine) ^ salt, return_inverse=True)
    best = best_by(voxel, -length(seeds.points - centres[seeds.owner]), len(voxels))
    return seeds[np.sort(rng.permutation(best)[:count])]


def gaussians_on(seeds: Seeds, centres: Floats, log_gains: Floats) -> Gaussians:
    """Each is shaped like the points around it, and so lies flat on a surface."""
    around = seeds.points[nearest_in(KDTree(seeds.points), seeds.points, NEIGHBOURS)] - seeds.points[:, None]
    variances, axes = np.linalg.eigh(around.swapaxes(1, 2) @ around / around.shape[1])
    axes[..., 0] *= np.linalg.det(axes)[:, None]
    ranges = np.maximum(KDTree(centres).query(seeds.points)[0], 1e-30)[:, None]
    deviations = np.sqrt(np.maximum(variances, 0.01 * variances[:, 2:])).clip(1e-4 * ranges, WIDEST * ranges)
    logits, harmonics = (
        np.full(len(seeds), np.log(OPACITY / (1 - OPACITY))),
        (seeds.colours / 255 / np.exp(log_gains[seeds.owner]) - 0.5) / FLAT,
    )
    return Gaussians(seeds.points, np.log(deviations), quaternion_from_rotation(axes), logits, harmonics[:, None])
