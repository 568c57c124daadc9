"""Rendered 30 m halls with simulated CAMs and tracks, in the conditions that the object method must survive."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from panorai_graph.geometry.poses import Pose
from panorai_graph.synthetic import survey
from panorai_graph.synthetic.plant import ALONG_X, STEEL, UPRIGHT, empty_plant, walk
from panorai_graph.synthetic.raycast import Shape
from panorai_graph.synthetic.render import simulate_tracks


@dataclass(frozen=True)
class Condition:
    blur_deg: float = 1.0
    false_peaks: int = 0
    wrong: float = 0.0
    awkward: bool = False


CONDITIONS = {
    "clean": Condition(),
    "blurred": Condition(blur_deg=4),
    "false peaks": Condition(false_peaks=4, wrong=0.05),
    "awkward sizes": Condition(awkward=True),
}


def hall(seed, length=30.0, awkward=False):
    """About 20 tanks and pipes every 30 m; with `awkward`, an 8 m tank, a 24 m pipe and six drums 0.4 m apart."""
    rng, plant = np.random.default_rng(seed), empty_plant(length, 24 if awkward else 20)
    places = [(x, side * y) for x in np.arange(3, length - 2, 4.0) for y in (3.6, 7.2) for side in (-1, 1)]
    if awkward:
        places = [(x, y) for x, y in places if not (y > 0 and 4 < x < 16) and not (y < 0 and 15 < x < 24)]
        plant.tank(10, 7, 4, 5)
        plant.pipe(15, -1.5, 5, 24, 0.25)
        for k in range(6):
            plant.drum(17 + 0.98 * k, -rng.uniform(3, 3.2))
        plant.concepts[-6:] = ["tank"] * 6
    for place in rng.permutation(len(places))[: round(length * (0.3 if awkward else 0.47))]:
        plant.tank(*(places[place] + rng.uniform(-0.5, 0.5, 2)), rng.uniform(0.4, 1.1), rng.uniform(1.2, 3))
    for k, x in enumerate(np.arange(4, length - 3, 9 if awkward else 4.4)):
        y = rng.uniform(2, 2.5) if awkward else rng.uniform(2, 6) * (-1) ** k
        plant.pipe(x, y, rng.uniform(3.6, 4.6), rng.uniform(3, 6), rng.uniform(0.15, 0.3))
    return plant


def open_floor(seed, awkward=False):
    """As many objects scattered with no aisle, thin pipes in every direction, and the drums in a row or in two."""
    rng, plant, taken = np.random.default_rng(seed), empty_plant(30, 24), []

    def spot(radius):
        while True:
            place = rng.uniform((2 + radius, radius - 11), (28 - radius, 11 - radius))
            if all(np.linalg.norm(place - other) > radius + room + 1 for other, room in taken):
                taken.append((place, radius))
                return place

    if awkward:
        plant.tank(*spot(4), 4, 6)
        plant.pipe(15, rng.uniform(-9, 9), 7.5, 24, 0.2)
        middle = spot(2.2)
        for k in range(6):
            plant.drum(*(middle + ((k % 3 - 1, k // 3 - 0.5) if seed % 2 else 0.7 * (k - 2.5))))
        plant.concepts[-6:] = ["tank"] * 6
    for radius in rng.uniform(0.4, 1.2, 6 if awkward else 12):
        plant.tank(*spot(radius), radius, rng.uniform(1.5, 4))
    for k, radius in enumerate(rng.uniform(0.12, 0.25, 5 if awkward else 8)):
        lying = Rotation.from_euler("z", rng.uniform(0, np.pi)).as_matrix() @ ALONG_X
        place, axes = ((*spot(2), rng.uniform(0.5, 3.5)), lying) if k % 3 else ((*spot(0.3), 2), UPRIGHT)
        plant.add("pipe", STEEL, (Shape.CYLINDER, place, (radius, radius, 2), axes))
    return plant


def stations(plant, count, seed):
    """Poses spread over the whole floor, each the farthest free place from those before it."""
    places = np.random.default_rng(seed).uniform((3, -9, 1.6), (27, 9, 1.6), (2000, 3))
    for low, high in map(plant.box, range(len(plant.concepts))):
        places = places[((places < low - 0.5) | (places > high + 0.5)).any(1)]
    chosen = [places[0]]
    while len(chosen) < count:
        chosen.append(places[np.linalg.norm(places[:, None] - chosen, axis=2).min(1).argmax()])
    return Pose(np.array(chosen), walk(plant, count, seed).world_from_cam)


def aisles(seed):
    """A 48 by 40 m floor with rows of tanks between four aisles, and pipes up to 44 m long above them."""
    rng, plant = np.random.default_rng(seed), empty_plant(48, 40)
    for x in np.arange(4, 46, 5.0):
        for y in (-9, 0, 9):
            if rng.random() < 0.8:
                plant.tank(
                    *(rng.uniform(-0.5, 0.5, 2) + np.array([x, y])), rng.uniform(0.5, 1.6), rng.uniform(1.5, 3.5)
                )
    for y, length in zip((-16, -6, 6, 16), rng.permutation([44, 30, 20, 10]), strict=True):
        plant.pipe(24 + rng.uniform(-1, 1) * (22 - length / 2), y, rng.uniform(4.5, 5.5), length, 0.25)
    return plant


def up_and_down(plant, count, seed):
    """Along those four aisles."""
    poses, x = walk(plant, count, seed), np.linspace(2, plant.length - 2, count // 4)
    y = np.repeat([-13.5, -4.5, 4.5, 13.5], len(x)) + np.random.default_rng(seed).normal(0, 0.2, count)
    return Pose(np.column_stack([np.r_[x, x[::-1], x, x[::-1]], y, poses.centre[:, 2]]), poses.world_from_cam)


def write_hall(folder, plant, condition, seed, views, tracks, place=walk):
    """The options of `Site.ingest`, and the true poses."""
    folder.mkdir(parents=True, exist_ok=True)
    poses = place(plant, views, seed)
    observed = simulate_tracks(plant, poses, tracks, np.random.default_rng(seed), wrong=condition.wrong)
    cams = survey.write_cams(
        folder / "cams", plant, poses, seed, blur_deg=condition.blur_deg, false_peaks=condition.false_peaks
    )
    files = {
        "poses": survey.write_poses(folder / "poses.csv", poses),
        "tracks": survey.write_tracks(folder / "tracks.csv", *observed),
    }
    return files | {"cams": cams, "depth": survey.write_depth(folder / "depth", plant, poses), "units": "m"}, poses
