"""How reviews follow objects through the merges, splits and retirements of later runs, as common table expressions.

They are text and not views, as DuckDB binds a view again for each that names it.
"""

from panorai_graph.store.schema import BOX
from panorai_graph.store.views.base import AXES, ROTATION

PLACE = ", ".join(["concept", "frame", "survey", "state", "score", *AXES, *BOX])
# The same as `POINT` and `BOX` of base.py, with the matrix worked out first: planning costs by the length of the text.
MATRIX = ", ".join(f"scale * ({ROTATION[i][j]}) AS {a}{b}" for i, a in enumerate(AXES) for j, b in enumerate(AXES))
HALVES = ", ".join(f"(max_{a} + min_{a}) / 2 AS mid_{a}, (max_{a} - min_{a}) / 2 AS half_{a}" for a in AXES)
CARRIED = ", ".join(
    f"f.{a} + {a}x * r.x + {a}y * r.y + {a}z * r.z AS {a}, "
    f"f.{a} + {a}x * mid_x + {a}y * mid_y + {a}z * mid_z AS mid_{a}, "
    f"abs({a}x) * half_x + abs({a}y) * half_y + abs({a}z) * half_z AS half_{a}"
    for a in AXES
)
# A box of one face is flat, so it is thickened.
INSIDE = " AND ".join(f"abs(s.{axis} - p.mid_{axis}) <= p.half_{axis} + margin" for axis in AXES)
APART = " + ".join(f"(s.{axis} - p.{axis}) ^ 2" for axis in AXES)

# Each sighting of an object that a later survey, the `witness`, has somewhere else.
MOVED = """(
    SELECT s.object, s.survey, witness FROM stored.comparisons JOIN stored.sightings s USING (hypothesis)
    JOIN stored.surveys a ON a.name = s.survey JOIN stored.surveys b ON b.name = witness
    WHERE verdict = 'moved' AND b.number > a.number)"""

# A move is only inferred, so a split or a rejection does not hide what a later survey finds elsewhere.
# `homes` is each standing with the `id` that it speaks for now, and `held` is what they add up to for each id.
# A rejection does not follow a merge. A standing that would clash with its heir's stays behind, under its own id.
HELD = f"""
    WITH RECURSIVE said AS MATERIALIZED (
        SELECT * EXCLUDE (stays)
                 REPLACE (parted AND stays AS parted, if(stays, review, nullif(review, 'rejected')) AS review)
        FROM (SELECT *, (object, survey) NOT IN (SELECT (object, survey) FROM {MOVED}) AS stays FROM stored.standings)),
    live AS MATERIALIZED (SELECT object, bool_or(state = 'confirmed') AS sure FROM stored.sightings GROUP BY object),
    steps AS MATERIALIZED (
        SELECT source, target, kind, version FROM stored.successions
        WHERE kind = 'split'
           OR source NOT IN (SELECT object FROM live UNION ALL SELECT object FROM said WHERE merged_into NOTNULL)
        QUALIFY kind = 'split' OR version = max(version) OVER (PARTITION BY source, kind)
        UNION ALL SELECT object, merged_into, 'joined', NULL FROM said WHERE merged_into NOTNULL),
    trail(object, id, since, hops, whole, passes) AS (
        SELECT object, object, version, 0, true, review IS DISTINCT FROM 'rejected' FROM said
        WHERE merged_into IS NULL AND NOT parted
        UNION ALL
        SELECT object, target, coalesce(version, since), hops + 1, whole AND kind <> 'split', passes
        FROM trail JOIN steps ON source = id
        WHERE coalesce(version > since, true) AND (kind = 'split' OR whole AND passes)),
    heirs AS MATERIALIZED (
        SELECT s.object, CASE
            WHEN h.review = 'rejected' OR h.parted OR s.tag NOTNULL AND 1 < row_number() OVER (
                PARTITION BY e.id, s.tag IS NULL ORDER BY s.object <> e.id, s.version, s.object)
            THEN s.object ELSE coalesce(e.id, s.object) END AS id
        FROM said s
        LEFT JOIN (SELECT object, arg_max(id, hops) AS id FROM trail WHERE whole GROUP BY object) e USING (object)
        LEFT JOIN said h ON h.object = e.id),
    homes AS MATERIALIZED (SELECT s.*, id FROM said s JOIN heirs h ON h.object = coalesce(s.merged_into, s.object)),
    held AS MATERIALIZED (
        SELECT id, max(review) AS review, arg_max(label, (object = id, version)) AS label, max(tag) AS tag,
               string_agg(note, chr(10) ORDER BY version, object) AS note,
               arg_max(reviewed_by, version) AS reviewed_by, max(reviewed_at) AS reviewed_at,
               bool_or(parted) AS parted, bool_or(merged_into NOTNULL OR made) AS pooled, list(object) AS origins,
               false AS inherited
        FROM homes GROUP BY id
        UNION ALL
        SELECT t.id, CASE WHEN sure OR review = 'rejected' THEN review END AS verdict, label, NULL, NULL,
               reviewed_by, reviewed_at, false, false, [t.object], true
        FROM trail t JOIN said USING (object) JOIN live ON live.object = t.id
        WHERE NOT whole AND coalesce(verdict, label) NOTNULL AND t.id NOT IN (SELECT unnest([id, object]) FROM homes)
        QUALIFY row_number() OVER (PARTITION BY t.id ORDER BY hops, t.object) = 1)"""

