"""A procedural plant and a walk through it. Metres; z is up and the floor is at 0."""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.types import Floats
from panorai_graph.synthetic.raycast import Shape, Solid

Vector = tuple[float, float, float] | Floats

UPRIGHT = np.eye(3)
ALONG_X = np.array([[0.0, 0, 1], [0, 1, 0], [-1, 0, 0]])
FACING_X = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])  # world_from_cam of a level camera that looks along x
STEEL, CONCRETE = (0.62, 0.64, 0.66), (0.66, 0.63, 0.58)
AISLE = 1.8  # half width of the clear strip along y = 0


@dataclass
class Plant:
    """Solids, and the concept of each asset that some of them make up. It spans x from 0 and y about 0."""

    length: float
    width: float
    solids: list[Solid] = field(default_factory=list)
    concepts: list[str] = field(default_factory=list)

    def box(self, asset: int) -> Floats:
        """Lowest and highest corner (2, 3) of an asset."""
        parts = [(s.centre, np.abs(s.world_from_solid) @ s.half) for s in self.solids if s.instance == asset]
        return np.array([np.min([c - h for c, h in parts], 0), np.max([c + h for c, h in parts], 0)])

    def add(self, concept: str | None, colour: Vector, *parts: tuple[Shape, Vector, Vector, Floats]) -> None:
        """Add an asset, or with no concept plain structure, from (shape, centre, half sizes, axes) parts."""
        instance = len(self.concepts) if concept else -1
        self.concepts += [concept] if concept else []
        for shape, centre, half, axes in parts:
            self.solids.append(Solid(shape, np.array(centre), np.array(half), axes, np.array(colour), 0.2, instance))

    def tank(self, x: float, y: float, radius: float, height: float) -> None:
        body = (Shape.CYLINDER, (x, y, height / 2), (radius, radius, height / 2), UPRIGHT)
        self.add(
            "tank", (0.75, 0.78, 0.8), body, (Shape.ELLIPSOID, (x, y, height), (radius, radius, radius / 3), UPRIGHT)
        )

    def drum(self, x: float, y: float) -> None:
        hoops = [(Shape.CYLINDER, (x, y, z), (0.3, 0.3, 0.015), UPRIGHT) for z in (0.3, 0.6)]
        self.add("drum", (0.2, 0.42, 0.8), (Shape.CYLINDER, (x, y, 0.45), (0.29, 0.29, 0.45), UPRIGHT), *hoops)

    def pipe(self, x: float, y: float, z: float, length: float, radius: float = 0.16) -> None:
        self.add("pipe", (0.85, 0.7, 0.2), (Shape.CYLINDER, (x, y, z), (radius, radius, length / 2), ALONG_X))

    def valve(self, x: float, y: float) -> None:
        self.add(None, STEEL, (Shape.CYLINDER, (x, y, 0.4), (0.07, 0.07, 0.4), UPRIGHT))
        flanges = [(Shape.CYLINDER, (x + side, y, 0.95), (0.2, 0.2, 0.03), ALONG_X) for side in (-0.26, 0.26)]
        body = (Shape.ELLIPSOID, (x, y, 0.95), (0.3, 0.2, 0.2), UPRIGHT)
        stem = (Shape.CYLINDER, (x, y, 1.2), (0.05, 0.05, 0.15), UPRIGHT)
        wheel = (Shape.CYLINDER, (x, y, 1.35), (0.22, 0.22, 0.025), UPRIGHT)
        self.add("valve", (0.8, 0.2, 0.16), body, stem, wheel, *flanges)

    def cabinet(self, x: float, y: float) -> None:
        plinth = (Shape.BOX, (x, y, 0.05), (0.55, 0.35, 0.05), UPRIGHT)
        self.add("cabinet", (0.35, 0.62, 0.48), (Shape.BOX, (x, y, 0.95), (0.5, 0.3, 0.95), UPRIGHT), plinth)


