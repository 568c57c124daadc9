"""Damaged files for every reader. Each must give valid data, or an InputError that names the file, soon and cheaply.

    OMP_NUM_THREADS=1 python benchmarks/fuzz.py [--cases 500] [--seed 0] [--ingest-every 20] [FORM...]

Some cases also go through `ingest`, which must take them or leave the site as it was. A fault's file is kept.
"""

import argparse
import json
import logging
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pyarrow as pa
import yaml
from capture_files import write_e57
from mutations import mutate
from PIL import Image
from surveys import names_of, write_depth_pictures, write_navvis
from tool_files import MODELS

import panorai_graph
from panorai_graph.errors import InputError
from panorai_graph.formats import side_arrays
from panorai_graph.formats.assets import read_asset_list
from panorai_graph.formats.boxes import read_boxes
from panorai_graph.formats.calibrations import read_calibration
from panorai_graph.formats.concepts import read_concepts
from panorai_graph.formats.controls import read_controls
from panorai_graph.formats.e57 import read_e57
from panorai_graph.formats.lessons import Lesson, read_lessons, write_lessons
from panorai_graph.formats.optics import read_optics
from panorai_graph.formats.photos import inspect_photo
from panorai_graph.formats.ply import write_cloud
from panorai_graph.formats.poses_and_tracks import read_poses, read_tracks
from panorai_graph.formats.reconstructions import read_model
from panorai_graph.formats.rig_files import sort_rig_files
from panorai_graph.formats.splat_files import read_splat, write_splat
from panorai_graph.formats.spreadsheets import write_xlsx
from panorai_graph.geometry.cameras import Camera, Fisheye, Panorama, Pinhole
from panorai_graph.geometry.gaussians import Gaussians
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.rasters import Raster
from panorai_graph.synthetic import survey
from panorai_graph.synthetic.plant import build_plant, walk

MOST_SECONDS, MOST_MB = 3, 300  # of processor time and of further memory, for one file of a few kilobytes
HUGE = 1e30  # no valid number is larger: its square must be finite, and it must fit a float32
SPHERE, PINHOLE, FISHEYE = Panorama(16, 8), Pinhole(64, 48, 0.8, 1.0), Fisheye(64, 64, 190)


@dataclass(frozen=True)
class Form:
    path: Path  # a valid file, or a folder of them
    read: Callable[[Path], object]
    option: str | None = None  # of `ingest`


class Fault(BaseException):
    """No reader catches it."""


