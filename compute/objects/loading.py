"""Reading a block's evidence from the store."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from panorai_graph.compute.blocks import blocks_of
from panorai_graph.compute.depth.sampling import Samples
from panorai_graph.compute.objects.evidence import Evidence
from panorai_graph.compute.objects.hypothesis import Names
from panorai_graph.compute.objects.scores import read_semantics
from panorai_graph.compute.objects.witness import Witness
from panorai_graph.compute.scenes import Scene
from panorai_graph.compute.semantics.looks import Looks, read_looks
from panorai_graph.compute.stage import content_hash, digests
from panorai_graph.formats.concepts import Concept, check_proxies
from panorai_graph.geometry.groups import split_by
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.sphere import length
from panorai_graph.geometry.types import Floats
from panorai_graph.lexicon import concepts_of, to_verify
from panorai_graph.observed import runs_behind
from panorai_graph.settings import Settings
from panorai_graph.store.snapshot import Row, Snapshot, among

LOOKING = ("groups", "crops", "wording", "verification")
KEPT_BYTES = 1 << 30  # of witnesses. Every pass visits all views, so the first stay and the rest are read again


@dataclass(frozen=True)
class StoredEvidence:
    """`cams`, `depths` and `boxes` are rows by view. A view is in `boxes` whenever a detector saw it."""

    scene: Scene
    concepts: list[Concept]
    cams: dict[str, Row]
    depths: dict[str, Row]
    boxes: dict[str, Row]
    tracks: pa.Table
    observations: pa.Table
    samples: Samples
    appearances: dict[str, Row]
    lessons: dict[int, str]  # blobs, by the concept's number
    looks: Looks | None  # of the concepts that crops verify

    @property
    def names(self) -> Names:
        scene, concepts = self.scene, [concept.id for concept in self.concepts]
        keys = pa.array(scene.names).take(self.samples.owner), pa.array(self.samples.cell).cast(pa.string())
        ids = pa.concat_arrays([*self.tracks["id"].chunks, pc.binary_join_element_wise(*keys, "@")])
        return Names(
            scene.frame,
            scene.survey,
            concepts,
            scene.names,
            ids,
            self.points,
            len(self.tracks),
            scene.seed and scene.name,
        )

    @property
    def points(self) -> Floats:
        """The tracks, and then the samples."""
        return np.concatenate([_stack(self.tracks, "x", "y", "z"), self.samples.points])

    @property
    def verified(self) -> list[int]:
        return self.looks.concepts if self.looks else []

    def without_semantics_of(self, view: str) -> "StoredEvidence":
        tables = {"cams": self.cams, "boxes": self.boxes, "appearances": self.appearances}
        rest = {table: {name: row for name, row in rows.items() if name != view} for table, rows in tables.items()}
        return replace(self, **rest, looks=self.looks and self.looks.without(self.scene.names.index(view)))  # type: ignore[arg-type]

    def without_observations_of(self, view: str) -> "StoredEvidence":
        return replace(self, observations=self.observations.filter(pc.field("view") != view))

    def load(self) -> Evidence:
        points, poses = self.points, self.scene.poses
        track = pc.index_in(self.observations["track"], self.tracks["id"]).to_numpy().astype(np.intp)
        view = pc.index_in(self.observations["view"], pa.array(self.scene.names)).to_numpy().astype(np.intp)
        order = np.argsort(view * len(points) + track)
        track, view, errors = track[order], view[order], self.observations["error_deg"].to_numpy()[order]
        bearings, by_view = _stack(self.observations, "bx", "by", "bz")[order], split_by(view, len(poses))
        ranges = length(points[track] - poses.centre[view])
        kept: dict[int, Witness] = {}
        probes = {
            k: self.scene.shots[0].masks.blobs.arrays(blob, "weights", "bias") for k, blob in self.lessons.items()
        }

        @lru_cache(maxsize=16)
        def appearance(number: int) -> Raster:
            return self.scene.shots[number].features(self.appearances[self.scene.names[number]])

        def witness(number: int) -> Witness:
            found = kept.get(number) or read(number)
            if (
                len(kept) * (2 * found.scores.values.nbytes + (found.depth.values.nbytes if found.depth else 0))
                < KEPT_BYTES
            ):
                kept[number] = found
            return found

        def read(number: int) -> Witness:
            shot, seen = self.scene.shots[number], (bearings[by_view[number]], ranges[by_view[number]])
            features = partial(appearance, number) if shot.name in self.appearances else None
            taught = {concept: _taught(features(), *probe) for concept, probe in probes.items() if features}
            cam, detected = self.cams.get(shot.name), self.boxes.get(shot.name)
            scores, boxes, classes = read_semantics(shot, cam, detected, taught, self.concepts)
            row = self.depths.get(shot.name)
            depth = shot.fitted_depth(row, seen[0] * seen[1][:, None]) if row else None
            return Witness(
                poses[number],
                scores,
                depth if depth and depth.support.any() else None,
                *seen,
                boxes,
                classes,
                list(taught),
                features,
            )

        # A CAM's halo falls on the floor and the walls, whose samples would tie the objects together.
        measured = np.flatnonzero(~self.samples.tracked & ~self.samples.shell)
        owned = [len(self.tracks) + measured[rows] for rows in split_by(self.samples.owner[measured], len(poses))]
        return Evidence(points, poses, len(self.concepts), track, view, bearings, errors, witness, owned)


@dataclass(frozen=True, eq=False)
class Case:
    """A block that has semantic evidence, as the object stages plan it."""

    scene: Scene
    judged: set[str]  # its views with a CAM, a detector's boxes or appearance
    reads: object
    inputs: list[str]
    fetch: Callable[[], StoredEvidence]


def cases_of(snapshot: Snapshot, settings: Settings) -> Iterator[Case]:
    concepts = concepts_of(snapshot)
    cams = snapshot.keyed("SELECT * REPLACE (md5(channels::VARCHAR) AS channels) FROM cams")
    depths, boxes = snapshot.keyed("FROM depths"), snapshot.keyed("FROM stored.boxes")
    # A label that the detector gave in any view is one that it could have given in all.
    labels = sorted({label for row in boxes.values() for label in row["channels"]})
    boxes = {view: row | {"channels": labels} for view, row in boxes.items()}
    appearances, verified = snapshot.keyed("FROM appearances"), to_verify(snapshot, settings)
    learnt = snapshot.mapping("SELECT concept, arrays FROM stored.lessons")
    lessons = {number: learnt[concept.id] for number, concept in enumerate(concepts) if concept.id in learnt}
    seen = {run: digest for stage in LOOKING for run, digest in digests(snapshot, stage).items()}
    worded = [run for run in seen if run.startswith("wording:")]
    surfaces = snapshot.mapping("SELECT stage_run, arrays FROM stored.surfaces")
    sought = content_hash([learnt, [c.id for c in verified], [asdict(concept) for concept in concepts]])

    def fetch(block: Scene) -> StoredEvidence:
        channels = snapshot.mapping("SELECT md5(channels::VARCHAR), channels FROM (SELECT DISTINCT channels FROM cams)")
        offered = {name for names in [*channels.values(), labels] for name in names}
        check_proxies([c for c in concepts if c.id not in learnt], sorted(offered), "The site's concepts")
        own = {name: row | {"channels": channels[row["channels"]]} for name, row in block.own(cams).items()}
        samples = Samples.read(snapshot.blobs, surfaces.get(f"surfaces:{block.name}"))
        asked = verified if f"groups:{block.name}" in seen else []
        looks = read_looks(snapshot, block, concepts, asked) if asked else None
        rows = own, block.own(depths), block.own(boxes), *_tracks(snapshot, block)
        return StoredEvidence(block, concepts, *rows, samples, block.own(appearances), lessons, looks)

    for block in blocks_of(snapshot):
        rows = [block.own(table) for table in (cams, boxes, appearances, depths)]
        if judged := {name for table in rows[:3] for name in table}:
            tracks, inputs = block.tracked(snapshot)
            inputs += [f"concept:{concept.id}" for concept in concepts]
            inputs += [f"{kind}:{name}" for kind, k in (("cam", 0), ("depth", 3), ("boxes", 1)) for name in rows[k]]
            inputs += [f"run:{sampled}"] if (sampled := f"surfaces:{block.name}") in surfaces else []
            runs = (f"{stage}:{unit}" for stage in LOOKING for unit in (block.name, *block.names))
            looked = sorted({*worded, *(run for run in runs if run in seen)})
            inputs += [f"run:{run}" for run in [*looked, *(f"lessons:{name}" for name in sorted(learnt))]]
            reads = [tracks, surfaces.get(sampled), [seen[run] for run in looked], sought, rows]
            yield Case(block, judged, reads, inputs, partial(fetch, block))


def _tracks(snapshot: Snapshot, block: Scene) -> tuple[pa.Table, pa.Table]:
    """Those that its views observe, by id, and those observations."""
    runs = among(runs_behind(snapshot, block.names))
    observations = snapshot.query(f"""
        SELECT * EXCLUDE (stage_run) FROM observations WHERE stage_run IN {runs} AND view IN {among(block.names)}""")
    tracks = snapshot.query(f"SELECT id, x, y, z FROM stored.tracks WHERE stage_run IN {runs} ORDER BY id")
    return tracks.filter(pc.is_in(tracks["id"], observations["track"])), observations


def _taught(features: Raster, weights: Floats, bias: Floats) -> Raster:
    return Raster(features.camera, features.values @ weights + bias, features.support)


def _stack(table: pa.Table, *columns: str) -> Floats:
    return np.stack([table[column].to_numpy() for column in columns], axis=1)
