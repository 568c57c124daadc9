"""`nodes` and `edges`, as SQL over the other tables."""

from panorai_graph.store.schema import WINDOW
from panorai_graph.store.views.base import IN_SITE, View
from panorai_graph.store.views.following import REVIEWED

IN_FORCE = "(FROM reviews WHERE action <> 'undo' AND NOT undone)"
# kind: (its table, SQL for the node id, SQL for the label, the columns kept as properties)
NODES = {
    "survey": ("surveys", "'survey:' || name", "name", "number"),
    "frame": ("frames", "'frame:' || id", "id", "mode grid scale x y z qw qx qy qz"),
    "statement": ("statements", "'statement:' || id", "name", "length x y z"),
    "concept": ("concepts", "'concept:' || id", "name", "proxies weights"),
    "view": ("views", "'view:' || name", "name", "survey frame status photo mask x y z qw qx qy qz"),
    "track": ("tracks", "'track:' || id", "id", "x y z view_count source"),
    "example": ("examples", "'example:' || id", "concept", "positive view file left top right bottom"),
    "cam": ("cams", "'cam:' || view", "view", "source arrays"),
    "depth": ("depths", "'depth:' || view", "view", "source arrays"),
    "boxes": ("(SELECT *, len(boxes) AS count FROM stored.boxes)", "'boxes:' || view", "view", "count encoder"),
    "anchor": ("(FROM anchors WHERE decision = 'kept')", "'anchor:' || id", "concept", "score " + " ".join(WINDOW)),
    "cluster": ("anchor_clusters", "'cluster:' || id", "concept", "state decision score view_count"),
    "hypothesis": ("hypotheses", "'hypothesis:' || id", "concept", "state mode score x y z"),
    "object": ("objects", "id", "id", "concept state mode score x y z view_count reasons review tag note removed_in"),
    "review": (
        "(SELECT number, action, value, reviewed_by, reviewed_at, list(object ORDER BY object) AS objects "
        f"FROM {IN_FORCE} GROUP BY ALL)",
        "'review:' || number",
        "action",
        "action objects value reviewed_by reviewed_at",
    ),
    "asset": ("assets", "'asset:' || tag", "tag", "type x y z"),
    "mask": ("masks", "'mask:' || object || '/' || view", "object", "solid_angle area score arrays"),
    "seeds": ("splat_seeds", "'seeds:' || id", "id", "source points error_deg arrays"),
    "splat": ("splats", "'splat:' || id", "id", "frame survey gaussians psnr ssim arrays"),
    "run": ("stage_runs", "'run:' || id", "id", "stage parameters model digest"),
    "model": (
        "(SELECT model FROM stage_runs WHERE model NOTNULL UNION SELECT id FROM depth_models)",
        "'model:' || model",
        "model",
        "model",
    ),
}
# Between the commits of two stages, a row may name a hypothesis that has just ended.
LIVE = "hypothesis IN (SELECT id FROM stored.hypotheses)"
# (kind, its table, SQL for the source, SQL for the target, the columns kept as properties)
EDGES = [
    ("'in_survey'", "views", "'view:' || name", "'survey:' || survey", ""),
    ("'in_frame'", "views", "'view:' || name", "'frame:' || frame", ""),
    ("'matches'", "(FROM stored.pairs WHERE inliers > 0)", "'view:' || view_a", "'view:' || view_b", "inliers"),
    ("'observes'", "observations", "'view:' || view", "'track:' || track", "bx by bz"),
    ("'of_view'", "cams", "'cam:' || view", "'view:' || view", ""),
    ("'of_view'", "depths", "'depth:' || view", "'view:' || view", ""),
    ("'of_view'", "stored.boxes", "'boxes:' || view", "'view:' || view", ""),
    ("'of_view'", "(FROM anchors WHERE decision = 'kept')", "'anchor:' || id", "'view:' || view", ""),
    ("'of_view'", "examples", "'example:' || id", "'view:' || view", ""),
    ("'outlines'", "masks JOIN owners USING (object)", "'mask:' || object || '/' || view", "id", ""),
    ("'in_frame'", "splats SEMI JOIN frames ON frames.id = frame", "'splat:' || id", "'frame:' || frame", ""),
    ("'scored_on'", "splat_scores", "'splat:' || splat", "'view:' || view", "psnr ssim lpips"),
    ("'depicts'", "splat_objects JOIN owners USING (object)", "'splat:' || splat", "id", "gaussians"),
    ("'teaches'", "examples", "'example:' || id", "'concept:' || concept", "positive"),
    ("'member_of'", "anchors", "'anchor:' || id", "'cluster:' || cluster", ""),
    ("'shows'", f"(FROM anchor_clusters WHERE {LIVE})", "'cluster:' || id", "'hypothesis:' || hypothesis", ""),
    ("verdict", "object_views", "'view:' || view", "object", "score lon_deg lat_deg hfov_deg vfov_deg"),
    (
        "'instance_of'",
        "(FROM objects WHERE concept IN (SELECT id FROM concepts))",
        "id",
        "'concept:' || concept",
        "",
    ),
    (
        "'supported_by'",
        "(FROM (SELECT id, unnest(h.tracks) AS track FROM stored.hypotheses h) WHERE track IN (SELECT id FROM tracks))",
        "'hypothesis:' || id",
        "'track:' || track",
        "",
    ),
]
# The edges that lead from a result back towards photos, parameters and models.
LINEAGE = [
    (
        "'sighted_as'",
        f"(FROM stored.sightings JOIN owners USING (object) WHERE {LIVE})",
        "id",
        "'hypothesis:' || hypothesis",
        "survey",
    ),
    (
        "'made_by'",
        "(SELECT DISTINCT id, stage_run FROM stored.sightings JOIN owners USING (object))",
        "id",
        "'run:' || stage_run",
        "",
    ),
    (
        "'reviewed_in'",
        "(SELECT DISTINCT id, number FROM reviewed)",
        "id",
        "'review:' || number",
        "",
    ),
    (
        "'drawn_in'",
        "(SELECT id, unnest(shown).view AS view FROM stored.standings JOIN owners USING (object) WHERE made)",
        "id",
        "'view:' || view",
        "",
    ),
    ("'made_by'", "stored.hypotheses", "'hypothesis:' || id", "'run:' || stage_run", ""),
    (
        "'fused_from'",
        f"(FROM (SELECT id, unnest(members) AS hypothesis FROM stored.hypotheses) WHERE {LIVE})",
        "'hypothesis:' || id",
        "'hypothesis:' || hypothesis",
        "",
    ),
    ("'made_by'", "(FROM stored.fits SEMI JOIN frames ON id = frame)", "'frame:' || frame", "'run:' || stage_run", ""),
    (
        "'picked_in'",
        "(SELECT DISTINCT id, sight.view FROM statements, unnest(sights) u(sight))",
        "'statement:' || id",
        "'view:' || view",
        "",
    ),
    ("'made_by'", "anchor_clusters", "'cluster:' || id", "'run:' || stage_run", ""),
    ("'made_by'", "stored.tracks", "'track:' || id", "'run:' || stage_run", ""),
    ("'made_by'", "cams", "'cam:' || view", "'run:' || stage_run", ""),
    ("'made_by'", "depths", "'depth:' || view", "'run:' || stage_run", ""),
    ("'made_by'", "depth_models", "'model:' || id", "'run:' || stage_run", ""),
    ("'made_by'", "masks", "'mask:' || object || '/' || view", "'run:' || stage_run", ""),
    ("'made_by'", "splat_seeds", "'seeds:' || id", "'run:' || stage_run", ""),
    ("'made_by'", "splats", "'splat:' || id", "'run:' || stage_run", ""),
    ("'trained_on'", "(SELECT id, unnest(s.views) AS view FROM splats s)", "'splat:' || id", "'view:' || view", ""),
    (
        "'started_from'",
        "(FROM splats SEMI JOIN splat_seeds USING (id))",
        "'splat:' || id",
        "'seeds:' || id",
        "warm_from",
    ),
    ("'used'", "stage_runs", "'run:' || id", "'model:' || model", ""),
    (
        "'read'",
        """(FROM (SELECT id, unnest(inputs) AS node FROM stage_runs)
            WHERE node IN (SELECT id FROM nodes WHERE kind <> 'track'))""",
        "'run:' || id",
        "node",
        "",
    ),
]