def write_forms(root):
    plant, rng = build_plant(3, length=8), np.random.default_rng(0)
    poses = walk(plant, 2, 3)
    names, forms = names_of(poses), {}

    def add(name, file, write, read, option=None):
        (folder := root / name).mkdir()
        (folder / file).write_text(write, "utf-8") if isinstance(write, str) else write(folder / file)
        forms[name] = Form(folder / file, read, option)

    def arrays(name, read, **values):
        add(name, "view0000.npz", partial(np.savez_compressed, **values), read, name.partition("-")[0])

    for name, write in MODELS.items():
        for kind, camera in {"": PINHOLE, "-fisheye": FISHEYE, "-sphere": SPHERE}.items():
            add(name + kind, "model", partial(write, names=names, camera=camera, poses=poses), read_model, "model")
    points = forms["colmap-text"].path / "sparse/0/images.txt"
    points.write_text(points.read_text().replace("\n\n", "\n10.5 20 7 30 8.25 -1 5 5 8\n"))
    for name, (file, content) in _calibrations().items():
        add(name, file, content, read_calibration, "camera")
    add("rig-files", "names.txt", "".join(f"in/cam{k % 2}/{k // 2}.jpg\n" for k in range(6)), _read_rig_files)

    observed = np.array([1, 1, 2, 2]), np.array([0, 1, 0, 1]), rng.normal(size=(4, 3))
    add("poses", "p.csv", partial(survey.write_poses, poses=poses), read_poses, "poses")
    add("navvis", "pano-poses.csv", partial(write_navvis, poses=poses), read_poses, "poses")
    add("tracks", "t.csv", lambda path: survey.write_tracks(path, *observed), read_tracks, "tracks")
    boxes = "view,label,left,top,right,bottom,score,encoder,embedding\n"
    boxes += "view0000,tank,2,1,6,5,0.9,e,1 0.5\nview0001,pump,14,2,3,6,0.5,e,0.25 1\n"
    add("boxes", "b.csv", boxes, _read_boxes, "anchors")
    add("controls", "c.csv", "point;x;y;z;view;u;v\nA;1,5;2;3;view0000;4;5,5\nB;0;7;1;view0001;;\n", _read_controls)
    add("assets", "a.csv", 'Plant\ntag,type,x,y,z\nV-1,"tank, big",1.5,2,3\nP-2,pump,,,\n', _read_assets, "assets")
    table = pa.table({"tag": ["V-1", "P-2"], "type": ["tank", "pump"], "x": [1.5, 2], "y": [3, 4]})
    add("workbook", "a.xlsx", partial(write_xlsx, sheets={"list": table}), _read_assets, "assets")
    concepts = '[tank]\nname = "Tank"\nproxies = { tank = 0.5, pump = 2 }\n[valve]\nphrases = ["gate valve"]\n'
    add("concepts", "c.toml", concepts, read_concepts, "concepts")

    lit, ranges, cloud = np.ones((8, 16), bool), rng.uniform(1, 9, (8, 16)), rng.normal(size=(128, 3))
    arrays("cams", side_arrays.read_cams, scores=rng.random((2, 8, 16)), channels=["tank", "pump"], support=lit)
    arrays("depth", side_arrays.read_depth, range=ranges, support=lit)
    arrays("masks", side_arrays.read_mask, support=lit)
    arrays("points", side_arrays.read_points, points=cloud.reshape(8, 16, 3))
    lesson = Lesson("tank", "weights", *rng.normal(size=(2, 3, 4)).astype(np.float16))
    add("lessons", "l.npz", partial(write_lessons, lessons=[lesson]), _read_lessons, "taught")
    for suffix in (".png", ".tif"):
        write = partial(write_depth_pictures, plant=plant, poses=poses[:1], camera=SPHERE, suffix=suffix, divisor=100)
        add(f"depth{suffix}", "in", write, lambda path: side_arrays.read_depth(next(path.iterdir()), 100))
    write = partial(write_cloud, points=cloud, colours=np.zeros((128, 3)), comment="cloud")
    add("ply", "view0000.ply", write, side_arrays.read_points, "points")
    header = "ply\nformat ascii 1.0\nelement vertex 2\n" + "".join(f"property float {axis}\n" for axis in "xyz")
    add("ply-text", "view0000.ply", f"{header}end_header\n1 2 3\n4 5 6.5\n", side_arrays.read_points, "points")
    means, *rest = (rng.normal(size=(3, *shape)) for shape in ((3,), (3,), (4,), (), (4, 3)))
    add(
        "splat", "s.ply", partial(write_splat, gaussians=Gaussians(means + 1e6, *rest), comment=""), read_splat, "splat"
    )

    add("photo", "view0000.jpg", _write_photo, _read_photo, "source")
    for kind in ("spherical", "pinhole"):
        write = partial(write_e57, plant=plant, poses=poses[:1], kind=kind, width=64)
        add(f"e57-{kind}", "s.e57", write, lambda path: list(read_e57(path)), "source")
    return forms


def _calibrations():
    def opencv(path):
        storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
        fields = {"K": np.array([[50.0, 0, 32], [0, 51, 24], [0, 0, 1]]), "D": np.array([-0.1, 0.02, 1e-3, 2e-3, 0.01])}
        for key, value in (fields | {"image_width": 64, "image_height": 48}).items():
            storage.write(key, value)
        storage.release()

    first = {"camera_model": "pinhole", "intrinsics": [20, 21, 32, 32], "resolution": [64, 64]}
    first |= {"distortion_model": "equidistant", "distortion_coeffs": [0.02, -0.003, 0.0, 0.0]}
    second = {"camera_model": "ds", "intrinsics": [-0.2, 0.6, 16, 16, 32, 32], "resolution": [64, 64]}
    kalibr = {"cam0": first, "cam1": second | {"T_cn_cnm1": np.diag([-1, 1, -1, 1]).tolist()}}
    terms = {"fx": 30, "fy": 31, "cx": 32, "cy": 32, "w": 0.9, "alpha": 0.6, "beta": 1.1}
    pose = {"px": 0.1, "py": 0, "pz": 0, "qw": 1, "qx": 0, "qy": 0, "qz": 0}
    basalt = {"T_imu_cam": [pose] * 2, "resolution": [[64, 64]] * 2}
    basalt["intrinsics"] = [{"camera_type": kind, "intrinsics": terms} for kind in ("fov", "eucm")]
    files = {"kalibr": ("c.yaml", yaml.safe_dump(kalibr)), "basalt": ("c.json", json.dumps({"value0": basalt}))}
    return files | {f"opencv-{suffix}": (f"c.{suffix}", opencv) for suffix in ("yml", "xml")}