# `pins` are the standings that stand in for a sighting: those that a person made, and those of lost objects that a
# person vouched for. `names` has the id under which an object is listed, where that may not be its own.
NAMED = f"""{HELD},
    pins AS MATERIALIZED (
        SELECT * FROM homes WHERE NOT parted AND (made OR id IN (
            SELECT id FROM held WHERE tag NOTNULL OR coalesce(review = 'accepted', label NOTNULL)
            EXCEPT SELECT coalesce(id, object) FROM live LEFT JOIN homes USING (object)))),
    placed AS MATERIALIZED (
        SELECT object, concept, frame, survey, state, score, r.view_count, reasons, rank_score, stage_run, mode, space,
               v.number AS visit, {CARRIED}
        FROM (SELECT *, {HALVES} FROM (
            SELECT object, {PLACE}, view_count, reasons, rank_score, stage_run FROM stored.sightings
            UNION ALL
            SELECT object, {PLACE}, len(shown), CASE WHEN made THEN [] ELSE ['lost'] END, score, NULL FROM pins)) r
        LEFT JOIN (SELECT *, {MATRIX} FROM frames f) f ON f.id = r.frame JOIN stored.surveys v ON name = survey),
    names AS MATERIALIZED (
        SELECT object, id FROM homes WHERE object <> id
        UNION ALL
        SELECT s.object, arg_min(p.id, ({APART}, p.id))
        FROM (SELECT b.*, id, coalesce(label, b.concept) AS kind, beside,
                     list_median([half_x, half_y, half_z]) / 3 AS margin FROM placed b JOIN pins USING (object)) p
        JOIN placed s ON (s.space, s.concept) = (p.space, p.kind) AND s.visit >= p.visit AND {INSIDE}
        WHERE s.stage_run NOTNULL AND s.object NOT IN (SELECT unnest([id, object]) FROM homes)
          AND list_contains(beside, s.object) IS NOT true
        GROUP BY s.object)"""

# `owners` has the listed `id` of each object with a sighting or a pin.
# `reviewed` has the reviews in force, each with the `id` that it bears on now. Only some pass to a part that split off.
OWNERS = """
    owners AS MATERIALIZED (
        FROM (SELECT DISTINCT object, coalesce(id, object) AS id FROM placed LEFT JOIN names USING (object))
        WHERE id NOT IN (SELECT id FROM held WHERE parted)),
    reviewed AS (
        SELECT r.*, id FROM reviews r
        JOIN (SELECT id, inherited, unnest(origins) AS origin FROM held SEMI JOIN owners USING (id))
          ON origin = r.object
        WHERE r.action <> 'undo' AND NOT undone AND (NOT inherited OR r.action IN ('accept', 'reject', 'relabel')))"""
REVIEWED = f"{NAMED}, {OWNERS}"
