"""Reading COLMAP's sparse models. The 3-D points are not needed, as tracks are triangulated again."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from panorai_graph.errors import InputError
from panorai_graph.formats.captures import Capture, Reconstruction
from panorai_graph.formats.checks import largest, numbers, size_of
from panorai_graph.formats.folders import natural
from panorai_graph.formats.reconstructions.colmap_cameras import MODELS, camera_of
from panorai_graph.formats.reconstructions.colmap_records import MOST_MB, Binary, Text, records
from panorai_graph.geometry.cameras import Camera
from panorai_graph.geometry.poses import UNMOVED, Pose
from panorai_graph.geometry.sphere import length
from panorai_graph.geometry.types import Array

PARTS = ("cameras", "images", "points3D", "rigs", "frames")
PLACES = (".", "sparse", "colmap/sparse")
SENSORS = ["INVALID", "CAMERA", "IMU"]  # numbered from -1


@dataclass(frozen=True)
class Mount:
    """Where a rig puts an image."""

    pose: Pose
    station: str | None
    lens: str | None


def models_at(path: Path) -> list[Path]:
    """The `images` file of each model that `path` may stand for. Binary comes before text, as in COLMAP."""
    if path.is_file() and path.stem in PARTS and path.suffix in MOST_MB:
        return [path.with_stem("images")]
    base = path.parent if path.suffix in (".db", ".ini") else path
    for folder in filter(Path.is_dir, (base / place for place in PLACES)):
        for folders in [folder], sorted(folder.glob("[0-9]*/")):
            found = [
                [each / f"images{end}" for end in MOST_MB if (each / f"images{end}").is_file()] for each in folders
            ]
            if any(found):
                return [files[0] for files in found if files]
    return []


def read(models: list[Path], path: Path) -> Reconstruction:
    images = largest(models, _count, path)
    cameras, mounts, captures = _cameras(images.with_stem("cameras")), _mounts(images), []
    with records(images) as file:
        for _ in file:
            (number,), pose, (camera,) = file.take("I"), _pose(file), file.take("I")
            name, points = file.name().replace("\\", "/"), file.points()
            if not name or camera not in cameras or (mounts and number not in mounts):
                raise ValueError(f"image {number} has no name, or its camera or its frame is not in the model")
            capture = Capture(name, cameras[camera], pose, tracks=_tracks(cameras[camera], points))
            captures.append(replace(capture, **vars(mounts[number])) if mounts else capture)
    captures.sort(key=lambda capture: natural(capture.name))
    return Reconstruction(captures, False, _photos(images.resolve().parent))


def _photos(model: Path) -> Path | None:
    """`images` in the model's folder, beside it, or in the project that it is part of."""
    for folder in model, *model.parents:
        if (folder / "images").is_dir():
            return folder / "images"
        if folder != model and folder.name not in ("sparse", "colmap"):
            break
    return None


def _count(images: Path) -> int:
    with records(images) as file:
        if isinstance(file, Binary):
            return int(file.take("Q")[0])
        return sum(1 for _ in file if (file.name(), next(file.lines, "")))


def _cameras(path: Path) -> dict[int, Camera]:
    cameras = {}
    with records(path) as file:
        for _ in file:
            (number,), model = file.take("I"), file.choice(list(MODELS))
            if model not in MODELS:
                raise InputError(f"Camera {number} has the unknown model {model[:40]}. Use one of COLMAP 4.2's.")
            size, parameters = size_of(*file.take("QQ")), file.take("d" * len(MODELS[model].split()))
            cameras[number] = camera_of(model, size, numbers(parameters, f"camera {number}").tolist())
    return cameras


def _mounts(images: Path) -> dict[int, Mount]:
    """By image. Where there are rigs and frames, COLMAP takes its poses from them and not from `images`."""
    if not any(images.with_stem(part).exists() for part in ("rigs", "frames")):
        return {}
    rigs: dict[int, dict[int, Pose]] = {}
    with records(images.with_stem("rigs")) as file:
        for _ in file:
            rig, count = file.take("II")
            rigs[rig] = {}
            for place in range(count):
                kind, (sensor,) = file.choice(SENSORS, -1), file.take("I")
                rig_from_cam = UNMOVED if place == 0 else _pose(file) if file.take("B")[0] else None
                if kind == "CAMERA" and rig_from_cam is not None:
                    rigs[rig][sensor] = rig_from_cam
    mounts = {}
    with records(images.with_stem("frames")) as file:
        for _ in file:
            (frame, rig), world_from_rig = file.take("II"), _pose(file)
            for _ in range(file.take("I")[0]):
                kind, (sensor, image) = file.choice(SENSORS, -1), file.take("IQ")
                if kind != "CAMERA":
                    continue
                if sensor not in rigs.get(rig, {}):
                    raise ValueError(f"frame {frame} uses camera {sensor}, which has no pose in rig {rig}")
                station, lens = (f"frame{frame}", f"camera{sensor}") if len(rigs[rig]) > 1 else (None, None)
                mounts[image] = Mount(world_from_rig @ rigs[rig][sensor], station, lens)
    return mounts


def _pose(file: Binary | Text) -> Pose:
    """The inverse of the quaternion and translation that come next."""
    row = numbers(file.take("d" * 7), "a pose")
    if abs(length(row[:4]) - 1) > 0.01:
        raise ValueError(f"the quaternion {row[:4].tolist()} is not of length 1")
    return Pose.from_rows(np.roll(row, 3)).inverse()


def _tracks(camera: Camera, points: Array) -> dict[str, Array] | None:
    seen = points[points["track"] >= 0]
    seen = seen[np.unique(seen["track"], return_index=True)[1]]  # COLMAP lets a track pass through an image twice
    bearings = camera.bearings(numbers(seen["pixel"], "an image's points").reshape(-1, 2))
    lit = camera.pixels(bearings)[1]
    if not lit.any():
        return None
    return {"tracks": seen["track"][lit].astype(f"U{len(str(seen['track'][-1]))}"), "bearings": bearings[lit]}
