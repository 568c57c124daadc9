"""A site of 2,000 views and about 5,000 objects, mapped by the real stages from simulated CAMs, tracks and depth.

python benchmarks/large_site.py SITE [--bays N]

It is one long aisle of like bays, so only the views of one bay are rendered. It has no photos.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow.csv import write_csv

import panorai_graph
from panorai_graph.geometry.poses import POSE, Pose
from panorai_graph.synthetic import survey
from panorai_graph.synthetic.plant import empty_plant, walk
from panorai_graph.synthetic.render import simulate_tracks

BAY, VIEWS = 12.0, 4  # metres, and so many views to a bay
PART = 250  # bays whose tracks are in one file


def five_bays(seed, assets):
    """Up to ten assets a bay. What the middle one sees stands for all."""
    plant, jitter = empty_plant(5 * BAY, 10), np.random.default_rng(seed).uniform(-0.2, 0.2, (10, 2))
    for bay in range(5):
        for k in np.linspace(0, 10, assets, endpoint=False).astype(int).tolist():
            x, y = bay * BAY + 1.2 + 2.4 * (k // 2) + jitter[k, 0], (-1) ** k * (3 + jitter[k, 1])
            [lambda x, y: plant.tank(x, y, 0.55, 2), plant.drum, plant.valve, plant.cabinet][k * 3 // 2 % 4](x, y)
    own = walk(plant, VIEWS, seed)
    along = 2 * BAY + (np.arange(VIEWS) + 0.5) * BAY / VIEWS
    return plant, Pose(np.column_stack([along, own.centre[:, 1:]]), own.world_from_cam)


def repeated(poses, bays):
    shifts = np.repeat(bays, VIEWS)[:, None] * [BAY, 0, 0]
    return Pose(np.tile(poses.centre, (len(bays), 1)) + shifts, np.tile(poses.world_from_cam, (len(bays), 1, 1)))


class Aisle:
    """`tracks` and `assets` are so many to a bay."""

    def __init__(self, folder, bays, assets=10, tracks=400):
        self.folder, self.views, self.count = folder, bays * VIEWS, 3 * tracks
        plant, poses = five_bays(900, assets)
        survey.write_cams(folder / "cams", plant, poses)
        survey.write_depth(folder / "depth", plant, poses, 256)
        self.poses = repeated(poses, np.arange(bays))
        track, view, bearings = simulate_tracks(
            plant, repeated(poses, np.arange(-1, 2)), self.count, np.random.default_rng(0)
        )
        home = np.bincount(track, view) / np.maximum(np.bincount(track), 1)
        middle = np.abs(home - 1.5 * VIEWS + 0.5)[track] <= VIEWS / 2
        self.seen = track[middle], view[middle] - VIEWS, bearings[middle]

    def ingest(self, site, views):
        for part in np.array_split(views, -(-len(views) // (PART * VIEWS))):
            with tempfile.TemporaryDirectory(dir=self.folder) as folder:
                site.ingest(**self._write(Path(folder), part))

    def _write(self, folder, views):
        names = pa.array([survey.view_name(view) for view in views])
        for kind in ("cams", "depth"):
            (folder / kind).mkdir()
            for view, name in zip(views, names, strict=True):
                (folder / kind / f"{name}.npz").hardlink_to(
                    self.folder / kind / f"{survey.view_name(view % VIEWS)}.npz"
                )
        write_csv(pa.table([names, *self.poses[views].rows().T], ["name", *POSE]), folder / "poses.csv")
        bays = np.arange(views.min() // VIEWS - 1, views.max() // VIEWS + 2)[:, None]
        track, view = (self.seen[0] + self.count * (bays + 1)).ravel(), (self.seen[1] + VIEWS * bays).ravel()
        own, bearings = np.isin(view, views), np.tile(self.seen[2].round(7), (len(bays), 1))
        columns = [track[own], names.take(np.searchsorted(views, view[own])), *bearings[own].T]
        write_csv(pa.table(columns, ["track", "view", "bx", "by", "bz"]), folder / "tracks.csv")
        files = {kind: folder / f"{kind}.csv" for kind in ("poses", "tracks")}
        return files | {"cams": folder / "cams", "depth": folder / "depth", "units": "m"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("site")
    parser.add_argument("--bays", type=int, default=500)
    options, folder = parser.parse_args(), Path(tempfile.mkdtemp())
    site = panorai_graph.open(options.site, create=True)
    Aisle(folder, options.bays).ingest(site, np.arange(options.bays * VIEWS))
    shutil.rmtree(folder)
    print({row["stage"]: round(row["seconds"]) for row in site.run().to_pylist() if row["computed"]})
    print(site.sql("select state, count(*) objects from objects group by all").to_pylist())
