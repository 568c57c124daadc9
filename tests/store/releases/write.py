"""Write VERSION.tar.xz: a small rendered site, for every later release to open. Run it with that release installed."""

import json
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np

import panorai_graph
from panorai_graph.store.views import VIEWS
from panorai_graph.synthetic import survey
from panorai_graph.synthetic.plant import build_plant, walk
from panorai_graph.synthetic.render import simulate_tracks

VIEW_COUNT, TRACKS = 3, 350


def write_visit(folder, seed):
    """Ingest options, with the views named after the folder."""
    plant, name = build_plant(3, length=10), folder.name
    poses = walk(plant, VIEW_COUNT, seed)
    for path in list(survey.write_cams(folder / "cams", plant, poses, seed).iterdir()):
        arrays = dict(np.load(path))
        arrays |= {"scores": arrays["scores"][:, ::2, ::2].round(1), "support": arrays["support"][::2, ::2]}
        np.savez(path, **arrays)
    survey.write_depth(folder / "depth", plant, poses, 48)
    survey.write_poses(folder / "poses.csv", poses)
    survey.write_tracks(folder / "tracks.csv", *simulate_tracks(plant, poses, TRACKS, np.random.default_rng(seed)))
    for path in list(folder.glob("*/*.npz")):
        path.rename(path.with_name(path.name.replace("view", name)))
    for path in folder.glob("*.csv"):
        path.write_text(path.read_text().replace("view0", f"{name}0"))
    files = {"poses": "poses.csv", "tracks": "tracks.csv", "cams": "cams", "depth": "depth"}
    return {option: folder / file for option, file in files.items()} | {"survey": name, "units": "m"}


def main(folder):
    site = panorai_graph.open(folder / "site", create=True)
    site.ingest(settings={"surfaces.spacing_deg": 6})  # or the samples alone take 1 MB
    first, second, *_ = site.map(**write_visit(folder / "spring", 1))["id"].to_pylist()
    site.review("tag", first, value="V-101", by="inspector")
    site.review("reject", second, by="inspector")
    site.map(**write_visit(folder / "autumn", 2))
    site.review("tag", first, value="V-102", by="inspector")
    seen = {
        "rows": {table: len(site.sql(f"FROM {table}")) for table in VIEWS},
        "objects": site.sql("SELECT id, concept, state, review, tag, x FROM objects ORDER BY id").to_pylist(),
    }
    (folder / "seen.json").write_text(json.dumps(seen))
    with tarfile.open(Path(__file__).with_name(f"{version('panorai-graph')}.tar.xz"), "w:xz") as archive:
        for name in ("site", "seen.json"):
            archive.add(folder / name, name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
