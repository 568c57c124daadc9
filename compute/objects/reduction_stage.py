"""`reduction`: the claims of all blocks become sightings of lasting objects."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from panorai_graph.compute.blocks import blocks_of
from panorai_graph.compute.objects.borders import stitch
from panorai_graph.compute.objects.identity import Register
from panorai_graph.compute.objects.joining import JOINED
from panorai_graph.compute.stage import Job, Result, Stage, Unit, digests, runs_of, table_of
from panorai_graph.compute.surveys.comparing import compare
from panorai_graph.compute.surveys.verdicts import judge
from panorai_graph.geometry.types import Ints
from panorai_graph.settings import Settings
from panorai_graph.store.schema import WINDOW
from panorai_graph.store.snapshot import Row, Snapshot

# Ended sightings count too, so that an object that comes back has its old id.
LAST = "QUALIFY _from = max(_from) OVER (PARTITION BY object, survey)"
KNOWN = f"""
    SELECT *, _to IS NULL AS live, min(_from) OVER (PARTITION BY object, frame, survey) AS since
    FROM history.sightings {LAST} ORDER BY object, survey, frame"""
WINDOWS = f"""
    SELECT object, survey, view, frame, [{", ".join(WINDOW)}] AS window
    FROM (FROM history.object_views WHERE object IN (SELECT unnest(?::VARCHAR[])) {LAST})
    LEFT JOIN local_poses USING (view) WHERE verdict = 'confirms'"""
FOUND = "NOT starts_with(h.stage_run, 'reduction:')"  # what this stage made last time is not its input
CLAIMS = f"""
    SELECT h.* EXCLUDE (stage_run), c.* EXCLUDE (stage_run), list_position(?, c.stage_run) AS block
    FROM stored.claims c JOIN stored.hypotheses h ON h.id = hypothesis WHERE {FOUND} ORDER BY block, place"""
VERDICTS = f"""
    SELECT * EXCLUDE (stage_run) FROM stored.hypothesis_views h SEMI JOIN stored.claims USING (hypothesis)
    WHERE {FOUND} ORDER BY hypothesis, view"""


def _plan(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    runs = digests(snapshot, "hypotheses") | digests(snapshot, "fusion")
    # By key, so that a newer `presence` than `reduction` always means that a run is pending.
    runs |= {run["id"]: run["key"] for run in runs_of(snapshot, "presence")}
    joined = snapshot.keyed(JOINED)

    def prepare() -> Job:
        claims = snapshot.query(CLAIMS, [f"fusion:{block.name}" for block in blocks_of(snapshot)]).to_pylist()
        soundings, sightings = (
            defaultdict(list),
            snapshot.rows("SELECT hypothesis, state, object FROM stored.sightings"),
        )
        before = {(row["hypothesis"], row["state"]): row["object"] for row in sightings}
        settled = {c["id"]: name for c in claims if c["share"] and (name := before.get((c["id"], c["state"])))}
        for row in snapshot.rows("FROM stored.soundings"):
            soundings[row["hypothesis"]].append(row)
        known, given = _known(snapshot, settled), snapshot.rows("FROM stored.objects")
        register = Register(known, given, joined, settings.reduction.min_match, settings.presence, settled)
        return partial(_reduce, register, claims, snapshot.query(VERDICTS), soundings)

    if runs or digests(snapshot, "reduction"):
        inputs = [*(f"run:{run}" for run in sorted(runs)), *(f"frame:{frame}" for frame in sorted(joined))]
        yield Unit("site", runs | joined, inputs, prepare)


def _known(snapshot: Snapshot, settled: dict[str, str]) -> list[Row]:
    """Unless settled, each has the windows of its frame's views or, if those have all moved to other frames, theirs."""
    known: list[Row] = snapshot.query(KNOWN).to_pylist()
    windows: dict[tuple[str, str, str | None], dict[str, list[float]]] = defaultdict(dict)
    wanted = sorted({row["object"] for row in known if settled.get(row["hypothesis"]) != row["object"]})
    for row in snapshot.query(WINDOWS, wanted).to_pylist():
        for frame in (row["frame"], None):
            windows[row["object"], row["survey"], frame][row["view"]] = row["window"]
    for row in known:
        key = row["object"], row["survey"]
        row["windows"] = windows.get((*key, row["frame"])) or windows.get((*key, None), {})
    return known


def _reduce(register: Register, claims: list[Row], verdicts: pa.Table, soundings: dict[str, list[Row]]) -> Result:
    claims = stitch(claims)
    owner, verdicts = _verdicts_on(claims, verdicts)
    confirms = pc.equal(verdicts["verdict"], "confirms").to_numpy()
    for claim, count in zip(claims, np.bincount(owner[confirms], minlength=len(claims)).tolist(), strict=True):
        heard = [row for part in claim["members"] or [claim["id"]] for row in soundings.get(part, [])]
        claim |= {"view_count": count, "windows": {}, "found": judge(heard, register.presence)}
        claim["scale"] = register.joined.get(claim["frame"], {"scale": 1})["scale"]
    asked = confirms & np.array([claim["id"] not in register.settled for claim in claims], bool)[owner]
    for number, row in zip(owner[asked], verdicts.filter(asked).to_pylist(), strict=True):
        claims[number]["windows"][row["view"]] = [row[column] for column in WINDOW]
    register.reduce(claims)
    sightings, ids = table_of("sightings", register.sightings), pa.array([c["id"] for c in claims], pa.string())
    owners = sightings.select(["object", "survey"]).take(pc.index_in(ids, sightings["hypothesis"])).take(owner)
    verdicts = verdicts.set_column(0, "hypothesis", ids.take(owner))
    stitched = np.array([len(claim["parts"]) > 1 for claim in claims], bool)
    tables = {
        "hypotheses": table_of("hypotheses", [claim for claim in claims if len(claim["parts"]) > 1]),
        "hypothesis_views": verdicts.filter(stitched[owner]),
        "sightings": sightings,
        "object_views": verdicts.append_column("object", owners["object"]).append_column("survey", owners["survey"]),
        "objects": table_of("objects", register.new),
        "events": table_of("events", register.events),
        "successions": table_of("successions", register.successions),
        "comparisons": table_of("comparisons", compare(register.sightings, register.joined, register.min_match)),
    }
    return Result(tables)


def _verdicts_on(claims: list[Row], verdicts: pa.Table) -> tuple[Ints, pa.Table]:
    """Each view's one verdict on each claim, and that claim's number. A view confirms it by confirming any part."""
    parts = pa.array([claim["parts"] for claim in claims], pa.list_(pa.string()))
    verdicts = verdicts.filter(pc.is_in(verdicts["hypothesis"], parts.values))
    part = pc.index_in(verdicts["hypothesis"], parts.values).to_numpy()
    owner, view = (
        parts.value_parent_indices().to_numpy()[part],
        pc.rank(verdicts["view"], tiebreaker="dense").to_numpy(),
    )
    order = np.lexsort((part, pc.not_equal(verdicts["verdict"], "confirms").to_numpy(), view, owner))
    order = order[(np.diff(owner[order], prepend=-1) != 0) | (np.diff(view[order].astype(int), prepend=-1) != 0)]
    return owner[order], verdicts.take(order)


REDUCTION = Stage("reduction", 4, ("fusion", "presence"), _plan)
