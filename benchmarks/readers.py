"""Time and memory of `ingest` for every reader, on an input and on one ten times as large.

python benchmarks/readers.py [READER...]

Each ingest is a process of its own. The figures are what it takes beyond its imports. It needs Linux.
"""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from capture_files import write_e57, write_video
from PIL import Image
from surveys import names_of, write_navvis, write_positions
from tool_files import MODELS

from panorai_graph.geometry.cameras import Panorama
from panorai_graph.synthetic import plant, render, survey

HALL = plant.build_plant(800)
MEASURE = """
import json, resource, sys, time, av, cv2, pye57, scipy.spatial.transform, panorai_graph
import panorai_graph.ingest.ingesting, panorai_graph.formats.e57, panorai_graph.formats.video
import panorai_graph.formats.reconstructions, panorai_graph.formats.calibrations
def peak():
    return int(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]) / 1024
options, site = json.loads(sys.argv[2]), panorai_graph.open(sys.argv[1], create=True)
before, start = peak(), time.perf_counter()
site.ingest(options.pop("sources", []), **options)
print(time.perf_counter() - start, peak() - before)
"""


def pictures(folder, count, form):
    """Files that differ, named by `form`, each a 2048×1024 panorama."""
    colour = render.render(HALL, plant.walk(HALL, 2)[0], Panorama(2048, 1024)).colour
    for k in range(count):
        (path := folder / form(k)).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.roll(colour, k, axis=1)).save(path)
    return folder


def photos(folder, times):
    return {"sources": pictures(folder / "in", 20 * times, "{}.jpg".format)}


def dual_fisheye(folder, times):
    return photos(folder, times) | {"camera": "dual-fisheye:200"}


def rig(folder, times):
    lens = {"camera_type": "ds", "intrinsics": {"fx": 400, "fy": 400, "cx": 1024, "cy": 512, "xi": -0.2, "alpha": 0.6}}
    places = [dict.fromkeys(["py", "pz", "qx", "qy", "qz"], 0) | {"px": 0.1 * k, "qw": 1} for k in range(4)]
    text = json.dumps({"value0": {"T_imu_cam": places, "intrinsics": [lens] * 4, "resolution": [[2048, 1024]] * 4}})
    (folder / "rig.json").write_text(text)
    files = pictures(folder / "in", 20 * times, lambda k: f"cam{k % 4}/{k // 4}.jpg")
    return {"sources": files, "camera": folder / "rig.json"}


def video(folder, times):
    poses = plant.walk(HALL, 100, turn_deg=0)
    frames = [render.render(HALL, poses[k], Panorama(1280, 640)).colour for k in range(100)]
    return {"sources": write_video(folder / "a.mp4", (f for k in range(times) for f in frames[:: (-1) ** k]))}


def e57_points(folder, times):
    return {"sources": write_e57(folder / "a.e57", HALL, plant.walk(HALL, 1), "coloured", round(1400 * times**0.5))}


def e57_scans(folder, times):
    return {"sources": write_e57(folder / "a.e57", HALL, plant.walk(HALL, 2 * times), "spherical", 1024)}


def model(write, folder, times):
    poses = plant.walk(HALL, 500 * times)
    return {"model": write(folder / "model", names_of(poses), Panorama(2048, 1024), poses)}


def navvis(folder, times):
    return {"poses": write_navvis(folder / "pano-poses.csv", plant.walk(HALL, 500 * times))}


def positions(folder, times):
    poses = plant.walk(HALL, 5000 * times)
    files = pictures(folder / "in", 2, lambda k: names_of(poses[:2])[k])
    return {"sources": files, "poses": write_positions(folder / "p.csv", names_of(poses), poses.centre)}


def depth(suffix, folder, times):
    poses = plant.walk(HALL, 20 * times)
    ranges = render.render(HALL, poses[0], Panorama(1024, 512)).range * 1000
    (folder / "depth").mkdir()
    for view in range(len(poses)):
        stored = np.roll(ranges, view, axis=1).astype("u2" if suffix == ".png" else "f4")
        Image.fromarray(stored).save(folder / "depth" / f"{survey.view_name(view)}{suffix}", compress_level=1)
    return {"poses": survey.write_poses(folder / "p.csv", poses), "depth": folder / "depth", "depth_divisor": 1000}


READERS = {
    **{write.__name__.replace("_", "-"): write for write in (photos, dual_fisheye, rig, video, e57_points, e57_scans)},
    **{name: partial(model, write) for name, write in MODELS.items()},
    "navvis": navvis,
    "positions": positions,
    "depth-png": partial(depth, ".png"),
    "depth-tiff": partial(depth, ".tif"),
}

if __name__ == "__main__":
    for reader in sys.argv[1:] or READERS:
        found = []
        for times in (1, 10):
            with tempfile.TemporaryDirectory() as folder:
                options = json.dumps(READERS[reader](Path(folder), times), default=str)
                size = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file()) / 1e6
                command = [sys.executable, "-c", MEASURE, f"{folder}/site", options]
                found.append(
                    (size, *map(float, subprocess.run(command, capture_output=True, check=True).stdout.split()))
                )
        print(
            reader,
            *(f"{a:.3g} → {b:.3g} {unit}" for a, b, unit in zip(*found, ("MB read", "s", "MB held"), strict=True)),
            sep=" | ",
            flush=True,
        )
