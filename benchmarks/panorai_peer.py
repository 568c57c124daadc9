"""Times PanorAi on a hall's files through its public API. Run by objects.py, with PanorAi's own interpreter.

python panorai_peer.py FOLDER generate|run
"""

import csv
import json
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from panorai import object_localization as peer
from panorai.reconstruction import SphericalCameraPose

FLIP = np.array([1.0, -1, 1])  # its y axis points up


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def pose(row):
    quaternion = np.array([float(row[key]) for key in ("qw", "qx", "qy", "qz")])
    w, *axis = quaternion / np.linalg.norm(quaternion)
    cross = np.cross(np.eye(3), axis)
    world_from_cam = np.eye(3) + 2 * w * cross + 2 * cross @ cross
    centre = np.array([float(row[key]) for key in "xyz"])
    return SphericalCameraPose(row["name"], FLIP[:, None] * world_from_cam.T * FLIP, FLIP * centre)


def load(folder):
    observations = defaultdict(list)
    for number, row in enumerate(rows(folder / "tracks.csv")):
        bearing = FLIP * [float(row[key]) for key in ("bx", "by", "bz")]
        seen = peer.RegisteredBearingObservation(row["view"], number, bearing / np.linalg.norm(bearing))
        observations[row["track"]].append(seen)
    tracks = tuple(
        peer.RegisteredBearingTrack(name, tuple(seen)) for name, seen in observations.items() if len(seen) > 1
    )
    evidence = []
    for path in sorted((folder / "cams").iterdir()):
        cam = np.load(path)
        channels = tuple(cam["channels"].tolist())
        evidence.append(
            peer.RegisteredSemanticEvidence(path.stem, channels, cam["scores"], cam["support"], "sim", path.stem)
        )
    concepts = tuple(peer.SemanticConcept(name, name, ((name, 1.0),), "sim") for name in channels)
    poses = tuple(map(pose, rows(folder / "poses.csv")))
    return tracks, {"poses": poses, "semantic_evidence": tuple(evidence), "concepts": concepts}


def main():
    tracks, inputs = load(Path(sys.argv[1]))
    start = time.perf_counter()
    if sys.argv[2] == "generate":
        result = peer.SphericalObjectHypothesisGenerator().generate_from_bearings(tracks=tracks, **inputs)
    else:
        result = peer.SphericalObjectHypothesisMethod().run(bearing_tracks=tracks, **inputs).generation
    seconds = time.perf_counter() - start
    found = [(h.concept_id, (FLIP * h.spatial.center_xyz).tolist()) for h in result.confirmed]
    print(json.dumps({"seconds": seconds, "confirmed": found}))


if __name__ == "__main__":
    main()
