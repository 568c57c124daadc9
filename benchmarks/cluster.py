"""Every stage on small rendered panoramas, locally and through two dask workers on loopback. It fails if they differ.

OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1 python benchmarks/cluster.py [--views N] [--width W] [--monocular M] [--out DIR]

torch's rounding depends on its threads, and numba's first parallel kernel sets them to its own number.
"""

import argparse
import json
import logging
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import panorai_graph
from panorai_graph.compute.pipeline import MODULES
from panorai_graph.geometry.cameras import Fisheye, Panorama
from panorai_graph.ingest import teaching
from panorai_graph.store.store import Store
from panorai_graph.synthetic import render, survey
from panorai_graph.synthetic.plant import build_plant, walk

# Without an address of its own, the HTTP port opens on every interface, dashboard or not.
LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
SMALL = {
    "splat.width": 128,
    "splat.gaussians": 3000,
    "splat.steps": 20,
    "stereo.width": 256,
    "training.width": 128,
    "training.steps": 4,
    "holdout.max_folds": 2,
    "masks.views": 1,
}


class Loopback:
    """A scheduler and its workers, each a process of its own."""

    def __init__(self, folder):
        self.folder, self.processes = folder, []

    def __enter__(self):
        file = self.folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file)
        while not (file.exists() and file.read_text().endswith("}")):
            if self.scheduler.poll() is not None:
                raise RuntimeError((self.folder / "dask.log").read_text())
            time.sleep(0.02)
        self.address = json.loads(file.read_text())["address"]
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()

    def add_worker(self, threads=2):
        options = "--no-nanny", "--nthreads", str(threads), "--memory-limit", "0", "--local-directory", self.folder
        return self._start("worker", self.address, *options, "--death-timeout", "30")

    def _start(self, role, *options):
        with (self.folder / "dask.log").open("a") as log:
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *options, *LOOPBACK]
            self.processes.append(subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log))
        return self.processes[-1]


def digests(site):
    return {row["id"]: row["digest"] for row in site.sql("SELECT id, digest FROM stored.stage_runs").to_pylist()}


def ingested(folder, views, width):
    """Three walks through one hall, with a concept to teach and one to verify by its words."""
    plant, camera = build_plant(3, length=16), Panorama(width, width // 2)
    poses, site = walk(plant, 2 * views, 3)[:views], panorai_graph.open(folder / "given.site", create=True)
    (words := folder / "concepts.toml").write_text('[tank]\nphrases = ["tank"]\n[drum]\nproxies = { barrel = 1 }')
    site.ingest(survey.write_photos(folder / "a", plant, poses, camera), concepts=words, settings=SMALL)
    view, box = render.example_box(plant, poses, camera, plant.concepts.index("tank"))
    # `Site.teach` would also run the stages.
    teaching.teach(Store(site.path), "tank", f"{survey.view_name(view)}.jpg", [box], None, True)
    site.ingest(survey.write_photos(folder / "b", plant, walk(plant, 2 * views, 4)[:3], camera), survey="later")
    fisheyes = survey.write_photos(folder / "c", plant, poses[:3], Fisheye(width // 2, width // 2, 200))
    site.ingest(fisheyes, survey="fisheye", camera="fisheye:200")
    return site.path


def compare(folder, views, width, monocular):
    given, sites, seconds = ingested(folder, views, width), [], []
    first = [name for name in MODULES if name != "training"]
    with Loopback(folder) as cluster:
        cluster.add_worker(1), cluster.add_worker(1)
        for name, scheduler in (("cluster", cluster.address), ("local", None)):
            sites.append(site := panorai_graph.open(shutil.copytree(given, folder / f"{name}.site")))
            start = time.perf_counter()
            site.run(first, scheduler=scheduler)
            site.scale(height=1.6, frame="walk-1")  # gives `place` a unit, which another setting makes stale
            site.run(
                "training", "place", settings={"place.min_spread_m": 11}, scheduler=scheduler
            )  # it learns from the stereo depth
            site.run("damo", "monocular", settings={"monocular.model": monocular}, scheduler=scheduler)
            seconds.append(time.perf_counter() - start)
            print(f"{name}: {seconds[-1]:.0f} s", flush=True)
    remote, local = map(digests, sites)
    differing = sorted(run for run in remote | local if remote.get(run) != local.get(run))
    ran = {run.partition(":")[0] for run in local}
    print(f"{len(local)} units in {len(ran)} stages; none in {', '.join(sorted(MODULES.keys() - ran))}")
    print(f"cluster / local: {seconds[0] / seconds[1]:.2f}; differing: {differing}")
    return not differing and sites[0].objects().equals(sites[1].objects())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--views", type=int, default=5)
    parser.add_argument("--width", type=int, default=768)
    parser.add_argument("--monocular", default="")
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("panorai_graph").setLevel(logging.INFO)
    with tempfile.TemporaryDirectory() as scratch:
        (out := (options.out or Path(scratch)).resolve()).mkdir(exist_ok=True)
        sys.exit(not compare(out, options.views, options.width, options.monocular))
