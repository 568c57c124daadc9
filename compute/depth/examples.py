"""Panoramas with known range, to train on."""

from functools import lru_cache, partial

import cv2
import numpy as np

from panorai_graph.compute.depth.learning import Examples, Pair
from panorai_graph.geometry.cameras import Panorama
from panorai_graph.synthetic.render import render
from panorai_graph.synthetic.rooms import build_room, room_walk

KEPT_BYTES = 1 << 30  # of decoded examples; larger sets are read again as they are drawn


def remembered(examples: Examples, width: int) -> Examples:
    load = lru_cache(KEPT_BYTES // (4 * width * width))(lambda number: examples[number]())
    return [partial(load, number) for number in range(len(examples))]


def rendered(seeds: range, width: int) -> Examples:
    """One panorama in each of these rooms."""
    return [partial(_render, seed, width) for seed in seeds]


def _render(seed: int, width: int) -> Pair:
    room = build_room(seed, plain_walls=seed % 3 == 0)
    poses = room_walk(room, seed, spacing=0.5)
    seen = render(room, poses[seed // 3 % len(poses)], Panorama(3 * width, 3 * width // 2))  # for smooth edges
    picture = cv2.resize(seen.colour, (width, width // 2), interpolation=cv2.INTER_AREA)
    return picture, np.ones(picture.shape[:2], bool), seen.range[1::3, 1::3].astype(np.float32)
