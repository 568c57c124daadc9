"""The object method on rendered halls: its F1, its speed beside PanorAi, and its growth with the hall.

python benchmarks/objects.py quality|speed|growth|borders [--peer PYTHON] [--seed N]

PYTHON is the interpreter of an environment that has panorai==3.8.0.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
from halls import CONDITIONS, aisles, hall, open_floor, stations, up_and_down, write_hall
from scoring import confirmed, plant_f1

import panorai_graph
from panorai_graph.compute import blocks
from panorai_graph.synthetic.plant import walk

SIZES = [(16, 2000), (16, 6000), (24, 3000), (32, 4000), (48, 6000), (64, 2000)]  # views, tracks


def peer(python, folder, job):
    output = subprocess.check_output([python, Path(__file__).with_name("panorai_peer.py"), folder, job])
    result = json.loads(output)
    return result["seconds"], [(concept, np.array(centre)) for concept, centre in result["confirmed"]]


def timed(folder, options, stage, repeats=3):
    """The median seconds of `Site.run` on a freshly ingested site, with its reading and its commits, and that site."""
    seconds = []
    for _ in range(repeats):
        shutil.rmtree(folder / "site", ignore_errors=True)
        site = panorai_graph.open(folder / "site", create=True)
        site.ingest(**options)
        start = time.perf_counter()
        site.run(stage)
        seconds.append(time.perf_counter() - start)
    return np.median(seconds), site


def quality(folder, arguments):
    for (build, place), (name, condition) in product([(hall, walk), (open_floor, stations)], CONDITIONS.items()):
        scores = {"with depth": [], "without": [], "PanorAi": []}
        for seed, size in enumerate(SIZES, arguments.seed):
            plant, here = build(seed, awkward=condition.awkward), folder / f"{name} {seed}"
            options = write_hall(here, plant, condition, seed, *size, place)[0]
            for label, chosen in (("with depth", options), ("without", options | {"depth": None})):
                scores[label].append(plant_f1(confirmed(timed(here, chosen, "reduction", 1)[1]), plant))
            if arguments.peer and size == SIZES[0]:
                scores["PanorAi"].append(plant_f1(peer(arguments.peer, here, "generate")[1], plant))
            shutil.rmtree(here)
        figures = (f"{label} {np.mean(f1):.3f} (least {min(f1):.2f})" for label, f1 in scores.items() if f1)
        print(f"{build.__name__}, {name}: {', '.join(figures)}", flush=True)


def speed(folder, arguments):
    for tracks, stage, job in ((10_000, "hypotheses", "generate"), (2000, "reduction", "run")):
        options = write_hall(folder / job, hall(arguments.seed), CONDITIONS["clean"], arguments.seed, 16, tracks)[0]
        ours = timed(folder, options | ({"depth": None} if job == "generate" else {}), stage, 5)[0]
        theirs = peer(arguments.peer, folder / job, job)[0] if arguments.peer else np.nan
        print(
            f"{tracks} tracks, to {stage}: {ours:.2f} s; PanorAi's {job} {theirs:.1f} s; {theirs / ours:.0f}x",
            flush=True,
        )


def growth(folder, arguments):
    seconds = []
    for times in (1, 10):
        plant = hall(arguments.seed, 30.0 * times)
        options = write_hall(folder / str(times), plant, CONDITIONS["clean"], arguments.seed, 16 * times, 2000 * times)[
            0
        ]
        took, site = timed(folder, options, "reduction")
        seconds.append(took)
        print(
            f"{plant.length:.0f} m: {took:.2f} s, {took / seconds[0]:.1f}x, F1 {plant_f1(confirmed(site), plant):.3f}",
            flush=True,
        )


def borders(folder, arguments):
    """Four aisles of 40 views, cut into blocks and in one piece."""
    whole = blocks.WHOLE
    for seed in range(arguments.seed, arguments.seed + 2):
        plant = aisles(seed)
        options = write_hall(folder / str(seed), plant, CONDITIONS["false peaks"], seed, 160, 16_000, up_and_down)[0]
        for blocks.WHOLE in (whole, 1000):
            took, site = timed(folder, options, "reduction")
            cut = len(site.sql("from stage_runs where stage = 'fusion'"))
            found, true = confirmed(site), len(plant.concepts)
            print(f"{cut} blocks: {len(found)} of {true}, F1 {plant_f1(found, plant):.3f}, {took:.0f} s", flush=True)


def main():
    jobs = {job.__name__: job for job in (quality, speed, growth, borders)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--peer")
    parser.add_argument("--seed", type=int, default=1000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        jobs[arguments.job](Path(folder), arguments)


if __name__ == "__main__":
    main()
