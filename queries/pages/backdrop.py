"""A deck's point cloud from above, as the ground of its sheet."""

import io
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from panorai_graph.geometry.poses import Similarity, rotation_from_quaternion
from panorai_graph.geometry.types import Array, Floats
from panorai_graph.queries.pages.inventory import Inventory
from panorai_graph.queries.pages.sheets import Sheet, tracks_of
from panorai_graph.store.blobs import Blobs, opened_bundle

MOST_POINTS = 1_500_000  # of one frame
FLOOR, CUT = 0.15, 1.25  # of the cameras' height: the floor is below the one, and a ceiling above the other
PAPER, FLOORING, INK = np.array([(255, 255, 255), (232, 237, 242), (58, 74, 94)])


def cloud_of(inventory: Inventory, sheet: Sheet) -> tuple[Array, float]:
    """Points (N, 3) below the ceiling, and their spacing. x and y are the sheet's; z goes from floor 0 to eye 1."""
    snapshot, parts = inventory.snapshot, []
    for name in sheet.frames:
        frame = inventory.frames[name]
        turn = rotation_from_quaternion(np.array([frame[key] for key in ("qw", "qx", "qy", "qz")], float))
        site_from_frame = Similarity(frame["scale"], turn, np.array([frame[axis] for axis in "xyz"], float))
        blobs = snapshot.column("SELECT arrays FROM stored.surfaces WHERE frame = ? AND samples > 0", name)
        parts += [site_from_frame.points(_samples(snapshot.blobs, blob, len(blobs))) for blob in blobs]
        parts += [] if blobs else [tracks_of(inventory, [name], MOST_POINTS)]
    points, eye = np.vstack(parts), sheet.heights[1]
    points = points[sheet.on_deck(points)]
    heights = points @ sheet.level[2]
    if (heights < eye).sum() < 10:
        return np.empty((0, 3), np.float32), 1.0
    floor = np.percentile(heights[heights < eye], 10)
    heights = (heights - floor) / (eye - floor)
    points = np.column_stack([sheet.flat(points), heights])[heights < CUT].astype(np.float32)
    # Samples come view by view, so the first few thousand are as dense as all.
    ground = points[points[:, 2] < FLOOR][:5000, :2]
    return points, float(np.percentile(KDTree(ground).query(ground, 2)[0][:, 1], 80)) if len(ground) > 1 else 1.0


def draw_cloud(cloud: tuple[Array, float], box: tuple[float, float, float, float], width: int, height: int) -> bytes:
    """A PNG of a box (left, top, width, height) of the sheet. Floor is pale, and what stands on it darker if taller."""
    (points, spacing), zoom = cloud, width / box[2]
    x, y = (points[:, 0] - box[0]) * zoom, (points[:, 1] - box[1]) * (height / box[3])
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    cells, z = y[inside].astype(np.intp) * width + x[inside].astype(np.intp), points[inside, 2]

    def spread(weights: Array, sigma: float) -> Array:
        """Near 1 at a lone point."""
        sigma = float(np.clip(sigma, 0.6, 24))
        counts = np.bincount(cells, weights, width * height).reshape(height, width).astype(np.float32)
        return np.asarray(cv2.GaussianBlur(counts, (0, 0), sigma) * np.float32(2 * np.pi * sigma**2))

    flooring = (3 * spread(z < FLOOR, 1.1 * spacing * zoom) - 1).clip(0, 1)
    ink = 1 - np.exp(-spread((z >= FLOOR) * (0.12 + 0.25 * z), 0.2 * spacing * zoom))
    # 8 levels of floor by 32 of ink make a palette, which is a third the size of RGB.
    ground = PAPER + np.linspace(0, 1, 8)[:, None, None] * (FLOORING - PAPER)
    palette = ground + np.linspace(0, 1, 32)[None, :, None] * (INK - ground)
    image = Image.fromarray((32 * np.rint(7 * flooring) + np.rint(31 * ink)).astype(np.uint8))
    image.putpalette(palette.astype(np.uint8).tobytes())
    image.save(buffer := io.BytesIO(), "PNG", compress_level=3)
    return buffer.getvalue()


@lru_cache(maxsize=1024)
def _samples(blobs: Blobs, blob: str, parts: int) -> Floats:
    """A block's share of the points."""
    with opened_bundle(blobs.path(blob)) as arrays:
        points = arrays["points"][arrays.get("core", slice(None))]  # stored sites may have none
    return points[:: 1 + len(points) * parts // MOST_POINTS].astype(float)
