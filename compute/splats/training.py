"""Fitting Gaussians to photos, one photo a step. It is the same on every device."""

import logging
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy.spatial import KDTree

from panorai_graph.compute.checkpoints import load_checkpoint, save_checkpoint
from panorai_graph.compute.splats import densifying
from panorai_graph.compute.splats.losses import loss_of
from panorai_graph.compute.splats.model import SCALES, Model, adam_step
from panorai_graph.compute.splats.photos import Photo
from panorai_graph.compute.splats.spool import Spool
from panorai_graph.geometry.gaussians import Gaussians
from panorai_graph.geometry.poses import Pose, Similarity
from panorai_graph.geometry.types import Floats
from panorai_graph.settings import Splat as Options
from panorai_graph.splats import Splat
from panorai_graph.splatting.blending import FAINT
from panorai_graph.splatting.projection import project
from panorai_graph.splatting.rendering import blend

log = logging.getLogger(__name__)

SAVE_EVERY_S = 60.0
MOVE, LAST_MOVE = 1e-3, 2e-5  # learning rates of the means, in ranges: at the first step, and at the last
RATES = [0.01, 0.002, 0.05, 0.01, 0.0005]  # of scales, turns, opacities, colours and the other harmonics
LAST_RATES = 0.2  # of those, at the last step
GAIN_RATE = 0.005
DENSIFY_EVERY, DENSIFY_UNTIL, FULL_AT = 100, 0.8, 0.6  # steps; shares of the steps
OPACITY_COST, SIZE_COST = 0.01, 0.01
NOISE = 0.5
WIDEST = 0.3  # radians of a deviation


@dataclass(frozen=True)
class Start:
    gaussians: Gaussians  # in the frame
    horizon: float  # the distance from the middle of the cameras at which the backdrop begins
    log_gains: Floats  # (V, 3)
    turns: Floats  # (V,) how often each photo comes up in a round, 1 or more
    steps: int
    progress: float = 0.0  # where in the schedule it begins; a warm start skips the coarse part


