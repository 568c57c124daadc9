"""Writing nerfstudio's transforms.json."""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np

from panorai_graph.formats.checks import named
from panorai_graph.formats.ply import write_cloud
from panorai_graph.formats.reconstructions.colmap_cameras import parameters_of
from panorai_graph.formats.reconstructions.datasets import Dataset, mask_file
from panorai_graph.formats.reconstructions.nerfstudio import FLIP, TERMS
from panorai_graph.geometry.cameras import Camera, Fisheye, Panorama, Pinhole
from panorai_graph.geometry.lens_fitting import CLOSE, cost, simplified
from panorai_graph.geometry.lenses import Lens

INTRINSICS = ["fl_x", "fl_y", "cx", "cy"]

log = logging.getLogger(__name__)


def write(out: Path, dataset: Dataset) -> None:
    """A file has one camera model, so the views must be all panoramas or none."""
    model, cameras = _cameras(list(dict.fromkeys(dataset.cameras)))
    document: dict[str, Any] = {"camera_model": model, **(cameras[dataset.cameras[0]] if len(cameras) == 1 else {})}
    if len(dataset.points):
        write_cloud(out / "sparse_pc.ply", dataset.points, dataset.colours, "site coordinates")
        document["ply_file_path"] = "sparse_pc.ply"
    document["frames"] = []
    for number, (file, camera) in enumerate(zip(dataset.files, dataset.cameras, strict=True)):
        pose = dataset.poses[number] @ FLIP
        matrix = [*np.column_stack([pose.world_from_cam, pose.centre]).tolist(), [0.0, 0.0, 0.0, 1.0]]
        frame = {"file_path": f"images/{file}", **({"mask_path": mask_file(file)} if dataset.masked else {})}
        document["frames"].append(frame | (cameras[camera] if len(cameras) > 1 else {}) | {"transform_matrix": matrix})
    (out / "transforms.json").write_text(json.dumps(document, indent=1))


def _cameras(cameras: list[Camera]) -> tuple[str, dict[Camera, dict[str, Any]]]:
    lenses = [Lens.of(camera) for camera in cameras if isinstance(camera, Pinhole | Fisheye | Lens)]
    if not lenses:
        return "EQUIRECTANGULAR", {camera: _panorama(camera) for camera in cameras if isinstance(camera, Panorama)}
    # Only the terms that its splat trainer can undistort with.
    fits = {
        "OPENCV": [simplified(lens, "perspective", 3, tangential=True) for lens in lenses],
        "OPENCV_FISHEYE": [simplified(lens, "equidistant", 4, tangential=False) for lens in lenses],
    }
    model = min(fits, key=lambda model: max(map(cost, lenses, fits[model])))
    if (worst := max(miss for _, miss in fits[model])) > CLOSE:
        log.warning(f"nerfstudio lacks the model of a camera. {model} misses it by up to {worst:.1f} pixels.")
    keys = [*INTRINSICS, *TERMS.split()]
    return model, {
        camera: {"w": lens.width, "h": lens.height}
        | dict(zip(keys, named(parameters_of(lens), f"fx fy cx cy {TERMS}"), strict=True))
        for camera, (lens, _) in zip(cameras, fits[model], strict=True)
    }


def _panorama(camera: Panorama) -> dict[str, Any]:
    """A crop is a longer focal length and a moved centre."""
    width, height = camera.width / camera.across, camera.height / camera.down
    values = width / 2, height, (0.5 - camera.left) * width, (0.5 - camera.top) * height
    return {"w": camera.width, "h": camera.height} | dict(zip(INTRINSICS, values, strict=True))
