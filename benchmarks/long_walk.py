"""Registration of a long walk that closes loops, at a quarter, a half and the whole of its length; then one photo more.

python benchmarks/long_walk.py [--photos 500] [--seed N]
python benchmarks/long_walk.py --simulated 10000     no photos: the mapper alone, on simulated matches
"""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from scoring import pose_error, poses_of
from works import along, block, cameras

import panorai_graph
from panorai_graph.compute.registration.frames import place_views
from panorai_graph.compute.registration.likeness import LOOP
from panorai_graph.compute.registration.linking import MatchGraph
from panorai_graph.compute.registration.rigs import Rigs
from panorai_graph.geometry.cameras import Panorama
from panorai_graph.geometry.poses import UNMOVED, Pose, align_poses
from panorai_graph.geometry.sphere import length, unit
from panorai_graph.settings import Register
from panorai_graph.synthetic.plant import empty_plant
from panorai_graph.synthetic.survey import write_photos, write_poses

STEP, EYE = 1.5, 1.6  # metres
# Round one block, round another that touches it at a corner, and round one of twice the side, which borders on both.
CORNERS = [(0, 0), (1, 0), (1, 1), (0, 1), (0, -1), (-1, -1), (-1, 0), (0, 0), (0, 2), (-2, 2), (-2, 0), (0, 0)]
# Linux's own peak, since `getrusage` counts the parent's too.
RUN = """
import re, sys, time, panorai_graph
panorai_graph.open(sys.argv[1]).run(sys.argv[2])
print(time.process_time(), int(re.search(r"VmHWM:(.*)kB", open("/proc/self/status").read())[1]) / 1024)
"""
PAIRS = "select view_a[5:8]::int, view_b[5:8]::int, inliers from stored.pairs"


