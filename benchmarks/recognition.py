"""Recognition and teaching at default settings, on real photos and in rendered plants.

python benchmarks/recognition.py [flat] [street] [plant] [--held-out] [--seed N]

The held-out labels are for a last measurement, not for tuning.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
from registration import PEER, timed
from rooms import write_room
from scoring import DATA, LABELS, confirmed, labelled_score, plant_f1

import panorai_graph
from panorai_graph.geometry.cameras import Panorama
from panorai_graph.synthetic.plant import build_plant, walk
from panorai_graph.synthetic.render import example_box
from panorai_graph.synthetic.survey import view_name

CLI = ["-m", "panorai_graph"]


def report(name, site, labels, concepts=None):
    hits, extras, missed = labelled_score(site, labels, concepts)
    f1 = 2 * len(hits) / (2 * len(hits) + len(extras) + len(missed))
    print(f"{name}: F1 {f1:.2f}; hits {hits}; extras {extras}; missed {missed}", flush=True)


def flat(folder, options):
    photos, labels = DATA / "flat/images", DATA / "flat/labels.json"
    ours = timed([*CLI, "map", folder / "flat", photos, "--concepts", DATA / "flat/concepts.toml"])
    theirs = timed(["-c", PEER, photos, folder / "peer"])
    print(f"map {ours:.0f} s; pycolmap's registration {theirs:.0f} s; {ours / theirs:.1f}x")
    report("its six", site := panorai_graph.open(folder / "flat"), labels)
    for view in ("R0010217.JPG", "R0010220.JPG"):
        copy, required = shutil.copytree(site.path, folder / view), json.loads(labels.read_text())["objects"]
        boxes = {o["concept"]: np.array(o["boxes"][view]) * 5376 / 1440 for o in required if not o.get("optional")}
        teach = [[*CLI, "teach", copy, c, "--view", view, "--box", ",".join(map(str, b))] for c, b in boxes.items()]
        seconds = [timed(command) for command in teach]
        report(f"taught in {view}, {min(seconds):.1f} to {max(seconds):.1f} s", panorai_graph.open(copy), labels, boxes)
    for name in ["flat-tuning"] + ["flat-held-out"] * options.held_out:
        site.map(concepts=LABELS / f"{name}.toml")
        report(name, site, LABELS / f"{name}.json")
    site.map(concepts="industrial")
    print("industrial:", [concept for concept, _ in confirmed(site)])


def street(folder, _):
    site = panorai_graph.open(folder / "street", create=True)
    site.map(DATA / "street-three", concepts=LABELS / "street.toml")
    report("street", site, LABELS / "street.json")
    site.map(concepts="industrial")
    print("industrial:", [concept for concept, _ in confirmed(site)])


def plant(folder, options):
    """A hall of 50 m with six more valves than usual. One of each kind is taught."""
    hall, camera, rng = build_plant(options.seed, length=50), Panorama(2048, 1024), np.random.default_rng(options.seed)
    for x in np.arange(4.4, 50, 7.6):  # between the bays
        hall.valve(x, rng.choice([-1, 1]) * rng.uniform(1.9, 2.3))
    poses, site = walk(hall, 24, options.seed), panorai_graph.open(folder / "plant", create=True)
    photos, files = write_room(folder, hall, poses, camera)
    (folder / "none.toml").write_text('[valve]\nphrases = ["valve"]\n')
    site.ingest(photos, **files, concepts=folder / "none.toml", settings={"verification.enabled": False})
    for kind in sorted(set(hall.concepts)):
        view, box = example_box(hall, poses, camera, hall.concepts.index(kind))
        site.teach(kind, view=f"{view_name(view)}.jpg", box=box)
        found = [entry for entry in confirmed(site) if entry[0] == kind]
        hits = round(plant_f1(found, hall) * (len(found) + len(hall.concepts)) / 2)
        print(f"{kind}: {hits} of {hall.concepts.count(kind)} found, with {len(found) - hits} extras", flush=True)


def main():
    jobs = {job.__name__: job for job in (flat, street, plant)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(jobs))
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--seed", type=int, default=301)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for job in options.jobs:
            jobs[job](Path(folder), options)


if __name__ == "__main__":
    main()
