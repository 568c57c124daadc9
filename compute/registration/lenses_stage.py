"""`lenses`: a roughly stated lens is refined, and a fisheye's lit circle is found, before any stage uses its rays."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, product

import numpy as np

from panorai_graph.compute.registration.freezing import Learnt
from panorai_graph.compute.registration.matching import match
from panorai_graph.compute.registration.photo_stages import keypoints_of
from panorai_graph.compute.registration.rigs import ALONE
from panorai_graph.compute.registration.self_calibration import LEAST, Optic, Seen, refine
from panorai_graph.compute.stage import Result, Stage, Unit, content_hash, ready, table_of
from panorai_graph.geometry.cameras import Camera, Fisheye, Pinhole, camera_from_json
from panorai_graph.geometry.groups import evenly
from panorai_graph.geometry.lenses import Lens
from panorai_graph.geometry.poses import POSE, Pose, quaternion_from_rotation
from panorai_graph.geometry.rasters import grid_of
from panorai_graph.geometry.sphere import angle_between
from panorai_graph.settings import Features, Match, Settings
from panorai_graph.shots import Shot, shots_of
from panorai_graph.store.snapshot import Row, Snapshot

Station = list[Shot]

FEATURES = Features(megapixels=1.2, keypoints=2500)
RUN = 3  # consecutive stations
MOST_PAIRS = 12
DARK = 24  # grey level

log = logging.getLogger(__name__)


def _plan(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    groups: dict[tuple[str, str], dict[str, Station]] = defaultdict(lambda: defaultdict(list))
    for shot in shots_of(snapshot, stated=True).values():
        camera = shot.camera
        if shot.photo and isinstance(camera, Fisheye) and shot.in_rig:  # a dual fisheye's lenses are refined together
            groups[shot.survey, camera.to_json("dual")][shot.station].append(shot)
        elif shot.photo and (isinstance(camera, Fisheye | Pinhole) or _is_wide(camera)):
            groups[shot.survey, shot.camera_json][shot.name].append(shot)
    learnt = Learnt(snapshot, "lenses", LENSES.parameters(settings))
    # Supplied bearings went through the user's own lens, and ours must agree with them.
    tracked, options = set(snapshot.column("SELECT view FROM stored.supplied_tracks")), settings.lenses
    for (survey, text), stations in groups.items():
        name, own = f"{survey}/{content_hash(text)[:8]}", list(stations.values())
        most = max(map(len, own))
        whole, cut = ({s[0].name for s in own if (len(s) == most) == complete} for complete in (True, False))
        if tracked.isdisjoint(learnt.views(name)) and (kept := learnt.outlasting(name, whole, options.stations, cut)):
            yield kept
            continue
        chosen = [station for station in own if station[0].name in learnt.views(name)]
        if len(chosen) != options.stations:
            chosen = [own[k] for k in _runs(len(own), options.stations)]
        shots = [shot for station in chosen for shot in station]
        rough = options.refine and not isinstance(shots[0].camera, Lens) and tracked.isdisjoint(s.name for s in shots)
        reads = [rough, [[shot.name, shot.reads, shot.in_rig] for shot in shots]]
        yield Unit(name, reads, [f"view:{shot.name}" for shot in shots], ready(_lenses, chosen, rough))


def _is_wide(camera: Camera) -> bool:
    return isinstance(camera, Lens) and camera.projection != "perspective"


def _runs(count: int, most: int) -> list[int]:
    """Short runs from all along the walk: neighbours match well, and one dull room must not decide."""
    if count <= most:
        return list(range(count))
    return sorted({start + k for start in evenly(count - RUN + 1, -(-most // RUN)).tolist() for k in range(RUN)})[:most]


def _lenses(stations: list[Station], rough: bool) -> Result:
    shots: dict[str, list[Shot]] = defaultdict(list)
    for shot in sorted((shot for station in stations for shot in station), key=lambda s: s.in_rig not in (None, ALONE)):
        shots[shot.camera_json].append(shot)
    firsts = [own[0] for own in shots.values()]
    stated = [Lens.of(shot.camera) for shot in firsts]  # type: ignore[arg-type]
    turns = Pose.from_rows(np.array([shot.in_rig or ALONE for shot in firsts])).world_from_cam
    unbounded = Optic([replace(lens, fov_deg=360) for lens in stated], turns)
    found = refine(unbounded, _matches(stations, list(shots))) if rough else None
    rows: list[Row] = []
    for number, (text, own) in enumerate(shots.items()):
        lens = found[0].lenses[number] if found else stated[number]
        rim = _rim(own) if _is_wide(lens) else None
        if rim or (found and _is_wide(lens)):
            lens = replace(lens, fov_deg=_field(stated[number], rim or stated[number].reach, lens))
        camera = text if lens == stated[number] else lens.to_json(json.loads(text).get("lens"))
        small = [camera_from_json(each).resized(32, 32) for each in (text, camera)]
        change = angle_between(*(each.grid() for each in small))[small[0].support() & small[1].support()].max()
        row: Row = {"survey": own[0].survey, "stated": text, "camera": camera, "views": [s[0].name for s in stations]}
        row |= {"matches": found[1] if found else 0, "change_deg": np.degrees(change)}
        if found and own[0].in_rig:
            row |= dict(zip(POSE[3:], quaternion_from_rotation(found[0].turns[number]), strict=True))
        rows.append(row)
        if found:
            log.info("The lens of %s was refined, which moves its rays by up to %.1f°.", own[0].name, row["change_deg"])
    return Result({"lenses": table_of("lenses", rows)})


def _matches(stations: list[Station], lenses: list[str]) -> Seen:
    """Between the pairs of stations that share the most, best first."""
    found = {shot.name: keypoints_of(shot, FEATURES)[0] for station in stations for shot in station if stations[1:]}
    pairs = []
    for one, other in combinations(stations, 2):
        lens, pixels = [], []
        for shots in product(one, other):
            a, b = (found[shot.name] for shot in shots)
            kept = match(a, b, shots[0].masks.allow(a.bearings), shots[1].masks.allow(b.bearings), Match().ratio - 0.05)
            ends = [
                shot.camera.pixels(found[shot.name].bearings[kept[:, k]].astype(float))[0]
                for k, shot in enumerate(shots)
            ]
            lens.append(np.tile([lenses.index(shot.camera_json) for shot in shots], (len(kept), 1)))
            pixels.append(np.stack(ends, axis=1))
        pairs.append((np.concatenate(lens), np.concatenate(pixels)))
    best = sorted((pair for pair in pairs if len(pair[0]) >= LEAST), key=lambda pair: -len(pair[0]))[:MOST_PAIRS]
    if not best:
        return Seen(np.empty(0, int), np.empty((0, 2), int), np.empty((0, 2, 2)))
    return Seen(
        np.repeat(np.arange(len(best)), [len(lens) for lens, _ in best]), *map(np.concatenate, zip(*best, strict=True))
    )


def _rim(shots: list[Shot]) -> float | None:
    """Radians off axis beyond which all of a fisheye's photos are dark. A calibration does not say where that is."""
    photos = [shot.load(np.radians(0.5), "L") for shot in shots]
    brightest, lit = np.max([photo.values for photo in photos], axis=0), photos[0].support
    ring = np.degrees(np.arccos(grid_of(photos[0].camera)[lit, 2].clip(-1, 1))).astype(int)
    bright = np.bincount(ring, brightest[lit] > DARK) > 0.3 * np.bincount(ring)
    last = int(np.flatnonzero(bright).max(initial=0))
    return float(np.radians(last - 0.5)) if 60 < last < len(bright) - 2 else None


def _field(stated: Lens, rim: float, lens: Lens) -> float:
    """The degrees that `lens` spans within the circle that the stated one has `rim` radians off axis."""
    around = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    ring = np.column_stack([np.sin(rim) * np.cos(around), np.sin(rim) * np.sin(around), np.full(16, np.cos(rim))])
    return 2 * float(np.degrees(np.arccos(lens.bearings(stated.pixels(ring)[0])[:, 2]).mean()))


LENSES = Stage("lenses", 1, (), _plan)
