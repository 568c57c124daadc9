import logging
import os
import re
import signal
import socket
import sys
import time
from pathlib import Path

import distributed
import pytest
from cluster import Loopback, digests
from helpers import cli

from panorai_graph import InputError, StageError
from panorai_graph.compute import cluster, worker
from panorai_graph.compute.runner import run_stage
from panorai_graph.compute.stage import Result, Stage, Unit, ready, table_of
from panorai_graph.settings import Settings
from panorai_graph.store.store import Store

CHANGE = {"hypotheses.min_score": 0.4}


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with Loopback(tmp_path_factory.mktemp("dask")) as dask, distributed.Client(dask.address) as dask.client:
        yield dask


def staffed(dask, count):
    """That many worker processes, of two threads each. Those that an earlier test left are used first."""
    alive = [process for process in dask.processes[1:] if process.poll() is None]
    for process in alive[count:]:
        process.kill()
        process.wait()
    alive = alive[:count] + [dask.add_worker() for _ in range(count - len(alive))]
    until(lambda: len(dask.client.nthreads()) == count)
    return alive


def run(dask, site, job, names, parallel=True, progress=lambda *_: None):
    """A stage whose units each keep the number that `job` gives for their name."""

    def compute(name):
        return Result({"features": table_of("features", [{"view": name, "keypoints": job(name)}])})

    stage = Stage("features", 1, (), lambda *_: [Unit(n, n, [], ready(compute, n)) for n in names], parallel)
    with cluster.connect(dask.address, site.path) as connected:
        run_stage(store := Store(site.path), store.snapshot(), stage, Settings(), progress, connected)
    return kept(site)


def kept(site):
    return Store(site.path).snapshot().mapping("SELECT view, keypoints FROM stored.features")


def test_a_scheduler_without_workers_says_so_and_then_gives_up(dask, site, caplog, monkeypatch):
    staffed(dask, 0)
    monkeypatch.setattr(cluster, "PATIENCE_S", 0.1)
    with pytest.raises(StageError, match="has had no workers"):
        site.run("features", settings=CHANGE, scheduler=dask.address)
    assert "Waiting up to" in caplog.text
    assert site.version == 0


def test_units_that_use_every_core_take_turns_on_a_worker_and_spread(dask, site, tmp_path):
    workers = staffed(dask, 2)

    def job(name):
        (mark := tmp_path / str(os.getpid())).mkdir()  # fails beside another unit
        time.sleep(0.05)
        mark.rmdir()
        return os.getpid()

    assert set(run(dask, site, job, "abcdef", parallel=False).values()) == {process.pid for process in workers}


