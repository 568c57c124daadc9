"""Calibration files of OpenCV, ROS, Kalibr and Basalt. All of them put the first pixel's centre at (0, 0)."""

import json
import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import yaml
from defusedxml.ElementTree import fromstring

from panorai_graph.errors import InputError
from panorai_graph.formats.captures import RigCamera
from panorai_graph.formats.checks import check_names, lens_of, matrix_pose, named, numbers, reading, size_of, sound
from panorai_graph.formats.folders import natural
from panorai_graph.formats.text import read_text
from panorai_graph.geometry.lens_fitting import field_of_view
from panorai_graph.geometry.lenses import Lens
from panorai_graph.geometry.poses import UNMOVED, Pose
from panorai_graph.geometry.sphere import length

MOST_MB = 2
MOST_VALUES = 1_000_000  # of a YAML file, with its aliases spelt out
WIDE = 1.3  # focal lengths from the centre to the far edge: 149° across for a fisheye, and 105° for a pinhole
# Spellings of OpenCV's and ROS's keys, in lower case and without separators.
MATRIX = ("cameramatrix", "k", "mtx", "intrinsicmatrix", "intrinsics", "intrinsic", "m")
DISTORTION = ("distortioncoefficients", "distortioncoeffs", "distcoeffs", "distcoeff", "distortion", "dist", "d")
SIZE = ("imagesize", "resolution", "cameraresolution", "imgsize", "size", "dim")
MODEL = ("distortionmodel", "fisheyemodel", "fisheye", "cameramodel", "model")
FISHEYE = ("equidistant", "equi", "fisheye", "opencvfisheye", "kannalabrandt", "kb4", "1", "true")
PINHOLE = ("plumbbob", "rationalpolynomial", "radtan", "pinhole", "opencv", "0", "false")
# Kalibr's terms before fx, fy, cx and cy, and those of its distortion. Mei's ξ is the double sphere's with alpha = 0.
KALIBR_CAMERAS = {"pinhole": "", "omni": "xi", "eucm": "alpha beta", "ds": "xi alpha"}
KALIBR_DISTORTIONS = {"none": "", "radtan": "k1 k2 p1 p2", "equidistant": "k1 k2 k3 k4", "fov": "w"}
BASALT = {
    "pinhole": "",
    "pinhole-radtan8": "k1 k2 p1 p2 k3 k4 k5 k6",
    "kb4": "k1 k2 k3 k4",
    "ds": "xi alpha",
    "eucm": "alpha beta",
    "ucm": "alpha",
    "fov": "w",
}

log = logging.getLogger(__name__)


class Loader(yaml.SafeLoader):  # type: ignore[misc]
    """With OpenCV's tags for matrices."""


Loader.add_multi_constructor("tag:yaml.org,2002:opencv-", lambda loader, _, node: loader.construct_mapping(node, True))


def read_calibration(path: Path) -> list[RigCamera]:
    with reading(path, "a calibration", MOST_MB):
        fields = _document(read_text(path).strip())
        if not isinstance(fields, dict):
            raise InputError("It is not a calibration. Give OpenCV's, ROS's, Kalibr's or Basalt's file.")
        if "T_imu_cam" in (inner := fields.get("value0", fields)):
            cameras = _basalt(inner)
        elif names := [key for key in fields if re.fullmatch(r"cam\d+", str(key))]:
            cameras = _kalibr({name: fields[name] for name in sorted(names, key=natural)})
        else:
            cameras = [_opencv({_plain(key): value for key, value in fields.items()}, path)]
        check_names(camera.name for camera in cameras)
        first, *rest = cameras
        back = first.rig_from_cam.inverse()
        moved = [replace(each, rig_from_cam=back @ each.rig_from_cam) for each in rest]
        return [replace(first, rig_from_cam=UNMOVED), *moved]


