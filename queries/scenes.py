"""The views that an export takes: one survey in one frame."""

from panorai_graph.errors import InputError, suggest
from panorai_graph.geometry.poses import POSE
from panorai_graph.store.snapshot import Row, Snapshot


def scene_around(snapshot: Snapshot, view: str | None, *, with_depth: bool = False) -> list[Row]:
    """The sound views in the survey and frame of `view`; without one, the newest survey's largest frame.

    Each has its pose in site coordinates, and the columns of its row in `depths`.
    """
    rows = snapshot.rows(f"""
        SELECT v.name, d.*, v.survey, v.frame, f.scale, f.mode, {", ".join(f"v.{column}" for column in POSE)}
        FROM views v {"" if with_depth else "LEFT"} JOIN depths d ON v.name = d.view JOIN frames f ON f.id = v.frame
        JOIN surveys s ON s.name = v.survey WHERE v.status = 'ok'
        ORDER BY s.number DESC, count(*) OVER (PARTITION BY v.survey, v.frame) DESC, v.frame, v.name""")
    needs = "a pose and depth" if with_depth else "a pose"
    if not rows:
        raise InputError(f"No view has {needs}. `run` computes them.")
    lead = next((row for row in rows if view in (None, row["name"])), None)
    if lead is None:
        raise InputError(f"{view!r} is not a view with {needs}. {suggest(str(view), [row['name'] for row in rows])}")
    return [row for row in rows if (row["survey"], row["frame"]) == (lead["survey"], lead["frame"])]
