"""The plant as a camera sees it, and evidence simulated from that truth."""

from dataclasses import dataclass

import cv2
import numpy as np

from panorai_graph.geometry.cameras import Camera, Panorama
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.rasters import grid_of
from panorai_graph.geometry.sphere import unit
from panorai_graph.geometry.types import Array, Floats, Ints
from panorai_graph.synthetic.plant import Plant, vehicle
from panorai_graph.synthetic.raycast import cast


@dataclass(frozen=True)
class Rendering:
    colour: Array  # (H, W, 3) uint8 RGB
    range: Floats  # (H, W) metres; inf for sky and outside the lens
    instance: Ints  # (H, W) index into Plant.concepts; -1 for none


def render(plant: Plant, pose: Pose, camera: Camera, *, on_vehicle: bool = False) -> Rendering:
    solids = plant.solids + (vehicle(pose) if on_vehicle else [])
    ranges, instance, colour = cast(solids, pose.centre, grid_of(camera) @ pose.world_from_cam.T, camera.pixel_angle)
    dark = ~camera.support()
    ranges[dark], instance[dark], colour[dark] = np.inf, -1, 0
    return Rendering(colour, ranges, instance)


def simulate_cams(
    plant: Plant, pose: Pose, rng: np.random.Generator, *, width: int = 512, blur_deg: float = 1.0, false_peaks: int = 0
) -> tuple[Floats, list[str]]:
    """Panorama scores (C, H, W) and their channels: each asset's outline at a random strength, blurred, over noise."""
    grid = grid_of(Panorama(width, width // 2))
    instance = cast(plant.solids, pose.centre, grid @ pose.world_from_cam.T)[1]
    channels = sorted(set(plant.concepts))
    strength = np.zeros((len(channels), len(plant.concepts) + 1), np.float32)
    for asset, concept in enumerate(plant.concepts):
        strength[channels.index(concept), asset] = rng.uniform(0.7, 0.95)
    scores = strength[:, instance]
    for _ in range(false_peaks):
        peak = grid @ unit(rng.normal(size=3)) > np.cos(np.radians(rng.uniform(4, 10)))
        scores[rng.integers(len(channels)), peak] = rng.uniform(0.6, 0.95)
    pad = width // 8
    for channel in scores:
        wrapped = np.pad(channel, ((0, 0), (pad, pad)), mode="wrap")
        channel[:] = cv2.GaussianBlur(wrapped, (0, 0), blur_deg * width / 360)[:, pad:-pad]
    return np.clip(scores + rng.uniform(0, 0.05, scores.shape), 0, 1).astype(np.float32), channels


def simulate_tracks(
    plant: Plant, poses: Pose, count: int, rng: np.random.Generator, *, noise_deg: float = 0.05, wrong: float = 0.0
) -> tuple[Ints, Ints, Floats]:
    """Track, view and bearing of each observation of about `count` surface points, half of them on assets.

    A point is observed by most of the nearest ten views that see it. A share `wrong` of tracks gets one stray bearing.
    """
    found, on_asset = [], []
    for view in range(len(poses)):
        rays = unit(rng.normal(size=(20 * count // len(poses), 3)))
        ranges, instance, _ = cast(plant.solids, poses.centre[view], rays)
        found.append((poses.centre[view] + ranges[:, None] * rays)[np.isfinite(ranges)])
        on_asset.append(instance[np.isfinite(ranges)] >= 0)
    assets = np.concatenate(on_asset)
    chosen = [rng.permutation(np.flatnonzero(group))[: count // 2] for group in (assets, ~assets)]
    points = np.concatenate(found)[np.concatenate(chosen)]
    distance = np.full((len(points), len(poses)), np.inf)
    for view in range(len(poses)):
        bearings, ranges = poses[view].bearings_to(points)
        seen = cast(plant.solids, poses.centre[view], poses[view].rays(bearings))[0] > ranges - 1e-3
        distance[seen, view] = ranges[seen]
    nearest = distance <= np.sort(distance, axis=1)[:, min(9, len(poses) - 1), None]
    track, views = np.nonzero(nearest & np.isfinite(distance) & (rng.random(distance.shape) < 0.7))
    bearings = poses[views].bearings_to(points[track])[0] + rng.normal(0, np.radians(noise_deg), (len(track), 3))
    stray = rng.random(len(track)) < wrong / np.bincount(track)[track]
    bearings[stray] = rng.normal(size=(stray.sum(), 3))
    return track, views, unit(bearings)


def example_box(plant: Plant, poses: Pose, camera: Panorama, asset: int) -> tuple[int, list[float]]:
    """The view that shows an asset largest, and the box that a person would draw on it there, in its pixels."""
    small = camera.resized(512, 256)
    outlines = [
        cast(plant.solids, poses.centre[view], poses[view].rays(grid_of(small)))[1] == asset
        for view in range(len(poses))
    ]
    view = int(np.argmax([outline.sum() for outline in outlines]))
    rows, columns = np.flatnonzero(outlines[view].any(1)), np.flatnonzero(outlines[view].any(0))
    last = np.diff(columns, append=columns[0] + small.width).argmax()  # the widest gap is the outside, seam or not
    box = np.array([columns[(last + 1) % len(columns)], rows[0], columns[last] + 1, rows[-1] + 1])
    return view, (box * camera.width / small.width).tolist()
