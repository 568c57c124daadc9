"""Crops of objects: from the photo or, for a view without one, from its class scores."""

import hashlib
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from panorai_graph.errors import InputError
from panorai_graph.formats.concepts import concept_maps
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.types import Array
from panorai_graph.geometry.windows import Window
from panorai_graph.lexicon import concepts_of
from panorai_graph.queries.outputs import fresh_folder
from panorai_graph.queries.pages.inventory import Inventory
from panorai_graph.shots import Shot
from panorai_graph.store.schema import WINDOW
from panorai_graph.store.snapshot import Row, Snapshot

MARGIN, NARROWEST_DEG = 1.35, 10.0
EXPORTED, EXPORTED_SIDE = 4, 512  # views of an object, and pixels
OUTLINES = {"confirms": "#3ddc84", "contradicts": "#ff5a4f"}
BLANK = (32, 38, 46)
HEAT = np.array([(44, 56, 74), (38, 110, 140), (250, 204, 80)])  # at scores 0, ½ and 1


@dataclass(frozen=True)
class Cut:
    """A window to crop. `concept` picks the scores that stand in for a photo, and `verdict` the outline's colour."""

    window: Window
    concept: str
    verdict: str | None = None

    @classmethod
    def of(cls, row: Row, *, outlined: bool) -> "Cut":
        return cls(Window(*(row[key] for key in WINDOW)), row["concept"], row["verdict"] if outlined else None)

    @property
    def frame(self) -> Window:
        square = self.window.framed(MARGIN)
        return Window(square.lon_deg, square.lat_deg, *[max(square.hfov_deg, NARROWEST_DEG)] * 2)


def photo_crops(shot: Shot, cuts: tuple[Cut, ...], side: int) -> list[bytes]:
    """JPEGs, from one decoding of the photo."""
    pictures, support = shot.crops([cut.frame for cut in cuts], side)
    pictures[~support] = BLANK
    return [_finished(picture, cut) for picture, cut in zip(pictures, cuts, strict=True)]


def score_crops(snapshot: Snapshot, shot: Shot, cuts: tuple[Cut, ...], side: int) -> list[bytes]:
    maps = {concept: scores_of(snapshot, shot, concept) for concept in {cut.concept for cut in cuts}}
    return [_finished(heat(maps[cut.concept], cut.frame.grid(side, side).astype(np.float32)), cut) for cut in cuts]


def scores_of(snapshot: Snapshot, shot: Shot, concept: str | None) -> Raster | None:
    """The view's scores for a concept, or the highest of any."""
    concepts = [known for known in concepts_of(snapshot) if concept in (None, known.id)]
    sql = "FROM stored.cams WHERE view = ? ORDER BY stage_run NULLS FIRST LIMIT 1"  # `cams` would rank them all
    for cam in snapshot.query(sql, shot.name).to_pylist() if concepts else []:
        arrays = snapshot.blobs.bundle(cam["arrays"])
        scores = np.nan_to_num(concept_maps(arrays, cam["channels"], concepts)).max(0)
        return Raster(shot.grid(cam), scores.astype(np.float32), arrays["support"])
    return None


def heat(scores: Raster | None, bearings: Array) -> Array:
    """RGB on a grid of bearings (H, W, 3)."""
    picture = np.full(bearings.shape, BLANK, np.uint8)
    if scores is not None:
        values, support = scores.warp(bearings)
        ramp = np.stack([np.interp(np.arange(256), [0, 127.5, 255], shades) for shades in HEAT.T], -1).astype(np.uint8)
        np.copyto(picture, ramp.take((255 * values.clip(0, 1)).astype(np.uint8), axis=0), where=support[..., None])
    return picture


def jpeg(image: Image.Image) -> bytes:
    image.save(buffer := io.BytesIO(), "JPEG", quality=82)
    return buffer.getvalue()


def crops_of(inventory: Inventory, rows: Iterable[Row], side: int, *, outlined: bool) -> Iterator[tuple[Row, bytes]]:
    """A JPEG for each row of `Inventory.evidence`, view by view."""
    by_view = defaultdict(list)
    for row in rows:
        by_view[row["view"]].append(row)
    for view, own in by_view.items():
        shot, cuts = inventory.shots[view], tuple(Cut.of(row, outlined=outlined) for row in own)
        crops = photo_crops(shot, cuts, side) if shot.photo else score_crops(inventory.snapshot, shot, cuts, side)
        yield from zip(own, crops, strict=True)


def export_crops(snapshot: Snapshot, out: Path) -> int:
    """A folder for each object that is not rejected, with its best confirming crops. `index.json` names them all."""
    inventory, index = Inventory(snapshot), []
    evidence = inventory.evidence([row["id"] for row in inventory.kept], most=EXPORTED, verdict="confirms")
    rows = [row for own in evidence.values() for row in own if inventory.shots[row["view"]].photo]
    if not rows:
        raise InputError(f"No photo of {snapshot.root} shows an object, so there is nothing to crop. See `objects`.")
    with fresh_folder(out, snapshot.root):
        for row, crop in crops_of(inventory, rows, EXPORTED_SIDE, outlined=False):
            file = Path(_file_name(row["object"]), f"{row['place']}.jpg")
            (out / file.parent).mkdir(exist_ok=True)
            (out / file).write_bytes(crop)
            said = {key: row[key] for key in ("object", "concept", "view", "score")}
            window = vars(Cut.of(row, outlined=False).frame)
            index.append({"file": file.as_posix(), **said, "tag": inventory.objects[row["object"]]["tag"], **window})
        (out / "index.json").write_text(json.dumps(sorted(index, key=lambda row: row["file"]), indent=1), "utf-8")
    return len(index)


def _file_name(name: str) -> str:
    """Safe on any file system, and distinct where that ignores case."""
    safe = re.sub(r"[^a-z0-9_-]+", "_", name.lower())[:60]
    return name if safe == name else f"{safe}.{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _finished(pixels: Array, cut: Cut) -> bytes:
    image = Image.fromarray(pixels)
    if cut.verdict in OUTLINES:
        across, down, whole = np.tan(np.radians([cut.window.hfov_deg, cut.window.vfov_deg, cut.frame.hfov_deg]) / 2)
        box = image.width / 2 * (1 + np.array([-across, -down, across, down]) / whole).clip(0, 2)
        ImageDraw.Draw(image).rectangle(box.tolist(), outline=OUTLINES[cut.verdict], width=2)
    return jpeg(image)
