"""The flat's splat at default settings and, given OpenSplat's CPU binary, a training step against it.

python benchmarks/splats.py [--out FOLDER]
python benchmarks/splats.py --opensplat PATH [--gaussians 100000] [--side 512] [--steps 200] [--out FOLDER]
"""

import argparse
import json
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from scoring import DATA

import panorai_graph
from panorai_graph.compute.splats.scoring import psnr
from panorai_graph.geometry.poses import POSE, Pose
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.windows import Window
from panorai_graph.shots import shots_of
from panorai_graph.store.store import Store

PHOTOS = sorted((DATA / "flat/images").glob("*"))
FACES = [Window(lon, 10, 80, 80) for lon in (0, 72, 144, 216, 288)]  # tilted up, clear of the mount


def timed(label, call):
    start = time.perf_counter()
    call()
    print(f"{label}: {time.perf_counter() - start:.1f} s", flush=True)


def defaults(folder):
    site = panorai_graph.open(folder / "flat.site", create=True)
    site.ingest(PHOTOS)
    timed("from the photos to the splat", lambda: print(site.run("splat").to_pylist()[-5:]))
    print(site.sql("select gaussians, steps, psnr, ssim, test_views from splats").to_pylist())
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")
    for name in site.sql("select view from splat_scores")["view"].to_pylist():
        timed(f"render {name}", lambda name=name: site.render(name, width=1024, out=folder / f"{name}.png"))
    print([row for row in site.evaluate("depth").to_pylist() if row["scaling"] == "none"])


def pinhole_site(folder, side):
    """Five pinholes cut from each of the flat's panoramas, with its poses."""
    whole, lines = panorai_graph.open(folder / "panoramas.site", create=True), ["name," + ",".join(POSE)]
    whole.ingest(PHOTOS)
    whole.run("place")
    (photos := folder / "photos").mkdir()
    shots = shots_of(Store(whole.path).snapshot())
    for row in whole.sql("from views order by name").to_pylist():
        pose = Pose.from_rows(np.array([row[key] for key in POSE]))
        for face, picture in zip(FACES, shots[row["name"]].crops(FACES, side)[0], strict=True):
            Image.fromarray(picture).save(photos / (name := f"{row['name'][:-4]}-{face.lon_deg:03}.png"))
            lines.append(",".join([name, *map(str, (pose @ Pose(np.zeros(3), face.cam_from_window)).rows())]))
    (folder / "poses.csv").write_text("\n".join(lines))
    site = panorai_graph.open(folder / "pinholes.site", create=True)
    site.ingest(photos, camera="pinhole:80", poses=folder / "poses.csv", settings={"lenses.refine": False})
    return site, photos


def write_dataset(site, folder, left_out):
    """For nerfstudio's reader: the same photos and poses, and our first points."""
    site.export("nerfstudio", folder)
    model, snapshot = json.loads((folder / "transforms.json").read_text()), Store(site.path).snapshot()
    model["frames"] = [frame for frame in model["frames"] if Path(frame["file_path"]).name not in left_out]
    (folder / "transforms.json").write_text(json.dumps(model | {"ply_file_path": "seeds.ply"}))
    points, colours = snapshot.blobs.arrays(snapshot.column("SELECT arrays FROM splat_seeds")[0], "points", "colours")
    columns = [*(f"float {axis}" for axis in "xyz"), *(f"uchar {name}" for name in ("red", "green", "blue"))]
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(points)}"]
    header += [*(f"property {column}" for column in columns), "end_header", ""]
    rows = np.rec.fromarrays([*points.astype("<f4").T, *colours.T])
    (folder / "seeds.ply").write_bytes("\n".join(header).encode() + rows.tobytes())


def against_opensplat(folder, options):
    """Both start from the same points and keep their number, see whole photos, and use no depth in the loss."""
    site, photos = pinhole_site(folder, options.side)
    held = sorted(path.name for path in photos.glob(f"{PHOTOS[len(PHOTOS) // 2].stem}-*"))
    settings = {"gaussians": options.gaussians, "init_points": options.gaussians, "steps": options.steps, "degree": 3}
    settings |= {"densify": "none", "coarse": 0, "depth_weight": 0, "width": 8192, "test_views": ",".join(held)}
    settings = {f"splat.{key}": value for key, value in settings.items()}
    site.run("splat", settings=settings | {"splat.steps": 2})  # so that no compiling is timed
    site.run("splat", settings=settings)
    ours = site.sql("select seconds from stage_runs where stage = 'splat'")["seconds"][0].as_py() / options.steps

    write_dataset(site, folder / "dataset", held[1:])
    flags = {"num-iters": options.steps, "num-downscales": 0, "warmup-length": 10**9, "output": folder / "peer.ply"}
    flags |= {"val-image": held[0], "val-render": folder / "renders"}
    command = [options.opensplat, folder / "dataset", "--cpu", "--keep-crs", *(f"--{k}={v}" for k, v in flags.items())]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as peer:
        times = [time.perf_counter() for line in peer.stdout if line.startswith("Step ")]
    theirs = float(np.median(np.diff(times)))  # every tenth step renders the held-out view too
    count = site.sql("select points from splat_seeds")["points"][0].as_py()
    print(f"{count} Gaussians, {options.side}² pixels, {options.steps} steps")
    print(f"a step: ours {ours:.3f} s with set-up and scoring, OpenSplat {theirs:.3f} s, ratio {theirs / ours:.1f}")

    truth = np.asarray(Image.open(photos / held[0]))
    pictures = {"ours": site.render(held[0], out=folder / "ours.png").colour}
    pictures["OpenSplat"] = np.asarray(Image.open(folder / "renders" / f"{options.steps // 10 * 10}.png"))
    for name, picture in pictures.items():
        print(f"held-out PSNR, {name}: {psnr(picture, Raster(None, truth, np.ones(truth.shape[:2], bool))):.2f}")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--opensplat", type=Path)
    parser.add_argument("--out", type=Path, help="Keeps the sites and the renders.")
    for name, default in {"gaussians": 100_000, "side": 512, "steps": 200}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        (folder := options.out or Path(name)).mkdir(exist_ok=True)
        against_opensplat(folder, options) if options.opensplat else defaults(folder)


if __name__ == "__main__":
    main()
