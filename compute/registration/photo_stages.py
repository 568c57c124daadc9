"""The stages that look at pixels: `features` for each photo, `mount` for each camera, `match` for each pair."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import fields

import numpy as np

from panorai_graph.compute.registration import likeness, matching, mount
from panorai_graph.compute.registration.freezing import Learnt
from panorai_graph.compute.registration.keypoints import Keypoints, doubled, find_keypoints
from panorai_graph.compute.registration.pairing import choose_pairs
from panorai_graph.compute.stage import Result, Stage, Unit, content_hash, ready, table_of
from panorai_graph.geometry.groups import evenly
from panorai_graph.geometry.rasters import Raster
from panorai_graph.settings import Features, Match, Mount, Settings
from panorai_graph.shots import Shot, shots_of
from panorai_graph.store.blobs import Blob, Blobs
from panorai_graph.store.snapshot import Row, Snapshot


def _plan_features(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    # Masks apply when matching, so that learning the mount recomputes no features.
    for name, shot in shots_of(snapshot).items():
        if shot.photo:
            yield Unit(
                name, [shot.photo, shot.camera_json], [f"view:{name}"], ready(_features, shot, settings.features)
            )


def keypoints_of(shot: Shot, options: Features) -> tuple[Keypoints, Raster]:
    camera = shot.camera
    shrink = np.sqrt(camera.width * camera.height / (options.megapixels * 1e6))
    # JPEG decodes straight to a half, a quarter or an eighth, which is both faster and sharper than resampling.
    halvings = 2 ** np.round(np.log2(shrink))
    grey = shot.load(camera.pixel_angle * float(halvings if 0.95 < halvings / shrink < 1.2 else shrink), "L")
    return find_keypoints(doubled(grey) if shrink < 0.5 else grey, options.keypoints, options.min_contrast), grey


def _features(shot: Shot, options: Features) -> Result:
    keypoints, grey = keypoints_of(shot, options)
    blob = Blob.of_arrays(vars(keypoints) | {"thumbnail": mount.thumbnail(grey)}, compress=False)
    signature = likeness.signature(keypoints.descriptors).tobytes()
    row = {"view": shot.name, "keypoints": len(keypoints.sizes), "arrays": blob.name, "signature": signature}
    return Result({"features": table_of("features", [row])}, [blob])


def _plan_mount(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    features = snapshot.mapping("SELECT view, arrays FROM stored.features")
    learnt = Learnt(snapshot, "mounts", MOUNT.parameters(settings))
    groups = defaultdict(list)
    for name, shot in shots_of(snapshot).items():
        if name in features:
            groups[shot.survey, shot.camera_json].append(name)
    options = settings.mount
    for (survey, camera), names in groups.items():
        unit = f"{survey}/{content_hash(camera)[:8]}"
        if kept := learnt.outlasting(unit, names, options.frozen_at):
            yield kept
            continue
        views = learnt.views(unit)
        if not options.frozen_at <= len(views) <= options.photos or not set(views) <= set(names):
            views = [names[k] for k in evenly(len(names), options.photos)]
        row, arrays = {"survey": survey, "camera": camera, "views": views}, [features[view] for view in views]
        job = ready(_mount, snapshot.blobs, row, arrays, options)
        yield Unit(unit, [row, arrays], [f"run:features:{view}" for view in views], job)


def _mount(blobs: Blobs, row: Row, arrays: list[str], options: Mount) -> Result:
    thumbnails = np.array([blobs.arrays(name, "thumbnail")[0] for name in arrays])
    covered = mount.find_mount(thumbnails, options.agreement, options.margin_deg)
    masks = [Blob.of_arrays({"support": ~covered})] if covered.any() else []
    share = np.average(covered.mean(1), weights=np.cos(np.radians(mount.LATITUDE[:, 0])))
    found = {"share": share, "mask": masks[0].name if masks else None, "mask_camera": mount.GRID.to_json()}
    return Result({"mounts": table_of("mounts", [row | found])}, masks)


def _plan_match(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    features = snapshot.keyed("FROM stored.features")
    shots = [shot for name, shot in shots_of(snapshot).items() if name in features]
    for i, j in sorted(choose_pairs(snapshot, shots, features, settings)):
        pair = [(shot, features[shot.name]["arrays"]) for shot in sorted([shots[i], shots[j]], key=lambda s: s.name)]
        reads = [(arrays, shot.masks.layers) for shot, arrays in pair]
        inputs = [node for shot, _ in pair for node in (f"run:features:{shot.name}", *shot.inputs)]
        name = " | ".join(shot.name for shot, _ in pair)
        yield Unit(name, reads, list(dict.fromkeys(inputs)), ready(_match, pair, settings.match))


def _match(pair: list[tuple[Shot, str]], options: Match) -> Result:
    shots = [shot for shot, _ in pair]
    a, b = (Keypoints(*shot.masks.blobs.arrays(arrays, *(f.name for f in fields(Keypoints)))) for shot, arrays in pair)
    found = matching.match(a, b, shots[0].masks.allow(a.bearings), shots[1].masks.allow(b.bearings), options.ratio)
    max_error = max(np.radians(options.max_error_deg), *(shot.camera.pixel_angle for shot in shots))
    found = found[matching.verify(a.bearings[found[:, 0]], b.bearings[found[:, 1]], max_error, options.min_inliers)[0]]
    row = {"view_a": shots[0].name, "view_b": shots[1].name, "inliers": len(found)}
    return Result({"pairs": table_of("pairs", [row | {"keypoints_a": found[:, 0], "keypoints_b": found[:, 1]}])})


FEATURES = Stage("features", 1, ("lenses",), _plan_features)
MOUNT = Stage("mount", 1, ("features",), _plan_mount)
MATCH = Stage("match", 1, ("mount",), _plan_match)