def route(count, seed):
    """The bare ground, and `count` poses along the corners, with one more a third of the way round."""
    side = count * STEP / 16
    ground = empty_plant(3 * side + 30, 4 * side + 30, outdoors=True, seed=seed)
    way = np.column_stack([side * np.array(CORNERS) + (2 * side + 15, 0), np.full(len(CORNERS), EYE)])
    centres = along(way, STEP, 0.5)[:count]
    centres = np.vstack([centres, centres[count // 3 : count // 3 + 2].mean(0)])
    weave = np.random.default_rng(seed).normal(0, (0.25, 0.25, 0.02), centres.shape)
    return ground, cameras(ground, centres + weave, seed)


def furnish(plant, poses, seed):
    """Equipment beside the lanes, and behind it buildings that hide one lane from the next."""
    rng, lanes = np.random.default_rng(seed), KDTree(poses.centre[:, :2])

    def spots(pitch, near, far):
        grid = np.mgrid[0 : plant.length : pitch, -plant.width / 2 : plant.width / 2 : pitch].reshape(2, -1).T
        grid += rng.uniform(-pitch / 4, pitch / 4, grid.shape)
        gaps = lanes.query(grid)[0]
        return grid[(near < gaps) & (gaps < far)]

    def tank(x, y):
        plant.tank(x, y, rng.uniform(0.6, 1.1), rng.uniform(1.8, 3.2))

    for spot in spots(3.5, 2.5, 4.5):
        [tank, plant.drum, plant.cabinet, plant.valve][rng.integers(4)](*spot)
    for spot in spots(5.0, 7, 12):
        half = rng.uniform(1.5, 2.8, 2)
        block(plant, (*(spot - half), 0), (*(spot + half), rng.uniform(4, 12)), rng.uniform(0.5, 0.75, 3))


def simulated_matches(poses, seed, *, rigs=None, noise_deg=0.05, points=24):
    """So many `points` about each view, seen out to 8 m, and a few to 40 m. Views are paired in turn and on return."""
    rng, count = np.random.default_rng(seed), len(poses)
    rigs = rigs or Rigs(np.arange(count), np.arange(count), Pose.stack([UNMOVED] * count))
    around = rng.uniform(2.5, 6, (count * points, 1)) * unit(rng.normal(size=(count * points, 3)))
    cloud = poses.centre.repeat(points, axis=0) + around
    near, tall = (KDTree(cloud[::every]).query_ball_point(poses.centre, reach) for every, reach in ((1, 8), (100, 40)))
    seen = [np.union1d(own, 100 * np.array(far, int)) for own, far in zip(near, tall, strict=True)]
    bearings = [poses[view].bearings_to(cloud[ids])[0] for view, ids in enumerate(seen)]
    bearings = [unit(exact + rng.normal(0, np.radians(noise_deg), exact.shape)) for exact in bearings]
    pairs = {(a, b) for a in range(count) for b in range(a + 1, np.searchsorted(rigs.stop, rigs.stop[a] + 4))}
    pairs |= KDTree(poses.centre).query_pairs(1.3 * STEP)
    shared = {(a, b): np.intersect1d(seen[a], seen[b], return_indices=True)[1:] for a, b in sorted(pairs)}
    matches = {pair: np.stack(found, axis=1) for pair, found in shared.items() if len(found[0]) >= 20}
    return MatchGraph(bearings, [np.ones(len(ids)) for ids in seen], matches, rigs)


def numbered(site):
    return {int(name[4:8]): pose for name, pose in poses_of(site).items()}


def in_metres(found, truth):
    move = align_poses(Pose.stack(list(found.values())), truth[np.array(list(found))])
    return {view: move.poses(pose) for view, pose in found.items()}


def relative_error(found, truth, a, b):
    """Of b's pose as seen from a: millimetres and degrees. `found` is in metres."""
    miss = (truth[a].inverse() @ truth[b]).inverse() @ (found[a].inverse() @ found[b])
    return 1000 * length(miss.centre), np.degrees(Rotation.from_matrix(miss.world_from_cam).magnitude())


def accuracy(found, truth, count):
    """Of poses by view number. The walk is back at its start after a quarter, a half and the whole of `count`."""
    share, turn = pose_error(found, {view: truth[view] for view in found})
    metres = in_metres(found, truth)
    gaps = [relative_error(metres, truth, 0, end - 1) for end in (count // 4, count // 2, count) if end - 1 in found]
    return (
        f"error {1000 * share * length(np.diff(truth.centre[list(found)], axis=0)).sum():.1f} mm ({share:.4%} of the "
        f"path), {turn:.3f}°; across the loops' ends " + ", ".join(f"{mm:.1f} mm {deg:.3f}°" for mm, deg in gaps)
    )


def cold(site, stage):
    """The CPU seconds and peak megabytes of a run in a process of its own."""
    printed = subprocess.run([sys.executable, "-c", RUN, site.path, stage], check=True, capture_output=True).stdout
    return np.array(printed.split(), float)


def pairs_of(site):
    return {(a, b): inliers for a, b, inliers in map(dict.values, site.sql(PAIRS).to_pylist())}


def one_more(site, full, photo, **options):
    poses, pairs = poses_of(site), pairs_of(site)
    site.ingest(photo, **options)
    seconds, peak = cold(site, "register")
    after = poses_of(site)
    moved = sum(not np.array_equal(pose.rows(), after[name].rows()) for name, pose in poses.items())
    now = pairs_of(site).keys()
    print(
        f"  one more: {seconds:.1f} s, {seconds / full:.1%} of the full run; {peak:.0f} MB; {len(after)} views, "
        f"{moved} moved; {len(now - pairs.keys())} pairs added, {len(pairs.keys() - now)} dropped"
    )


def rendered(folder, count, seed):
    """Features and matches are kept as the walk grows, and their seconds add up. `register` starts afresh each time."""
    plant, truth = route(count, seed)
    furnish(plant, truth, seed)
    photos = sorted(write_photos(folder / "photos", plant, truth, Panorama(1024, 512)).iterdir())
    growing, seconds = panorai_graph.open(folder / "growing", create=True), np.zeros(3)
    for start, end in (0, count // 4), (count // 4, count // 2), (count // 2, count):
        growing.ingest(photos[start:end])
        costs = [cold(growing, stage) for stage in ("features", "match")]
        site = panorai_graph.open(shutil.copytree(growing.path, folder / f"site-{end}"))
        costs = np.array([*costs, cold(site, "register")])
        seconds = seconds * [1, 1, 0] + costs[:, 0]
        found = numbered(site)
        loops = sum(abs(a - b) > LOOP for (a, b), inliers in pairs_of(site).items() if inliers)
        print(f"{end} photos: features, match, register {seconds.round(1)} s, {costs[:, 1].round()} MB")
        print(f"  {len(found)} views in {len(site.sql('from frames'))} frames; {loops} pairs close loops")
        print(f"  {accuracy(found, truth, count)}", flush=True)
    one_more(site, seconds.sum(), photos[count])
    found = in_metres(numbered(site), truth)
    print("  it is {:.1f} mm and {:.3f}° off its neighbour".format(*relative_error(found, truth, count // 3, count)))

    site = panorai_graph.open(folder / "posed", create=True)
    site.ingest(photos[:count], poses=write_poses(folder / "poses.csv", truth[:count]))
    full, peak = cold(site, "register")
    print(f"{count} photos with poses: {full:.1f} s, {peak:.0f} MB, {len(pairs_of(site))} pairs")
    one_more(site, full, photos[count], poses=write_poses(folder / "poses.csv", truth))


def simulated(count, seed):
    truth = route(count, seed)[1][:count]
    graph, start = simulated_matches(truth, seed), time.process_time()
    placed = place_views(graph, {}, {}, Register())
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{count} simulated views, {len(graph.matches)} pairs: {seconds:.1f} s, {peak:.0f} MB")
    print(f"  {len(placed)} views in {len({place.frame for place in placed.values()})} frames")
    print(f"  {accuracy({view: placed[view].pose for view in sorted(placed)}, truth, count)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=500)
    parser.add_argument("--simulated", type=int)
    parser.add_argument("--seed", type=int, default=101)
    arguments = parser.parse_args()
    if arguments.simulated:
        simulated(arguments.simulated, arguments.seed)
        return
    with tempfile.TemporaryDirectory() as scratch:
        rendered(Path(scratch), arguments.photos, arguments.seed)


if __name__ == "__main__":
    main()