def _document(text: str) -> Any:
    if text.startswith("<"):
        return _unpacked(fromstring(text))
    if text.startswith("{"):
        return json.loads(re.sub(r"(?m)^[ \t]*//.*", "", text))  # OpenCV writes comments
    try:
        loader = Loader(re.sub(r"(?m)^%YAML.*", "", text))  # and a directive that is not YAML
        root = loader.get_node() if loader.check_node() else None
        nodes = [root]
        for node in nodes:
            if isinstance(node, yaml.CollectionNode):
                nodes += [part for pair in node.value for part in pair] if node.id == "mapping" else node.value
            if len(nodes) > MOST_VALUES:
                raise ValueError(f"its aliases make more than {MOST_VALUES:,} values")
        return root and loader.construct_document(root)
    except yaml.YAMLError as error:
        raise ValueError(error) from error


def _unpacked(element: Element) -> Any:
    """OpenCV's XML as its YAML would be."""
    if len(element) and element[0].tag == "_":
        return [_unpacked(child) for child in element]
    return {child.tag: _unpacked(child) for child in element} or (element.text or "").strip().strip('"')


def _plain(word: object) -> str:
    return re.sub(r"[\W_]", "", str(word).lower())


def _lens(size: Any, terms: dict[str, Any], *, fisheye: bool = False) -> Lens:
    """From terms by Basalt's names, and OpenCV's `s1` to `s4` and `skew`."""
    intrinsics = np.add(named(terms, "fx fy cx cy"), [0, 0, 0.5, 0.5])
    form: dict[str, Any] = {"tangential": named(terms, "p1 p2"), "prism": named(terms, "s1 s2 s3 s4")}
    if fisheye:
        form |= {"projection": "equidistant", "radial": named(terms, "k1 k2 k3 k4")}
    else:
        form |= {"radial": named(terms, "k1 k2 k3"), "rational": named(terms, "k4 k5 k6")}
    if terms.keys() & {"xi", "alpha"}:
        form |= {"projection": "double_sphere", "sphere": named({"beta": 1} | terms, "xi alpha beta")}
    lens = lens_of(size_of(*numbers(size, "the image size", 2).tolist()), intrinsics, **form)
    skew, limit, omega = named(terms, "skew rpmax w")
    lens = replace(lens, skew=(skew / float(intrinsics[0]), 0.0))
    if limit > 0:
        lens = replace(lens, fov_deg=2 * float(np.degrees(np.arctan(limit))))
    return field_of_view(sound(lens), omega)


def _basalt(fields: dict[str, Any]) -> list[RigCamera]:
    lists = [fields[key] for key in ("intrinsics", "resolution", "T_imu_cam")]
    if len(set(map(len, lists))) > 1 or not lists[0]:
        raise ValueError("intrinsics, resolution and T_imu_cam do not each list every camera")
    cameras = []
    for number, (camera, size, pose) in enumerate(zip(*lists, strict=True)):
        kind, given = camera["camera_type"], camera["intrinsics"]
        if kind not in BASALT:
            raise InputError(f"The camera_type {kind!r} is unknown. Use {', '.join(BASALT)}.")
        terms = {name: given[name] for name in f"fx fy cx cy {BASALT[kind]}".split()}
        lens = _lens(size, terms | {"rpmax": given.get("rpmax", 0)}, fisheye=kind == "kb4")
        row = numbers([pose[key] for key in ("px", "py", "pz", "qw", "qx", "qy", "qz")], "T_imu_cam", 7)
        if abs(length(row[3:]) - 1) > 0.01:
            raise ValueError(f"the quaternion of camera {number} is not of length 1")
        cameras.append(RigCamera(f"cam{number}", lens, Pose.from_rows(row)))
    return cameras


