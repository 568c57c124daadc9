"""The XML of Metashape's Export Cameras. Its camera axes and its pixel convention are ours."""

import logging
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml.ElementTree import parse

from panorai_graph.errors import InputError
from panorai_graph.formats import checks
from panorai_graph.formats.captures import Capture, Reconstruction
from panorai_graph.formats.checks import matrix_pose, named, numbers
from panorai_graph.formats.folders import files_in
from panorai_graph.formats.photos import SUFFIXES
from panorai_graph.geometry.cameras import Camera
from panorai_graph.geometry.earth import FLATTENING, horizons
from panorai_graph.geometry.lens_fitting import equisolid
from panorai_graph.geometry.poses import Pose, Similarity
from panorai_graph.geometry.sphere import length
from panorai_graph.geometry.types import Floats

MOST_MB = 256
LENSES = ("frame", "fisheye", "equidistant_fisheye", "equisolid_fisheye")
SURFACE = 6.34e6, 6.40e6  # metres from the Earth's centre

log = logging.getLogger(__name__)


def read(path: Path) -> Reconstruction:
    with checks.reading(path, "Metashape's camera export", MOST_MB):
        chunks = list(parse(path).getroot().iter("chunk"))
        if not any(chunk.find("cameras") is not None for chunk in chunks):
            raise InputError("It lists no cameras. In Metashape, use File > Export > Export Cameras, as Agisoft XML.")
        parts = [(chunk, *part) for chunk in chunks for part in _components(chunk).items()]
        chunk, component, poses = checks.largest(parts, lambda part: len(part[2]), path)
        to_world, metric = _placement(chunk, component, Pose.stack(list(poses.values())).centre, path)
        sensors = {sensor.get("id"): sensor for sensor in chunk.iterfind("sensors/sensor")}
        posed = {view.get("sensor_id") for view in poses}
        cameras = {key: _camera(sensors[key], path) for key in posed}
        views = [view for view in chunk.iterfind("cameras//camera") if view.get("sensor_id") in posed]
        masters = {view.get("master_id") for view in views if view.get("master_id") != view.get("id")} - {None}
        captures = []
        for view, name in zip(views, _names(chunk, views, sensors), strict=True):
            sensor, master = view.get("sensor_id"), view.get("master_id", view.get("id"))
            capture = Capture(name, cameras[sensor], to_world.poses(poses[view]) if view in poses else None)
            rigged = master in masters
            captures.append(replace(capture, station=master, lens=f"sensor{sensor}") if rigged else capture)
        return _with_photos(captures, metric, path.parent)


def _components(chunk: Element) -> dict[str | None, dict[Element, Pose]]:
    """The poses of the enabled and aligned cameras, in each component's own coordinates."""
    views = {view.get("id"): view for view in chunk.iterfind("cameras//camera")}
    offsets = {sensor.get("id"): _rigid(sensor, "location") for sensor in chunk.iterfind("sensors/sensor")}
    components: dict[str | None, dict[Element, Pose]] = defaultdict(dict)
    for view in chunk.iterfind("cameras//camera"):
        lead = view if view.findtext("transform") or "master_id" not in view.attrib else views[view.get("master_id")]
        if view.get("enabled") in ("false", "0") or not lead.findtext("transform") or "sensor_id" not in view.attrib:
            continue  # a keyframe of an animation is a camera without a sensor
        pose = matrix_pose(lead.findtext("transform"), f"the transform of {lead.get('label')}")
        if lead is not view:
            pose = pose @ offsets[lead.get("sensor_id")].inverse() @ offsets[view.get("sensor_id")]
        components[lead.get("component_id")][view] = pose
    return components


def _rigid(element: Element, shift: str) -> Pose:
    rotation = numbers(element.findtext("rotation") or np.eye(3), "a rotation", 9).reshape(3, 3)
    return checks.rigid(rotation, numbers(element.findtext(shift) or "0 0 0", f"a {shift}", 3), "a rotation")


def _placement(chunk: Element, component: str | None, centres: Floats, path: Path) -> tuple[Similarity, bool]:
    """To the world, and whether that is in metres. The chunk's transform repeats that of its active component."""
    stated = [each for each in chunk.iterfind("components/component") if each.get("id") == component]
    active = chunk.find("components[@active_id]")
    if active is None or component in (None, active.get("active_id")):
        stated.append(chunk)
    transform = next((found for each in stated for found in each.iterfind("transform")), Element("transform"))
    pose, scale = _rigid(transform, "translation"), float(numbers(transform.findtext("scale") or 1, "scale", 1)[0])
    if scale <= 0:
        raise ValueError("its scale is not positive")
    to_world = Similarity(scale, pose.world_from_cam, pose.centre)
    middle = np.median(to_world.points(centres), axis=0)
    if SURFACE[0] < length(middle) < SURFACE[1] and not chunk.findtext("reference", "").strip().startswith("LOCAL"):
        local = _east_north_up(middle, path).inverse() @ pose
        return Similarity(scale, local.world_from_cam, local.centre), True
    controlled = any(each.get("enabled") in ("true", "1") for each in chunk.iter("reference"))
    return to_world, scale != 1 or (controlled and transform.find("scale") is not None)