def test_a_unit_s_notices_and_error_arrive_as_they_were(dask, site, caplog):
    staffed(dask, 2)
    message = "a.jpg is damaged. " * 1000

    def job(name):
        logging.getLogger("panorai_graph.compute").warning("%d%% of %s", 50, name)
        raise InputError(message)

    with pytest.raises(InputError) as raised:
        run(dask, site, job, "a")
    assert str(raised.value) == message
    assert caplog.messages == ["50% of a"]
    with pytest.raises(StageError, match=r"^features:a failed: ZeroDivisionError"):
        run(dask, site, lambda _: 1 // 0, "a")


def test_a_job_cannot_take_the_catalog_to_a_worker(dask, site):
    staffed(dask, 2)
    store = Store(site.path)
    with pytest.raises(StageError, match="a job holds the store"):
        run(dask, site, lambda _: store.head(), "a")


def test_ctrl_c_keeps_what_finished_and_stops_a_training_before_the_next_run(dask, site, tmp_path):
    staffed(dask, 2)
    training = tmp_path / "training"

    def job(name):
        if name == "b":
            training.touch()
            try:
                for _ in range(40):
                    logging.getLogger("panorai_graph.compute").info("A checkpoint.")
                    time.sleep(0.5)
                training.with_name("finished").touch()
            finally:
                training.unlink()
        return 1

    def interrupt(stage, done, total):
        if done:
            until(training.exists)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(dask, site, job, "ab", parallel=False, progress=interrupt)
    assert kept(site) == {"a": 1}
    until(lambda: not any(dask.client.processing().values()))
    assert run(dask, site, lambda _: 2 + training.exists(), "ab", parallel=False) == {"a": 1, "b": 2}
    assert not training.with_name("finished").exists()


def test_a_worker_of_another_release_is_refused_before_any_change(dask, site, monkeypatch):
    staffed(dask, 2)
    monkeypatch.setattr(worker, "RELEASE", "panorai-graph 99")
    with pytest.raises(StageError, match=r"has panorai-graph \d.*this is panorai-graph 99"):
        site.run("features", settings=CHANGE, scheduler=dask.address)
    assert site.version == 0


@pytest.mark.skipif(sys.platform != "linux", reason="needs a path that differs by process")
def test_a_worker_with_another_folder_at_the_site_s_path_is_refused(dask, site, monkeypatch):
    staffed(dask, 2)
    monkeypatch.chdir(site.path)
    with pytest.raises(StageError, match="cannot see"), cluster.connect(dask.address, Path("/proc/self/cwd")):
        pass


def test_the_result_is_the_local_one_though_a_worker_is_killed(dask, site, supplied, mapped, caplog):
    victim, _ = staffed(dask, 2)

    def kill(stage, done, total):
        if stage == "walkways" and done < 2:  # frozen first, so that it is sure to hold units
            victim.send_signal(signal.SIGKILL if done else signal.SIGSTOP)

    site.ingest(**supplied)
    site.run(scheduler=dask.address, progress=kill)
    assert victim.wait() == -signal.SIGKILL
    assert re.search("is gone. Units to compute again: [1-9]", caplog.text)
    assert digests(site) == digests(mapped)
    assert site.objects().to_pylist() == mapped.objects().to_pylist() != []


def test_a_worker_that_joins_gets_units_on_all_its_threads(dask, site, tmp_path):
    staffed(dask, 1)

    def job(name):
        (tmp_path / f"{name}.began").touch()
        for _ in range(1000):
            if len(list(tmp_path.glob("*.began"))) == 5:  # more than were in flight for the first worker
                return 1
            time.sleep(0.02)
        raise TimeoutError

    def join(stage, done, total):
        return done or dask.add_worker(3)

    assert len(run(dask, site, job, "abcde", progress=join)) == 5


def test_a_unit_that_kills_every_worker_is_named_and_the_rest_is_kept(dask, site, monkeypatch):
    staffed(dask, 2)
    monkeypatch.setattr(cluster, "TRIES", 2)

    def job(name):
        time.sleep(0.3 * (name == "b"))
        return os.kill(os.getpid(), signal.SIGKILL) if name == "b" else 1

    with pytest.raises(StageError, match=r"features:b was not computed. Each worker that tried it died"):
        run(dask, site, job, "ab")
    assert kept(site) == {"a": 1}


def test_a_scheduler_that_dies_ends_the_run(dask, site, monkeypatch):
    staffed(dask, 1)
    dask.client.close()
    monkeypatch.setattr(cluster, "CONNECT_S", 1)
    with pytest.raises(StageError, match="no longer answers"):
        run(
            dask,
            site,
            lambda name: time.sleep(20 * (name == "b")) or 1,
            "ab",
            False,
            lambda _, done, __: done and dask.scheduler.kill(),
        )
    assert kept(site) == {"a": 1}


@pytest.mark.parametrize("listening", [False, True])
def test_an_address_without_a_scheduler_changes_nothing(site, monkeypatch, listening):
    monkeypatch.setattr(cluster, "CONNECT_S", 0.1)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listening:
            silent.listen()
        with pytest.raises(InputError, match="No dask scheduler can be reached"):
            site.run("features", settings=CHANGE, scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")
    with pytest.raises(InputError, match="is not a scheduler's address"):
        site.run("features", settings=CHANGE, scheduler="")
    assert site.version == 0


def test_dask_is_needed_only_with_the_option(site, tmp_path):
    for name in ("dask", "distributed", "cloudpickle"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    assert cli("run", site.path, "lenses", cwd=tmp_path).returncode == 0
    refused = cli("run", site.path, "lenses", "--scheduler", "", cwd=tmp_path)
    assert (refused.returncode, 'pip install ".[cluster]"' in refused.stderr) == (2, True)
