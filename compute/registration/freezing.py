"""What was learnt from a few photos outlasts the withdrawal of one, or every other photo would become stale."""

from collections import defaultdict
from collections.abc import Collection

from panorai_graph.compute.stage import Result, Unit, ready, table_of
from panorai_graph.store.snapshot import Row, Snapshot


class Learnt:
    """A stage's stored rows, each with the `views` that it was learnt from."""

    def __init__(self, snapshot: Snapshot, table: str, parameters: str) -> None:
        self._table, self._site = table, set(snapshot.column("SELECT name FROM stored.views"))
        self._rows: dict[str, list[Row]] = defaultdict(list)
        self._current = set()  # the units that were learnt under these parameters
        for row in snapshot.rows(f"""
                SELECT t.*, unit, parameters FROM stored.{table} t JOIN stored.stage_runs ON id = stage_run
                ORDER BY camera"""):
            self._rows[unit := row.pop("unit")].append(row)
            self._current |= {unit} if row.pop("parameters") == parameters else set()

    def views(self, unit: str) -> list[str]:
        return next((row["views"] for row in self._rows[unit]), [])

    def outlasting(self, unit: str, whole: Collection[str], frozen_at: int, cut: Collection[str] = ()) -> Unit | None:
        """A unit that repeats its rows, if one of their views is withdrawn and no new one would change them.

        `whole` are the views that it could learn from now, and `cut` those whose stations have lost another view.
        """
        views = self.views(unit) if unit in self._current else []
        lost = {view for view in views if view not in whole}
        if not lost or (len(views) - len(lost) < len(whole) and len(views) < frozen_at):
            return None
        if lost.difference(cut) & self._site:  # not withdrawn, but given another camera, so it may have misled
            return None
        rows, inputs = self._rows[unit], [f"view:{view}" for view in views if view in self._site]
        return Unit(unit, rows, inputs, ready(Result, {self._table: table_of(self._table, rows)}))
