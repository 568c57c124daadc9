"""nerfstudio's transforms.json, and the forms of it that Blender scripts and Instant NGP write."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from panorai_graph.errors import InputError
from panorai_graph.formats.captures import Capture, Reconstruction
from panorai_graph.formats.checks import MOST_FOCAL, largest, lens_of, matrix_pose, named, numbers, reading, size_of
from panorai_graph.formats.photos import SUFFIXES, opened
from panorai_graph.formats.reconstructions.colmap_cameras import camera_of
from panorai_graph.formats.text import read_text
from panorai_graph.geometry.cameras import Camera, Panorama
from panorai_graph.geometry.lenses import Lens
from panorai_graph.geometry.poses import Pose

MOST_MB = 256
FLIP = Pose(np.zeros(3), np.diag([1.0, -1.0, -1.0]))  # between OpenGL's camera axes and ours, for panoramas too
PERSPECTIVE = ("OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL")
TERMS = "k1 k2 k3 k4 p1 p2"  # in the order of `distortion_params`
KEYS = f"""camera_model is_fisheye w h fl_x fl_y cx cy camera_angle_x camera_angle_y distortion_params
    fisheye_crop_radius {TERMS}""".split()


def read(path: Path) -> Reconstruction:
    """`applied_transform` only records how the poses were once moved, and is not undone."""
    with reading(path, "nerfstudio's transforms.json", MOST_MB):
        shared = json.loads(read_text(path))
        frames = largest([shared["frames"]], len, path)
        files = [_photo(path.parent, frame["file_path"]) for frame in frames]
        photos = Path(os.path.normpath(path.parent / "images"))
        if not all(file.is_relative_to(photos) for file in files):
            photos = Path(os.path.commonpath([file.parent for file in files]))
        cameras: dict[str, Camera] = {}
        captures = []
        for frame, file in zip(frames, files, strict=True):
            fields = {key: source[key] for source in (shared, frame) for key in KEYS if key in source}
            if not {"w", "h"} <= fields.keys():
                if not file.is_file():
                    raise InputError(f'It gives no image size, and {file} is missing. Add "w" and "h".')
                with opened(file) as image:
                    fields["w"], fields["h"] = image.size
            if (key := repr(fields)) not in cameras:
                cameras[key] = _camera(fields)
            pose = matrix_pose(frame["transform_matrix"], f"the transform_matrix of {file.name}") @ FLIP
            captures.append(Capture(file.relative_to(photos).as_posix(), cameras[key], pose))
        return Reconstruction(captures, False, photos if any(map(Path.is_file, files)) else None)


def _photo(folder: Path, name: str) -> Path:
    file = Path(os.path.normpath(folder / name.replace("\\", "/")))
    if file.suffix.lower() in SUFFIXES:
        return file
    return next(filter(Path.is_file, (Path(f"{file}{suffix}") for suffix in sorted(SUFFIXES))), file)


def _camera(fields: dict[str, Any]) -> Camera:
    """Its pixel convention is ours."""
    model = fields.get("camera_model", "OPENCV_FISHEYE" if fields.get("is_fisheye") else "OPENCV")
    size = width, height = size_of(fields["w"], fields["h"])
    fx, fy, cx, cy = named({"cx": width / 2, "cy": height / 2} | fields, "fl_x fl_y cx cy")
    if model == "EQUIRECTANGULAR":
        return _panorama(size, fx or width / 2, fy or height, cx, cy)
    across, down = named(fields, "camera_angle_x camera_angle_y")
    fx = fx or (width / 2 / np.tan(across / 2) if across else 0)
    fy = fy or (height / 2 / np.tan(down / 2) if down else 0)
    intrinsics, terms = [fx or fy, fy or fx, cx, cy], fields.get("distortion_params", named(fields, TERMS))
    if model == "FISHEYE624":
        terms = numbers(terms, "distortion_params", 12).tolist()
        lens = camera_of("RAD_TAN_THIN_PRISM_FISHEYE", size, intrinsics + terms)
    elif model == "OPENCV_FISHEYE" or model in PERSPECTIVE:
        terms = tuple(numbers(terms, "distortion_params", 6).tolist())
        projection = "perspective" if model in PERSPECTIVE else "equidistant"
        lens = lens_of(size, intrinsics, projection=projection, radial=terms[:4], tangential=terms[4:])
    else:
        raise InputError(f"{model!r} cannot be read. Use OPENCV, OPENCV_FISHEYE, FISHEYE624 or EQUIRECTANGULAR.")
    assert isinstance(lens, Lens)
    if "FISHEYE" in model and fields.get("fisheye_crop_radius"):
        (radius,) = named(fields, "fisheye_crop_radius")
        rim = lens.bearings(np.array([cx + radius, cy]))
        return replace(lens, fov_deg=2 * float(np.degrees(min(np.arccos(rim[2]), lens.reach))))
    return lens


def _panorama(size: tuple[int, int], fx: float, fy: float, cx: float, cy: float) -> Panorama:
    """Each focal length spans half a turn."""
    width, height = size
    box = np.array([0.5 - cx / (2 * fx), 0.5 - cy / fy, width / (2 * fx), height / fy])
    if np.abs(box - [0, 0, 1, 1]).max() <= 1 / height:
        return Panorama(width, height)
    if min(fx, fy) < 0 or box[2] > 1 + 1e-9 or box[1] < -1 / height or box[1] + box[3] > 1 + 1 / height:
        raise InputError(f"Its panoramas would span more than a sphere. Set fl_x to {width / 2} and fl_y to {height}.")
    if box[2:].min() < 1 / MOST_FOCAL or abs(box[0]) > MOST_FOCAL:
        raise ValueError("fl_x, fl_y and cx describe no panorama")
    return Panorama(width, height, *box.round(12).tolist())
