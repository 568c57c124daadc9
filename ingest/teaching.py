"""What a person shows to be of a concept, or not: marks in a view, example crops, or another site's lessons."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from panorai_graph.errors import InputError, some, suggest
from panorai_graph.formats import photos
from panorai_graph.formats.boxes import EDGES, as_boxes
from panorai_graph.formats.folders import files_in
from panorai_graph.formats.hashes import content_hash
from panorai_graph.formats.lessons import read_lessons
from panorai_graph.geometry.sphere import unit
from panorai_graph.shots import Shot, shots_of
from panorai_graph.store.blobs import Blob
from panorai_graph.store.commit import Staging
from panorai_graph.store.snapshot import Row
from panorai_graph.store.store import Store

log = logging.getLogger(__name__)

MOST_CROPS = 200


def teach(
    store: Store, concept: str, view: str | None, marks: Sequence[Sequence[float]], crops: Path | None, positive: bool
) -> None:
    """`marks` are boxes (left, top, right, bottom) and points (x, y) in the pixels of the view's photo."""
    if not concept.strip() or concept != concept.strip():
        raise InputError(f"{concept!r} is no name for a concept. Give one without spaces around it.")
    if bool(marks) != (view is not None) or not (marks or crops):
        raise InputError("Give --view with --box or --point, or a folder of --crops.")
    with store.staging() as staging:
        rows = _pictures(crops, staging) if crops else []
        with store.commit("teach", staging) as commit:
            shots = {name: shot for name, shot in shots_of(commit.before).items() if shot.photo}
            if not shots:
                raise InputError("Teaching needs photos, and the site has none. Ingest them first.")
            if view is not None and view not in shots:
                raise InputError(f"{view!r} is not a view with a photo. {suggest(view, shots)}")
            rows += [_mark(shots[view], mark) for mark in marks] if view else []
            shown = commit.before.mapping("SELECT id, positive FROM stored.examples WHERE concept = ?", concept)
            rows = [_with_id(row | {"concept": concept}) | {"positive": positive} for row in rows]
            if not any((shown | {row["id"]: positive for row in rows}).values()):
                raise InputError(f"{concept} would have no positive example. Teach what it is before what it is not.")
            sql = "SELECT id FROM objects WHERE concept = ? AND state = 'confirmed' ORDER BY id"
            if not shown and (known := commit.before.column(sql, concept)):
                log.warning(
                    "From now on only examples say what a %s is. Those of %s that are unlike them will be retired: "
                    "teach them too, or go back with --forget.",
                    concept,
                    some(known),
                )
            commit.put("examples", list({row["id"]: row for row in rows}.values()))
            commit.message = f"{len(rows)} {'positive' if positive else 'negative'} examples of {concept}"


def forget(store: Store, concept: str) -> None:
    with store.commit("teach") as commit:
        examples = commit.before.mapping("SELECT id, concept FROM stored.examples")
        if concept not in examples.values():
            raise InputError(f"{concept!r} was not taught. {suggest(concept, set(examples.values()))}")
        commit.delete("examples", [name for name, owner in examples.items() if owner == concept])
        commit.message = f"forgot {concept}"


def lesson_rows(path: Path, staging: Staging) -> list[Row]:
    """Rows of `examples` for the concepts that another site exported."""
    rows = []
    for lesson in read_lessons(path):
        blob = staging.add(Blob.of_arrays({"positives": lesson.positives, "negatives": lesson.negatives}))
        rows.append(_with_id({"concept": lesson.concept, "lesson": blob, "encoder": lesson.encoder}))
    return [row | {"file": path.name, "positive": True} for row in rows]


def _mark(shot: Shot, mark: Sequence[float]) -> Row:
    camera, numbers = shot.camera, np.array(mark, float)
    if numbers.shape not in ((2,), (4,)) or not np.isfinite(numbers).all():
        raise InputError(f"{mark} is neither a point x,y nor a box left,top,right,bottom.")
    (box,), (bad,) = as_boxes(np.resize(numbers, (1, 4)), camera, empty=len(numbers) == 2)
    if bad or numbers.max() <= 1:
        kind = "point x,y" if len(numbers) == 2 else "box left,top,right,bottom"
        raise InputError(
            f"{numbers.tolist()} is no {kind} in the {camera.width}×{camera.height} pixels of {shot.name}."
        )
    centre = unit(camera.bearings((box[:2] + box[2:]) / 2))[None]
    if not (shot.masks.allow(centre) & camera.pixels(centre)[1]).all():
        raise InputError(f"{numbers.tolist()} is masked in {shot.name}, or outside its lens. Mark it in another view.")
    return {"view": shot.name, **dict(zip(EDGES, box.tolist(), strict=True))}


def _pictures(folder: Path, staging: Staging) -> list[Row]:
    paths = files_in(folder, photos.SUFFIXES)
    if len(paths) > MOST_CROPS:
        raise InputError(f"{folder} holds {len(paths)} pictures, and at most {MOST_CROPS} are taken at a time.")
    for path in paths.values():
        with photos.opened(path) as image:
            photos.decode(image, 16, 16, "RGB")
    return [{"picture": staging.add(Blob.of(path.read_bytes(), "")), "file": name} for name, path in paths.items()]


def _with_id(row: Row) -> Row:
    content = {key: value for key, value in row.items() if key != "file"}
    return row | {"id": content_hash(content, 20)}
