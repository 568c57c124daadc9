"""Supplied depth against the tracks: in a metric frame, the two must agree in scale."""

import logging
from pathlib import Path

import numpy as np

from panorai_graph.errors import InputError, some
from panorai_graph.geometry import sphere
from panorai_graph.geometry.cameras import Panorama, camera_from_json
from panorai_graph.geometry.groups import evenly
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.types import Floats
from panorai_graph.observed import tracks_in_view
from panorai_graph.shots import range_ratio
from panorai_graph.store.blobs import opened_bundle
from panorai_graph.store.snapshot import Row, Snapshot

TOLERANCE = 1.12  # well short of 5000 / 4000, the closest pair of divisors in use
SAMPLE = 32  # maps

log = logging.getLogger(__name__)


def check_scale(snapshot: Snapshot, depths: list[tuple[Row, Path]]) -> None:
    """Refuses maps that claim to be in metres. Those that claim no unit are only reported, as each is scaled to fit."""
    if not depths:
        return
    scales = snapshot.mapping("SELECT name, scale FROM views JOIN frames ON id = frame WHERE mode = 'metric_3d'")
    depths = [depths[k] for k in evenly(len(depths), SAMPLE)]
    tracks, tilts = tracks_in_view(snapshot, [row["view"] for row, _ in depths]), []
    ratios: dict[str, dict[str, float]] = {"m": {}, "": {}, "frame": {}}
    for row, path in (depth for depth in depths if depth[0]["view"] in tracks):
        with opened_bundle(path) as arrays:
            raster, unit = (
                Raster(camera_from_json(row["camera"]), arrays["range"], arrays["support"]),
                arrays.get("unit", ""),
            )
        if ratio := range_ratio(raster, tracks[row["view"]], 10):
            if row["view"] in scales:
                ratios[str(unit)][row["view"]] = 1 / (ratio * scales[row["view"]])
            if unit == "m" and not isinstance(raster.camera, Panorama):
                tilts.append(_tilt(raster, tracks[row["view"]]))
    if tilt := round(float(np.median(tilts or [0]))):
        advice = "measured along the camera's axis. Give" if tilt > 0 else "radial already. Leave out"
        raise InputError(f"The supplied depth departs from the tracks towards the corners: it is {advice} --z-depth.")
    for unit in ("m", ""):
        middle = float(np.median(list(ratios[unit].values()) or [1]))
        if not 1 / TOLERANCE < middle < TOLERANCE:
            finding = f"The supplied depth of {some(ratios[unit], 3)} is {middle:.4g} times the range of the tracks."
            if unit:
                raise InputError(
                    f"{finding} Ingest it with the right --depth-divisor, and with --z-depth if it is measured along "
                    "the camera's axis; or correct the unit of the poses."
                )
            log.warning("%s It is scaled to fit them. If it is in metres, check the unit of the poses.", finding)


def _tilt(depth: Raster, tracks: Floats) -> int:
    """The power of the cosine off axis that the map has beyond range: 1 for z-depth, -1 for range converted twice."""
    bearings = sphere.unit(tracks)
    measured, known = depth.nearest(bearings)
    known &= bearings[:, 2] > 0.1
    if known.sum() < 10:
        return 0
    excess, cosine = np.log(measured[known] / sphere.length(tracks[known])), np.log(bearings[known, 2])
    scatter = {power: np.subtract(*np.percentile(excess - power * cosine, [75, 25])) for power in (0, 1, -1)}
    best = min(scatter, key=lambda power: scatter[power])
    return best if scatter[0] > max(2 * scatter[best], 0.02) else 0
