"""E57 (ASTM E2807) laser scans, as posed pictures with depth. docs/scans-and-video.md has the conventions."""

import io
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from PIL import Image
from pye57 import libe57

from panorai_graph.errors import InputError, some
from panorai_graph.formats.captures import Capture
from panorai_graph.formats.e57_points import read_points
from panorai_graph.formats.e57_xml import (
    attribute,
    name_of,
    number_in,
    panorama_of,
    pinhole_of,
    pose_of,
    read_xml,
    time_of,
)
from panorai_graph.formats.photos import MOST_PIXELS, opened
from panorai_graph.geometry import scan_images
from panorai_graph.geometry.cameras import Panorama
from panorai_graph.geometry.poses import BODY_FROM_CAM, UNMOVED, Pose, rotation_from_quaternion
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.scan_images import Cloud
from panorai_graph.geometry.sphere import length

log = logging.getLogger(__name__)

SAME_PLACE = 0.5  # metres between the lenses of one station
FITS = 0.3  # the least correlation of an image with its scan's colours
# Our camera axes in E57's. A scan and a spherical image face +x with z up; a pinhole looks down -z with y up.
SPHERE = Pose(np.zeros(3), BODY_FROM_CAM)
PINHOLE = Pose(np.zeros(3), np.diag([1.0, -1, -1]))
QUARTER_TURN = np.array([[0.0, 0, 1], [0, 1, 0], [-1, 0, 0]])


@dataclass(frozen=True)
class _File:
    path: Path
    root: Any  # libE57's, through which points and blobs are read


@dataclass(frozen=True)
class _Image:
    """One entry of images2D."""

    number: int
    node: Element
    shape: Element  # its spherical or pinhole representation
    capture: Capture  # without pixels


