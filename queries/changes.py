"""What changed between two surveys."""

import logging

import pyarrow as pa

from panorai_graph.errors import InputError, some, suggest
from panorai_graph.store.snapshot import Snapshot
from panorai_graph.store.views.surveys import GONE

KINDS = ["removed", "added", "moved", "not_observed", "unchanged"]

# `a` and `b` are the object in the two surveys, and `ab` and `ba` compare the sightings that those speak of. Without
# the verdict `moved`, a vacancy between them is of two objects that a person has merged. The parts of a split object
# share the fate of their `whole`, unless some of that is vacant, since nothing says which part.
CHANGES = f"""
    WITH register AS MATERIALIZED (FROM objects WHERE state <> 'proposed' AND review IS DISTINCT FROM 'rejected'),
    listed AS (
        SELECT r.*, part_of AS whole FROM register r LEFT JOIN stored.standings ON object = id
        WHERE whole IS NULL OR whole NOT IN (SELECT id FROM register)),
    found AS MATERIALIZED (
        SELECT p.*, verdict IN ('seen', 'occupied') AS here, verdict IN {GONE} AS gone, [s.x, s.y, s.z] AS place,
               CASE verdict
                   WHEN 'occupied' THEN format('{{}} has its surface, but ', p.survey)
                       || coalesce('takes it for ' || instead, 'does not recognise it')
                   WHEN 'vacant' THEN format('rays of {{}} pass through its place', p.survey)
                   WHEN 'replaced' THEN format('{{}} has {{}} in its place', p.survey, instead)
                   WHEN 'partly_vacant' THEN format('rays of {{}} pass through only a part of its place', p.survey)
                   WHEN 'unobserved' THEN format('its place is hidden from {{}}, or was not visited', p.survey)
               END AS reason
        FROM presence p JOIN sightings s USING (hypothesis) WHERE p.survey IN ($1, $2)),
    pairs AS (
        SELECT id AS object, concept,
               CASE WHEN a.here AND b.gone THEN 'removed' WHEN a.gone AND b.here THEN 'added'
                    WHEN (a.here AND b.here) IS NOT true THEN 'not_observed'
                    WHEN 'moved' IN (ab.verdict, ba.verdict) THEN 'moved'
                    WHEN whole NOTNULL AND 'partly_vacant' IN (ab.verdict, ba.verdict) THEN 'not_observed'
                    WHEN ab.verdict IN {GONE} OR ba.verdict IN {GONE} THEN
                        CASE WHEN 'occupied' IN (ab.verdict, ba.verdict) THEN 'unchanged' ELSE 'moved' END
                    ELSE 'unchanged' END AS change,
               CASE WHEN whole NOTNULL OR listed.survey = $2 AND b.verdict = 'seen' THEN [x, y, z]
                    WHEN b.here THEN b.place WHEN a.here THEN a.place ELSE [x, y, z] END AS place,
               CASE change WHEN 'moved' THEN a.place END AS was,
               CASE WHEN change = 'moved' THEN 'one survey sees through where the other has it'
                    WHEN change = 'not_observed' AND a.here AND b.here THEN 'some part of what was split is gone'
                    WHEN a.object IS NULL AND b.object IS NULL THEN 'only a person has placed it, so no ray was asked'
                    WHEN a.object IS NULL OR b.object IS NULL THEN 'the other survey has no view in its frame'
                    ELSE coalesce(nullif(concat_ws('; ', a.reason, b.reason), ''), 'both surveys see it there')
               END AS why,
               a.view AS view_before, b.view AS view_after
        FROM listed LEFT JOIN found a ON a.object = coalesce(whole, id) AND a.survey = $1
        LEFT JOIN found b ON b.object = coalesce(whole, id) AND b.survey = $2
        LEFT JOIN stored.comparisons ab ON ab.hypothesis = a.hypothesis AND ab.witness = b.seen_in
        LEFT JOIN stored.comparisons ba ON ba.hypothesis = b.hypothesis AND ba.witness = a.seen_in
        WHERE a.here OR b.here OR listed.survey IN ($1, $2))
    SELECT object, concept, change, place[1] AS x, place[2] AS y, place[3] AS z,
           was[1] AS from_x, was[2] AS from_y, was[3] AS from_z,
           sqrt((x - from_x) ^ 2 + (y - from_y) ^ 2 + (z - from_z) ^ 2) AS distance,
           why AS reason, view_before, view_after
    FROM pairs ORDER BY list_position($3, change), concept, length(object), object"""

# Each survey's frames, and whether usable views or comparisons are newer than the last `reduction`.
SCENES = """
    WITH runs AS (
        SELECT coalesce(max(version) FILTER (stage = 'reduction'), 0) AS done,
               coalesce(max(version) FILTER (stage = 'presence'), 0) AS asked FROM stored.stage_runs)
    SELECT survey, frame, space, bool_or(since > done OR asked > done) AS pending
    FROM stored.views JOIN (SELECT name, min(_from) AS since FROM history.views GROUP BY name) USING (name)
    LEFT JOIN local_poses p ON p.view = name LEFT JOIN frames ON id = frame CROSS JOIN runs
    WHERE survey IN (?, ?) AND p.reason IS NULL
    AND name NOT IN (SELECT view FROM stored.pose_checks WHERE NOT consistent)
    GROUP BY ALL ORDER BY frame"""

log = logging.getLogger(__name__)


def changes(snapshot: Snapshot, before: str, after: str) -> pa.Table:
    """A row for each object that either survey has. Mere proposals, and what a person rejected, are left out."""
    _check(snapshot, before, after)
    return snapshot.query(CHANGES, before, after, KINDS)


def _check(snapshot: Snapshot, before: str, after: str) -> None:
    known = snapshot.column("SELECT name FROM surveys ORDER BY number")
    for name in (before, after):
        if name not in known:
            raise InputError(f"{name!r} is not a survey. {suggest(name, known)} `ingest --survey NAME` starts one.")
    if before == after:
        raise InputError(f"Both surveys are {before!r}. Name two different ones.")
    scenes = snapshot.rows(SCENES, before, after)
    first, second = ([row for row in scenes if row["survey"] == name and row["frame"]] for name in (before, after))
    pending = any(row["pending"] for row in scenes)
    joined = [(a["frame"], b["frame"]) for a in first for b in second if a["space"] == b["space"]]
    read = snapshot.column("SELECT DISTINCT unnest(inputs) FROM stored.stage_runs WHERE stage = 'reduction'")
    units = [(f"{a}/{before}", f"{b}/{after}") for a, b in joined]
    ends = [(f"run:presence:{a}/", f" | {b}") for unit in units for a, b in (unit, unit[::-1])]
    compared = any(
        run.endswith(witness) and f"{run.removesuffix(witness)}/".startswith(own)  # a block's name extends its scene's
        for run in read
        for own, witness in ends
    )
    if not compared and (joined or pending):
        raise InputError(
            f"Surveys {before} and {after} have not been compared yet. Do `run` first; it needs concepts to look for."
        )
    for name, frames in ((before, first), (after, second)):
        if not frames:
            raise InputError(f"Survey {name} has no view with a usable pose. The table `views` says why.")
    if not joined:
        where = [some([row["frame"] for row in frames]) for frames in (first, second)]
        raise InputError(
            f"Survey {before} is in {where[0]} and {after} in {where[1]}, and those frames are not joined. "
            "Tie both to the plant grid with `scale --control`, then `run`."
        )
    if pending:
        log.warning("A run is pending: the changes between %s and %s are those of the last one.", before, after)
