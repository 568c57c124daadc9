"""Questions about the asset register."""

import pyarrow as pa

from panorai_graph.errors import InputError, suggest
from panorai_graph.store.snapshot import Snapshot

STATES = ["confirmed", "ambiguous", "proposed"]


def objects(snapshot: Snapshot, concept: str | None, state: str | None) -> pa.Table:
    if state is not None and state not in STATES:
        raise InputError(f"{state!r} is not a state. {suggest(state, STATES)}")
    found = snapshot.query(
        """
        SELECT * EXCLUDE (stage_run) FROM objects WHERE concept = coalesce($1, concept) AND state = coalesce($2, state)
        ORDER BY list_position($3, state), concept, score DESC, id""",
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
        """
        SELECT v.* EXCLUDE (stage_run), o.state FROM object_views v JOIN objects o ON o.id = v.object
        WHERE (o.id = $1 OR o.concept = $1) AND ($2 OR verdict = 'confirms')
        ORDER BY list_position($3, o.state), verdict, v.score DESC, object, view""",
        target,
        every,
        STATES,
    )
    if not len(found) and target not in (known := _concepts(snapshot) + snapshot.column("SELECT id FROM objects")):
        if last := snapshot.rows("FROM events WHERE node = ? ORDER BY version DESC LIMIT 1", target):
            raise InputError(
                "{node} was {kind} in version {version}: {reason}. --at shows earlier versions.".format(**last[0])
            )
        raise InputError(f"{target!r} is neither an object nor a concept of this site. {suggest(target, known)}")
    return found


def _concepts(snapshot: Snapshot) -> list[str]:
    return snapshot.column("SELECT id FROM concepts UNION SELECT concept FROM stored.sightings")