def read_e57(path: Path) -> Iterator[Capture]:
    """Each usable image with the depth of its scan, and a rendered panorama for each scan without one."""
    names: set[str] = set()
    try:
        tree = read_xml(path)
        with closing(libe57.ImageFile(str(path), "r")) as source:
            for capture in _captures(_File(path, source.root()), tree):
                options = chain([capture.name], (f"{capture.name}-{number}" for number in count(2)))
                name = next(name for name in options if name.lower() not in names)
                names.add(name.lower())
                yield replace(capture, name=name)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path and its permissions.") from error
    except (libe57.E57Exception, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{path} is not a sound E57 file: {cause}. Copy or export it again.") from error
    if not names:
        raise InputError(
            f"{path} has no usable image, and no scan taken from its own origin: it is empty, merged or in world "
            "coordinates without poses. Export it structured, one scan to a station, or with its panoramas."
        )


def _captures(file: _File, tree: Element) -> Iterator[Capture]:
    scans, nodes = tree.findall("data3D/*"), tree.findall("images2D/*")
    images = [image for number, node in enumerate(nodes) if (image := _image(number, node))]
    if passed := sorted(set(range(len(nodes))) - {image.number for image in images}):
        listed = some(name_of(nodes[number]) or str(number + 1) for number in passed)
        log.warning("%s: passing over images with no spherical or pinhole geometry: %s.", file.path, listed)
    poses, guids = [pose_of(scan) for scan in scans], {scan.findtext("guid"): at for at, scan in enumerate(scans)}
    centres = np.array([(pose or UNMOVED).centre for pose in poses]).reshape(-1, 3)
    owned: dict[int, list[_Image]] = {}
    for image in images:
        owner, pose = guids.get(image.node.findtext("associatedData3DGuid", "?"), -1), image.capture.pose
        if owner < 0 and pose and scans:
            apart = length(centres - pose.centre)
            owner = int(apart.argmin()) if apart.min() < SAME_PLACE or len(scans) == 1 else -1
        owned.setdefault(owner, []).append(image)
    # A missing pose means the identity, which cannot be true of several stations.
    unregistered = sum(pose is None for pose in poses) > 1
    stations, repeated = _station_names(scans), Counter(name_of(node) for node in nodes)
    for number, scan in enumerate(scans):
        own = [i if repeated[i.capture.name] == 1 else _changed(i, name="") for i in owned.get(number, [])]
        for capture in _scan(file, number, scan, stations[number], own):
            if unregistered and poses[number] is None and capture.pose and length(capture.pose.centre) < SAME_PLACE:
                log.warning("%s: %s has no pose, so it will be placed by its picture.", file.path, capture.name)
                capture = replace(capture, pose=None)
            yield capture
    for group in _places(owned.get(-1, [])):
        yield from _station(file, group, f"image-{group[0].number + 1}", None)


def _scan(file: _File, number: int, scan: Element, name: str, images: list[_Image]) -> Iterator[Capture]:
    pose, points = (pose_of(scan) or UNMOVED) @ SPHERE, int(attribute(scan, "points", "recordCount") or 0)
    if points and (cloud := scan_images.station_cloud(read_points(file.root, number, scan), points, pose)):
        images = [_changed(i, pose=pose) if i.capture.pose is None and _is_spherical(i) else i for i in images]
        apart = [(image, length((image.capture.pose or pose).centre - pose.centre)) for image in images]
        posed, reach = False, max(length(cloud.points).max(), SAME_PLACE)
        for capture in _station(file, [image for image, metres in apart if metres < SAME_PLACE], name, cloud):
            posed |= capture.pose is not None
            yield capture
        if not posed:
            yield replace(_rendered(cloud), name=name, station=name, taken=time_of(scan, "acquisitionStart"))
        images = [image for image, metres in apart if SAME_PLACE <= metres < reach]
        if any(metres >= reach for _, metres in apart):
            log.warning("%s: passing over images of %s whose poses lie outside that scan.", file.path, name)
    elif images:
        cloud = scan_images.merged_cloud(read_points(file.root, number, scan), points, pose) if points else None
    else:
        log.warning("%s: passing over %s, which is empty or was not scanned from its origin.", file.path, name)
    for group in _places(images):
        yield from _station(file, group, f"{name}-image-{group[0].number + 1}", cloud)


def _station(file: _File, images: list[_Image], name: str, cloud: Cloud | None) -> Iterator[Capture]:
    """The images taken at one place, less those that contradict the points."""
    lenses = {image.number: str(lens + 1) for lens, image in enumerate(images) if len(images) > 1}
    greys = {image.number: grey for image in images if (grey := _grey(file, image))}
    images = [image for image in images if image.number in greys]
    first = next((image.capture.pose for image in images if image.capture.pose), None)
    origin, around = UNMOVED, None
    if cloud and first:
        origin = Pose(first.centre, cloud.pose.world_from_cam)
        around = scan_images.range_panorama(cloud, origin)
        if coloured := scan_images.exposed(cloud.sample(), slice(0, 3), stretch=False):
            images = _fitting(file, images, greys, scan_images.in_sight(coloured, origin, around), name)
    for image in images:
        capture, lens = image.capture, lenses.get(image.number)
        if cloud and around and capture.pose:
            if length(capture.pose.centre - origin.centre) > 1e-3:
                origin = Pose(capture.pose.centre, origin.world_from_cam)
                around = scan_images.range_panorama(cloud, origin)
            turn = origin.world_from_cam.T @ capture.pose.world_from_cam
            capture = replace(capture, depth=scan_images.range_image(around, turn, capture.camera))
        own = capture.name or (f"{name}-{lens}" if lens else name)
        picture, mask = _picture(file, image), _mask(file, image)
        yield replace(capture, name=own, picture=picture, mask=mask, station=name, lens=lens)


def _fitting(file: _File, images: list[_Image], greys: dict[int, Raster], cloud: Cloud, name: str) -> list[_Image]:
    """The images that agree with the scan's colours: as the standard reads them, or else all in one other way."""

    def score(image: _Image) -> float:
        grey = greys[image.number]
        camera, pose = image.capture.camera.resized(grey.camera.width, grey.camera.height), image.capture.pose
        return scan_images.agreement(cloud, pose, replace(grey, camera=camera)) if pose else np.nan

    tried = []
    for way in zip(*map(_readings, images), strict=True):
        scores = np.array([score(image) for image in way])
        tried.append((np.nansum(scores) / max(np.isfinite(scores).sum(), 1), way, scores))
        if len(tried) == 1 and not (scores < FITS).any():
            return images
    fit, way, scores = max(tried, key=lambda entry: entry[0])
    if fit > max(FITS, tried[0][0]) + 0.1:
        log.warning("%s: the images of %s depart from the standard, and were turned to fit it.", file.path, name)
    else:
        fit, way, scores = tried[0]
    kept = [image for image, own in zip(way, scores, strict=True) if own >= FITS or (np.isnan(own) and fit >= FITS)]
    if lost := len(images) - len(kept):
        log.warning("%s: passing over %d image(s) of %s that do not fit its colours.", file.path, lost, name)
    return kept


def _readings(image: _Image) -> Iterator[_Image]:
    """Eight ways in which a writer may have meant an image, the standard's first."""
    camera, pose = image.capture.camera, image.capture.pose
    for other, quarters in np.ndindex(2, 4):
        if isinstance(camera, Panorama):  # another column faces x, and a partial one may start at the zenith
            turn, camera = np.linalg.matrix_power(QUARTER_TURN, quarters), replace(camera, top=0.0) if other else camera
        else:  # it looks down +z, or is rolled
            roll = np.linalg.matrix_power(np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]]), quarters)
            turn = PINHOLE.world_from_cam @ roll if other else roll
        yield _changed(image, camera=camera, pose=pose @ Pose(np.zeros(3), turn) if pose else None)