def _east_north_up(point: Floats, path: Path) -> Pose:
    """Axes on the ellipsoid near a geocentric point. Their place is rounded, so that later surveys may share it."""
    x, y, z = point
    place = np.degrees([np.arctan2(z, (1 - FLATTENING) ** 2 * np.hypot(x, y)), np.arctan2(y, x)]).round(2)
    log.warning(f"{path} is georeferenced. It is read as metres east, north and up from {place[0]}°, {place[1]}°.")
    return horizons(np.append(place, 0))


def _camera(sensor: Element, path: Path) -> Camera:
    stated = sorted(sensor.iterfind("calibration"), key=lambda each: each.get("class") != "adjusted")[:1]
    resolutions = [found.attrib for each in [*stated, sensor] for found in each.iterfind("resolution")]
    kind, (resolution, *_) = sensor.get("type", "frame"), resolutions or [{}]
    size = width, height = checks.size_of(resolution["width"], resolution["height"])
    if kind == "spherical":
        return checks.band(size)
    if kind not in LENSES:
        raise InputError(f"A {kind} sensor cannot be read. Use spherical, {', '.join(LENSES)}.")
    terms = {term.tag: term.text for each in stated for term in each}
    if "fx" in terms or any(named(terms, "p3 p4")):
        raise InputError("Its lens is in an old form (fx, p3 or p4). Optimise and export it with a current Metashape.")
    if "corrections" in terms:
        log.warning(f"{path}: the additional corrections of sensor {sensor.get('id')} are left out.")
    f, cx, cy, b1, b2 = named(terms, "f cx cy b1 b2")
    if not stated:  # it was fixed at what the photos' EXIF says
        properties = {each.attrib["name"]: each.get("value") for each in sensor.iterfind("property")}
        millimetres, pixel = named(properties, "focal_length pixel_width")
        f = millimetres / pixel if pixel else 0
    lens = checks.lens_of(
        size,
        (f + b1, f, width / 2 + cx, height / 2 + cy),
        projection="perspective" if kind == "frame" else "equidistant",
        radial=named(terms, "k1 k2 k3 k4"),
        tangential=named(terms, "p2 p1"),  # OpenCV's order is the other one
        skew=(b2 / (f + b1) if b2 else 0.0, 0.0),
    )
    return equisolid(lens) if kind == "equisolid_fisheye" else lens


def _names(chunk: Element, views: list[Element], sensors: dict[str | None, Element]) -> list[str]:
    """A label has no folder, so one that repeats gets its group's label or else its sensor's."""
    groups = {view: group.get("label") for group in chunk.iterfind("cameras/group") for view in group}
    labels = [view.attrib["label"].replace("\\", "/") for view in views]
    names = labels
    for folders in groups, {view: sensors[view.get("sensor_id")].get("label") for view in views}:
        counts = Counter(names)
        names = [
            f"{folders[view]}/{label}" if counts[name] > 1 and folders.get(view) else name
            for view, label, name in zip(views, labels, names, strict=True)
        ]
    return names


def _with_photos(captures: list[Capture], metric: bool, folder: Path) -> Reconstruction:
    """The file names no folder, and its labels may lack the extension, so photos are looked for beside it."""
    for photos in folder / "images", folder / "photos", folder:
        files = defaultdict(list)
        with suppress(InputError, OSError):  # no photos there
            # Its own folder may be a whole disk, so that one is searched only if it holds photos itself.
            if photos != folder or any(file.suffix.lower() in SUFFIXES for file in folder.iterdir()):
                for file in map(PurePosixPath, files_in(photos, SUFFIXES)):
                    for label in {str(file), str(file.with_suffix("")), file.name, file.stem}:
                        files[label].append(str(file))
        if found := {each.name: files[each.name][0] for each in captures if len(files[each.name]) == 1}:
            return Reconstruction(
                [replace(each, name=found.get(each.name, each.name)) for each in captures], metric, photos
            )
    return Reconstruction(captures, metric, None)