def _properties(columns: str) -> str:
    pairs = ", ".join(f"'{name}', \"{name}\"" for name in columns.split())
    return f"json_object({pairs}) AS properties"


def _nodes_sql() -> str:
    return " UNION ALL ".join(
        f"SELECT {node} AS id, '{kind}' AS kind, {label} AS label, {_properties(columns)} FROM {table}"
        for kind, (table, node, label, columns) in NODES.items()
    )


def edges_sql(edges: list[tuple[str, str, str, str, str]]) -> str:
    every = " UNION ALL ".join(
        f"SELECT {source} AS source, {target} AS target, {kind} AS kind, {_properties(columns)} "
        f"FROM {table} WHERE ({target}) NOTNULL"
        for kind, table, source, target, columns in edges
    )
    return f"""{REVIEWED},
        withdrawn AS MATERIALIZED (SELECT 'view:' || name AS node FROM history.views WHERE NOT name {IN_SITE})
        FROM ({every}) ANTI JOIN withdrawn a ON a.node = source ANTI JOIN withdrawn b ON b.node = target"""


GRAPH = {
    "nodes": View(
        "Every node of the graph.",
        _nodes_sql(),
        meanings={
            "id": "An object's own id; otherwise `kind:name`, such as `view:IMG_01.jpg`.",
            "kind": ", ".join(f"`{kind}`" for kind in NODES) + ".",
            "label": "For display.",
            "properties": "Its main columns, as JSON.",
        },
    ),
    "edges": View(
        "Every edge of the graph.",
        edges_sql(EDGES + LINEAGE),
        meanings={
            "source target": "Node ids.",
            "kind": "A view's verdict on an object, or "
            + ", ".join(dict.fromkeys(edge[0].replace("'", "`") for edge in EDGES + LINEAGE if "'" in edge[0]))
            + ".",
            "properties": "As JSON.",
        },
    ),
}
