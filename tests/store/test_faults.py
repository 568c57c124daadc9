import json
import os
import re
import signal
import socket
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from helpers import column
from PIL import Image

import panorai_graph
from panorai_graph import SiteError


def test_kills_inside_operations_lose_nothing():
    script = Path(__file__).parents[2] / "benchmarks" / "faults.py"
    options = ["--kills=3", "--views=3", "--tracks=300", "--stages=triangulate"]
    done = subprocess.run([sys.executable, script, *options], capture_output=True)
    assert not done.returncode, done.stderr.decode()
    assert all(f"| {name} | 1 |" in done.stdout.decode() for name in ("ingest", "run", "compact"))


@pytest.mark.parametrize("most_bytes", [100, 40_000], ids=["the catalog", "a photo"])
def test_a_disk_that_takes_no_more_is_named_and_changes_nothing(site, tmp_path, most_bytes):
    resource = pytest.importorskip("resource")
    Image.effect_noise((512, 256), 40).save(photo := tmp_path / "a.png")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(SiteError, match=r"cannot be .* disk is full"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, limits[1]))
        try:
            site.ingest(photo)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert site.version == 0 and not list(site.path.glob("*/*"))
    site.ingest(photo)
    assert site.version == 1 and not len(site.verify())


def test_ctrl_c_is_one_message_and_a_rerun_finishes(stored):
    command = [sys.executable, "-m", "panorai_graph", "run", stored.path, "triangulate"]
    command += ["--set", "triangulate.max_error_deg=0.4"]
    heed = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731  a background job would ignore it
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as child:
        assert "to compute" in child.stderr.readline()
        child.send_signal(signal.SIGINT)
        said = child.stderr.read().splitlines()
    assert child.returncode == 130
    assert len(said) == 1 and said[0].startswith("Interrupted.")
    stored.run("triangulate")
    used = column(stored, "SELECT parameters FROM stage_runs WHERE stage = 'triangulate'")
    assert [json.loads(text)["triangulate.max_error_deg"] for text in used] == [0.4, 0.4]


def test_without_a_network_the_model_is_named(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "HF_HOME": str(tmp_path / "empty")}
        rest = {key: text for key, text in os.environ.items() if "HF_" not in key and "proxy" not in key.lower()}
        # The hub's client would wait 23 s between its attempts.
        main = "import time, panorai_graph.cli; time.sleep = lambda _: None; panorai_graph.cli.main()"
        command = [sys.executable, "-c", main, "models", "--download"]
        done = subprocess.run(command, env=rest | hub, capture_output=True, text=True)
    assert done.returncode == 2
    assert "Traceback" not in done.stderr
    assert re.match(r"Error: The model \S+/\S+ .* cannot be downloaded .* network", done.stderr.splitlines()[-1])


def test_a_site_can_be_started_after_a_kill_and_by_several_at_once(tmp_path):
    (tmp_path / "killed").mkdir()
    (tmp_path / "killed" / "catalog.sqlite").touch()
    with ThreadPoolExecutor(4) as pool:
        paths = [tmp_path / name for name in ("killed", "new") for _ in range(4)]
        assert list(pool.map(lambda path: panorai_graph.open(path, create=True).version, paths)) == [0] * 8


def test_a_site_of_a_newer_format_is_left_untouched(site):
    (site.path / "staging-a").mkdir()
    with closing(sqlite3.connect(site.path / "catalog.sqlite")) as db:
        db.execute("PRAGMA user_version = 2")
    before = {path: path.is_file() and path.read_bytes() for path in site.path.rglob("*")}
    for attempt in (site.compact, lambda: site.verify(repair=True), lambda: panorai_graph.open(site.path, create=True)):
        with pytest.raises(SiteError, match=r"format 2.* Upgrade"):
            attempt()
    assert {path: path.is_file() and path.read_bytes() for path in site.path.rglob("*")} == before
