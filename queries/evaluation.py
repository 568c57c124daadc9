"""The measures of leave-one-view-out, summed up over the folds."""

from pathlib import Path

import pyarrow as pa

from panorai_graph.formats.tables import read_sheet
from panorai_graph.geometry.types import Floats
from panorai_graph.store.schema import CONSISTENCY, SUPPLIED, UTILITY
from panorai_graph.store.snapshot import Snapshot

APART = "sqrt((f.x - s.x) ^ 2 + (f.y - s.y) ^ 2 + (f.z - s.z) ^ 2)"
# Each confirmed hypothesis of a fold, and the site's object that holds most of its tracks or, failing that, its centre.
MATCHED = f"""
    WITH found AS (FROM fold_hypotheses WHERE protocol = $1 AND state = 'confirmed'),
    sure AS (FROM sightings WHERE state = 'confirmed'),
    matched AS (
        SELECT f.view, f.hypothesis, s.object FROM found f LEFT JOIN sure s
        ON (s.concept, s.survey, s.frame) = (f.concept, f.survey, f.frame)
           AND {APART} <= s.radius
        QUALIFY row_number() OVER (
            PARTITION BY f.view, f.hypothesis
            ORDER BY len(list_intersect(f.tracks, s.tracks)) DESC, {APART}) = 1),
    held AS (SELECT f.*, v.survey, v.frame FROM folds f JOIN views v ON v.name = f.view WHERE protocol = $1)
"""
LOCATED = "nullif(sum(confirmed + ambiguous + proposed), 0)"
# measure: SQL for its value, and for the number of cases behind it
MEASURES = {
    "abstention_rate": "SELECT avg((status <> 'ok' OR confirmed = 0)::INT), count(*) FROM held",
    **{
        f"{state}_rate": f"SELECT sum({state}) / {LOCATED}, {LOCATED} FROM held"
        for state in ("confirmed", "ambiguous", "proposed")
    },
    # A fold of a large survey has only its block, so it is asked only about what its view shows.
    "repeatability": """
        SELECT avg(((view, object) IN (SELECT (view, object) FROM matched WHERE object NOTNULL))::INT), count(*)
        FROM held JOIN sure USING (survey, frame)
        WHERE (survey, frame) NOT IN (
                  SELECT (survey, frame) FROM sure JOIN stored.claims USING (hypothesis) WHERE share NOTNULL)
           OR (view, object) IN (SELECT (view, object) FROM stored.object_views WHERE verdict = 'confirms')""",
    "duplicate_rate": """
        SELECT (count(object) - count(DISTINCT (view, object)) FILTER (object NOTNULL)) / nullif(count(*), 0), count(*)
        FROM matched""",
    "occluded_rate": "SELECT avg(occluded::INT), count(*) FROM found",
    **{f"view_{column}": f"SELECT avg({column}), count({column}) FROM held" for column in UTILITY},
    **{
        column: f"SELECT median({column}), count({column}) FROM found"
        for column in [*UTILITY, "centre_score", "centre_percentile", *CONSISTENCY]
    },
    "pose_shift_deg": "SELECT median(pose_shift_deg), count(pose_shift_deg) FROM held",
}
REPORT = pa.schema({"protocol": pa.string(), "measure": pa.string(), "value": pa.float64(), "cases": pa.int64()})

Reference = tuple[list[str], Floats]


def evaluate(snapshot: Snapshot, protocol: str, reference: Reference | None) -> pa.Table:
    parts = (
        f"SELECT '{name}' AS measure, [value, cases]::DOUBLE[] FROM ({sql}) t(value, cases)"
        for name, sql in MEASURES.items()
    )
    values = snapshot.mapping(f"{MATCHED} {' UNION ALL '.join(parts)}", protocol)
    measures = {name: values[name] for name in MEASURES}
    measures["position_error"] = _position_error(snapshot, protocol, reference) if reference else [None, 0]
    rows = [
        {"protocol": protocol, "measure": name, "value": value, "cases": int(cases or 0)}
        for name, (value, cases) in measures.items()
    ]
    return pa.Table.from_pylist(rows, REPORT)


def read_reference(path: Path) -> Reference:
    """The concept and the position, in site coordinates, of each independently measured object."""
    sheet = read_sheet(path, ["concept", "x", "y", "z"])
    concepts, concept = sheet.labels("concept")
    return [concepts[k] for k in concept], sheet.numbers("x", "y", "z")


def _position_error(snapshot: Snapshot, protocol: str, reference: Reference) -> list[float | None]:
    """The median distance from a fold's confirmed hypothesis to the nearest reference object of its concept."""
    concepts, points = reference
    sql = f"""
        SELECT median(distance), count(*) FROM (
            SELECT min({APART}) AS distance
            FROM fold_hypotheses f
            JOIN (SELECT unnest($2) AS concept, unnest($3) AS x, unnest($4) AS y, unnest($5) AS z) s USING (concept)
            WHERE protocol = $1 AND state = 'confirmed' AND mode = 'metric_3d'
            AND frame IN (SELECT id FROM frames WHERE grid NOTNULL OR id = '{SUPPLIED}') GROUP BY view, hypothesis)"""
    return list(snapshot.rows(sql, protocol, concepts, *points.T.tolist())[0].values())
