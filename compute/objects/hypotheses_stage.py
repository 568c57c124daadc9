"""`hypotheses`: what each scene's tracks and CAMs say stands where."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial

import numpy as np
import pyarrow as pa

from panorai_graph.compute.objects.judging import Hypothesis, hypothesise
from panorai_graph.compute.objects.loading import StoredEvidence
from panorai_graph.compute.scenes import Scene, scenes_of
from panorai_graph.compute.shots import shots_of
from panorai_graph.compute.stage import Job, Result, Stage, Unit, content_hash, digests, table_of
from panorai_graph.formats.concepts import Concept, check_proxies
from panorai_graph.settings import Hypotheses, Settings
from panorai_graph.store.schema import BOX, WINDOW
from panorai_graph.store.snapshot import Row, Snapshot


def _plan(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    concepts = [Concept(**row) for row in snapshot.rows("SELECT id, name, proxies, weights FROM concepts ORDER BY id")]
    cams = {
        row["view"]: row for row in snapshot.rows("SELECT * REPLACE (md5(channels::VARCHAR) AS channels) FROM cams")
    }
    depths = {row["view"]: row for row in snapshot.rows("FROM depths")}
    triangulated = digests(snapshot, "triangulate")

    def prepare(scene: Scene, run: str) -> Job:
        channels = snapshot.mapping("SELECT md5(channels::VARCHAR), channels FROM (SELECT DISTINCT channels FROM cams)")
        check_proxies(concepts, sorted({name for names in channels.values() for name in names}), "The site's concepts")
        own = {
            name: cams[name] | {"channels": channels[cams[name]["channels"]]} for name in scene.names if name in cams
        }
        tracks = snapshot.query("SELECT id, x, y, z FROM stored.tracks WHERE stage_run = ? ORDER BY id", run)
        sql = "FROM observations WHERE stage_run = ? AND list_contains(?, view) ORDER BY view, track"
        observations = snapshot.query(sql, run, scene.names)
        return partial(
            _hypotheses, StoredEvidence(scene, concepts, own, depths, tracks, observations), settings.hypotheses
        )

    for scene in scenes_of(snapshot, shots_of(snapshot), gated=True):
        run = f"triangulate:{scene.name}"
        if run not in triangulated or not any(name in cams for name in scene.names):
            continue
        rasters = [[table.get(name) for name in scene.names] for table in (cams, depths)]
        reads = [triangulated[run], scene.reads, rasters, [asdict(concept) for concept in concepts]]
        inputs = [f"run:{run}", *(f"concept:{concept.id}" for concept in concepts)]
        inputs += [
            f"{kind}:{name}"
            for kind, table in (("cam", cams), ("depth", depths))
            for name in scene.names
            if name in table
        ]
        yield Unit(scene.name, reads, inputs, partial(prepare, scene, run))


def _hypotheses(stored: StoredEvidence, options: Hypotheses) -> Result:
    found = hypothesise(stored.load(), options)
    if not found:
        return Result({})
    ids = stored.tracks["id"].to_numpy()
    rows = [_row(hypothesis, stored, ids[np.sort(hypothesis.tracks)].tolist()) for hypothesis in found]
    views = {
        "hypothesis": pa.array([row["id"] for row in rows]).take(
            np.repeat(np.arange(len(found)), [len(h.views) for h in found])
        ),
        "view": pa.array(stored.scene.names).take(np.concatenate([h.views for h in found])),
        "verdict": np.concatenate([h.verdicts for h in found]),
        "score": pa.array(scores := np.concatenate([h.scores for h in found]), pa.float64(), mask=np.isnan(scores)),
        **dict(zip(WINDOW, np.concatenate([h.windows for h in found]).T, strict=True)),
    }
    return Result({"hypotheses": table_of("hypotheses", rows), "hypothesis_views": pa.table(views)})


def _row(hypothesis: Hypothesis, stored: StoredEvidence, tracks: list[str]) -> Row:
    scene, concept = stored.scene, stored.concepts[hypothesis.concept].id
    support: object = tracks or (
        scene.names[hypothesis.views[0]],
        hypothesis.windows[0].round(2).tolist(),
        hypothesis.score,
    )
    row = {
        "id": content_hash([concept, support])[:20],
        "concept": concept,
        "frame": scene.frame,
        "survey": scene.survey,
        "state": hypothesis.state,
        "score": hypothesis.score,
        "view_count": int((hypothesis.verdicts == "confirms").sum()),
        "reasons": hypothesis.reasons,
        "tracks": tracks,
    }
    if hypothesis.centre is not None and hypothesis.box is not None:
        row |= dict(zip(["x", "y", "z", *BOX], [*hypothesis.centre, *hypothesis.box.ravel()], strict=True))
    return row


HYPOTHESES = Stage("hypotheses", 1, ("triangulate", "cams"), _plan)
