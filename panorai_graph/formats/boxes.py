"""An outside detector's boxes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from panorai_graph.formats.limits import HUGE
from panorai_graph.formats.tables import Sheet, read_sheet
from panorai_graph.geometry.cameras import Camera
from panorai_graph.geometry.groups import split_by
from panorai_graph.geometry.types import Bools, Floats, Ints
from panorai_graph.geometry.windows import windows_around

EDGES = ["left", "top", "right", "bottom"]
WIDEST = np.radians(70)
OVERHANG = 0.02  # of the picture; detectors draw a little past its edge


@dataclass(frozen=True)
class Boxes:
    sheet: Sheet
    rows: dict[str, Ints]  # by the user's name for each view
    labels: list[str]
    pixels: Floats  # (N, 4)
    scores: Floats
    encoder: str | None
    embeddings: list[list[float] | None]

    def windows(self, rows: Ints, camera: Camera) -> tuple[Ints, Floats]:
        """Windows (N, 4) on a view's boxes, and the row of each. On a full panorama, a box may run over the seam."""
        bad = np.zeros(len(self.pixels), bool)
        boxes, bad[rows] = as_boxes(self.pixels[rows], camera)
        self.sheet.refuse(
            bad, f"left, top, right, bottom is no box in the view's {camera.width}×{camera.height} pixels."
        )
        # A wide box on a panorama curves too much for one window, so it becomes a row of half-overlapping ones.
        widths = boxes[:, 2] - boxes[:, 0]
        parts = np.where(
            widths * camera.pixel_angle > WIDEST, np.ceil(2 * widths * camera.pixel_angle / WIDEST), 1
        ).astype(int)
        part, step = (
            np.arange(parts.sum()) - np.repeat(parts.cumsum() - parts, parts),
            np.repeat(widths / (parts + 1), parts),
        )
        boxes = boxes.repeat(parts, axis=0)
        boxes[:, 0] += part * step
        boxes[:, 2] = boxes[:, 0] + 2 * step
        bearings = side_bearings(boxes, camera)
        return rows.repeat(parts), windows_around(
            np.arange(len(boxes)).repeat(4), bearings.reshape(-1, 3), len(boxes), 0
        )


def side_bearings(boxes: Floats, camera: Camera) -> Floats:
    """Through the middle of each side (N, 4, 3): on a panorama the corners bulge far past the object."""
    sides = np.array([[0, 0.5], [1, 0.5], [0.5, 0], [0.5, 1]])
    return camera.bearings(boxes[:, None, :2] + sides * (boxes[:, None, 2:] - boxes[:, None, :2]))


def as_boxes(pixels: Floats, camera: Camera, *, empty: bool = False) -> tuple[Floats, Bools]:
    """Boxes (N, 4) whose right edge may pass the seam, and whether each is impossible. `empty` ones are points."""
    boxes, size = pixels.copy(), np.array([camera.width, camera.height] * 2)
    boxes[:, 2] += camera.width * (camera.wraps & (boxes[:, 2] < boxes[:, 0]))
    limit, sides = size * (1 + OVERHANG) * (1, 1, 1 + camera.wraps, 1), boxes[:, 2:] - boxes[:, :2]
    return boxes, (boxes < -OVERHANG * size).any(1) | (boxes > limit).any(1) | ((sides <= 0).any(1) & (not empty))


def read_boxes(path: Path) -> Boxes:
    sheet = read_sheet(path, ["view", "label", *EDGES], optional=["score", "encoder", "embedding"])
    (views, view), (labels, label), pixels = sheet.labels("view"), sheet.labels("label"), sheet.numbers(*EDGES)
    sheet.refuse(np.full(len(pixels), pixels.max() <= 1), "these are fractions of the picture. Give pixels.")
    scores = sheet.numbers("score")[:, 0] if "score" in sheet.cells.column_names else np.ones(len(pixels))
    sheet.refuse((scores < 0) | (scores > 1), "a score must be in [0, 1].")
    rows = dict(zip(views, split_by(view, len(views)), strict=True))
    return Boxes(sheet, rows, [labels[k] for k in label], pixels, scores, *_embeddings(sheet))


def _embeddings(sheet: Sheet) -> tuple[str | None, list[list[float] | None]]:
    """Cosines mean something only between vectors of one frozen encoder and one preprocessing."""
    count = len(sheet.lines)
    if "embedding" not in sheet.cells.column_names:
        return None, [None] * count
    sheet.refuse(np.full(count, "encoder" not in sheet.cells.column_names), "embeddings need a column `encoder`.")
    encoders, encoder = sheet.labels("encoder")
    sheet.refuse(
        encoder > 0, f"other rows use {encoders[0]!r}. Embeddings of two encoders cannot be compared.", "encoder"
    )
    vectors: list[list[float] | None] = []
    for row, cell in enumerate(sheet.cells["embedding"].to_pylist()):
        try:
            vector = np.array(cell.split(), float)
        except ValueError:
            vector = np.empty(0)
        size = len(vectors[0] or []) if vectors else len(vector)
        if len(vector) != size or not 1 / HUGE < np.abs(vector).max(initial=0) < HUGE:
            sheet.refuse(np.arange(count) == row, "an embedding is numbers with spaces between, as many in every row.")
        vectors.append(vector.tolist())
    return encoders[0], vectors
