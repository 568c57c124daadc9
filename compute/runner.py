"""The one runner: it plans stale units, maps them over an executor and commits as it goes."""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from panorai_graph.compute.stage import Job, Result, Stage, Unit, runs_of, table_of
from panorai_graph.errors import PanoraiError, StageError
from panorai_graph.settings import Settings
from panorai_graph.store.commit import Commit
from panorai_graph.store.snapshot import Snapshot
from panorai_graph.store.store import Store
from panorai_graph.store.tables import TABLES

if TYPE_CHECKING:
    from panorai_graph.compute.cluster import Cluster

COMMIT_EVERY_S = 5.0  # the most work that a crash can cost, beyond the units in flight
TOP_UP_S = 0.5  # how soon a worker that joins gets units
KEPT = "Finished work is kept; `run` goes on from there."

Progress = Callable[[str, int, int], None]  # stage, units done, units to do


@dataclass(frozen=True)
class Plan:
    """Units by run id."""

    version: int
    parameters: str
    units: dict[str, Unit]
    keys: dict[str, str]
    live: set[str]
    stale: list[str]
    obsolete: list[str]  # live runs whose unit no longer exists


@dataclass(frozen=True)
class Done:
    run: str
    result: Result
    seconds: float


def plan_stage(stage: Stage, snapshot: Snapshot, settings: Settings) -> Plan:
    parameters = stage.parameters(settings)
    units = {f"{stage.name}:{unit.name}": unit for unit in stage.plan(snapshot, settings)}
    keys = {run: stage.key(unit, parameters) for run, unit in units.items()}
    live = {run["id"]: run["key"] for run in runs_of(snapshot, stage.name)}
    stale = [run for run, key in keys.items() if live.get(run) != key]
    return Plan(snapshot.version, parameters, units, keys, set(live), stale, sorted(live.keys() - units.keys()))


def run_stage(
    store: Store,
    snapshot: Snapshot,
    stage: Stage,
    settings: Settings,
    progress: Progress,
    cluster: "Cluster | None" = None,
) -> Plan:
    """Compute and commit what is stale in `snapshot`. A result whose inputs another writer has changed is left out."""
    batch = _Batch(store, snapshot, stage, settings)
    try:
        for count, done in enumerate(_compute(stage, batch.plan, progress, cluster), 1):
            batch.add(done)
            progress(stage.name, count, len(batch.plan.stale))
    finally:
        batch.commit()  # after an error or an interrupt too: what is finished stays
    return batch.plan


def _compute(stage: Stage, plan: Plan, progress: Progress, cluster: "Cluster | None") -> Iterator[Done]:
    if not plan.stale:
        return
    progress(stage.name, 0, len(plan.stale))
    if cluster:
        yield from _map(executor := cluster.executor(stage), plan, executor.room)
        return
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(cores, len(plan.stale)) if stage.parallel else 1
    if workers == 1:  # on this thread, where Ctrl-C reaches it
        yield from (_timed(run, plan.units[run].prepare()) for run in plan.stale)
        return
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1, "blas"))  # the units fill the cores already
        yield from _map(stack.enter_context(ThreadPoolExecutor(workers)), plan, lambda: 2 * workers)


def _map(executor: Executor, plan: Plan, room: Callable[[], int]) -> Iterator[Done]:
    """Only `room()` units are in flight at a time, so memory does not grow with the site."""
    waiting = plan.stale[::-1]
    running: dict[Future[Done], str] = {}
    try:
        while waiting or running:
            while waiting and len(running) < room():
                run = waiting.pop()
                running[executor.submit(_timed, run, plan.units[run].prepare())] = run
            finished = wait(running, TOP_UP_S, FIRST_COMPLETED).done
            for future in sorted(finished, key=lambda future: future.exception() is not None):
                run = running.pop(future)
                if isinstance(error := future.exception(), BrokenExecutor):
                    raise StageError(f"{run} was not computed. {error} {KEPT}") from error
                yield future.result()
    finally:
        for future in running:
            future.cancel()


def _timed(run: str, job: Job) -> Done:
    start = time.perf_counter()
    try:
        return Done(run, job(), time.perf_counter() - start)
    except PanoraiError:
        raise
    except Exception as error:
        raise StageError(f"{run} failed: {error!r}. {KEPT}") from error


class _Batch:
    """Finished units on their way into commits."""

    def __init__(self, store: Store, snapshot: Snapshot, stage: Stage, settings: Settings) -> None:
        self._store, self._stage, self._settings = store, stage, settings
        self.plan = self._current = plan_stage(stage, snapshot, settings)
        self._version, self._obsolete = self.plan.version, self.plan.obsolete
        self._done: list[Done] = []
        self._since = time.monotonic()

    def add(self, done: Done) -> None:
        self._done.append(done)
        if time.monotonic() - self._since > COMMIT_EVERY_S:
            self.commit()

    def commit(self) -> None:
        done, self._done, self._since = self._done, [], time.monotonic()
        if not done and not self._obsolete:
            return
        with self._store.staging() as staging:
            for blob in (blob for unit in done for blob in unit.result.blobs):
                staging.add(blob)
            with self._store.commit(self._stage.name, staging) as commit:
                if commit.before.version != self._version:
                    self._current = plan_stage(self._stage, commit.before, self._settings)
                    self._obsolete = self._current.obsolete
                stale = set(self._current.stale)
                self._write(
                    commit, [d for d in done if d.run in stale and self._current.keys[d.run] == self.plan.keys[d.run]]
                )
        self._version, self._obsolete = commit.version if commit.changed else commit.before.version, []

    def _write(self, commit: Commit, done: list[Done]) -> None:
        for run in self._obsolete:
            commit.end_run(run)
        for unit in sorted(done, key=lambda unit: unit.run):
            planned = self.plan.units[unit.run]
            if unit.run in self._current.live:
                commit.end_run(unit.run)
            for table, rows in unit.result.rows.items():
                commit.add(table, rows, unit.run if "stage_run" in TABLES[table].arrow.names else None)
            record = {
                "id": unit.run,
                "stage": self._stage.name,
                "unit": planned.name,
                "key": self.plan.keys[unit.run],
                "digest": unit.result.digest(),
                "parameters": self.plan.parameters,
                "model": planned.model,
                "inputs": planned.inputs,
                "seconds": unit.seconds,
            }
            commit.add("stage_runs", table_of("stage_runs", [record]), unit.run)
        commit.message = f"{len(done)} computed" + (f", {len(self._obsolete)} dropped" if self._obsolete else "")