def empty_plant(length: float, width: float, *, height: float = 9.5, outdoors: bool = False, seed: int = 0) -> Plant:
    """A hall with columns along its walls, or a yard between buildings."""
    plant, rng = Plant(length, width), np.random.default_rng(seed)
    x, y, reach = length / 2, width / 2, 200 if outdoors else 1
    plant.add(None, (0.5, 0.5, 0.5), (Shape.BOX, (x, 0, -0.5), (x + reach, y + reach, 0.5), UPRIGHT))
    for side in (-1, 1):
        if outdoors:
            for along in np.arange(-10, length + 20, 14):
                half = rng.uniform((4, 3, 2), (6.5, 5, 8))
                place = (along, side * (y + 5 + rng.uniform(0, 6)), half[2])
                plant.add(None, rng.uniform(0.5, 0.75, 3), (Shape.BOX, place, half, UPRIGHT))
            continue
        plant.add(None, CONCRETE, (Shape.BOX, (x, side * (y + 0.5), 5), (x + 1, 0.5, 5), UPRIGHT))
        plant.add(None, CONCRETE, (Shape.BOX, (x + side * (x + 0.5), 0, 5), (0.5, y + 1, 5), UPRIGHT))
        for along in np.arange(3, length, 6):
            plant.add(None, STEEL, (Shape.BOX, (along, side * y, 5), (0.2, 0.2, 5), UPRIGHT))
    if not outdoors:
        plant.add(None, (0.9, 0.9, 0.88), (Shape.BOX, (x, 0, height + 0.5), (x + 1, y + 1, 0.5), UPRIGHT))
    return plant


def build_plant(seed: int = 0, *, length: float = 24.0, width: float = 13.0, outdoors: bool = False) -> Plant:
    """Tanks, drums, valves and cabinets in bays on both sides of an aisle, with pipes overhead."""
    plant, rng = empty_plant(length, width, outdoors=outdoors, seed=seed), np.random.default_rng(seed)
    for side in (-1, 1):
        bays = np.arange(2.5, length - 2, 3.8)
        for x, kind in zip(bays, rng.permutation(np.arange(len(bays)) % 5), strict=True):
            y = side * rng.uniform(AISLE + 1.2, min(width / 2 - 1.8, AISLE + 4))
            if kind in (0, 4):
                plant.tank(x, y, rng.uniform(0.7, 1.15), rng.uniform(1.8, 3.2))
            elif kind == 1:
                plant.drum(x - 0.7, y)
                plant.drum(x + 0.7, y + rng.uniform(-0.4, 0.4))
            elif kind == 2:
                plant.valve(x, side * (AISLE + rng.uniform(0.2, 0.8)))
            else:
                plant.cabinet(x, y)
        for x in np.arange(length / 2 % 12, length, 12):
            if 4 < x < length - 4:
                plant.pipe(x, side * rng.uniform(AISLE, AISLE + 2), rng.uniform(4.2, 4.8), rng.uniform(5, 8))
    return plant


def walk(plant: Plant, count: int, seed: int = 0, *, height: float = 1.6, turn_deg: float = 180.0) -> Pose:
    """Evenly spaced poses that weave along the aisle, each turned by up to `turn_deg` and slightly tilted."""
    rng = np.random.default_rng(seed)
    x = np.linspace(2, plant.length - 2, count)
    y = 0.5 * AISLE * np.sin(x / 2.5 + rng.uniform(0, 6))
    centres = np.stack([x, y, height + rng.normal(0, 0.02, count)], axis=1)
    angles = np.column_stack([rng.uniform(-turn_deg, turn_deg, count), rng.normal(0, 1.5, (count, 2))])
    return Pose(centres, Rotation.from_euler("ZYX", angles, degrees=True).as_matrix() @ FACING_X)


def demo_walk() -> tuple[Plant, Pose]:
    hall = build_plant(length=20)
    return hall, walk(hall, 10)


def vehicle(pose: Pose) -> list[Solid]:
    """A car roof, a roof box and a driver's helmet, fixed to a camera about 2 m above the ground."""
    parts = [
        (Shape.BOX, (0, 1.1, 0.2), (0.8, 0.4, 1.3), (0.8, 0.8, 0.85), 0.02),
        (Shape.BOX, (0.3, 0.6, -0.7), (0.25, 0.15, 0.3), (0.3, 0.3, 0.32), 0.3),
        (Shape.ELLIPSOID, (-0.3, 0.55, 0.8), (0.15, 0.17, 0.17), (0.9, 0.5, 0.1), 0.3),
    ]
    return [
        Solid(shape, pose.centre + pose.rays(np.array(at)), np.array(half), pose.world_from_cam, np.array(colour), wear)
        for shape, at, half, colour, wear in parts
    ]
