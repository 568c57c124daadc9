"""Stereo depth in rendered rooms and on the flat; with a peer, against PanorAi's plane sweep in the same run.

python depth.py [--peer PYTHON] [--seed N] [--rooms N]
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from rooms import CAMERA, errors_of, maps_of, write_room
from scoring import DATA

import panorai_graph
from panorai_graph.synthetic.render import render
from panorai_graph.synthetic.rooms import build_room, room_walk

STAGES = ("neighbours", "stereo", "depth")


def mapped(folder, *sources, **options):
    """The site, and the seconds that its depth took for each view."""
    site = panorai_graph.open(folder / "site", create=True)
    site.ingest(*sources, **options)
    rows = {row["stage"]: row for row in site.run("depth").to_pylist()}
    return site, sum(rows[stage]["seconds"] for stage in STAGES) / rows["depth"]["computed"]


def peer(python, folder, room, poses):
    """Its first view against its second, told the true span of ranges."""
    photos = [np.asarray(Image.open(path)) for path in sorted((folder / "photos").iterdir())[:2]]
    truth, (first, second) = render(room, poses[0], CAMERA).range, poses.world_from_cam[:2]
    motion = {"turn": second.T @ first, "shift": second.T @ (poses.centre[0] - poses.centre[1])}
    np.savez(folder / "pair.npz", photos=photos, near=0.9 * truth.min(), far=1.1 * truth.max(), **motion)
    script = Path(__file__).with_name("panorai_stereo_peer.py")
    subprocess.run([python, script, folder / "pair.npz", folder / "peer.npz"], check=True)
    found = np.load(folder / "peer.npz")
    return errors_of([found["range"]], room, poses) | {"seconds": float(found["seconds"])}


def show(name, rows):
    measures = ["abs_rel", "coverage", "delta_1_all", "seconds"]
    spans = ([row[measure] for row in rows] for measure in measures)
    print(name, *(f"{m} {np.mean(s):.4f} ({min(s):.4f} to {max(s):.4f})" for m, s in zip(measures, spans, strict=True)))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--peer")
    parser.add_argument("--seed", type=int, default=500)
    parser.add_argument("--rooms", type=int, default=6)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        site, seconds = mapped(Path(root), DATA / "flat/images")
        print(f"flat, {seconds:.2f} s a view:", site.evaluate("depth").to_pylist()[-1])
        for plain in (False, True):
            ours, measured, theirs = [], [], []
            for seed in range(options.seed, options.seed + options.rooms):
                room, folder = build_room(seed, plain_walls=plain), Path(root, f"{seed}-{plain}")
                photos, files = write_room(folder, room, poses := room_walk(room, seed))
                site, seconds = mapped(folder, photos, **files)
                ours.append(errors_of(maps_of(site, len(poses)), room, poses) | {"seconds": seconds})
                measured.append(errors_of(maps_of(site, len(poses), 0.5), room, poses) | {"seconds": seconds})
                if options.peer and len(theirs) < 2:
                    theirs.append(peer(options.peer, folder, room, poses))
            show("plain walls" if plain else "textured", ours)
            show("  confidence 0.5 and over", measured)
            if theirs:
                show("  PanorAi", theirs)


if __name__ == "__main__":
    main()
