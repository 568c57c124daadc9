"""The points of one scan of an E57 file, whichever fields its writer chose. `root` is libE57's."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from pye57 import libe57

from panorai_graph.formats.e57_xml import attribute, number_in
from panorai_graph.formats.limits import HUGE
from panorai_graph.geometry import scan_images
from panorai_graph.geometry.sphere import bearings_at
from panorai_graph.geometry.types import Floats

CARTESIAN = ["cartesianX", "cartesianY", "cartesianZ"]
SPHERICAL = ["sphericalRange", "sphericalAzimuth", "sphericalElevation"]
COLOURS = ["colorRed", "colorGreen", "colorBlue"]


def read_points(root: Any, number: int, scan: Element) -> Iterator[Floats]:
    """Chunks (N, 7) of valid points: x, y, z in the scan's camera axes, RGB in [0, 1] and intensity, or NaN."""
    stored = {node.tag for node in scan.findall("points/prototype/*")}
    cartesian = stored.issuperset(CARTESIAN)
    place, state = (CARTESIAN, "cartesianInvalidState") if cartesian else (SPHERICAL, "sphericalInvalidState")
    paint = [*COLOURS, "intensity"]
    wanted = place + [name for name in [*paint, state, "isColorInvalid", "isIntensityInvalid"] if name in stored]
    columns, buffers = {name: np.zeros(scan_images.CHUNK) for name in wanted}, libe57.VectorSourceDestBuffer()
    for name, column in columns.items():
        buffers.append(libe57.SourceDestBuffer(root.destImageFile(), name, column, len(column), True, True))
    limits, node = [_colour_limits(scan, name) for name in COLOURS] + [(0.0, 1.0)], root["data3D"][number]["points"]
    left = node.childCount()
    with closing(node.reader(buffers)) as reader:
        while size := reader.read():
            left -= size
            read, rows = {name: column[:size] for name, column in columns.items()}, np.full((7, size), np.nan)
            a, b, c = (read[name] for name in place)
            with np.errstate(all="ignore"):
                rows[:3] = (-b, -c, a) if cartesian else a * bearings_at(-b, c).T
                reach = abs(rows[:3]).max(0)  # writers also mark a missing return with zeros or NaN
            for row, name, (low, high) in zip(rows[3:], paint, limits, strict=True):
                if name in read:
                    row[:] = (read[name] - low) / (high - low)
                    row[read.get("isColorInvalid" if name in COLOURS else "isIntensityInvalid", 0) != 0] = np.nan
            if (valid := (reach > 1e-3) & (reach < 1e9) & (read.get(state, 0) == 0)).any():
                yield rows.compress(valid, axis=1).T
    if left:
        raise ValueError(f"a scan lacks {left:,} of its points")


def _colour_limits(scan: Element, colour: str) -> tuple[float, float]:
    """Of the sensor, or else of the field."""
    stated = [number_in(scan, f"colorLimits/{colour}{end}") for end in ("Minimum", "Maximum")]
    field = [float(attribute(scan, f"points/prototype/{colour}", end) or 0) for end in ("minimum", "maximum")]
    return next((low, high) for low, high in (stated, field, (0, 255)) if 1 / HUGE < high - low < 2**32)
