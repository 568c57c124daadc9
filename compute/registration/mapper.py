"""Rough poses from pycolmap: its incremental mapper on a thinned match graph, and one view from known points."""

import tempfile
from pathlib import Path

import numpy as np

from panorai_graph.compute.registration.linking import Links, Matches, MatchGraph, link, thin
from panorai_graph.formats.colmap_library import cam_from_world, pose_from, pose_of, pycolmap
from panorai_graph.geometry.cameras import Panorama
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.types import Floats
from panorai_graph.settings import Register

SPHERE = Panorama(3600, 1800)  # pycolmap sees every lens through this one panorama


def map_views(graph: MatchGraph, fixed: dict[int, Pose], options: Register) -> dict[int, Pose]:
    """The largest set of views that hang together, or those that join the `fixed` ones."""
    thinned = thin(graph.matches, options.matches_per_pair)
    with tempfile.TemporaryDirectory(prefix="panorai-graph-") as name:
        folder = Path(name)
        _write_database(folder / "database.db", graph, thinned)
        if fixed:
            _seed_model(folder, graph, link(thinned), fixed, np.radians(options.max_error_deg)).write(folder)
        models = pycolmap.incremental_mapping(
            folder / "database.db", folder, folder, _mapper_options(options, bool(fixed)), folder if fixed else ""
        )
    if not models:
        return {}
    best = max(models.values(), key=lambda model: model.num_reg_images())  # the first is often a stub
    return {number - 1: pose_of(best.image(number)) for number in best.reg_image_ids()} | fixed


def resect(bearings: Floats, points: Floats, max_error: float, least: int) -> Pose | None:
    """The pose from which `points` lie along `bearings`, if at least so many do."""
    if len(points) < least:
        return None
    options = pycolmap.AbsolutePoseEstimationOptions()
    options.ransac.max_error = max_error / SPHERE.pixel_angle
    options.ransac.min_inlier_ratio, options.ransac.min_num_trials, options.ransac.random_seed = 0.25, 30, 0
    pixels = SPHERE.pixels(bearings.astype(float))[0]
    found = pycolmap.estimate_and_refine_absolute_pose(pixels, points, _camera(), options)
    return pose_from(found["cam_from_world"]) if found and found["num_inliers"] >= least else None


def _camera() -> pycolmap.Camera:
    size = [SPHERE.width, SPHERE.height]
    return pycolmap.Camera(model="EQUIRECTANGULAR", width=size[0], height=size[1], params=size)


def _add_rig(database: pycolmap.Database, mounts: Pose) -> tuple[int, list[int]]:
    """The ids of the rig and its cameras."""
    rig, cameras = pycolmap.Rig(), []
    for lens in range(len(mounts)):
        camera = _camera()
        camera.camera_id = database.write_camera(camera)
        cameras.append(camera.camera_id)
        if lens:
            rig.add_sensor(camera.sensor_id, cam_from_world(mounts[0].inverse() @ mounts[lens]))
        else:
            rig.add_ref_sensor(camera.sensor_id)
    return database.write_rig(rig), cameras


def _write_database(path: Path, graph: MatchGraph, matches: Matches) -> None:
    """An image's id is its view's number plus 1, and a frame's is its body's."""
    rigs, matched, known = graph.rigs, np.unique(list(matches)), {}
    with pycolmap.Database.open(path) as database, pycolmap.DatabaseTransaction(database):
        for body in np.unique(rigs.body[matched]).tolist():
            views = np.intersect1d(rigs.members[body], matched)
            if (kind := rigs.mounts[views].rows().tobytes() if len(views) > 1 else b"") not in known:
                known[kind] = _add_rig(database, rigs.mounts[views])
            frame = pycolmap.Frame(frame_id=body + 1, rig_id=known[kind][0])
            for view, camera in zip(views.tolist(), known[kind][1], strict=True):
                image = pycolmap.Image(name=str(view), camera_id=camera, image_id=view + 1)
                frame.add_data_id(image.data_id)
                database.write_image(image, use_image_id=True)
                database.write_keypoints(view + 1, SPHERE.pixels(graph.bearings[view].astype(float))[0].astype("f4"))
            database.write_frame(frame, use_frame_id=True)
        for (a, b), pairs in matches.items():
            geometry = pycolmap.TwoViewGeometry()
            geometry.config = pycolmap.TwoViewGeometryConfiguration.CALIBRATED
            geometry.inlier_matches = pairs.astype(np.uint32)
            database.write_two_view_geometry(a + 1, b + 1, geometry)


def _seed_model(
    folder: Path, graph: MatchGraph, links: Links, fixed: dict[int, Pose], max_error: float
) -> pycolmap.Reconstruction:
    model = pycolmap.Reconstruction()
    with pycolmap.Database.open(folder / "database.db") as database:
        model.load(pycolmap.DatabaseCache.create(database, pycolmap.DatabaseCacheOptions()))
    for view in fixed.keys() & set(links.view.tolist()):
        image = model.image(view + 1)
        model.frame(image.frame_id).set_cam_from_world(image.camera_id, cam_from_world(fixed[view]))
        model.register_frame(image.frame_id)
    links, points = graph.points(links, fixed, max_error)
    tracks = [pycolmap.Track() for _ in points]
    for track, view, keypoint in zip(links.track.tolist(), links.view.tolist(), links.keypoint.tolist(), strict=True):
        tracks[track].add_element(view + 1, keypoint)
    for point, observations in zip(points, tracks, strict=True):
        model.add_point3D(point, observations)
    return model


def _mapper_options(options: Register, extend: bool) -> pycolmap.IncrementalPipelineOptions:
    """One thread and a seed make it repeat. It refines little, as the final adjustment follows."""
    pipeline = pycolmap.IncrementalPipelineOptions(
        num_threads=1,
        random_seed=0,
        extract_colors=False,
        min_model_size=2,
        multiple_models=not extend,
        fix_existing_frames=extend,
        ba_refine_sensor_from_rig=False,
        ba_local_max_refinements=1,
        ba_local_max_num_iterations=5,
        ba_global_max_refinements=1,
        ba_global_max_num_iterations=10,
        ba_global_function_tolerance=1e-3,
        ba_global_frames_ratio=1.5,
        ba_global_points_ratio=2.0,
    )
    pipeline.mapper.init_max_forward_motion = 1.0  # a panorama has no forward
    pipeline.mapper.init_min_tri_angle = 4.0
    pipeline.mapper.init_min_num_inliers = 60
    pipeline.mapper.abs_pose_min_num_inliers = options.min_inliers
    pipeline.mapper.filter_min_tri_angle = pipeline.triangulation.min_angle = 1.0
    pipeline.triangulation.ignore_two_view_tracks = False  # between distant photos there is little else
    return pipeline
