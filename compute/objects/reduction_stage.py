"""`reduction`: hypotheses become sightings of lasting objects."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from panorai_graph.compute.objects.identity import Register
from panorai_graph.compute.stage import Job, Result, Stage, Unit, digests, table_of
from panorai_graph.settings import Settings
from panorai_graph.store.snapshot import Row, Snapshot

# Ended sightings count too, so that an object that comes back has its old id.
LAST = "SELECT *, _to IS NULL AS live FROM history.{} QUALIFY _from = max(_from) OVER (PARTITION BY object, survey)"


def _plan(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    runs = digests(snapshot, "hypotheses")

    def prepare() -> Job:
        hypotheses = snapshot.rows(
            "SELECT h.* FROM stored.hypotheses h JOIN surveys ON name = survey ORDER BY number, id"
        )
        verdicts = snapshot.rows("FROM hypothesis_views ORDER BY hypothesis, view")
        known = snapshot.rows(f"{LAST.format('sightings')} ORDER BY object, survey")
        seen = _windows(snapshot.rows(LAST.format("object_views")), "object", "survey")
        known = [row | {"windows": seen[row["object"], row["survey"]]} for row in known]
        register = Register(known, snapshot.rows("FROM stored.objects"), settings.reduction.min_match)
        return partial(_reduce, register, hypotheses, verdicts)

    if runs or digests(snapshot, "reduction"):
        yield Unit("site", runs, [f"run:{run}" for run in sorted(runs)], prepare)


def _windows(verdicts: list[Row], *keys: str) -> dict[tuple[str, ...], dict[str, Row]]:
    windows: dict[tuple[str, ...], dict[str, Row]] = defaultdict(dict)
    for row in verdicts:
        if row["verdict"] == "confirms":
            windows[tuple(row[key] for key in keys)][row["view"]] = row
    return windows


def _reduce(register: Register, hypotheses: list[Row], verdicts: list[Row]) -> Result:
    windows = _windows(verdicts, "hypothesis")
    register.reduce([row | {"windows": windows[row["id"],]} for row in hypotheses])
    owners = {row["hypothesis"]: {"object": row["object"], "survey": row["survey"]} for row in register.sightings}
    rows = {
        "objects": register.new,
        "sightings": register.sightings,
        "object_views": [row | owners[row["hypothesis"]] for row in verdicts],
        "events": register.events,
    }
    return Result({table: table_of(table, content) for table, content in rows.items()})


REDUCTION = Stage("reduction", 1, ("hypotheses",), _plan)
