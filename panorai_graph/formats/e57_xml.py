"""The XML section of an E57 file, and its elements as numbers, poses and cameras."""

import re
import struct
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml import ElementTree

from panorai_graph.formats.checks import numbers, sound
from panorai_graph.geometry.cameras import Camera, Panorama
from panorai_graph.geometry.lenses import Lens
from panorai_graph.geometry.poses import Pose, rotation_from_quaternion

MOST_XML_BYTES, MOST_BLOB_BYTES = 64 << 20, 1 << 30
PAGE, CHECKSUM = 1024, 4  # bytes


def read_xml(path: Path) -> Element:
    """The XML section without namespaces. It is checked here, as libE57 would trust its sizes and follow its links."""
    size = path.stat().st_size
    with path.open("rb") as file:
        magic, _, _, claimed, start, xml_bytes, page = struct.unpack("<8s2I4Q", file.read(48).ljust(48))
        if magic != b"ASTM-E57" or page != PAGE:
            raise ValueError("it lacks the header")
        if claimed != size or start + xml_bytes > size:
            raise ValueError(f"it has {size:,} bytes and should have {max(claimed, start + xml_bytes):,}")
        if xml_bytes > MOST_XML_BYTES:
            raise ValueError(f"its XML is over {MOST_XML_BYTES >> 20} MB")
        file.seek(start - start % PAGE)
        text = b"".join(file.read(PAGE)[:-CHECKSUM] for _ in range(xml_bytes // (PAGE - CHECKSUM) + 2))
    try:
        tree: Element = ElementTree.fromstring(text[start % PAGE :][:xml_bytes].rstrip(b"\0"), forbid_dtd=True)
    except (SyntaxError, LookupError) as error:  # the latter for an unknown encoding
        raise ValueError(error) from error
    for node in tree.iter():
        node.tag = node.tag.rpartition("}")[2]
        if any(key.lower().endswith("schemalocation") for key in node.attrib):
            raise ValueError("its XML refers to another file")
        if node.get("type") == "Blob" and not 0 <= int(node.get("length", 0)) <= min(size, MOST_BLOB_BYTES):
            raise ValueError(f"an image claims {node.get('length')} bytes")
        if not 0 <= int(node.get("recordCount", 0)) <= size:  # no point fits in less than a byte
            raise ValueError(f"a scan claims {node.get('recordCount')} points")
    return tree


def panorama_of(shape: Element, width: int, height: int) -> Camera | None:
    spans = width * number_in(shape, "pixelWidth") / (2 * np.pi), height * number_in(shape, "pixelHeight") / np.pi
    across, down = (1.0 if abs(span - 1) < 0.003 else span for span in spans)  # pixel sizes come rounded
    if 0.05 < across <= 1 and 0.05 < down <= 1:  # some writers put a sensor's pixel size in metres here
        return Panorama(width, height, (1 - across) / 2, (1 - down) / 2, across, down)
    return Panorama(width, height) if width == 2 * height else None


def pinhole_of(shape: Element, width: int, height: int) -> Camera | None:
    focal, across, down = (number_in(shape, name) for name in ("focalLength", "pixelWidth", "pixelHeight"))
    k1, k2, k3, k4, k5, k6, p1, p2, fx, fy, cx, cy, columns, rows = (
        number_in(shape, f"distortion/CV_{name}")
        for name in ("K1", "K2", "K3", "K4", "K5", "K6", "P1", "P2", "FX", "FY", "CX", "CY", "WIDTH", "HEIGHT")
    )
    if min(fx, fy) > 0:  # OpenCV puts the first pixel's centre at 0
        columns, rows = (columns, rows) if columns * height == rows * width > 0 else (width, height)
        lens = Lens(width, height, fx / columns, fy / rows, (cx + 0.5) / columns, (cy + 0.5) / rows)
    elif min(focal, across, down) > 0:
        centre = number_in(shape, "principalPointX") / width, number_in(shape, "principalPointY") / height
        lens = Lens(width, height, focal / across / width, focal / down / height, *centre)
    else:
        return None
    radial, rational = (terms if any(terms) else () for terms in ((k1, k2, k3), (k4, k5, k6)))
    try:
        return sound(replace(lens, radial=radial, rational=rational, tangential=(p1, p2)))
    except ValueError:
        return None  # the scan can do without this image


def name_of(node: Element) -> str:
    return re.sub(r"[/\\\x00-\x1f]+", "-", node.findtext("name", "").strip())[:100].strip(" .-")


def attribute(node: Element, path: str, name: str) -> str | None:
    return None if (child := node.find(path)) is None else child.get(name)


def number_in(node: Element, path: str) -> float:
    """An empty element is 0, and so is a missing one here."""
    scale, offset = (float(attribute(node, path, name) or plain) for name, plain in (("scale", 1), ("offset", 0)))
    if not np.isfinite(value := float(node.findtext(path, "").strip() or 0) * scale + offset):
        raise ValueError(f"its {path} is not a number")
    return value


def pose_of(node: Element) -> Pose | None:
    if node.find("pose") is None:
        return None
    quaternion = numbers([number_in(node, f"pose/rotation/{part}") for part in "wxyz"], "a rotation")
    centre = numbers([number_in(node, f"pose/translation/{axis}") for axis in "xyz"], "a translation")
    return Pose(centre, rotation_from_quaternion(quaternion) if quaternion.any() else np.eye(3))


def time_of(node: Element, name: str) -> str | None:
    """E57 counts seconds from the GPS epoch."""
    seconds = number_in(node, f"{name}/dateTimeValue")
    return f"{datetime(1980, 1, 6) + timedelta(seconds=seconds):%Y:%m:%d %H:%M:%S}" if 0 < seconds < 1e10 else None