class Training:
    """It works about the middle of the cameras, in units of the median range, so no frame's unit matters."""

    def __init__(self, photos: list[Photo], start: Start, options: Options, folder: Path, device: torch.device) -> None:
        poses = Pose.stack([photo.pose for photo in photos])
        reach = KDTree(poses.centre).query(start.gaussians.means)[0]
        unit, middle = float(np.median(reach)), poses.centre.mean(0)
        self._frame_from_own = Similarity(unit, np.eye(3), middle)
        self._finest = min(photo.camera(options.width).pixel_angle for photo in photos)
        self._poses = self._frame_from_own.inverse().poses(poses)
        gaussians = start.gaussians.of_degree(options.degree).moved(self._frame_from_own.inverse())
        self.model, self.done = Model.of(gaussians, np.maximum(reach / unit, 0.05), device), 0
        self._gains = self.model.state.new_zeros(4, len(photos), 3)  # logs, their two moments, and the steps taken
        self._gains[0] = self._gains.new_tensor(start.log_gains)
        self._level = self._gains[0].mean(0)
        self._strain = self._gains.new_zeros(2, len(self.model))  # summed gradients by bearing, and their number
        self._spool, self._start, self._options = Spool(folder, photos, unit, options, device), start, options
        self._round, self._random = np.repeat(np.arange(len(photos)), start.turns), torch.Generator(device)

    def splat(self) -> Splat:
        """Without the Gaussians that never show."""
        gaussians, motion = self.model.cloud().gaussians(), self._frame_from_own
        sound = np.isfinite(self.model.values.sum(0).cpu().numpy()) & (gaussians.opacities >= FAINT)
        limits = self._finest, self._start.horizon / motion.scale
        views = self._poses.rows(), self._gains[0].cpu().numpy()
        return Splat(gaussians[sound], motion, self._options.projection, *limits, *views)

    def step(self) -> torch.Tensor:
        """Its random draws depend on the step's number alone, so a resumed training is the same training."""
        options, model, start = self._options, self.model, self._start
        progress = start.progress + (1 - start.progress) * self.done / start.steps
        lap, turn = divmod(self.done, len(self._round))
        view = int(np.random.default_rng([options.seed, lap]).permutation(self._round)[turn])
        self._random.manual_seed(options.seed << 30 | self.done)
        tiles, target = self._spool.read(view, options.width // 2 if progress < options.coarse else options.width)
        target = target.sampled(self._random)
        cloud, log_gain = model.cloud(), self._gains[0, view].clone().requires_grad_()
        gains = log_gain.exp() if options.exposure else None
        seen = project(cloud, self._poses[view], tiles.camera.pixel_angle, options.projection, tiles.charted, gains)
        sums = blend(seen, tiles, options.projection, target.weights.sum(1) > 0)
        # Against a background that keeps changing, a surface must be opaque.
        background = torch.rand(3, generator=self._random, device=sums.device)
        loss, gradient = loss_of(sums.detach(), target, background, options.ssim_weight, options.depth_weight)
        sums.backward(gradient)  # type: ignore[no-untyped-call]
        with torch.no_grad():
            assert cloud.means.grad is not None and cloud.logits.grad is not None and cloud.log_scales.grad is not None
            shown = (cloud.logits.grad != 0).float()
            self._strain += torch.stack([cloud.means.grad.square().sum(0).sqrt() * seen.splats[-1], shown])
            if options.densify == "mcmc":
                # Only what this photo shows pays, or the far end of a plant would fade while it waits for its turn.
                opacities = cloud.logits.sigmoid()
                cloud.logits.grad += OPACITY_COST / options.gaussians * shown * opacities * (1 - opacities)
                cloud.log_scales.grad += cloud.log_scales.exp() * (SIZE_COST / options.gaussians * shown / model.reach)
            rates = [MOVE * (LAST_MOVE / MOVE) ** progress, *(rate * LAST_RATES ** (progress**2) for rate in RATES)]
            model.step(cloud, rates, self.done)
            model.values[SCALES].clamp_(max=(WIDEST * model.reach).log())
            if log_gain.grad is not None:
                adam_step(
                    list(self._gains[:3, view]), log_gain.grad, GAIN_RATE * (1 - progress), int(self._gains[3, view, 0])
                )
                self._gains[3, view] += 1
                self._gains[0] += self._level - self._gains[0].mean(0)  # or gains and colours could drift apart
            self.done += 1
            self._densify(progress)
        return loss

    def _densify(self, progress: float) -> None:
        model, options = self.model, self._options
        if options.densify == "none" or progress > DENSIFY_UNTIL:
            return
        if options.densify == "mcmc":
            densifying.wander(model, NOISE * (1 - progress), self._random)
        if self.done % (every := min(DENSIFY_EVERY, max(self._start.steps // 20, 10))):
            return
        strain = self._strain[0] / self._strain[1].clamp_min(1)
        if options.densify == "mcmc":
            rounds = max((FULL_AT - progress) / (1 - self._start.progress) * self._start.steps / every, 1)
            count = round(len(model) * min((options.gaussians / len(model)) ** (1 / rounds), 2))
            densifying.relocate(model, count, strain, self._random)
        else:
            densifying.clone_and_split(model, options.gaussians, strain, self._random)
        self._strain = self._strain.new_zeros(2, len(model))

    def save(self, path: Path) -> None:
        tensors = {"state": self.model.state, "reach": self.model.reach, "gains": self._gains, "strain": self._strain}
        save_checkpoint(path, tensors, self.done)

    def restore(self, path: Path) -> None:
        self.done, found = load_checkpoint(path)
        if self.done:
            found = {name: values.to(self._gains.device, copy=True) for name, values in found.items()}
            self.model, self._gains, self._strain = (
                Model(found["state"], found["reach"]),
                found["gains"],
                found["strain"],
            )


def train(photos: list[Photo], start: Start, options: Options, checkpoint: Path, device: torch.device) -> Splat:
    """It goes on from `checkpoint`, and writes that every minute. It fills and clears the checkpoint's folder."""
    (folder := checkpoint.parent).mkdir(parents=True, exist_ok=True)
    for leftover in set(folder.iterdir()) - {checkpoint}:
        leftover.unlink()
    training, saved = Training(photos, start, options, folder, device), time.monotonic()
    training.restore(checkpoint)
    while training.done < start.steps:
        loss = training.step()
        if time.monotonic() - saved > SAVE_EVERY_S:
            training.save(checkpoint)
            log.info("Step %d of %d: loss %.4f", training.done, start.steps, loss)
            saved = time.monotonic()
    shutil.rmtree(folder)
    return training.splat()
