"""`lessons`: a probe for each taught concept. No network runs over the photos for it."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from scipy.spatial import KDTree

from panorai_graph.compute.blocks import WHOLE, blocks_of
from panorai_graph.compute.depth.surfaces_stage import NO_DEPTH, depth_reader
from panorai_graph.compute.scenes import Scene
from panorai_graph.compute.semantics.probes import MOST, Sights, carried, learn, marked
from panorai_graph.compute.stage import Job, Result, Stage, Unit, content_hash, table_of
from panorai_graph.errors import some
from panorai_graph.formats import photos
from panorai_graph.formats.boxes import EDGES
from panorai_graph.geometry.groups import evenly, nearest_in
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.sphere import unit
from panorai_graph.geometry.types import Floats
from panorai_graph.settings import Appearance, Settings
from panorai_graph.shots import Shot, shots_of
from panorai_graph.store.blobs import Blob, Blobs
from panorai_graph.store.snapshot import Row, Snapshot

log = logging.getLogger(__name__)

CARRIED = 8  # nearest views that a mark is carried to through depth, to see the thing from more sides
BACKGROUND = 8, 1000  # views, and features of each, that stand for everything else


@dataclass(frozen=True)
class Classroom:
    """What lessons read. `places` has each posed view's scene, its depth reader, and the views that its marks go to."""

    shots: dict[str, Shot]
    appearances: dict[str, Row]
    places: dict[str, tuple[Scene, Callable[[int], Raster], list[int]]]
    blobs: Blobs

    def features(self, view: str) -> Raster:
        return self.shots[view].features(self.appearances[view])


