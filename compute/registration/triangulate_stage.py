"""`triangulate`: tracks and their points for each survey in each frame, behind the pose gate."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from panorai_graph.compute.registration.gate import gate
from panorai_graph.compute.registration.linking import alone_in_view, link
from panorai_graph.compute.registration.stored_matches import StoredMatches, connected_pairs, read_matches
from panorai_graph.compute.scenes import Scene, scenes_of
from panorai_graph.compute.shots import shots_of
from panorai_graph.compute.stage import Job, Result, Stage, Unit
from panorai_graph.errors import some
from panorai_graph.geometry.groups import max_by
from panorai_graph.geometry.types import Array, Floats, Ints
from panorai_graph.settings import Settings, Triangulate
from panorai_graph.store.snapshot import Row, Snapshot

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Observed:
    """Observations as columns. `track` indexes `ids`."""

    ids: Array
    track: Ints
    view: Ints
    bearings: Floats


def _plan(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    supplied = snapshot.mapping("SELECT view, arrays FROM stored.supplied_tracks")
    scenes = scenes_of(snapshot, shots_of(snapshot), gated=False)
    home = {shot.name: scene.name for scene in scenes for shot in scene.shots}
    pairs = defaultdict(list)
    for pair in connected_pairs(snapshot):
        a, b = pair["view_a"], pair["view_b"]
        if a in home and home[a] == home.get(b) and not (a in supplied and b in supplied):
            pairs[home[a]].append(pair)

    def prepare(scene: Scene) -> Job:
        stored = read_matches(snapshot, scene.names, pairs[scene.name])
        return partial(_triangulate, scene, stored, [supplied.get(name) for name in scene.names], settings.triangulate)

    for scene in scenes:
        reads = [scene.reads, [supplied.get(name) for name in scene.names], [pair["key"] for pair in pairs[scene.name]]]
        inputs = [*scene.inputs, *(f"run:{pair['stage_run']}" for pair in pairs[scene.name])]
        yield Unit(scene.name, reads, inputs, partial(prepare, scene))


def _observed(scene: Scene, stored: StoredMatches, supplied: list[str | None]) -> tuple[Observed, int]:
    """Matched tracks and then supplied ones, and how many are of the first kind."""
    links = link(stored.matches)
    first = links[np.unique(links.track, return_index=True)[1]]
    # Named after the first keypoint, so that later photos lengthen a track without renaming it.
    ids = [
        f"{scene.names[view]}#{keypoint}"
        for view, keypoint in zip(first.view.tolist(), first.keypoint.tolist(), strict=True)
    ]
    names, views, bearings = [np.empty(0, str)], [links.view], [links.gather(stored.graph().bearings)]
    for view, (shot, blob) in enumerate(zip(scene.shots, supplied, strict=True)):
        if blob:
            tracks, directions = stored.blobs.arrays(blob, "tracks", "bearings")
            allowed = shot.masks.allow(directions)
            names.append(tracks[allowed])
            views.append(np.full(allowed.sum(), view))
            bearings.append(directions[allowed])
    given, track = np.unique(np.concatenate(names), return_inverse=True)
    columns = np.append(links.track, len(ids) + track), np.concatenate(views), np.concatenate(bearings).astype(float)
    alone = alone_in_view(columns[0], columns[1])
    all_ids = np.array([*ids, *(scene.prefix + name for name in given.tolist())], object)
    return Observed(all_ids, *(column[alone] for column in columns)), len(ids)


def _triangulate(scene: Scene, stored: StoredMatches, supplied: list[str | None], options: Triangulate) -> Result:
    observed, matched = _observed(scene, stored, supplied)
    refined = scene.registered_here and matched == len(observed.ids)
    if refined:
        options = options.model_copy(update={"max_error_deg": options.refined_error_deg})
    seen = scene.poses[observed.view]
    gated = gate(observed.track, observed.view, seen.centre, seen.rays(observed.bearings), len(scene.shots), options)
    found = gated.found
    good = found.inlier & (found.parallax >= np.radians(options.min_parallax_deg))[observed.track[gated.rows]]
    rows, error = gated.rows[good], np.degrees(found.error[good])
    kept, track, counts = np.unique(observed.track[rows], return_inverse=True, return_counts=True)
    ids = pa.array(observed.ids[kept], pa.string())
    tracks: Row = {
        "id": ids,
        "frame": pa.repeat(scene.frame, len(kept)),
        "survey": pa.repeat(scene.survey, len(kept)),
        **dict(zip("xyz", found.points[kept].T, strict=True)),
        "view_count": counts,
        "parallax_deg": np.degrees(found.parallax[kept]),
        "error_deg": max_by(track, error, len(kept), 0),
        "source": pa.repeat("refined" if refined else "bearings", len(kept)),
    }
    observations = {
        "track": ids.take(track),
        "view": pa.array(scene.names).take(observed.view[rows]),
        **dict(zip(["bx", "by", "bz"], observed.bearings[rows].T, strict=True)),
        "error_deg": error,
    }
    checks = {"view": scene.names, "consistent": gated.consistent, "checked": gated.checked, "rejected": gated.rejected}
    return Result({"tracks": pa.table(tracks), "observations": pa.table(observations), "pose_checks": pa.table(checks)})


def _check(snapshot: Snapshot) -> None:
    views = snapshot.rows("FROM stored.pose_checks ORDER BY view")
    bad = [
        f"{view['view']} ({view['rejected']} of {view['checked']} observations rejected)"
        for view in views
        if not view["consistent"]
    ]
    if bad and len(bad) == len(views):
        log.warning(
            "pose_inconsistent: the poses disagree with the tracks throughout, so no object is inferred: %s. Poses "
            "must be the camera centre and world_from_cam, with camera axes x right, y down, z forward.",
            some(bad),
        )
    elif bad:
        log.warning("Left out as pose_inconsistent: %s.", some(bad, 20))


TRIANGULATE = Stage("triangulate", 1, ("register",), _plan, check=_check)
