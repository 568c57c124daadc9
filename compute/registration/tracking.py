"""A scene's tracks, from its matches and its supplied bearings, with the quality of each."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from panorai_graph.compute.registration.conventions import true_convention
from panorai_graph.compute.registration.gate import gate
from panorai_graph.compute.registration.linking import GROSS_ERROR, MatchGraph, alone_in_view, link
from panorai_graph.compute.scenes import Scene
from panorai_graph.geometry.groups import best_by, max_by
from panorai_graph.geometry.poses import POSE
from panorai_graph.geometry.sphere import length
from panorai_graph.geometry.triangulation import condition
from panorai_graph.geometry.types import Array, Floats, Ints
from panorai_graph.settings import Triangulate


@dataclass(frozen=True)
class Observed:
    """Observations as columns. `track` indexes `ids`, of which the first `matched` were not supplied."""

    ids: Array
    matched: int
    track: Ints
    view: Ints
    bearings: Floats


def build_tracks(
    scene: Scene, graph: MatchGraph, supplied: list[str | None], options: Triangulate, ceded: Sequence[str] = ()
) -> dict[str, pa.Table]:
    """The tables `tracks`, `observations`, `view_tracks`, `pose_checks` and `conventions`.

    `supplied` names each view's bearings. A block keeps the supplied tracks that are not `ceded` to another, and the
    matched ones whose nearest view is in its core.
    """
    wanted = {(a, b): pairs for (a, b), pairs in graph.matches.items() if not (supplied[a] and supplied[b])}
    observed = _observed(scene, _trusted(scene, replace(graph, matches=wanted)), supplied)
    refined = scene.registered_here and not any(supplied)
    if refined:
        coarsest = float(np.degrees(max(shot.camera.pixel_angle for shot in scene.shots)))
        options = options.model_copy(update={"max_error_deg": max(options.refined_error_deg, 2 * coarsest)})
    seen = scene.poses[observed.view]
    rays = seen.rays(observed.bearings)
    gated = gate(observed.track, observed.view, seen.centre, rays, scene.core, options)
    found, among = gated.found, observed.track[gated.rows]
    conditions = condition(among[found.inlier], rays[gated.rows[found.inlier]], len(found.points))
    sound = (found.parallax >= np.radians(options.min_parallax_deg)) & (conditions <= options.max_condition)
    if scene.seed:
        ranges = np.where(found.inlier, length(found.points[among] - seen.centre[gated.rows]), np.inf)
        nearest = np.append(observed.view[gated.rows], 0)[best_by(among, -ranges, len(sound))]
        given = ~np.isin(observed.ids[: len(sound)].astype(str), [scene.prefix + name for name in ceded])
        sound &= np.where(np.arange(len(sound)) < observed.matched, scene.core[nearest], given)
    good = found.inlier & sound[among]
    rows, error = gated.rows[good], found.error[good]
    kept, track, counts = np.unique(observed.track[rows], return_inverse=True, return_counts=True)
    misses = length(found.points[kept][track] - seen.centre[rows]) * np.sin(error)
    ids = pa.array(observed.ids[kept], pa.string())
    tracks = {
        "id": ids,
        "frame": pa.repeat(scene.frame, len(kept)),
        "survey": pa.repeat(scene.survey, len(kept)),
        **dict(zip("xyz", found.points[kept].T, strict=True)),
        "view_count": counts,
        "parallax_deg": np.degrees(found.parallax[kept]),
        "condition": conditions[kept],
        "positive_depth": np.bincount(among, found.error < np.pi / 2)[kept] / np.bincount(among)[kept],
        "error_deg": np.degrees(max_by(track, error, len(kept), 0)),
        "ray_distance": np.sqrt(np.bincount(track, misses**2) / counts),
        "source": pa.repeat("refined" if refined else "bearings", len(kept)),
    }
    observations = {
        "track": ids.take(track),
        "view": pa.array(scene.names).take(observed.view[rows]),
        **dict(zip(["bx", "by", "bz"], observed.bearings[rows].T, strict=True)),
        "error_deg": np.degrees(error),
    }
    checks = pa.table({"view": scene.names, "consistent": gated.consistent, **gated.counts}).filter(scene.core)
    tables = {"tracks": pa.table(tracks), "observations": pa.table(observations), "pose_checks": checks}
    labels = np.array([zlib.crc32(name.encode()) for name in observed.ids[kept]])
    of_track = np.column_stack([labels, found.points[kept], counts, tracks["parallax_deg"]])
    numbers = np.column_stack([of_track[track], observed.bearings[rows], error])
    tables["view_tracks"] = _digests(scene.names, observed.view[rows], numbers)
    if not gated.consistent[scene.core].all() and not scene.registered_here:
        table = np.array([[row[column] for column in POSE] for row in scene.rows])
        given = np.array([not row["stage_run"] for row in scene.rows])[observed.view]
        if advice := true_convention(table, observed.track[given], observed.view[given], observed.bearings[given]):
            tables["conventions"] = pa.table({"frame": [scene.frame], "survey": [scene.survey], "advice": [advice]})
    return tables


def _digests(names: list[str], view: Ints, numbers: Floats) -> pa.Table:
    """A hash of each view's rows of `numbers`, whatever their order."""
    hashes, totals = np.zeros(len(view), np.uint64), np.zeros(len(names), np.uint64)
    for column in numbers.astype(float).view(np.uint64).T:
        hashes = (hashes ^ column) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    np.bitwise_xor.at(totals, view, hashes)
    return pa.table({"view": names, "digest": totals.view(np.int64)}).take(np.unique(view))


def _trusted(scene: Scene, graph: MatchGraph) -> MatchGraph:
    """Poses registered here have overruled the pairs that do not fit them. Consecutive pairs stay, to test them."""
    if not scene.registered_here:
        return graph
    poses = scene.poses
    fitting = graph.fitting(
        {view: poses[view] for view, row in enumerate(scene.rows) if not row["chained"]}, GROSS_ERROR
    )
    return replace(graph, matches=fitting.matches | graph.steps().matches)


def _observed(scene: Scene, graph: MatchGraph, supplied: list[str | None]) -> Observed:
    """Of the tracks that a view of the core observes."""
    links, views = link(graph.matches), scene.names
    inner = links[scene.core[links.view]]
    matched, first = np.unique(inner.track, return_index=True)
    links = links[np.isin(links.track, matched)]
    # Named after the first keypoint, so that later photos lengthen a track without renaming it.
    ids = [
        f"{views[view]}#{keypoint}"
        for view, keypoint in zip(inner.view[first].tolist(), inner.keypoint[first].tolist(), strict=True)
    ]
    blobs = scene.shots[0].masks.blobs
    own = [blobs.arrays(blob, "tracks")[0] for blob, core in zip(supplied, scene.core, strict=True) if blob and core]
    given = np.unique(np.concatenate([np.empty(0, str), *own]))
    parts = [(np.searchsorted(matched, links.track), links.view, links.gather(graph.bearings).astype(float))]
    for view, (shot, blob) in enumerate(zip(scene.shots, supplied, strict=True)):
        if blob and len(given):
            tracks, bearings = blobs.arrays(blob, "tracks", "bearings")
            track = np.searchsorted(given, tracks).clip(max=len(given) - 1)
            wanted = (given[track] == tracks) & shot.masks.allow(bearings)
            parts.append((len(ids) + track[wanted], np.full(wanted.sum(), view), bearings[wanted]))
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    alone = alone_in_view(columns[0], columns[1])
    all_ids = np.array([*ids, *(scene.prefix + name for name in given.tolist())], object)
    return Observed(all_ids, len(ids), *(column[alone] for column in columns))