def _write_photo(path):
    exif, crop = Image.Exif(), {"Left": 8, "Top": 4, "ImageWidth": 32, "ImageHeight": 16}
    exif[0x0112], exif[0x8769] = 1, {0x9003: "2026:01:02 03:04:05", 0x920A: 4.5, 0xA20E: 900.0, 0xA002: 32, 0xA003: 16}
    exif[0x8825] = {1: "N", 2: (48.0, 8.0, 1.5), 3: "E", 4: (11.0, 34.0, 2.5), 6: 520.0}
    tags = [f'GPano:CroppedArea{name}Pixels="{value}"' for name, value in crop.items()]
    xmp = " ".join([*tags, 'GPano:FullPanoWidthPixels="64"']).encode()
    Image.linear_gradient("L").resize((32, 16)).save(path, exif=exif, xmp=xmp, optimize=True)


def _read_photo(path):
    photo = inspect_photo(path, path.read_bytes())
    return read_optics(None).camera(photo), photo.taken, photo.focal, photo.gps and _known(photo.gps)


def _read_rig_files(path):
    names = path.read_text("utf-8", "replace").split()
    paths = [path / f"{name.strip('/.')[:99]}_.jpg" for name in names or ["none"]]
    lenses = [lens for _, lens in sort_rig_files(paths, ["cam0", "cam1"])]
    _demand(len(lenses) == len(paths) and set(lenses) <= {0, 1}, "a file has no lens")


def _read_boxes(path):
    boxes = read_boxes(path)
    return [boxes.windows(rows, SPHERE) for rows in boxes.rows.values()], boxes.labels, boxes.scores, boxes.embeddings


def _read_controls(path):
    return [(point.name, point.place, [pick.pixel for pick in point.picks]) for point in read_controls(path)]


def _read_assets(path):
    tags, types, places = read_asset_list(path)
    return tags, types, _known(places)


def _read_lessons(path):
    lessons = read_lessons(path)
    _demand(all(lesson.concept.strip() and lesson.positives.size for lesson in lessons), "a lesson teaches nothing")
    return lessons


def _known(values):
    """NaN stands for a value that the file leaves out."""
    return np.asarray(values)[~np.isnan(values)]


def _demand(holds, fault):
    if not holds:
        raise Fault(fault)


def _check(value):
    """What the rest of the product relies on."""
    if isinstance(value, Camera):
        small = value.resized(4, 4)
        _demand(min(value.width, value.height) > 0 and value.pixel_angle > 0, "a camera has no pixels, or no angle")
        _check([small.grid(), small.pixels(small.grid())[0]])
    if isinstance(value, Pose):
        _demand(np.allclose(value.world_from_cam @ value.world_from_cam.T, np.eye(3)), "a pose is not rigid")
    if isinstance(value, Raster):
        _check([value.camera, value.values[value.support]])
    elif is_dataclass(value) or isinstance(value, dict):
        _check(list((value if isinstance(value, dict) else vars(value)).items()))
    elif isinstance(value, list | tuple):
        for part in value:
            _check(part)
    elif isinstance(value, str):
        _demand(not any("\ud800" <= letter <= "\udfff" for letter in value), "a text is not Unicode")
    elif isinstance(value, float | np.floating | np.ndarray):
        if (values := np.asarray(value)).dtype.kind == "U":
            _check(values.tolist())
        else:
            _demand((np.abs(values.astype(float)) < HUGE).all(), "a number is not finite, or is huge")


