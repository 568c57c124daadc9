"""`verify --repair`: ending the stage runs whose results are damaged, so that the next run computes them again."""

import logging
from pathlib import Path

import pyarrow as pa

from panorai_graph.errors import some
from panorai_graph.store import catalog
from panorai_graph.store.commit import Commit
from panorai_graph.store.schema import VERDICT
from panorai_graph.store.snapshot import Snapshot
from panorai_graph.store.tables import TABLES
from panorai_graph.store.verify import Damage, inspect

# What a stage goes on from, so that frames keep their coordinates and objects their ids. Sound rows of it stay.
CARRIED = ["poses", "metric_frames", "sightings", "object_views"]
ALIKE = " AND ".join(f"o.{n} IS NOT DISTINCT FROM v.{n}" for column in VERDICT for n in column.names.split())
# An object's views are copies of its hypothesis's, so they tell which hypothesis each id was given to.
SIGHTINGS = f"""
    WITH claims AS (FROM history.hypotheses QUALIFY row_number() OVER (PARTITION BY id ORDER BY _from DESC) = 1),
    pairs AS (
        SELECT object, o.survey, hypothesis, count(DISTINCT o.view) AS shared
        FROM stored.object_views o JOIN history.hypothesis_views v ON {ALIKE}
        WHERE o.stage_run = ? AND o.verdict = 'confirms' GROUP BY ALL)
    SELECT object, hypothesis, h.* EXCLUDE (stage_run), score AS rank_score
    FROM pairs p JOIN claims h ON (h.id, h.survey) = (hypothesis, p.survey)
    JOIN stored.objects n ON (n.id, n.concept) = (object, h.concept)
    QUALIFY row_number() OVER (PARTITION BY object, h.survey, frame ORDER BY _to NOTNULL, shared DESC, h.id) = 1"""

log = logging.getLogger(__name__)


def drop_damaged(root: Path) -> None:
    """One commit, or none. It deletes nothing, and leaves alone all that no run can make again."""
    while True:
        version, found = inspect(root)  # outside the lock, as it reads every file
        derived = [damage for damage in found if damage.kind == "derived"]
        if not derived:
            return
        with catalog.transaction(root, write=True) as book:
            if book.head() != version:
                continue
            lost = [damage.table_file for damage in derived if damage.table_file]
            book.lose(lost, version + 1)
            commit = Commit(Snapshot(root, version, book.files()))
            broken = {damage.holds for damage in found if damage.table_file and damage not in derived}
            runs = sorted({run for damage in derived for run in _runs(commit.before, damage, broken)})
            for run in runs:
                _end(commit, run, {file.table for file in lost}, broken)
            stages = some(sorted({run.partition(":")[0] for run in runs}), 12) or "no stage"
            commit.message = f"{len(derived)} damaged files, {len(runs)} results of {stages} dropped"
            commit.write(book, "repair", None, even_if_empty=True)
        log.warning("Repaired: %s. `run` computes them again; name a stage that runs only on request.", commit.message)
        return


def _runs(sound: Snapshot, damage: Damage, broken: set[str]) -> list[str]:
    """The live runs that it may have held rows of. A run's rows of one table are never in two files."""
    if not (file := damage.table_file):
        return list(damage.runs)
    if file.table == "stage_runs":
        tables = [name for name, table in TABLES.items() if "stage_run" in table.arrow.names and name not in broken]
        named = " UNION ".join(f"SELECT stage_run FROM stored.{name} WHERE stage_run NOTNULL" for name in tables)
        return sound.column(f"({named}) EXCEPT SELECT id FROM stored.stage_runs")
    return sound.column(
        f"""
        SELECT id FROM stored.stage_runs WHERE list_contains(?, stage) AND version BETWEEN ? AND ?
        EXCEPT SELECT stage_run FROM stored.{file.table}""",
        sorted(damage.stages),
        file.first_version,
        sound.version if file.tier else file.first_version,
    )


def _end(commit: Commit, run: str, lost: set[str], broken: set[str]) -> None:
    commit.end_run(run)
    stage, _, unit = run.partition(":")
    if stage not in ("register", "reduction") or (stage == "register" and "metric_frames" in lost):
        return  # only registering afresh finds a frame's metres again
    for table in (table for table in CARRIED if table not in broken):
        rows = commit.before.query(f"FROM stored.{table} WHERE stage_run = ?", run)
        if table == "sightings" and table in lost and not len(rows):
            rows = commit.before.query(SIGHTINGS, run)
        commit.add(table, rows, run)
    # No plan has this key, so the runner replaces those rows.
    stale = {"id": run, "stage": stage, "unit": unit, "key": "", "digest": "", "parameters": "{}", "seconds": 0.0}
    commit.add("stage_runs", pa.Table.from_pylist([stale | {"inputs": []}]), run)
