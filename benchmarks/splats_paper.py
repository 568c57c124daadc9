"""The two tables of the fisheye splatting paper, on a rendered plant and on the flat as 200° fisheyes.

python benchmarks/splats_paper.py [--width 512] [--gaussians 40000] [--steps 1000] [--seed 0] [--lpips FILE] [--scene S]
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from fisheyes import write_fisheyes
from scoring import DATA

import panorai_graph
from panorai_graph.compute.splats.photos import Photo
from panorai_graph.compute.splats.scoring import psnr, ssim
from panorai_graph.geometry.cameras import Fisheye
from panorai_graph.shots import shots_of
from panorai_graph.store.store import Store
from panorai_graph.synthetic import survey
from panorai_graph.synthetic.plant import build_plant, walk

# Each as the paper ran it.
ARMS = {
    "Fisheye-GS": {"projection": "jacobian", "densify": "clone_split"},
    "3DGUT": {"projection": "unscented", "densify": "mcmc"},
}


def plant_site(folder):
    plant, site = build_plant(21, length=16), panorai_graph.open(folder / "plant.site", create=True)
    poses = walk(plant, 30, 21)
    photos = survey.write_photos(folder / "plant", plant, poses, Fisheye.inscribed(1024, 1024, 200))
    site.ingest(photos, camera="fisheye:200", poses=survey.write_poses(folder / "poses.csv", poses))
    return site


def flat_site(folder):
    site = panorai_graph.open(folder / "flat.site", create=True)
    site.ingest(write_fisheyes(folder / "flat", sorted((DATA / "flat/images").iterdir()), 2), camera="dual-fisheye:200")
    return site


SCENES = {"plant": plant_site, "flat": flat_site}


def central(site, views, width):
    """PSNR and SSIM on the central 120° of the held-out photos."""
    shots, scores = shots_of(Store(site.path).snapshot()), []
    for name in views:
        truth = Photo(shots[name], None, 120).colours(width)
        picture = site.render(name, width=truth.camera.width).colour
        scores.append((psnr(picture, truth), ssim(picture, truth)))
    return np.mean(scores, axis=0).tolist()


def measure(site, label, settings):
    start = time.perf_counter()
    site.run("splat", settings={f"splat.{key}": value for key, value in settings.items()})
    (row,) = site.sql("""
        select s.points, s.error_deg, gaussians, psnr, ssim, lpips, test_views
        from splats join splat_seeds s using (id)""").to_pylist()
    middle = central(site, row.pop("test_views"), settings["width"])
    row |= {"psnr_120": middle[0], "ssim_120": middle[1], "seconds": time.perf_counter() - start}
    print(label, json.dumps({key: value and round(value, 3) for key, value in row.items()}), flush=True)
    return row


def main():
    parser = argparse.ArgumentParser()
    for name, default in {"width": 512, "gaussians": 40_000, "steps": 1000, "seed": 0, "lpips": ""}.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    parser.add_argument("--scene", choices=SCENES, help="Default: both.")
    options = vars(parser.parse_args())
    only = options.pop("scene")
    # The paper has no loss on depth.
    common = options | {"depth_weight": 0, "init": "tracks", "init_views": 0, "init_points": 0}
    with tempfile.TemporaryDirectory() as folder:
        for scene in [only] if only else SCENES:
            site = SCENES[scene](Path(folder))
            for arm, settings in ARMS.items():
                for fov in (120, 160, 200):
                    row = measure(site, f"{scene} {arm} {fov}° tracks", common | settings | {"fov_deg": fov})
                depth = {"fov_deg": 200, "init": "depth", "init_views": 3, "init_points": row["points"]}
                measure(site, f"{scene} {arm} 200° depth of 3 views", common | settings | depth)
            ours = {"projection": "ray", "densify": "mcmc", "fov_deg": 200, "init": "depth", "depth_weight": 0.05}
            measure(site, f"{scene} default 200° depth of all views", common | ours)


if __name__ == "__main__":
    main()