def _read(form):
    try:
        _check(form.read(form.path))
    except InputError as error:
        _demand(str(form.path) in str(error), "the error does not name the file")
        return "refused"
    return "read"


def _ingest(form, template):
    def files():
        return {path: path.stat().st_size for path in site.path.rglob("*") if "catalog" not in path.name}

    with tempfile.TemporaryDirectory() as folder:
        site = panorai_graph.open(shutil.copytree(template, Path(folder, "site")))
        before = site.version, files()
        try:
            site.ingest(form.path) if form.option == "source" else site.ingest(**{form.option: form.path})
        except InputError:
            _demand((site.version, files()) == before, "a refused ingest changed the site")
            return "ingest refused"
    return "ingested"


def _watched(attempt):
    """Its outcome, or its fault."""

    def stop(*_):
        raise Fault("it takes too long")

    memory, handler = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, signal.signal(signal.SIGPROF, stop)
    try:
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
            outcome = attempt()
        _demand(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - memory < MOST_MB << 10, "it takes much memory")
        # Beside a refusal, a library's warning is only noise. Beside data, it says that a sum went wrong.
        for warning in warned if "refused" not in outcome else []:
            place = f"{Path(warning.filename).name}:{warning.lineno}"
            _demand(warning.category is not RuntimeWarning, f"{warning.message} at {place}")
        return outcome
    except Fault as fault:
        return f"FAULT: {fault}"
    except Exception as error:
        last = [f for f in traceback.extract_tb(error.__traceback__) if "site-packages" not in f.filename][-1]
        return f"FAULT: {type(error).__name__} at {Path(last.filename).name}:{last.lineno}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)


def write_site(root):
    """Two posed views without photos, for side data to pair with."""
    site = panorai_graph.open(root / "site", create=True)
    site.ingest(poses=root / "poses/p.csv", camera="equirectangular")
    return site.path


def campaign(name, form, cases, seed=0, site=None, ingest_every=0, keep=None):
    """Counts by outcome. The first file that shows each fault is copied into `keep`."""
    _check(form.read(form.path))
    files = sorted(
        path for path in (form.path, *form.path.rglob("*")) if path.is_file() and "points3D" not in path.name
    )
    counts = Counter()
    for case in range(cases):
        rng = random.Random(f"{seed}/{name}/{case}")
        sound = (file := rng.choice(files)).read_bytes()
        file.write_bytes(mutate(rng, sound, file.suffix))
        outcomes = [_watched(partial(_read, form))]
        # What the reader takes goes furthest in an ingest, so more of that is sent.
        every = ingest_every * (1 if outcomes == ["read"] else 20)
        if form.option and every and counts[outcomes[0]] % every == 0:
            outcomes.append(_watched(partial(_ingest, form, site)))
        if keep and (new := [outcome for outcome in outcomes if "FAULT" in outcome and outcome not in counts]):
            keep.mkdir(exist_ok=True)
            print(f"{name}: {new[0]}: {shutil.copy(file, keep / f'{name}-{case}-{file.name}')}", flush=True)
        counts.update(outcomes)
        file.write_bytes(sound)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("forms", nargs="*", help="the starts of their names; all by default")
    parser.add_argument("--cases", type=int, default=500, help="for each form")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--ingest-every", type=int, default=20)
    parser.add_argument("--keep", type=Path, default=Path(tempfile.gettempdir(), "fuzz-faults"))
    options, total = parser.parse_args(), Counter()
    logging.disable()
    resource.setrlimit(
        resource.RLIMIT_DATA, (4 << 30, 4 << 30)
    )  # a reader that trusts a count must not stall the machine
    with tempfile.TemporaryDirectory() as folder:
        forms, site = write_forms(Path(folder)), write_site(Path(folder))
        for name, form in forms.items():
            if name.startswith(tuple(options.forms) or ""):
                start = time.process_time()
                counts = campaign(name, form, options.cases, options.seed, site, options.ingest_every, options.keep)
                print(f"{name:22} {time.process_time() - start:5.1f} s  {dict(sorted(counts.items()))}", flush=True)
                total += counts
    print(dict(sorted(total.items())))
    sys.exit(any("FAULT" in outcome for outcome in total))


if __name__ == "__main__":
    main()
