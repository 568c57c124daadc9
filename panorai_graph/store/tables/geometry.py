"""Poses, tracks and depth."""

import pyarrow as pa

from panorai_graph.store.schema import (
    FLAG,
    FRAME,
    GRID,
    INT,
    RANGES,
    REAL,
    RUN,
    SOURCE,
    SURVEY,
    TEXT,
    TEXTS,
    VIEW,
    Column,
    Table,
)

GEOMETRY = {
    "poses": Table(
        "Supplied and registered poses, and why the other photos have none.",
        [
            VIEW,
            FRAME,
            Column("x y z", REAL, "Camera centre."),
            Column("qw qx qy qz", REAL, "`world_from_cam`."),
            Column("reason", TEXT, "Why the view has no pose."),
            Column(
                "basis",
                TEXT,
                "Hash of the settings and the camera that it was registered with, or of the failed attempt.",
            ),
            Column("chained", FLAG, "Whether only consecutive photos placed it, as other pairs matched look-alikes."),
            RUN,
        ],
        key="view",
    ),
    "metric_frames": Table(
        "The frames whose own unit is the metre, as a calibrated rig registered them.",
        [FRAME, RUN],
    ),
    "lenses": Table(
        "What its photos show of each lens of a survey.",
        [
            SURVEY,
            Column("stated", TEXT, "The camera that it was ingested with, as JSON."),
            Column("camera", TEXT, "The camera in use."),
            Column("qw qx qy qz", REAL, "`rig_from_cam`, where that was refined too."),
            Column("views", TEXTS, "The photos that it was learnt from."),
            Column("matches", INT, "Those that the refinement rests on; 0 when there was none."),
            Column("change_deg", REAL, "The most that it moves a ray."),
            RUN,
        ],
    ),
    "conventions": Table(
        "How supplied poses that disagree with the matches would have to be read to fit them.",
        [FRAME, SURVEY, Column("advice", TEXT, "The convention that they are in."), RUN],
    ),
    "features": Table(
        "Keypoints of each photo.",
        [
            VIEW,
            Column("keypoints", INT, "How many."),
            Column("arrays", TEXT, "`bearings`, `sizes`, `bright`, `descriptors` and `thumbnail`.", blob=True),
            Column("signature", pa.binary(), "The whole photo in a few int8, to find similar ones."),
            RUN,
        ],
    ),
    "mounts": Table(
        "What is fixed to each camera of a survey.",
        [
            SURVEY,
            Column("camera", TEXT, "As in `views`."),
            Column("views", TEXTS, "The photos that it was learnt from."),
            Column("share", REAL, "Share of the sphere that it hides."),
            Column("mask", TEXT, "`support`; NULL when nothing was found.", blob=True),
            Column("mask_camera", TEXT, "The camera of the mask's raster."),
            RUN,
        ],
    ),
    "pairs": Table(
        "Pairs of photos that were matched.",
        [
            Column("view_a view_b", TEXT, "The two views."),
            Column("inliers", INT, "Matches that fit one relative pose."),
            Column("keypoints_a keypoints_b", pa.list_(pa.int32()), "Those matches, as keypoint numbers."),
            RUN,
        ],
    ),
    "pose_checks": Table(
        "The pose gate's finding for each view with a pose.",
        [
            VIEW,
            Column("consistent", FLAG, "Whether later stages may use the view."),
            Column("checked", INT, "Its observations that could test the pose."),
            Column("rejected", INT, "Those of them that miss their point."),
            Column("behind", INT, "Those rejected because the point is behind the camera."),
            Column("degenerate", INT, "Its observations in tracks with too little parallax to test anything."),
            RUN,
        ],
    ),
    "tracks": Table(
        "Points that several views observe.",
        [
            Column("id", TEXT, "Supplied, or made from its first keypoint."),
            FRAME,
            SURVEY,
            Column("x y z", REAL, "Position."),
            Column("view_count", INT, "Inlier observations."),
            Column("parallax_deg", REAL, "Widest angle between its lines of sight."),
            Column("condition", REAL, "Condition number of the intersection of its rays."),
            Column("positive_depth", REAL, "Share of all its rays, outliers too, that have the point ahead."),
            Column("error_deg", REAL, "Largest angle between an inlier ray and the point."),
            Column("ray_distance", REAL, "RMS distance from the point to its inlier rays."),
            Column("source", TEXT, "`refined` if bundle adjustment tied it to its poses, else `bearings`."),
            RUN,
        ],
    ),
    "observations": Table(
        "Inlier observations of tracks.",
        [
            Column("track", TEXT, "The track's id."),
            VIEW,
            Column("bx by bz", REAL, 'Unit bearing in camera axes. `by` is an SQL keyword: write `"by"`.'),
            Column("error_deg", REAL, "Angle between the bearing and the track's point."),
            RUN,
        ],
    ),
    "view_tracks": Table(
        "Which runs hold each view's observations.",
        [VIEW, Column("digest", INT, "Of those observations and their tracks. Several runs' combine by XOR."), RUN],
    ),
    "block_tracks": Table(
        "The supplied tracks that each block of a large survey observes.",
        [Column("track", TEXT, "As supplied."), Column("views", TEXTS, "Those of its core that observe it."), RUN],
    ),
    "neighbours": Table(
        "The photos that stereo matches each view against.",
        [
            VIEW,
            Column("neighbours", TEXTS, "Their names."),
            Column("nearest", REAL, "About the least range of its tracks, in the frame's unit."),
            RUN,
        ],
    ),
    "raw_depths": Table(
        "What each source of depth gave, before any check or alignment.",
        [VIEW, SOURCE, GRID, Column("arrays", TEXT, "As the source has them.", blob=True), RUN],
        key="view",
    ),
    "depth_layers": Table(
        "Each computed source's own range map of a view, in its frame's unit.",
        [
            VIEW,
            SOURCE,
            GRID,
            RANGES,
            Column("coverage", REAL, "Share of the photo's unmasked solid angle that has a range."),
            Column("error", REAL, "Of a network's map, once aligned: the median relative error at the tracks."),
            RUN,
        ],
    ),
    "depths": Table(
        "The radial range map in use for each view. A supplied one wins.",
        [
            VIEW,
            Column("source", TEXT, "`supplied`, or its layers, each filling the holes of those before: `stereo+damo`."),
            GRID,
            RANGES,
            RUN,
        ],
        key="view",
    ),
    "surfaces": Table(
        "Even samples of the surfaces that several views' depth agrees on, a row for each block.",
        [
            FRAME,
            SURVEY,
            Column("samples", INT, "How many."),
            Column("arrays", TEXT, "`points`, `owner`, `cell`, `tracked`, `shell` and `core`.", blob=True),
            RUN,
        ],
    ),
    "depth_models": Table(
        "The DAMO network that `train depth` made last.",
        [
            Column("id", TEXT, "`damo@` and a hash of its weights."),
            Column("weights", TEXT, "As safetensors.", blob=True),
            Column("data", TEXT, "`site`, `plant`, or the name of a folder."),
            Column("examples", INT, "Panoramas that it learnt from."),
            Column("views", TEXTS, "Those of them that are the site's."),
            Column("steps", INT, "Batches."),
            Column("abs_rel", REAL, "After median scaling, on examples that it was spared; NULL with fewer than 8."),
            RUN,
        ],
    ),
}
