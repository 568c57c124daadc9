"""The asset register: what the stages found, as people have reviewed it."""

from panorai_graph.store.schema import WINDOW
from panorai_graph.store.tables import TABLES
from panorai_graph.store.views.base import AXES, IN_SITE, MODE, View, plain
from panorai_graph.store.views.following import NAMED

POOLED = ", ".join(
    f"{pool}({value.format(axis)}) OVER peers AS {end}{axis}"
    for pool, value, end in (
        ("avg", "s.{0}", ""),
        ("min", "mid_{0} - half_{0}", "min_"),
        ("max", "mid_{0} + half_{0}", "max_"),
    )
    for axis in AXES
)
# The verdicts of objects that are listed under another id, with that id's own, and of pins.
GATHERED = f"""{NAMED},
    gathered AS (
        SELECT object, id FROM names UNION SELECT unnest([id, object]), id FROM pins UNION SELECT id, id FROM names),
    verdicts AS (
        SELECT v.* REPLACE (id AS object) FROM stored.object_views v JOIN gathered USING (object)
        UNION ALL BY NAME
        SELECT id AS object, survey, 'confirms' AS verdict, unnest(shown, recursive := true) FROM pins)"""
# The bodies of two views. A query that wants both puts them behind one GATHERED, which takes most of its time.
OBJECTS = f"""
    WITH counts AS (
        SELECT object AS id, survey, count(DISTINCT view) FILTER (view {IN_SITE}) AS seen FROM verdicts
        WHERE verdict = 'confirms' GROUP BY ALL)
    SELECT s.id, coalesce(label, concept) AS concept,
           CASE review WHEN 'accepted' THEN 'confirmed' WHEN 'rejected' THEN 'proposed' ELSE state END AS state,
           CASE WHEN s.x IS NULL THEN 'bearing_only' ELSE mode END AS mode, score, {POOLED},
           coalesce(seen, sum(s.view_count) OVER (PARTITION BY s.id, s.survey))::BIGINT AS view_count,
           CASE review WHEN 'accepted' THEN list_intersect(reasons, ['lost'])
                       WHEN 'rejected' THEN ['rejected'] ELSE reasons END AS reasons,
           review, rank_score, frame, s.survey, tag, note, reviewed_by, reviewed_at::TIMESTAMP AS reviewed_at,
           gone.survey AS removed_in, stage_run
    FROM (SELECT placed.*, coalesce(id, object) AS id FROM placed LEFT JOIN names USING (object)) s
    LEFT JOIN held h ON h.id = s.id
    LEFT JOIN counts c ON (c.id, c.survey) = (s.id, s.survey) LEFT JOIN removals gone ON gone.object = s.id
    WHERE parted IS NOT true
    WINDOW peers AS (PARTITION BY s.id, s.survey, CASE WHEN pooled THEN '' ELSE state END)
    QUALIFY row_number() OVER (
        PARTITION BY s.id
        ORDER BY pooled AND s.x IS NULL, s.state = 'proposed', visit DESC, s.state <> 'confirmed',
                 stage_run IS NULL, s.view_count DESC, frame, s.object) = 1"""
OBJECT_VIEWS = f"""
    FROM (
        FROM stored.object_views ANTI JOIN gathered USING (object)
        UNION ALL
        FROM verdicts QUALIFY 1 = row_number() OVER (
            PARTITION BY object, view ORDER BY verdict, hfov_deg * vfov_deg DESC, {", ".join(WINDOW)}))
    WHERE object NOT IN (SELECT id FROM held WHERE parted) AND view {IN_SITE}"""

REGISTER = {
    "objects": View(
        "The asset register: each object as the latest survey saw it, passing over surveys that only proposed it, "
        "and as people have reviewed it. Where that survey saw it from several joined frames, or a person merged it, "
        "its place, box and views are those of all its parts.",
        f"{GATHERED} FROM ({OBJECTS})",
        ("objects", "sightings", "standings"),
        MODE
        | {
            "state": "`proposed`, `ambiguous` or `confirmed`. Accepted is `confirmed`, and rejected is `proposed`.",
            "reasons": "Why it is not confirmed, as reason codes; `lost` when only a review keeps it listed.",
            "removed_in": "The survey that shows it to be gone, if one does.",
            "stage_run": "The `stage_runs` row that made it; NULL when only a person vouches for it.",
        },
    ),
    "object_views": View(
        TABLES["object_views"].meaning,
        f"{GATHERED} {OBJECT_VIEWS}",
        ("object_views",),
    ),
    "aliases": View(
        "Objects that are listed under another id: a person merged them, a run merged them after a review, or they "
        "are a run's own find of what a person added.",
        f"{NAMED} FROM names",
        meanings={"object": "As in `sightings` and `reviews`.", "id": "As in `objects`."},
    ),
    "reviews": View(
        TABLES["reviews"].meaning,
        """
        SELECT * EXCLUDE (touched) REPLACE (reviewed_at::TIMESTAMP AS reviewed_at),
               number::VARCHAR IN (SELECT value FROM stored.reviews WHERE action = 'undo') AS undone
        FROM stored.reviews""",
        ("reviews",),
        {"reviewed_by": "Who said so.", "undone": "Whether it was taken back."},
    ),
    "assets": plain("assets"),
}
