"""Questions about the asset register."""

from dataclasses import dataclass

import pyarrow as pa

from panorai_graph.errors import InputError, suggest
from panorai_graph.geometry.types import Bools
from panorai_graph.store.listing import find_objects, refuse_if_ended
from panorai_graph.store.schema import WINDOW
from panorai_graph.store.snapshot import Row, Snapshot
from panorai_graph.store.views.register import GATHERED, OBJECT_VIEWS, OBJECTS

STATES = ["confirmed", "ambiguous", "proposed", "rejected"]
STATE = "if(review = 'rejected', review, state)"  # as lists are filtered and ordered


@dataclass(frozen=True)
class Mask:
    """`pixels` (N, N) is True on the object, over the gnomonic `window` (lon, lat, hfov, vfov in degrees) of `view`."""

    view: str
    window: tuple[float, ...]
    pixels: Bools


def mask(snapshot: Snapshot, name: str) -> Mask:
    survey = find_object(snapshot, name)["survey"]
    for row in snapshot.rows("FROM masks WHERE object = ? AND survey = ? ORDER BY score DESC LIMIT 1", name, survey):
        return Mask(row["view"], tuple(row[column] for column in WINDOW), *snapshot.blobs.arrays(row["arrays"], "mask"))
    raise InputError(f"{name} has no mask. `run SITE masks` makes them for confirmed objects with photos.")


def objects(snapshot: Snapshot, concept: str | None, state: str | None) -> pa.Table:
    if state is not None and state not in STATES:
        raise InputError(f"{state!r} is not a state. {suggest(state, STATES)}")
    found = snapshot.query(
        f"""
        SELECT * EXCLUDE (stage_run) FROM objects WHERE concept = coalesce($1, concept) AND coalesce({STATE} = $2, true)
        ORDER BY list_position($3, {STATE}), concept, score DESC, id""",
        concept,
        state,
        STATES,
    )
    if concept is not None and not len(found) and concept not in (known := _concepts(snapshot)):
        raise InputError(f"{concept!r} is not a concept of this site. {suggest(concept, known)}")
    return found


def views(snapshot: Snapshot, target: str, every: bool) -> pa.Table:
    """The views that confirm an object, or the objects of a concept: the surest objects first, then the best views."""
    found = snapshot.query(
        f"""{GATHERED}
        SELECT v.* EXCLUDE (stage_run), o.state FROM ({OBJECT_VIEWS}) v JOIN ({OBJECTS}) o ON o.id = v.object
        WHERE (o.id = $1 OR o.concept = $1 AND review IS DISTINCT FROM 'rejected' AND removed_in IS NULL)
        AND ($2 OR verdict = 'confirms')
        ORDER BY list_position($3, o.state), v.survey <> o.survey, verdict, v.score DESC, object, view""",
        target,
        every,
        STATES,
    )
    if not len(found) and target not in (known := _concepts(snapshot) + snapshot.column("SELECT id FROM objects")):
        refuse_if_ended(snapshot, target)
        raise InputError(f"{target!r} is neither an object nor a concept of this site. {suggest(target, known)}")
    return found


def find_object(snapshot: Snapshot, name: str) -> Row:
    return find_objects(snapshot, [name])[0]


def near(snapshot: Snapshot, name: str, within: float | None, limit: int) -> pa.Table:
    """Located objects of the same frame, and of those joined to it, nearest first."""
    found = find_object(snapshot, name)
    if found["x"] is None:
        raise InputError(f"{name} is only a bearing in one view, so it has no neighbours. `views` shows its direction.")
    return snapshot.query(
        """
        SELECT id, concept, state, mode,
               sqrt((x - $1[1]) ^ 2 + (y - $1[2]) ^ 2 + (z - $1[3]) ^ 2) AS distance, x, y, z
        FROM objects WHERE x NOTNULL AND id <> $3 AND review IS DISTINCT FROM 'rejected'
        AND removed_in IS NULL AND coalesce(distance <= $4, true)
        AND (frame = $2 OR frame IN (SELECT a.id FROM frames a JOIN frames b USING (space) WHERE b.id = $2))
        ORDER BY distance, id LIMIT $5""",
        [found[axis] for axis in "xyz"],
        found["frame"],
        name,
        within,
        max(limit, 0),
    )


def residuals(snapshot: Snapshot, frame: str | None, only_stated: bool) -> pa.Table:
    if frame is not None and frame not in (known := snapshot.column("SELECT id FROM frames")):
        raise InputError(f"{frame!r} is not a frame. {suggest(frame, known)}")
    return snapshot.query(
        """
        SELECT * EXCLUDE (stage_run) FROM residuals
        WHERE frame = coalesce(?, frame) AND NOT (? AND kind IN ('positions', 'gps')) ORDER BY frame, kind, name""",
        frame,
        only_stated,
    )


def _concepts(snapshot: Snapshot) -> list[str]:
    return snapshot.column("""
        SELECT id FROM concepts UNION SELECT concept FROM stored.sightings
        UNION SELECT coalesce(label, concept) FROM stored.standings""")