def _rendered(cloud: Cloud) -> Capture:
    """An upright panorama from the scanner's place, facing as the scanner did."""
    x, y, _ = cloud.pose.world_from_cam[:, 2]
    half = np.arctan2(y, x) / 2
    pose = Pose(cloud.pose.centre, rotation_from_quaternion(np.array([np.cos(half), 0, 0, np.sin(half)]))) @ SPHERE
    depth = scan_images.range_panorama(cloud, pose)
    painted = scan_images.exposed(cloud, slice(0, 3), stretch=False)
    if not (painted := painted or scan_images.exposed(cloud, slice(3, 4), stretch=True)):
        return Capture("", depth.camera, pose, depth=depth)
    colour, picture = scan_images.colour_panorama(painted, pose, depth.support), io.BytesIO()
    Image.fromarray(colour.values.squeeze()).save(picture, "JPEG", quality=95, subsampling=0)
    return Capture("", colour.camera, pose, picture.getvalue(), replace(colour, values=colour.support), depth)


def _image(number: int, node: Element) -> _Image | None:
    for kind, camera_of, axes in (("spherical", panorama_of, SPHERE), ("pinhole", pinhole_of, PINHOLE)):
        shape = node.find(f"{kind}Representation")
        if shape is None or all(shape.find(blob) is None for blob in ("jpegImage", "pngImage")):
            continue
        width, height, pose = int(number_in(shape, "imageWidth")), int(number_in(shape, "imageHeight")), pose_of(node)
        if min(width, height) > 0 and width * height <= MOST_PIXELS and (camera := camera_of(shape, width, height)):
            taken = time_of(node, "acquisitionDateTime")
            return _Image(
                number, node, shape, Capture(name_of(node), camera, pose @ axes if pose else None, taken=taken)
            )
    return None


def _blob(file: _File, image: _Image, name: str) -> bytes | None:
    if image.shape.find(name) is None:
        return None
    blob = file.root["images2D"][image.number][image.shape.tag][name]
    if not isinstance(blob, libe57.BlobNode):
        raise ValueError(f"its {name} is not a blob")
    return bytes(blob.read_buffer())


def _picture(file: _File, image: _Image) -> bytes:
    return _blob(file, image, "jpegImage") or _blob(file, image, "pngImage") or b""


def _grey(file: _File, image: _Image) -> Raster | None:
    """A picture decoded small, or None if it or its mask is not what the file states."""
    camera = image.capture.camera
    try:
        with opened(file.path, _picture(file, image)) as picture:
            if picture.size != (camera.width, camera.height):
                raise InputError
            small = camera.shrunk(min(np.radians(1.5), camera.pixel_angle * camera.width / 48))
            picture.draft("L", (small.width, small.height))
            grey = np.asarray(picture.convert("L").resize((small.width, small.height), Image.Resampling.BOX))
        mask = _mask(file, image)
    except InputError:
        log.warning("%s: passing over image %d, which is damaged or of the wrong size.", file.path, image.number + 1)
        return None
    support = mask.resized(small, average=False).support if mask else small.support()
    return Raster(small, grey / np.float32(255), support)


def _mask(file: _File, image: _Image) -> Raster | None:
    if not (data := _blob(file, image, "imageMask")):
        return None
    with opened(file.path, data) as picture:
        valid = np.asarray(picture.convert("L")) > 0
    return Raster(image.capture.camera.resized(valid.shape[1], valid.shape[0]), valid.view(np.uint8), valid)


def _places(images: list[_Image]) -> list[list[_Image]]:
    """Runs of images taken from one place."""
    groups: list[list[_Image]] = []
    for image in images:
        here, there = image.capture.pose, groups[-1][0].capture.pose if groups else None
        if here and there and length(here.centre - there.centre) < SAME_PLACE:
            groups[-1].append(image)
        else:
            groups.append([image])
    return groups


def _changed(image: _Image, **changes: Any) -> _Image:
    return replace(image, capture=replace(image.capture, **changes))


def _is_spherical(image: _Image) -> bool:
    return isinstance(image.capture.camera, Panorama)


def _station_names(scans: list[Element]) -> list[str]:
    uses = Counter(names := [name_of(scan) for scan in scans])
    return [name if name and uses[name] == 1 else f"{name or 'scan'}-{at + 1}" for at, name in enumerate(names)]
