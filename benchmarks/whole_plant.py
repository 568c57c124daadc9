"""A whole plant without photos: each stage's time and memory, cold queries, and the cost of one more view.

python benchmarks/whole_plant.py build SITE [--views 10000]
python benchmarks/whole_plant.py queries SITE SMALL_SITE
python benchmarks/whole_plant.py one_more [--views 1000]

A view has about 2,000 observations and half an object. Memory is read from /proc, so this needs Linux.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from large_site import VIEWS, Aisle

import panorai_graph
from panorai_graph.compute import runner
from panorai_graph.synthetic.survey import view_name

ASSETS, TRACKS = 2, 510  # to a bay
SIZE = """
    SELECT (SELECT count(*) FROM views) AS views, (SELECT count(*) FROM observations) AS observations,
           (SELECT count(*) FROM objects WHERE state = 'confirmed') AS confirmed,
           (SELECT count(*) FROM objects) AS objects, (SELECT count(*) FROM commits) AS commits"""


def peak_gb():
    """Since the last call."""
    peak = int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 2**20
    Path("/proc/self/clear_refs").write_text("5")
    return peak


def build(folder, options):
    runner.COMMIT_EVERY_S = 0  # a commit a unit gives as many as a night's run on photos
    site, start = panorai_graph.open(options.sites[0], create=True), time.perf_counter()
    Aisle(folder, options.views // VIEWS, ASSETS, TRACKS).ingest(site, np.arange(options.views))
    print(f"ingest: {time.perf_counter() - start:.0f} s, {peak_gb():.2f} GB")
    peaks = defaultdict(float)

    def note(stage, done, units):
        peaks[stage] = max(peaks[stage], peak_gb())
        if done == units:
            print(f"{stage}: {units} units, {peaks[stage]:.2f} GB", flush=True)

    print({row["stage"]: round(row["seconds"]) for row in site.run(progress=note).to_pylist() if row["computed"]})
    for name in site.objects(state="confirmed")["id"].to_pylist()[:: options.views // 10]:
        site.review("accept", name)
    print(site.sql(SIZE).to_pylist())


def queries(_, options):
    seconds = defaultdict(list)
    names = {path: panorai_graph.open(path).objects()["id"][1].as_py() for path in options.sites}
    for _ in range(7):
        for path, name in names.items():
            for command in (["objects"], ["objects", "--format", "json"], ["views", name], ["explain", name]):
                start = time.perf_counter()
                words = [sys.executable, "-m", "panorai_graph", command[0], path, *command[1:]]
                subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
                seconds[" ".join(command).removesuffix(f" {name}"), path].append(time.perf_counter() - start)
    for command in dict.fromkeys(command for command, _ in seconds):
        large, small = (np.median(seconds[command, path]) for path in options.sites)
        print(f"{command}: {large:.2f} s against {small:.2f} s, {large / small:.1f}x")


def one_more(folder, options):
    """Three views are withheld from the full run, and then added one by one."""
    aisle, site = Aisle(folder, options.views // VIEWS, ASSETS, TRACKS), panorai_graph.open(folder / "a", create=True)
    late = np.random.default_rng(options.seed).choice(options.views, 3, replace=False)
    aisle.ingest(site, np.setdiff1d(np.arange(options.views), late))
    full, runs = site.run().to_pylist(), []
    for view in late:
        aisle.ingest(site, np.array([view]))
        runs.append(site.run().to_pylist())
    for whole, *added in zip(full, *runs, strict=True):
        if whole["computed"]:
            units, seconds = (np.mean([row[key] for row in added]) for key in ("computed", "seconds"))
            print(
                f"{whole['stage']}: {units:.1f} of {whole['computed']} units, {seconds:.2f} of {whole['seconds']:.1f} s"
            )
    whole, *added = (sum(row["seconds"] for row in rows) for rows in (full, *runs))
    print(f"all: {np.mean(added):.1f} of {whole:.0f} s, {np.mean(added) / whole:.1%}")
    print(f"nothing to do: {sum(site.run()['seconds'].to_pylist()):.1f} s")
    site.withdraw(view_name(late[0]))
    print(f"withdrawn: {sum(site.run()['seconds'].to_pylist()):.1f} s")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (build, queries, one_more)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("sites", nargs="*")
    parser.add_argument("--views", type=int)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    arguments.views = arguments.views or (10_000 if arguments.job == "build" else 1000)
    with tempfile.TemporaryDirectory() as scratch:
        jobs[arguments.job](Path(scratch), arguments)
