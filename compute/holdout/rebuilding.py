"""A scene's geometry as it would be had one photo never been taken, and that photo placed in it afterwards."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from panorai_graph.compute.objects.loading import StoredEvidence
from panorai_graph.compute.registration.frames import Place, place_views
from panorai_graph.compute.registration.linking import MatchGraph
from panorai_graph.compute.registration.tracking import build_tracks
from panorai_graph.geometry.poses import POSE
from panorai_graph.geometry.sphere import angle_between
from panorai_graph.settings import Settings


def rebuild(
    stored: StoredEvidence, graph: MatchGraph, supplied: list[str | None], view: int, settings: Settings
) -> StoredEvidence | str:
    """The rebuilt evidence, or the status with which the fold abstains. Supplied poses are given, so they stay."""
    scene, poses = stored.scene, stored.scene.poses
    before = {number: Place(scene.frame, poses[number]) for number in range(len(poses))}
    given = {number: place for number, place in before.items() if not scene.rows[number]["stage_run"]}
    others = before.keys() - {view}
    fixed, former = ({number: places[number] for number in others & places.keys()} for places in (given, before))
    placed = place_views(graph.among(others), fixed, former, settings.register_)
    placed = {number: place for number, place in placed.items() if place.frame == scene.frame and number != view}
    found = given.get(view) or place_views(graph.among({*placed, view}), placed, {}, settings.register_).get(view)
    if found is None or len(placed) < 2:
        return "unregistered"
    places = before | placed | {view: found}
    rows = [row | dict(zip(POSE, places[k].pose.rows(), strict=True)) for k, row in enumerate(scene.rows)]
    scene, kept = replace(scene, rows=rows), [blob if k in placed else None for k, blob in enumerate(supplied)]
    tables = build_tracks(scene, graph.among(set(placed)), kept, settings.triangulate)
    usable = {
        k for k, consistent in enumerate(tables["pose_checks"]["consistent"].to_pylist()) if consistent and k in placed
    }
    if len(usable) < 2:
        return "pose_inconsistent"
    rebuilt = replace(stored, scene=scene, tracks=tables["tracks"].sort_by("id"), observations=tables["observations"])
    for number in others - usable:
        rebuilt = rebuilt.without_semantics_of(scene.names[number])
    return replace(
        rebuilt, observations=pa.concat_tables([rebuilt.observations, _observations(stored, rebuilt, view, settings)])
    )


def _observations(before: StoredEvidence, after: StoredEvidence, view: int, settings: Settings) -> pa.Table:
    """The held-out view's observations, moved to the rebuilt tracks that their fellows are in. They move no point."""
    keys, name = ["view", "bx", "by", "bz"], before.scene.names[view]
    moved = after.observations.select([*keys, "track"]).rename_columns({"track": "new"})
    renamed = (
        before.observations.select([*keys, "track"])
        .join(moved, keys, join_type="inner")
        .group_by("track")
        .aggregate([("new", "min")])
    )
    own = (
        before.observations.filter(pc.field("view") == name).join(renamed, "track", join_type="inner").sort_by("track")
    )
    own = own.take(np.unique(own["new_min"].to_numpy(), return_index=True)[1])
    points = after.names.points[pc.index_in(own["new_min"], after.tracks["id"]).to_numpy().astype(np.intp)]
    bearings = np.column_stack([own[key].to_numpy() for key in keys[1:]])
    errors = np.degrees(angle_between(after.scene.poses[view].bearings_to(points)[0], bearings))
    columns = {"track": own["new_min"], **{key: own[key] for key in keys}, "error_deg": errors}
    return pa.table(columns).filter(errors <= settings.triangulate.max_error_deg)
