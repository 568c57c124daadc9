"""`split`: which photos of a scene its splat learns from, and which are held out to score it."""

import csv
import logging
from collections.abc import Collection, Iterator
from dataclasses import replace

from panorai_graph.compute.scenes import Scene, scenes_of
from panorai_graph.compute.stage import Result, Stage, Unit, ready, table_of
from panorai_graph.errors import InputError, StageError, some, suggest
from panorai_graph.settings import Settings
from panorai_graph.shots import Shot
from panorai_graph.store.snapshot import Row, Snapshot

log = logging.getLogger(__name__)

LEAST_PLACES = 2  # to learn from; stereo and tracks need as many


def splits_of(snapshot: Snapshot) -> Iterator[tuple[Scene, Scene, Row]]:
    """The views to learn from, those held out, and the row of `splat_splits`."""
    rows = {(row["frame"], row["survey"]): row for row in snapshot.rows("FROM stored.splat_splits")}
    for scene in scenes_of(snapshot, gated=True) if rows else []:
        row = rows.get((scene.frame, scene.survey))
        if row and set(row["views"]) <= set(scene.names):  # or else `split` has yet to run
            yield _only(scene, set(row["views"])), _only(scene, set(row["test_views"])), row


def _only(scene: Scene, names: Collection[str]) -> Scene:
    kept = [number for number, name in enumerate(scene.names) if name in names]
    return replace(scene, shots=[scene.shots[n] for n in kept], rows=[scene.rows[n] for n in kept])


def _named(snapshot: Snapshot, settings: Settings) -> set[str]:
    """The views of `splat.test_views`. A name may lack its extension, and is quoted as in CSV if it has a comma."""
    photos, found = snapshot.column("SELECT name FROM stored.views WHERE photo NOTNULL"), set()
    for name in filter(None, map(str.strip, next(csv.reader([settings.splat.test_views], skipinitialspace=True), []))):
        meant = [name] if name in photos else [photo for photo in photos if photo.rpartition(".")[0] == name]
        if not meant:
            raise InputError(f"splat.test_views names {name!r}, which is not a photo. {suggest(name, photos)}")
        found.update(meant)
    if not photos:
        raise InputError("A splat is made from photos, and the site has none. Add them with `ingest`.")
    if found and len(found) == len(photos):
        raise InputError("splat.test_views holds out every photo. Leave some to learn from.")
    return found


def _admit(snapshot: Snapshot, settings: Settings) -> None:
    unsound = snapshot.column("SELECT name FROM views WHERE reason NOTNULL")
    if unscored := _named(snapshot, settings).intersection(unsound):
        log.warning("Without a sound pose, and so not scored: %s.", some(sorted(unscored)))


def _plan(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    named = _named(snapshot, settings)
    earlier = {(row["frame"], row["survey"], row["share"]): row for row in snapshot.rows("FROM stored.splat_splits")}
    for scene in scenes_of(snapshot, gated=True):
        shots = [shot for shot in scene.shots if shot.photo]
        share = None if named & set(scene.names) else settings.splat.test_share
        held = named if share is None else _held_out(shots, share, earlier.get((scene.frame, scene.survey, share)))
        if learnt := [shot.name for shot in shots if shot.name not in held]:
            row = {"frame": scene.frame, "survey": scene.survey, "share": share, "views": learnt}
            row["test_views"] = [shot.name for shot in shots if shot.name in held]
            yield Unit(scene.name, row, [f"view:{shot.name}" for shot in shots], ready(_record, row))


def _held_out(shots: list[Shot], share: float, earlier: Row | None) -> set[str]:
    """Whole stations, evenly along the walk. Earlier choices stand, so that a warm start has seen no held-out photo."""
    places = list(dict.fromkeys(shot.station for shot in shots))
    held, learnt = (
        {shot.station for shot in shots if shot.name in names}
        for names in ((set(earlier["test_views"]), set(earlier["views"])) if earlier else (set(), set()))
    )
    free = [place for place in places if place not in held and place not in learnt]
    wanted = min(max(round(share * len(places)), share > 0), len(places) - LEAST_PLACES)
    more = min(wanted - len(held), len(free))
    held |= {free[int((number + 0.5) * len(free) / more)] for number in range(more)}
    return {shot.name for shot in shots if shot.station in held}


def _record(row: Row) -> Result:
    return Result({"splat_splits": table_of("splat_splits", [row])})


def _check(snapshot: Snapshot) -> None:
    if not snapshot.rows("FROM stored.splat_splits"):
        raise StageError("No photo that a splat could learn from has a sound pose. The table `views` says why.")


SPLIT = Stage(
    "split", 1, ("place",), _plan, check=_check, borrows=("splat.test_share", "splat.test_views"), admit=_admit
)