def _plan(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    examples, appearances = defaultdict(list), snapshot.keyed("FROM appearances")
    for row in snapshot.rows("FROM stored.examples ORDER BY id") if appearances else []:
        examples[row["concept"]].append(row)
    shots, depths = shots_of(snapshot), snapshot.keyed("FROM depths")
    marks, near = {row["view"] for rows in examples.values() for row in rows}, {}
    for scene in blocks_of(snapshot) if marks else []:
        names, centres = scene.names, scene.poses.centre
        for number in (number for number, name in enumerate(names) if name in marks and name not in scene.rim):
            others = nearest_in(KDTree(centres), centres[number], CARRIED + 1).tolist()
            near[names[number]] = scene, [number, *(k for k in others if k != number and names[k] in appearances)]
    described = [name for name in shots if name in appearances]
    spread = [described[number] for number in evenly(len(described), BACKGROUND[0])] if described else []
    if examples and len(described) > WHOLE:  # or every new photo would change every lesson, and so every block
        spread = sorted(described, key=content_hash)[: BACKGROUND[0]]

    def prepare(concept: str, rows: list[Row]) -> Job:
        own = {row["view"]: near[row["view"]] for row in rows if row["view"] in near}
        places = {name: (scene, depth_reader(snapshot, scene, depths), views) for name, (scene, views) in own.items()}
        return partial(
            _lesson, concept, rows, spread, Classroom(shots, appearances, places, snapshot.blobs), settings.appearance
        )

    for concept, rows in examples.items():
        posed = [
            (scene.names[k], scene.rows[k])
            for row in rows
            if row["view"] in near
            for scene, views in [near[row["view"]]]
            for k in views
        ]
        read = sorted({*spread, *(name for name, _ in posed), *(row["view"] for row in rows)} & appearances.keys())
        reads = [rows, posed, [[appearances[name]["arrays"], depths.get(name)] for name in read]]
        inputs = [
            *(f"example:{row['id']}" for row in rows),
            *(f"run:{appearances[name]['stage_run']}" for name in read),
        ]
        yield Unit(concept, reads, inputs, partial(prepare, concept, rows))


def _lesson(concept: str, examples: list[Row], spread: list[str], room: Classroom, options: Appearance) -> Result:
    encoder, positives, negatives = room.appearances[spread[0]]["encoder"], [], []
    background = np.vstack(
        [_some(raster.values[raster.support], BACKGROUND[1]) for raster in map(room.features, spread)]
    )
    for example in examples:
        if example["view"]:
            sights = _of_mark(example, room)
        elif example["picture"]:
            sights = _of_picture(example, room.blobs, room.appearances[spread[0]]["source"], options)
        else:
            sights = Sights(
                *(part.astype(np.float32) for part in room.blobs.arrays(example["lesson"], "positives", "negatives"))
            )
        if example["encoder"] not in (None, encoder) or sights.positives.shape[1] != background.shape[1]:
            continue
        if example["positive"]:
            positives.append(_some(sights.positives, MOST, repeat=True))
            negatives.append(_some(sights.negatives, MOST))
        else:
            negatives.append(_some(sights.positives, MOST, repeat=True))
    sights = Sights(
        *(
            _some(np.vstack([background[:0], *parts]), most)
            for parts, most in ((positives, MOST), (negatives, 2 * MOST))
        )
    )
    if not len(sights.positives):
        return Result({})
    weights, bias = learn(sights, background)
    kept = {name: values.astype(np.float16) for name, values in vars(sights).items()}
    blob = Blob.of_arrays(kept | {"weights": weights, "bias": np.array(bias, np.float32)}, compress=False)
    return Result(
        {"lessons": table_of("lessons", [{"concept": concept, "encoder": encoder, "arrays": blob.name}])}, [blob]
    )


def _of_mark(example: Row, room: Classroom) -> Sights:
    name, box = example["view"], np.array([example[edge] for edge in EDGES])
    scene, depth, (own, *others) = room.places.get(name, (None, lambda _: NO_DEPTH, [0]))
    features = room.features(name)
    bearings = marked(features, depth(own), room.shots[name].camera, box)
    found = [[unit(features.between(part))] for part in bearings]
    for other in others:
        assert scene
        features, poses = room.features(scene.names[other]), scene.poses
        for part, kind in zip(bearings, found, strict=True):
            there = carried(part, depth(own), poses[own], depth(other), poses[other])
            kind.append(unit(features.between(there[features.cells(there)[1]])))
    return Sights(*map(np.vstack, found))


def _of_picture(example: Row, blobs: Blobs, revision: str, options: Appearance) -> Sights:
    """A crop is shown at the sizes that things have in a panorama, amid a blur of its own edges."""
    from panorai_graph.compute.semantics.encoder import load_encoder  # loads torch

    network, middles, corners = load_encoder(options.model, revision, options.device), [], []
    for patches in (5, 8, 13):
        with photos.opened(blobs.path(example["picture"])) as image:
            shape = np.maximum(np.rint(np.array(photos.upright_size(image)) * patches / max(image.size)), 2).astype(int)
            picture, opaque = photos.decode(image, shape[0] * network.patch, shape[1] * network.patch, "RGB")
        pad = 4 * network.patch
        padded = cv2.GaussianBlur(cv2.copyMakeBorder(picture, pad, pad, pad, pad, cv2.BORDER_REPLICATE), (0, 0), 8)
        padded[pad:-pad, pad:-pad][opaque] = picture[opaque]
        features = network.describe(padded, np.ones(padded.shape[:2], bool))[4:-4, 4:-4]
        reach = np.hypot(*np.meshgrid(*(2 * (np.arange(side) + 0.5) / side - 1 for side in shape)))
        middles.append(features[(reach <= max(0.75, reach.min())) & opaque[7 :: network.patch, 7 :: network.patch]])
        corners.append(features[reach > 1.1])
    return Sights(np.vstack(middles), np.vstack(corners))


def _some(rows: Floats, most: int, *, repeat: bool = False) -> Floats:
    """With `repeat`, exactly that many, so that a small example counts as much as a large one."""
    if not len(rows) or (len(rows) <= most and not repeat):
        return rows
    some: Floats = rows[np.resize(np.random.default_rng(0).permutation(len(rows)), most)]
    return some


def _check(snapshot: Snapshot) -> None:
    sql = """
        SELECT DISTINCT concept FROM stored.examples WHERE EXISTS (FROM appearances)
        AND (concept NOT IN (SELECT concept FROM stored.lessons) OR encoder NOT IN (SELECT encoder FROM appearances))"""
    if lost := sorted(snapshot.column(sql)):
        log.warning(
            "Examples of %s are of no use: they are masked, blank, or from another appearance.model. "
            "Teach it again, or drop them with `teach --forget`.",
            some(lost),
        )


LESSONS = Stage("lessons", 1, ("appearance", "depth"), _plan, parallel=False, check=_check)
