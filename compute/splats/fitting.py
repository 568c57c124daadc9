"""One splat from start to scores: anew from its seeds, or on from the one before."""

import logging
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from panorai_graph.compute.networks import device_named
from panorai_graph.compute.splats.photos import Photo
from panorai_graph.compute.splats.scoring import psnr, ssim
from panorai_graph.compute.splats.seeding import Seeds, gaussians_on
from panorai_graph.compute.splats.training import Start, train
from panorai_graph.compute.stage import Result, table_of
from panorai_graph.errors import StageError
from panorai_graph.geometry.gaussians import Gaussians
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.sphere import length
from panorai_graph.geometry.types import Array
from panorai_graph.settings import Splat as Options
from panorai_graph.splats import Splat
from panorai_graph.store.snapshot import Row

log = logging.getLogger(__name__)

FIRST_STEPS, STEPS_A_PHOTO = 1500, 50
WARM_STEPS = 0.15  # the share of the steps that a warm start takes, besides the new photos' own share of the rest
OUTGROWN = 1.3  # a scene that has grown this much gets a new backdrop
WARM_PROGRESS = 0.55  # how far into the schedule it begins, less the new photos' share of that
UNCOVERED = 0.02  # of the range: a seed with no Gaussian this near is on a new surface


@dataclass(frozen=True)
class Earlier:
    splat: Splat
    views: list[str]
    version: int


def fit(
    about: Row,
    photos: list[Photo],
    held: list[Photo],
    seeded: dict[str, Array],
    earlier: Earlier | None,
    options: Options,
    checkpoint: Path,
) -> Result:
    poses = Pose.stack([photo.pose for photo in photos])
    seeds, log_gains = Seeds(*(seeded[field.name] for field in fields(Seeds))), seeded["log_gains"]
    steps, turns = options.steps or FIRST_STEPS + STEPS_A_PHOTO * len(photos), np.ones(len(photos), int)
    start = Start(gaussians_on(seeds, poses.centre, log_gains), float(seeded["horizon"]), log_gains, turns, steps)
    if earlier:
        start = _warm(start, earlier, photos, seeds, options.gaussians)
    log.info(
        "%s: %d steps on %d photos, from %s.",
        about["id"],
        start.steps,
        len(photos),
        "the last splat" if earlier else "its seeds",
    )
    splat = train(photos, start, options, checkpoint, device_named(options.device))
    if not len(splat.gaussians):
        raise StageError(f"No Gaussian of {about['id']} survived training. Check the photos' masks and poses.")
    row = about | {"views": [photo.shot.name for photo in photos], "steps": start.steps}
    return scored(row | {"warm_from": earlier and earlier.version}, splat, held, options)


def scored(about: Row, splat: Splat, held: list[Photo], options: Options) -> Result:
    scores, blob = _scores(splat, held, options), splat.blob()
    row = about | {"gaussians": len(splat.gaussians), "projection": splat.projection, "arrays": blob.name}
    row["test_views"] = [photo.shot.name for photo in held]
    for name in ("psnr", "ssim", "lpips"):
        values = [score[name] for score in scores if np.isfinite(score.get(name, np.nan))]
        row[name] = float(np.mean(values)) if values else None
    each = table_of("splat_scores", [score | {"splat": about["id"]} for score in scores])
    return Result({"splats": table_of("splats", [row]), "splat_scores": each}, [blob])


def _warm(cold: Start, earlier: Earlier, photos: list[Photo], seeds: Seeds, budget: int) -> Start:
    """The old Gaussians, and the new photos' seeds where those are missing. New photos get up to half of the turns."""
    splat, known = earlier.splat, dict(zip(earlier.views, earlier.splat.log_gains, strict=True))
    old, new = splat.gaussians.moved(splat.frame_from_own), np.array([photo.shot.name not in known for photo in photos])
    centres, horizon = np.array([photo.pose.centre for photo in photos]), splat.horizon * splat.frame_from_own.scale
    ranges, far = KDTree(centres).query(seeds.points)[0], length(seeds.points - centres.mean(0)) > cold.horizon
    added = ~far & new[seeds.owner] & (KDTree(old.means).query(seeds.points)[0] > UNCOVERED * ranges)
    if cold.horizon > OUTGROWN * horizon:
        old, added, horizon = old[~splat.backdrop], added | far, cold.horizon
    kept = np.sort(np.argsort(-old.logits)[: budget - added.sum()])
    gaussians = Gaussians.joined([old[kept], cold.gaussians[added].of_degree(old.degree)])
    log_gains = cold.log_gains - cold.log_gains[~new].mean(0)
    log_gains[~new] = [known[photo.shot.name] for photo in photos if photo.shot.name in known]
    turns = np.where(new, np.clip((~new).sum() // new.sum(), 1, 3 + len(photos) // 20), 1)
    steps = max(round(cold.steps * (WARM_STEPS + (1 - WARM_STEPS) * new.mean())), 1)
    return Start(gaussians, horizon, log_gains, turns, steps, WARM_PROGRESS * (1 - new.mean()))


def _scores(splat: Splat, held: list[Photo], options: Options) -> list[Row]:
    """Nothing is fitted to a held-out photo, not even its exposure."""
    lpips, scores = None, []
    if options.lpips:
        from panorai_graph.compute.splats.lpips import Lpips

        lpips = Lpips(Path(options.lpips))
    for photo in held:
        if (truth := photo.colours(options.width)).support.any():
            picture = splat.render(truth.camera, photo.pose).colour
            scores.append({"view": photo.shot.name, "psnr": psnr(picture, truth), "ssim": ssim(picture, truth)})
            scores[-1] |= {"lpips": lpips(picture, truth.values, truth.support)} if lpips else {}
    return scores
