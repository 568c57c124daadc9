"""`register`: a pose for each photo that came without one, or the reason why it has none."""

import logging
from collections import Counter
from collections.abc import Iterator
from functools import partial

from panorai_graph.compute.registration.frames import Place, Placed, place_views
from panorai_graph.compute.registration.staleness import Bases, untried
from panorai_graph.compute.registration.stored_matches import StoredMatches, connected_pairs, read_matches
from panorai_graph.compute.stage import Job, Result, Stage, Unit, table_of
from panorai_graph.errors import StageError
from panorai_graph.geometry.poses import POSE, Pose
from panorai_graph.settings import Register, Settings
from panorai_graph.shots import shots_of
from panorai_graph.store.schema import SUPPLIED
from panorai_graph.store.snapshot import Row, Snapshot

FEW_KEYPOINTS = 200
MOST_LISTED = 20
ADVICE = (
    "Move 1 to 2 m between photos (up to 4 m outdoors) and do not just turn on the spot; keep textured things in "
    "view, light them well, and add photos in doorways and other gaps."
)
# The frames whose poses rest on ones that the user has replaced since.
SHAKEN = """
    SELECT frame FROM stored.poses
    WHERE stage_run NOTNULL AND view IN (SELECT view FROM stored.poses WHERE stage_run IS NULL)
    UNION SELECT frame FROM history.poses
    WHERE stage_run IS NULL AND _to > (SELECT version FROM stored.stage_runs WHERE id = 'register:site')
        AND view IN (SELECT name FROM stored.views)"""
# The names that another photo has taken since, after a withdrawal.
RETAKEN = """
    SELECT name FROM history.views h JOIN stored.views v USING (name)
    WHERE h.photo <> v.photo AND _to > (SELECT version FROM stored.stage_runs WHERE id = 'register:site')"""
REGISTERED = f"FROM stored.poses WHERE stage_run NOTNULL AND view NOT IN ({RETAKEN})"
METRES = f"""
    SELECT frame, 1.0 FROM stored.metric_frames
    UNION ALL SELECT frame, scale FROM stored.placements WHERE frame = '{SUPPLIED}' AND metric"""

log = logging.getLogger(__name__)


def _plan(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    shots = shots_of(snapshot)
    supplied = snapshot.keyed("FROM stored.poses WHERE stage_run IS NULL")
    loose = [name for name in shots if name not in supplied]
    if not loose:
        return
    pairs = connected_pairs(snapshot)
    method = [settings.by_stage()[stage].model_dump() for stage in ("features", "match", "register")]
    bases = Bases(method, shots)
    current = {name: bases.of(name) for name in loose}

    def prepare() -> Job:
        earlier = {name: row for name, row in snapshot.keyed(REGISTERED).items() if name in current}
        shaken = snapshot.column(SHAKEN)
        posed = {name: row for name, row in earlier.items() if row["frame"]}
        held = {n: row for n, row in posed.items() if bases.hold(n, row["basis"]) and row["frame"] not in shaken}
        fixed, former = supplied | held, {name: row for name, row in posed.items() if name not in held}
        methods = {name: [REGISTER.version, basis] for name, basis in current.items()}  # a new one may do better
        wanted, attempts = untried(list(shots.values()), pairs, methods, fixed, earlier)
        stored = read_matches(snapshot, list(shots.values()), wanted)
        keypoints = snapshot.mapping("SELECT view, keypoints FROM stored.features")
        partners = Counter(pair[end] for pair in pairs for end in ("view_a", "view_b"))
        failures = {
            name: {"view": name, "reason": _reason(keypoints.get(name, 0), partners[name]), "basis": attempts.get(name)}
            for name in loose
            if name not in held
        }
        return partial(
            _register, stored, current, fixed, former, failures, snapshot.mapping(METRES), settings.register_
        )

    reads = [current, supplied, [pair["key"] for pair in pairs]]
    yield Unit("site", reads, [f"run:{pair['stage_run']}" for pair in pairs], prepare)


def _register(
    stored: StoredMatches,
    bases: dict[str, str],
    fixed: dict[str, Row],
    former: dict[str, Row],
    failures: dict[str, Row],
    metres: dict[str, float],
    options: Register,
) -> Result:
    def numbered(rows: dict[str, Row]) -> Placed:
        found = {view: rows[name] for view, name in enumerate(stored.names) if name in rows}
        poses = Pose.of(found.values())
        return {
            view: Place(row["frame"], poses[k], False, metres.get(row["frame"]))
            for k, (view, row) in enumerate(found.items())
        }

    placed, rows = place_views(stored.graph(), numbered(fixed), numbered(former), options), []
    for view, name in enumerate(stored.names):
        if name not in bases:
            continue
        if name in fixed:
            rows.append(fixed[name])  # as it was, to the last bit
        elif view in placed:
            frame, pose, chained, _ = placed[view]
            row = {"view": name, "frame": frame, "basis": bases[name], "chained": chained}
            rows.append(row | dict(zip(POSE, pose.rows(), strict=True)))
        else:
            rows.append(failures[name])
    metric = sorted({place.frame for place in placed.values() if place.metres} - {SUPPLIED})
    frames = {"metric_frames": table_of("metric_frames", [{"frame": frame} for frame in metric])} if metric else {}
    return Result({"poses": table_of("poses", rows)} | frames)


def _reason(keypoints: int, partners: int) -> str:
    if keypoints < FEW_KEYPOINTS:
        return f"only {keypoints} keypoints: it is blank, dark or blurred"
    if not partners:
        return "it shares too little with any other photo, or repeats one from the same spot"
    return f"it matches {partners} other photos, but too weakly or from the same spot"


def _check(snapshot: Snapshot) -> None:
    views = snapshot.rows(
        "SELECT name, frame, reason FROM stored.views LEFT JOIN local_poses ON view = name ORDER BY name"
    )
    if not views:
        raise StageError(f"{snapshot.root} has no views. Ingest photos first.")
    failed = [f"\n  {view['name']}: {view['reason']}" for view in views if not view["frame"]]
    listing = "".join(failed[:MOST_LISTED]) + ("\n  … the table `views` has the rest" if failed[MOST_LISTED:] else "")
    summary = f"{len(views) - len(failed)} of {len(views)} views registered"
    # A scan, or a network, gives a lone view depth.
    alone = len(views) == 1 and snapshot.rows("SELECT view FROM stored.raw_depths UNION SELECT view FROM stored.depths")
    if len(views) - len(failed) < 2 and not alone:
        raise StageError(f"{summary}, and objects need two.{listing}\n{ADVICE}")
    if failed:
        log.warning("%s. Left out:%s", summary, listing)
    if len(spaces := snapshot.column("SELECT DISTINCT space FROM frames")) > 1:
        log.warning(
            "The photos form %d walks that do not connect. Each has its own frame and objects, until control points "
            "(`scale --control`) or positions join them.",
            len(spaces),
        )


REGISTER = Stage("register", 2, ("match",), _plan, check=_check)
