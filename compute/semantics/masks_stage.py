"""`masks`: the outline of each confirmed object in its best views. No other stage reads them."""

from collections.abc import Iterator
from dataclasses import astuple
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from panorai_graph.compute.depth.surfaces_stage import NO_DEPTH
from panorai_graph.compute.objects.hypothesis import SAMPLED
from panorai_graph.compute.objects.witness import DEPTH_SLACK
from panorai_graph.compute.stage import Job, Result, Stage, Unit, table_of
from panorai_graph.formats import models
from panorai_graph.geometry.groups import evenly, nearest_in
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.sphere import length
from panorai_graph.geometry.types import Floats, Ints
from panorai_graph.geometry.windows import Window
from panorai_graph.observed import track_reader
from panorai_graph.settings import Masks, Settings
from panorai_graph.shots import Shot, shots_of
from panorai_graph.store.blobs import Blob
from panorai_graph.store.schema import WINDOW
from panorai_graph.store.snapshot import Row, Snapshot

# Large in the view, but not so large that the crop distorts.
BEST = f"""
    SELECT o.object, o.survey, s.frame, o.view, {", ".join(f"o.{column}" for column in WINDOW)},
           h.samples, h.surfaces, [p.x, p.y, p.z, p.qw, p.qx, p.qy, p.qz] AS pose
    FROM object_views o JOIN stored.sightings s USING (object, survey) JOIN stored.views v ON v.name = o.view
    JOIN local_poses p ON (p.view, p.frame) = (o.view, s.frame)
    LEFT JOIN {SAMPLED} h ON h.hypothesis = s.hypothesis
    WHERE s.state = 'confirmed' AND verdict = 'confirms' AND v.photo NOTNULL
    QUALIFY row_number() OVER (
        PARTITION BY o.object, o.survey ORDER BY o.score * least(sqrt(hfov_deg * vfov_deg), 50)
                                                 * least(90 / greatest(hfov_deg, vfov_deg), 1) DESC, o.view) <= ?"""
MARGIN = 1.25


def _plan(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    rows, shots, depths = snapshot.rows(BEST, settings.masks.views), shots_of(snapshot), snapshot.keyed("FROM depths")
    revision, tracks = models.revision(settings.masks.model) if rows else "", track_reader(snapshot)

    def prepare(row: Row) -> Job:
        view = row["view"]
        return partial(_mask, row, shots[view], depths.get(view), tracks(view), revision, settings)

    for row in rows:
        shot, reads = shots[row["view"]], [row, shots[row["view"]].reads, depths.get(row["view"])]
        inputs = [row["object"], *shot.inputs]
        yield Unit(f"{row['object']}/{shot.name}", reads, inputs, partial(prepare, row), revision)


def _mask(row: Row, shot: Shot, depth: Row | None, tracks: Floats, revision: str, settings: Settings) -> Result:
    from panorai_graph.compute.semantics.segmenter import load_segmenter  # loads torch

    options: Masks = settings.masks
    window, side = Window(*(row[column] for column in WINDOW)), options.pixels
    frame = window.framed(MARGIN)
    camera, (pictures, support) = frame.camera(side, side), shot.crops([frame], side)
    # A window's margin is mostly background; the samples of its edge stand half a step inside the outline.
    fov = np.array([window.hfov_deg, window.vfov_deg]) - 1.4 * settings.hypotheses.window_margin_deg
    half = side * camera.fx * np.tan(np.radians(np.clip(fov, 1, 130)) / 2)
    segmenter = load_segmenter(options.model, revision, side, options.device)
    surface = shot.fitted_depth(depth, tracks) if depth else NO_DEPTH
    marks = _marks(row, shot, surface, frame, side)
    mask, score = segmenter.outline(pictures[0], support[0], [*(side / 2 - half), *(side / 2 + half)], marks)
    areas, (ranges, known) = camera.solid_angles()[mask], surface.nearest(frame.grid(side, side)[mask])
    # The middle of the ranges, as the rim of a mask reads what is behind it.
    area = float(areas.sum() * np.median(ranges[known]) ** 2) if known.size and known.mean() > 0.25 else None
    blob = Blob.of_arrays({"mask": mask})
    found = {"solid_angle": float(areas.sum()), "area": area, "score": score, "arrays": blob.name}
    return Result({"masks": table_of("masks", [row | dict(zip(WINDOW, astuple(frame), strict=True)) | found])}, [blob])


def _marks(row: Row, shot: Shot, depth: Raster, frame: Window, side: int) -> Ints:
    """The crop's pixels (N, 2) on the object's visible samples, from top to bottom, without those at its rim."""
    if not row["samples"]:
        return np.empty((0, 2), int)
    points = shot.masks.blobs.arrays(row["surfaces"], "points")[0][row["samples"]]
    points = points[evenly(len(points), 400)]
    bearings, ranges = Pose.from_rows(np.array(row["pose"])).bearings_to(points)
    (surface, known), (pixels, inside) = (
        depth.nearest(bearings),
        frame.camera(side, side).pixels(bearings @ frame.cam_from_window),
    )
    pixels = pixels[inside & known & (np.abs(surface / ranges - 1) < DEPTH_SLACK)].clip(0, side - 1)
    if len(pixels) > 12:  # at the rim, a point's neighbours lie to one side
        lopsided = length(pixels[nearest_in(KDTree(pixels), pixels, len(pixels) // 6)].mean(1) - pixels)
        pixels = pixels[lopsided <= np.median(lopsided)]
    marks: Ints = pixels[np.argsort(pixels[:, 1])].astype(int)
    return marks


MASKS = Stage("masks", 1, ("reduction",), _plan, parallel=False, borrows=("hypotheses",))
