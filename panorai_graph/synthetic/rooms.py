"""Plant rooms of many sizes, for measuring depth and for training on it."""

from dataclasses import replace

import numpy as np

from panorai_graph.geometry.poses import Pose
from panorai_graph.synthetic.plant import UPRIGHT, Plant, empty_plant, walk
from panorai_graph.synthetic.raycast import Shape

CLEAR = 1.3  # half width of the strip along y = 0 that holds no equipment


def build_room(seed: int, *, plain_walls: bool = False) -> Plant:
    """Equipment and crates along the walls, and pipes overhead. With `plain_walls`, the ceiling is bare paint too."""
    rng = np.random.default_rng([seed, 1])
    length, width, height = rng.uniform((8, 4.5, 2.6), (16, 11, 6))
    room = empty_plant(length, width, height=height)
    room.solids = [
        replace(solid, colour=solid.colour * rng.uniform(0.8, 1.1, 3), contrast=0 if plain_walls and number else 0.2)
        for number, solid in enumerate(room.solids)  # the floor comes first
    ]
    for side in (-1, 1):
        for x in np.arange(1.2, length - 1, 1.9):
            y = side * rng.uniform(CLEAR + 0.6, width / 2 - 0.3)
            match rng.integers(7):
                case 0:
                    room.tank(x, y, rng.uniform(0.4, 0.6), rng.uniform(0.4, 0.75) * height)
                case 1:
                    room.drum(x, y)
                case 2:
                    room.valve(x, y)
                case 3:
                    room.cabinet(x, y)
                case 4:
                    half = rng.uniform(0.25, 0.6, 3)
                    room.add(None, rng.uniform(0.3, 0.8, 3), (Shape.BOX, (x, y, half[2]), half, UPRIGHT))
        if rng.random() < 0.6:
            room.pipe(length / 2, side * rng.uniform(CLEAR, width / 2 - 0.3), height - 0.35, length, 0.12)
    return room


def room_walk(room: Plant, seed: int, spacing: float = 2.0) -> Pose:
    """Poses about `spacing` metres apart."""
    return walk(room, max(round((room.length - 4) / spacing), 2) + 1, seed)
