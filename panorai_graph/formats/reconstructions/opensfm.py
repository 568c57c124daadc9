"""OpenSfM's reconstruction.json, which OpenDroneMap also writes. Its camera axes are ours."""

import json
import logging
import re
from pathlib import Path
from typing import Any

import numpy as np

from panorai_graph.errors import InputError
from panorai_graph.formats.captures import Capture, Reconstruction
from panorai_graph.formats.checks import band, largest, lens_of, named, numbers, reading, size_of
from panorai_graph.formats.folders import natural
from panorai_graph.formats.text import read_text
from panorai_graph.geometry.cameras import Camera
from panorai_graph.geometry.lens_fitting import blended
from panorai_graph.geometry.poses import Pose

MOST_MB = 1024
NO_FIX = 999999  # the `gps_dop` of a shot without GPS, in older files
# The model's distance from its GPS positions, over their spread, beyond which its scale is rough, or not theirs.
ROUGH, UNRELATED = 0.2, 0.7
CENTRED = ("perspective", "dual", "fisheye")  # with one focal length
TERMS = {
    "perspective": {"radial": "k1 k2"},
    "simple_radial": {"radial": "k1"},
    "radial": {"radial": "k1 k2"},
    "brown": {"radial": "k1 k2 k3", "tangential": "p1 p2"},
    "dual": {"radial": "k1 k2"},
    "fisheye": {"radial": "k1 k2"},
    "fisheye_opencv": {"radial": "k1 k2 k3 k4"},
    "fisheye62": {"radial": "k1 k2 k3 k4 k5 k6", "tangential": "p1 p2"},
    "fisheye624": {"radial": "k1 k2 k3 k4 k5 k6", "tangential": "p1 p2", "prism": "s0 s1 s2 s3"},
}

log = logging.getLogger(__name__)


def read(path: Path) -> Reconstruction:
    with reading(path, "OpenSfM's reconstruction.json", MOST_MB):
        # Points are most of the file, and are dropped as they are parsed.
        models = json.loads(read_text(path), object_hook=lambda fields: None if "coordinates" in fields else fields)
        model = largest(models, lambda model: len(model["shots"]), path)
        shots = model["shots"]
        cameras = {key: _camera(model["cameras"][key]) for key in {shot["camera"] for shot in shots.values()}}
        rigs = {key: rig["rig_camera_ids"] for key, rig in model.get("rig_instances", {}).items()}
        lenses = {lens for rig in rigs.values() if len(rig) > 1 for lens in rig.values()}
        mounts = {name: (key, str(lens)) for key, rig in rigs.items() for name, lens in rig.items() if lens in lenses}
        captures, poses = [], {name: _pose(name, shot) for name, shot in shots.items()}
        for name in sorted(shots, key=natural):
            station, lens = mounts.get(name, (None, None))
            captures.append(Capture(name, cameras[shots[name]["camera"]], poses[name], station=station, lens=lens))
        misfit = 0 if _has_ground_control(path.parent, model) else _gps_misfit(shots, poses)
    if ROUGH < misfit < UNRELATED:
        log.warning(f"{path} has its scale from GPS that is off by {misfit:.0%} of the walk, so its metres are rough.")
    folders = path.parents[: 1 + (path.parent.name == "opensfm")]  # OpenDroneMap's is inside its project
    photos = next(filter(Path.is_dir, (folder / "images" for folder in folders)), None)
    return Reconstruction(captures, misfit < UNRELATED, photos)


def _camera(fields: dict[str, Any]) -> Camera:
    """Its lengths are fractions of the longer side, from the picture's centre."""
    kind, size = fields.get("projection_type", "perspective"), size_of(fields["width"], fields["height"])
    if kind in ("spherical", "equirectangular"):
        return band(size)
    if kind not in TERMS:
        raise InputError(f"The projection {kind!r} is unknown. Use spherical, {', '.join(TERMS)}.")
    scaled = named(fields, "focal focal c_x c_y" if kind in CENTRED else "focal_x focal_y c_x c_y")
    terms = {field: named(fields, names) for field, names in TERMS[kind].items()}
    projection = "equidistant" if "fisheye" in kind else "perspective"
    lens = lens_of(size, np.array(scaled) * max(size) + np.array([0, 0, *size]) / 2, projection=projection, **terms)
    return blended(lens, *named({"transition": 0.5} | fields, "transition")) if kind == "dual" else lens


def _pose(name: str, shot: dict[str, Any]) -> Pose:
    from scipy.spatial.transform import Rotation  # slow to load

    turn, shift = (numbers(shot[key], f"the {key} of {name}", 3) for key in ("rotation", "translation"))
    return Pose(shift, Rotation.from_rotvec(turn).as_matrix()).inverse()


def _gps_misfit(shots: dict[str, Any], poses: dict[str, Pose]) -> float:
    """Judged on the ground plan, since OpenSfM may be told to ignore altitudes."""
    fixed = [name for name, shot in shots.items() if "gps_position" in shot and shot.get("gps_dop", 0) < NO_FIX]
    gps = np.array([numbers(shots[name]["gps_position"], f"the gps_position of {name}", 3)[:2] for name in fixed])
    if not (gps != gps[:1]).any():
        return np.inf
    misfit = np.array([poses[name].centre[:2] for name in fixed]) - gps
    return float(np.sqrt(misfit.var(0).sum() / gps.var(0).sum()))


def _has_ground_control(folder: Path, model: dict[str, Any]) -> bool:
    files = [folder / "gcp_list.txt", folder / "ground_control_points.json"]
    config = read_text(folder / "config.yaml") if (folder / "config.yaml").is_file() else ""
    return (
        any(file.is_file() and file.stat().st_size for file in files)
        and any(named(model.get("reference_lla", {}), "latitude longitude"))
        and not re.search(r"^bundle_use_gcp:\s*(no|false)", config, re.MULTILINE | re.IGNORECASE)
    )
