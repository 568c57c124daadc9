"""The public tables, as SQL over the stored ones. They speak in site coordinates."""

from panorai_graph.store.tables import TABLES
from panorai_graph.store.tables.placing import EARTH
from panorai_graph.store.views.base import AXES, IN_SITE, POINT, TURN, View, claims, plain, supplied_first
from panorai_graph.store.views.graph import GRAPH
from panorai_graph.store.views.planning import PLANNING
from panorai_graph.store.views.register import REGISTER
from panorai_graph.store.views.surveys import SURVEYS

SIMILARITY = ", ".join(
    f"coalesce(f.{name}, p.{name}, {int(name in ('scale', 'qw'))}) AS {name}"
    for name in ("scale", "qw", "qx", "qy", "qz", *AXES)
)

VIEWS = {
    **REGISTER,
    **SURVEYS,
    **PLANNING,
    "views": View(
        TABLES["views"].meaning,
        f"""
        SELECT v.name, r.frame, v.survey, r.frame NOTNULL AS registered, {POINT}, {TURN},
               CASE WHEN r.frame IS NULL THEN 'unregistered' WHEN NOT c.consistent THEN 'pose_inconsistent'
                    ELSE 'ok' END AS status,
               CASE WHEN NOT c.consistent
                    THEN format('{{}} of {{}} observations disagree with the poses', c.rejected, c.checked)
                         || coalesce(': ' || n.advice, '')
                    ELSE r.reason END AS reason,
               v.source, v.path, v.taken, coalesce(l.camera, v.camera) AS camera, v.photo, v.mask, s.station
        FROM stored.views v
        LEFT JOIN stored.lenses l ON (l.survey, l.stated) = (v.survey, v.camera) AND v.photo NOTNULL
        LEFT JOIN stored.stations s ON s.view = v.name
        LEFT JOIN local_poses r ON r.view = v.name
        LEFT JOIN frames f ON f.id = r.frame
        LEFT JOIN stored.pose_checks c ON c.view = v.name
        LEFT JOIN stored.conventions n ON n.stage_run = c.stage_run""",
        ("views", "poses", "stations"),
        {
            "registered": "Whether it has a pose.",
            "status": "`ok`, `unregistered` or `pose_inconsistent`.",
            "reason": "Why it is not `ok`.",
        },
    ),
    "local_poses": supplied_first("poses"),
    "frames": View(
        "Coordinate systems, and the similarity that carries each to site coordinates.",
        f"""
        SELECT frame AS id, CASE WHEN coalesce(f.metric, p.metric) THEN 'metric_3d' ELSE 'scale_free_3d' END AS mode,
               view_count, {SIMILARITY}, grid, coalesce(nullif(grid, '{EARTH}'), frame) AS space, placed_by,
               coalesce(scaled_by, CASE WHEN p.metric THEN 'units' END) AS scaled_by, note
        FROM (SELECT frame, count(*) AS view_count FROM local_poses WHERE frame NOTNULL GROUP BY frame)
        LEFT JOIN stored.placements p USING (frame) LEFT JOIN stored.fits f USING (frame)""",
        ("fits",),
        {
            "id": "`supplied`, or `walk-1`, `walk-2`, … for registered photos.",
            "mode": "`metric_3d` or `scale_free_3d`.",
            "view_count": "Views in it.",
            "space": "Frames with the same one are joined: their coordinates compare, and they share objects.",
        },
    ),
    "statements": plain("statements"),
    "residuals": plain("residuals"),
    "gps_origin": plain("gps_origin"),
    "lenses": plain("lenses"),
    "surveys": plain("surveys"),
    "concepts": View(
        "What to look for: the concepts that were given, and those that were taught.",
        """
        SELECT id, coalesce(name, id) AS name, coalesce(proxies, []) AS proxies, coalesce(weights, []) AS weights,
               coalesce(chosen, true) AS chosen, coalesce(phrases, []) AS phrases, coalesce(examples, 0) AS examples
        FROM stored.concepts
        FULL JOIN (SELECT concept AS id, count(*) AS examples FROM stored.examples GROUP BY 1) USING (id)
        LEFT JOIN stored.phrases ON concept = id""",
        ("concepts", "phrases"),
        {"examples": "How many it was taught from."},
    ),
    "examples": plain("examples"),
    "appearances": plain("appearances"),
    "tracks": View(
        TABLES["tracks"].meaning,
        f"""SELECT r.* REPLACE ({POINT}, f.scale * ray_distance AS ray_distance)
            FROM stored.tracks r LEFT JOIN frames f ON f.id = r.frame""",
        ("tracks",),
    ),
    "observations": plain("observations"),
    "pose_checks": plain("pose_checks"),
    "cams": supplied_first("cams"),
    "depths": supplied_first("depths"),
    "depth_layers": View(
        TABLES["depth_layers"].meaning, "FROM stored.depth_layers UNION ALL FROM stored.splat_depths", ("depth_layers",)
    ),
    "depth_models": plain("depth_models"),
    "hypotheses": claims("hypotheses"),
    "hypothesis_views": plain("hypothesis_views"),
    "verifications": plain("verifications"),
    "consistency": plain("consistency"),
    "anchors": plain("anchors"),
    "anchor_clusters": plain("anchor_clusters"),
    "region_pairs": plain("region_pairs"),
    "affinities": plain("affinities"),
    "sightings": claims("sightings"),
    "masks": View(
        TABLES["masks"].meaning,
        f"""
        SELECT r.* REPLACE (f.scale ^ 2 * area AS area) FROM stored.masks r LEFT JOIN frames f ON f.id = r.frame
        WHERE (object, r.survey) IN (SELECT (object, survey) FROM stored.sightings WHERE state = 'confirmed')
        AND view {IN_SITE}""",
        ("masks",),
    ),
    "splats": plain("splats"),
    "splat_seeds": plain("splat_seeds"),
    "splat_scores": plain("splat_scores"),
    "splat_objects": View(
        TABLES["splat_objects"].meaning,
        "FROM stored.splat_objects SEMI JOIN stored.splats ON (id, arrays) = (splat, of_arrays)",
        ("splat_objects",),
    ),
    "folds": plain("folds"),
    "fold_hypotheses": claims("fold_hypotheses"),
    "events": plain("events"),
    "stage_runs": plain("stage_runs"),
    "commits": View(
        "Versions of the site.",
        "SELECT version, time::TIMESTAMP AS time, kind, message FROM commit_log",
        meanings={
            "version": "1, 2, …",
            "time": "UTC.",
            "kind": "`ingest`, `withdraw`, `teach`, `scale`, `review`, `settings` or a stage.",
            "message": "What it did.",
        },
    ),
    **GRAPH,
}