def _kalibr(chain: dict[str, Any]) -> list[RigCamera]:
    cameras: list[RigCamera] = []
    for name, fields in chain.items():
        model = fields["camera_model"]
        distortion = (
            fields["distortion_model"] if fields.get("distortion_coeffs") else fields.get("distortion_model", "none")
        )
        distortion = {"equi": "equidistant"}.get(distortion, distortion)
        allowed = {"pinhole": list(KALIBR_DISTORTIONS), "omni": ["none", "radtan"]}.get(model, ["none"])
        if model not in KALIBR_CAMERAS or distortion not in allowed:
            raise InputError(
                f"{name} is {model} with {distortion} distortion. Use pinhole with radtan, equidistant, fov or none; "
                "omni with radtan or none; or ds or eucm with none."
            )
        terms: dict[str, Any] = {}
        lists = {
            "intrinsics": f"{KALIBR_CAMERAS[model]} fx fy cx cy",
            "distortion_coeffs": KALIBR_DISTORTIONS[distortion],
        }
        for key, words in lists.items():
            if names := words.split():
                terms |= zip(names, numbers(fields[key], f"{key} of {name}", len(names)), strict=True)
        lens = _lens(fields["resolution"], terms, fisheye=distortion == "equidistant")
        if cameras and "T_cn_cnm1" in fields:
            if f"cam{int(name[3:]) - 1}" != cameras[-1].name:
                raise InputError(f"{name} is placed from the camera before it, which is missing. Put that one back.")
            pose = cameras[-1].rig_from_cam @ matrix_pose(fields["T_cn_cnm1"], f"T_cn_cnm1 of {name}").inverse()
        elif "T_cam_imu" in fields and "T_cam_imu" in next(iter(chain.values())):
            pose = matrix_pose(fields["T_cam_imu"], f"T_cam_imu of {name}").inverse()
        elif cameras:
            raise InputError(f"Nothing says where {name} is in the rig. Add its T_cn_cnm1.")
        else:
            pose = UNMOVED
        cameras.append(RigCamera(name, lens, pose))
    return cameras


def _opencv(fields: dict[str, Any], path: Path) -> RigCamera:
    def first(keys: tuple[str, ...]) -> Any:
        value = next((fields[key] for key in keys if key in fields), None)
        return value.get("data", value) if isinstance(value, dict) else value

    if first(MATRIX) is None or first(DISTORTION) is None:
        raise InputError(
            "It lacks camera_matrix or distortion_coefficients. Add them, or give Kalibr's or Basalt's file for a rig."
        )
    size = first(SIZE) or [first(("imagewidth", "width")), first(("imageheight", "height"))]
    size = [size["width"], size["height"]] if isinstance(size, dict) else size
    if isinstance(size, list) and None in size:
        raise InputError("It gives no image size. Add image_width and image_height, in pixels, as calibrated.")
    fx, skew, cx, shear, fy, cy, *last = numbers(first(MATRIX), "the camera matrix", 9)
    if shear or last != [0, 0, 1]:
        raise InputError("Its camera matrix is not [fx, skew, cx; 0, fy, cy; 0, 0, 1]. Write it row by row.")
    terms = {"fx": fx, "fy": fy, "cx": cx, "cy": cy, "skew": skew} | ({"xi": first(("xi",))} if "xi" in fields else {})
    coefficients = numbers(first(DISTORTION), "the distortion", 0, 4, 5, 8, 12, 14)
    model = None if first(MODEL) in (None, "") else _plain(first(MODEL))
    if "xi" in terms or (model is None and len(coefficients) != 4):
        fisheye = False
    elif model is None:
        reach = (numbers(size, "the image size", 2) / 2 / [abs(fx) or 1, abs(fy) or 1]).max()
        if fisheye := bool(reach >= WIDE):
            log.warning(f"{path} names no model, and is read as a fisheye. If it is not, add distortion_model: radtan.")
        elif coefficients.any():
            raise InputError(
                "Four distortion coefficients may be a fisheye's or a pinhole's. Add `distortion_model: equidistant` "
                "if they are from cv2.fisheye, or `distortion_model: plumb_bob` if they are k1, k2, p1, p2."
            )
    elif model in FISHEYE + PINHOLE:
        fisheye = model in FISHEYE
    else:
        raise InputError(f"The model {first(MODEL)!r} is unknown. Use plumb_bob, rational_polynomial or equidistant.")
    names = ("k1 k2 k3 k4" if fisheye else "k1 k2 p1 p2 k3 k4 k5 k6 s1 s2 s3 s4").split()
    if coefficients[len(names) :].any():
        raise InputError(f"Its model has only the terms {', '.join(names)}. Calibrate without the others.")
    lens = _lens(size, terms | dict(zip(names, coefficients, strict=False)), fisheye=fisheye)
    return RigCamera(str(fields.get("cameraname") or "cam0"), lens, UNMOVED)
