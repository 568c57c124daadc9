"""`seeds`: each splat's first points, from the depth or the tracks of the photos that it learns from."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from panorai_graph.compute.scenes import Scene
from panorai_graph.compute.splats.blind_stages import blind_depths
from panorai_graph.compute.splats.photos import Photo, photos_of
from panorai_graph.compute.splats.seeding import Seeds, exposures, from_depth, thinned
from panorai_graph.compute.splats.split_stage import splits_of
from panorai_graph.compute.stage import Job, Result, Stage, Unit, table_of
from panorai_graph.errors import StageError
from panorai_graph.geometry.groups import best_by, evenly, split_by
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.sphere import angle_between, lattice, length
from panorai_graph.geometry.triangulation import triangulate
from panorai_graph.geometry.types import Floats, Ints
from panorai_graph.observed import observed_by
from panorai_graph.settings import Settings, Splat
from panorai_graph.store.blobs import Blob
from panorai_graph.store.schema import GUESSED
from panorai_graph.store.snapshot import Row, Snapshot

log = logging.getLogger(__name__)

LEAST_PARALLAX = np.radians(0.5)
WIDTH = 1024  # of the photos that seeds are drawn from
DRAWN = 6  # times as many points as are kept
BACKDROP, MOST_BACKDROP = 50, 2000  # one seed in so many stands far off, for the sky and all else that has no range
FAR = 3.0  # times the distance of nearly all other seeds
HORIZON = 0.6  # of the backdrop's distance; what ends up beyond it is backdrop too
SEEN = """
    SELECT view, dense_rank() OVER (ORDER BY id) - 1 AS track, bx, "by", bz
    FROM (FROM {} WHERE bz >= ? QUALIFY count(*) OVER (PARTITION BY id) > 1)
    ORDER BY track, view"""


@dataclass(frozen=True)
class Sights:
    """Observations of tracks, sorted by track."""

    track: Ints
    view: Ints
    bearings: Floats

    def misses(self, rows: Ints, points: Floats, poses: Pose) -> Floats:
        """Radians between some of them and points."""
        return angle_between(poses[self.view[rows]].bearings_to(points)[0], self.bearings[rows])


def _plan(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    options = settings.splat

    def prepare(scene: Scene) -> Job:
        seen = snapshot.query(
            SEEN.format(observed_by(snapshot, scene.names)),
            float(np.cos(np.radians(options.fov_deg) / 2)) - 1e-6,
        )
        view = pc.index_in(seen["view"], pa.array(scene.names)).to_numpy()
        sights = Sights(seen["track"].to_numpy(), view, np.column_stack([seen[axis] for axis in ("bx", "by", "bz")]))
        return partial(_seed, scene, photos_of(snapshot, scene, options.fov_deg), sights, settings)

    depths = blind_depths(snapshot) if options.init == "depth" else {}
    for scene, _, split in splits_of(snapshot):
        (tracks, runs), rows = scene.tracked(snapshot), [depths.get(name) for name in scene.names]
        inputs = [*scene.inputs, *runs, f"run:{split['stage_run']}"]
        inputs += [f"run:{row['stage_run']}" if row["stage_run"] else f"depth:{row['view']}" for row in rows if row]
        reads = [tracks, [shot.reads for shot in scene.shots], rows]
        yield Unit(scene.name, reads, inputs, partial(prepare, scene))


def _seed(scene: Scene, photos: list[Photo], sights: Sights, settings: Settings) -> Result:
    options, poses, rng = settings.splat, scene.poses, np.random.default_rng(settings.splat.seed)
    count = min(options.init_points or 2 * options.gaussians // 3, options.gaussians)
    found = _of_depth(photos, sights, poses, count, options, rng) if options.init == "depth" else None
    source = "depth" if found else "tracks"
    seeds, misses = found or _of_tracks(photos, sights, poses, np.radians(settings.triangulate.max_error_deg))
    if not len(seeds):
        log.warning("%s gets no splat: its photos give neither depth nor tracks to start from.", scene.name)
        return Result({})
    middle = poses.centre.mean(0)
    radius = FAR * max(np.percentile(length(seeds.points - middle), 98), length(poses.centre - middle).max())
    far = _backdrop(photos, poses, middle + radius * lattice(min(count // BACKDROP, MOST_BACKDROP)))
    seeds = thinned(seeds, poses.centre, max(count - len(far), 1), rng)
    gains = _exposures(photos, sights) if options.exposure else np.zeros((len(photos), 3))
    arrays = vars(Seeds.joined([seeds, far])) | {"log_gains": gains, "horizon": np.array(HORIZON * radius)}
    blob = Blob.of_arrays(arrays, compress=False)
    row: Row = {"id": scene.name, "frame": scene.frame, "survey": scene.survey, "source": source, "arrays": blob.name}
    row |= {"views": [scene.names[view] for view in np.unique(seeds.owner)], "points": len(seeds) + len(far)}
    row |= {"checked": len(misses), "error_deg": float(np.degrees(np.median(misses))) if len(misses) else None}
    return Result({"splat_seeds": table_of("splat_seeds", [row])}, [blob])


def _of_depth(
    photos: list[Photo], sights: Sights, poses: Pose, count: int, options: Splat, rng: np.random.Generator
) -> tuple[Seeds, Floats] | None:
    """The check carries each observation, at its view's depth, into the next view that observes its track."""
    views = [view for view, photo in enumerate(photos) if photo.depth_row]
    if 0 < options.init_views < len(views):
        views = [views[int((n + 0.5) * len(views) / options.init_views)] for n in range(options.init_views)]
    parts, misses, own = [], [], split_by(sights.view, len(photos))
    following = np.arange(len(sights.track)) + 1
    following = np.where(np.diff(sights.track, append=-1) == 0, following, np.searchsorted(sights.track, sights.track))
    for view in views:
        depth, pose = photos[view].depth(GUESSED), poses[view]
        assert depth
        parts.append(from_depth(view, photos[view].colours(WIDTH), depth, pose, -(-DRAWN * count // len(views)), rng))
        ranges, known = depth.nearest(sights.bearings[own[view]])
        rows = own[view][known]
        points = pose.centre + pose.rays(sights.bearings[rows] * ranges[known, None])
        misses.append(sights.misses(following[rows], points, poses))
    return (Seeds.joined(parts), np.concatenate(misses)) if any(map(len, parts)) else None


def _of_tracks(photos: list[Photo], sights: Sights, poses: Pose, max_error: float) -> tuple[Seeds, Floats]:
    """They are triangulated anew, as the stored points rest on held-out photos too."""
    origins = poses.centre[sights.view]
    found = triangulate(sights.track, origins, poses[sights.view].rays(sights.bearings), max_error)
    usable = found.inlier & (found.parallax > LEAST_PARALLAX)[sights.track]
    nearest = best_by(
        sights.track, np.where(usable, -length(found.points[sights.track] - origins), -np.inf), len(found.points)
    )
    rows = nearest[usable[nearest]]
    colours = np.zeros((len(rows), 3), np.uint8)
    for photo, own in zip(photos, split_by(sights.view[rows], len(photos)), strict=True):
        colours[own] = photo.colours(WIDTH).nearest(sights.bearings[rows[own]])[0]
    return Seeds(found.points[sights.track[rows]], colours, sights.view[rows], np.ones(len(rows))), found.error[usable]


def _exposures(photos: list[Photo], sights: Sights) -> Floats:
    """Training alone would take long over a whole stop of exposure, and meanwhile explain it with haze."""
    colours = np.zeros((len(sights.view), 3))
    for photo, own in zip(photos, split_by(sights.view, len(photos)), strict=True):
        found, seen = photo.colours(WIDTH // 4).nearest(sights.bearings[own])
        colours[own] = found * seen[:, None]
    return exposures(sights.track, sights.view, colours, len(photos))


def _backdrop(photos: list[Photo], poses: Pose, points: Floats) -> Seeds:
    """A sphere around everything, in the colours that a few of the photos show towards it."""
    sums, owner = np.zeros((len(points), 4)), np.zeros(len(points), int)
    for view in evenly(len(photos), 8).tolist():
        colours, seen = photos[view].colours(WIDTH // 8).nearest(poses[view].bearings_to(points)[0])
        sums[seen] += np.column_stack([colours[seen], np.ones(seen.sum())])
        owner[seen] = view
    colours = np.rint(sums[:, :3] / np.maximum(sums[:, 3:], 1)).astype(np.uint8)
    return Seeds(points, colours, owner, np.ones(len(points)))[sums[:, 3] > 0]


def _check(snapshot: Snapshot) -> None:
    if not snapshot.rows("FROM stored.splat_seeds"):
        raise StageError(
            "No splat can start. It needs two overlapping photos from different places that are not held out."
        )


USED = ("gaussians", "fov_deg", "init", "init_views", "init_points", "exposure", "seed")
BORROWED = ("triangulate.max_error_deg", *(f"splat.{name}" for name in USED))
SEEDS = Stage("seeds", 1, ("blind_depth",), _plan, check=_check, borrows=BORROWED)
