"""A simulated survey, written in the forms that `ingest` reads."""

from pathlib import Path

import numpy as np
from PIL import Image

from panorai_graph.geometry.cameras import Camera, Panorama
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.types import Floats, Ints
from panorai_graph.synthetic.plant import Plant
from panorai_graph.synthetic.render import render, simulate_cams


def view_name(view: int) -> str:
    return f"view{view:04}"


def write_photos(folder: Path, plant: Plant, poses: Pose, camera: Camera, *, on_vehicle: bool = False) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for view in range(len(poses)):
        colour = render(plant, poses[view], camera, on_vehicle=on_vehicle).colour
        Image.fromarray(colour).save(folder / f"{view_name(view)}.jpg", quality=92)
    return folder


def write_cams(
    folder: Path, plant: Plant, poses: Pose, seed: int = 0, *, blur_deg: float = 1.0, false_peaks: int = 0
) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for view in range(len(poses)):
        rng = np.random.default_rng([seed, view])
        scores, channels = simulate_cams(plant, poses[view], rng, blur_deg=blur_deg, false_peaks=false_peaks)
        np.savez(folder / view_name(view), scores=scores, channels=channels, support=np.ones(scores.shape[1:], bool))
    return folder


def write_depth(folder: Path, plant: Plant, poses: Pose, width: int = 512) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for view in range(len(poses)):
        ranges = render(plant, poses[view], Panorama(width, width // 2)).range.astype(np.float32)
        np.savez(folder / view_name(view), range=ranges, support=np.isfinite(ranges))
    return folder


def write_poses(path: Path, poses: Pose) -> Path:
    rows = (f"{view_name(view)},{_cells(row)}\n" for view, row in enumerate(poses.rows()))
    path.write_text("name,x,y,z,qw,qx,qy,qz\n" + "".join(rows))
    return path


def write_tracks(path: Path, track: Ints, view: Ints, bearings: Floats) -> Path:
    rows = (f"{t},{view_name(v)},{_cells(b)}\n" for t, v, b in zip(track, view, bearings, strict=True))
    path.write_text("track,view,bx,by,bz\n" + "".join(rows))
    return path


def _cells(numbers: Floats) -> str:
    return ",".join(f"{number:.9f}" for number in numbers)
