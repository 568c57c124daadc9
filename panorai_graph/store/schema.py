"""The stored tables, declared once. Geometry in them is in its frame's own coordinates."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

TEXT, INT, REAL, FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
TEXTS = pa.list_(TEXT)
BOX = ["min_x", "min_y", "min_z", "max_x", "max_y", "max_z"]
WINDOW = ["lon_deg", "lat_deg", "hfov_deg", "vfov_deg"]
CONSENSUS = [f"consensus_{name}" for name in WINDOW]
UTILITY = ["mass_recall", "sphere_fraction"]
CUES = ["geometry", "transfer_iou", "angular_overlap", "track_jaccard", "embedding_cosine", "affinity"]
FIXED, REBUILT = "fixed_geometry", "rebuilt_registration"  # the protocols of leave-one-view-out
SUPPLIED = "supplied"  # the frame of supplied poses, and the source of supplied rasters
GUESSED, FILLED, MEASURED = 0.1, 0.2, 0.5  # the least confidence of a range from one photo, a plane, and a match
WITHHELD = "(md5_number_lower(id) % 5 = 0)"  # the tracks that no depth is made from, so that they can measure it


@dataclass(frozen=True)
class Column:
    names: str  # one name, or several with the same type and meaning
    type: pa.DataType
    meaning: str
    blob: bool = False  # holds the name of a file under blobs/


@dataclass(frozen=True)
class Table:
    """A stage's rows are replaced together with their `stage_run`. Other rows are replaced by `key`, or never."""

    meaning: str
    columns: list[Column]
    key: str | None = None

    @cached_property
    def arrow(self) -> pa.Schema:
        return pa.schema([(name, column.type) for column in self.columns for name in column.names.split()])

    @cached_property
    def on_disk(self) -> pa.Schema:
        return self.arrow.append(pa.field("_key", TEXT)).append(pa.field("_from", INT))


RUN = Column("stage_run", TEXT, "The `stage_runs` row that made it; NULL when supplied.")
CONCEPT = Column("concept", TEXT, "The concept's id.")
VIEW = Column("view", TEXT, "The view's name.")
FRAME = Column("frame", TEXT, "The frame that it stands in.")
SURVEY = Column("survey", TEXT, "The visit that it belongs to.")
GRID = Column("camera", TEXT, "The camera of its raster, as JSON.")
SOURCE = Column("source", TEXT, "`stereo`, `damo`, `monocular`, or `points` when they were supplied.")
RANGES = Column("arrays", TEXT, "`range`, `support` and, unless supplied, `confidence` from 0 to 255.", blob=True)

# What a hypothesis claims. A sighting keeps its own copy, so objects stay whole while a run is between stages.
CLAIM = [
    Column("concept", TEXT, "What it is."),
    FRAME,
    SURVEY,
    Column("state", TEXT, "`proposed`, `ambiguous` or `confirmed`."),
    Column("score", REAL, "Mean concept score over the views that can judge it, 0 to 1."),
    Column("x y z", REAL, "Weighted centre of its points; NULL when only a bearing is known."),
    Column(" ".join(BOX), REAL, "Box of its points: its visible surface where there is depth, or else its tracks."),
    Column("radius", REAL, "Distance from its centre to its farthest point."),
    Column("view_count", INT, "Views that confirm it."),
    Column("reasons", TEXTS, "Why it is not confirmed, as reason codes."),
    Column("tracks", TEXTS, "Its supporting tracks."),
    Column("members", TEXTS, "When `reduction` fused it, the hypotheses that went into it."),
]
VERDICT = [
    VIEW,
    Column("verdict", TEXT, "`confirms`, `contradicts`, `occluded` or `unseen`."),
    Column("score", REAL, "The view's concept score on it; NULL when the view cannot judge."),
    Column(" ".join(WINDOW), REAL, "The gnomonic window that shows it, in the view's camera axes."),
    Column("mass_recall", REAL, "Share of the view's score for the concept that lies in the window."),
    Column("sphere_fraction", REAL, "Share of the view's supported sphere that the window costs."),
]
TRANSFER = [
    Column("transfer_iou", REAL, "Symmetric IoU of two independently found regions, carried through radial depth."),
    Column(
        "angular_overlap", REAL, "Without depth: their overlap when put at their tracks' range. Not a physical IoU."
    ),
    Column("embedding_cosine", REAL, "Of their embeddings; NULL unless one encoder made both."),
]
AGREEMENT = [
    Column("shared_tracks", INT, "Tracks of the hypothesis that both views observe."),
    Column("track_jaccard", REAL, "Those, over the tracks that either observes."),
    Column("smaller_view_coverage", REAL, "Those, over the tracks of the view that observes fewer."),
    Column("residual_deg", REAL, "Median, over the shared tracks, of the two views' mean error."),
    Column("residual_agreement", REAL, "exp(-residual_deg)."),
    *TRANSFER,
]
CONSISTENCY = [column.names for column in AGREEMENT]
HYPOTHESIS = Column("hypothesis", TEXT, "The hypothesis's id.")
PROTOCOL = Column("protocol", TEXT, "`fixed_geometry` or `rebuilt_registration`.")
EMBEDDING = Column("embedding", pa.binary(), "A unit vector of float16.")
LOOK = pa.struct({"view": TEXT, **dict.fromkeys(WINDOW, REAL)})
DETECTION = pa.struct({"label": TEXT, "score": REAL, **dict.fromkeys(WINDOW, REAL), "embedding": pa.list_(REAL)})

TABLES = {
    "settings": Table(
        "Settings that the user has set.",
        [Column("key", TEXT, "Such as `features.keypoints`."), Column("value", TEXT, "As JSON.")],
        key="key",
    ),
    "surveys": Table(
        "Visits to the site.",
        [
            Column("name", TEXT, "Unique."),
            Column("number", INT, "1 for the first visit ingested."),
            Column("current", FLAG, "Whether an ingest without `--survey` adds to it."),
        ],
        key="name",
    ),
    "concepts": Table(
        "What to look for.",
        [
            Column("id", TEXT, "Short name."),
            Column("name", TEXT, "Display name."),
            Column("proxies", TEXTS, "CAM channels that stand for it."),
            Column("weights", pa.list_(REAL), "Of each proxy; they sum to 1."),
            Column("chosen", FLAG, "Whether the user gave it; otherwise it is a default."),
        ],
        key="id",
    ),
    "phrases": Table(
        "Words for a concept.",
        [CONCEPT, Column("phrases", TEXTS, "What it looks like, in English.")],
        key="concept",
    ),
    "examples": Table(
        "What a person has shown to be, or not to be, of a concept.",
        [
            Column("id", TEXT, "A hash of its content."),
            CONCEPT,
            Column("positive", FLAG, "Whether it is one."),
            Column("view", TEXT, "The view that it was marked in; NULL when it came in a file."),
            Column("left top right bottom", REAL, "The mark, in the photo's pixels. A point has no size."),
            Column("file", TEXT, "The name of that file."),
            Column("picture", TEXT, "The file, if it is a crop.", blob=True),
            Column("lesson", TEXT, "If another site learnt it: features, `positives` and `negatives`.", blob=True),
            Column("encoder", TEXT, "The appearance model that those features are from."),
        ],
        key="id",
    ),
    "placements": Table(
        "Similarities from frames to site coordinates. A frame without one is scale-free and stays as it is.",
        [
            FRAME,
            Column("metric", FLAG, "Whether the result is in metres."),
            Column("scale", REAL, "Site units per frame unit."),
            Column("qw qx qy qz", REAL, "Rotation, `site_from_frame`."),
            Column("x y z", REAL, "The frame's origin in the site."),
        ],
        key="frame",
    ),
    "views": Table(
        "Photos, and places from which evidence was supplied without one.",
        [
            Column("name", TEXT, "Path under its source; unique, prefixed with the source folder on a clash."),
            SURVEY,
            Column("source", TEXT, "Name of the folder that it came from."),
            Column("path", TEXT, "Path under that folder."),
            Column("taken", TEXT, "EXIF time."),
            Column("camera", TEXT, "Its camera, as JSON."),
            Column("photo", TEXT, "The file as it came.", blob=True),
            Column("mask", TEXT, "Supplied mask: `support`.", blob=True),
            Column("mask_camera", TEXT, "The camera of the mask's raster."),
        ],
        key="name",
    ),
    "poses": Table(
        "Supplied and registered poses, and why the other photos have none.",
        [
            VIEW,
            FRAME,
            Column("x y z", REAL, "Camera centre."),
            Column("qw qx qy qz", REAL, "`world_from_cam`."),
            Column("reason", TEXT, "Why the view has no pose."),
            Column("basis", TEXT, "Hash of the settings and the camera that it was registered with."),
            Column("chained", FLAG, "Whether only consecutive photos placed it, as other pairs matched look-alikes."),
            RUN,
        ],
        key="view",
    ),
    "supplied_tracks": Table(
        "Supplied bearings, before triangulation.",
        [VIEW, Column("arrays", TEXT, "`tracks` and `bearings`.", blob=True)],
        key="view",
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
    "cams": Table(
        "Class activation maps, one stack a view. A supplied one wins.",
        [
            VIEW,
            Column("source", TEXT, "`supplied`, or the model and its revision."),
            GRID,
            Column("channels", TEXTS, "The classes that it scores."),
            Column("arrays", TEXT, "`support`, `scores` and, when only the best are kept, `classes`.", blob=True),
            RUN,
        ],
        key="view",
    ),
    "appearances": Table(
        "Dense self-supervised features of each photo.",
        [
            VIEW,
            Column("source", TEXT, "The model and its revision."),
            GRID,
            Column("arrays", TEXT, "`support`, and int8 `features` for each supported pixel.", blob=True),
            RUN,
        ],
    ),
    "lessons": Table(
        "What was learnt from each taught concept's examples.",
        [
            CONCEPT,
            Column("encoder", TEXT, "The appearance model and its revision."),
            Column("arrays", TEXT, "`weights` and `bias` of a logit; features `positives` and `negatives`.", blob=True),
            RUN,
        ],
    ),
    "groups": Table(
        "Groups of surface samples that stand out as one thing, of whatever kind. They may be nested.",
        [
            FRAME,
            SURVEY,
            Column("number", INT, "From 0, the most salient first."),
            Column("salience", REAL, "A log score of how much it stands out."),
            Column("samples", pa.list_(pa.int32()), "Their numbers in `surfaces`."),
            Column("looks", pa.list_(LOOK), "Up to three views and windows that show it, best first."),
            RUN,
        ],
    ),
    "crops": Table(
        "Windows of photos as the image-text model sees them.",
        [
            VIEW,
            Column(" ".join(WINDOW), REAL, "The window."),
            Column("basis", TEXT, "Hash of the photo, its masks, the model and the crop's size."),
            EMBEDDING,
            RUN,
        ],
    ),
    "wordings": Table(
        "Phrases as the image-text model reads them.",
        [Column("phrase", TEXT, "Of a concept or of a rival."), EMBEDDING, RUN],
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
        "Even samples of the surfaces that several views' depth agrees on.",
        [
            FRAME,
            SURVEY,
            Column("samples", INT, "How many."),
            Column("arrays", TEXT, "`points`, `owner`, `cell`, `tracked` and `shell`.", blob=True),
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
    "boxes": Table(
        "An outside detector's boxes, for each view that it saw.",
        [
            VIEW,
            Column("channels", TEXTS, "The labels that it can give."),
            Column("encoder", TEXT, "The encoder and preprocessing of the embeddings."),
            Column("boxes", pa.list_(DETECTION), "Each as a label, a score, a window and perhaps an embedding."),
        ],
        key="view",
    ),
    "hypotheses": Table(
        "What one survey's evidence says stands somewhere.",
        [
            Column("id", TEXT, "A hash of its concept and tracks."),
            *CLAIM,
            RUN,
        ],
    ),
    "hypothesis_views": Table("What each view says of a hypothesis.", [HYPOTHESIS, *VERDICT, RUN]),
    "verifications": Table(
        "What each crop of a recognised group shows.",
        [
            HYPOTHESIS,
            VIEW,
            Column(" ".join(WINDOW), REAL, "The crop's window, before its margin."),
            Column("score", REAL, "The probability of the concept, against about a hundred everyday things."),
            Column("rival", TEXT, "The likeliest of those."),
            RUN,
        ],
    ),
    "hypothesis_samples": Table(
        "The samples of depth that support a hypothesis besides its tracks.",
        [HYPOTHESIS, Column("samples", pa.list_(pa.int32()), "Their numbers in `surfaces`."), RUN],
    ),
    "consistency": Table(
        "How well two of its best views agree on a hypothesis.",
        [HYPOTHESIS, Column("view_a view_b", TEXT, "The two views."), *AGREEMENT, RUN],
    ),
    "hypothesis_regions": Table(
        "The region under a hypothesis in each view that confirms it.",
        [
            HYPOTHESIS,
            VIEW,
            Column("region", TEXT, "As in `anchors`."),
            Column("solid_angle", REAL, "Of the region."),
            RUN,
        ],
    ),
    "anchors": Table(
        "Windows on the regions that each view finds by itself, kept or dropped.",
        [
            Column("id", TEXT, "Its region, and its number in that family."),
            VIEW,
            Column("concept", TEXT, "What it shows."),
            Column("region", TEXT, "The CAM component or box whose family it belongs to."),
            Column("source", TEXT, "`cam` or `supplied`."),
            Column("scale aspect", REAL, "Against the region's own window."),
            Column("score", REAL, "The region's peak, less a little for any change of shape."),
            Column(" ".join(WINDOW), REAL, "Its window."),
            Column("decision", TEXT, "`kept`, or dropped for `overlap` or for its family's `capacity`."),
            Column("absorbed_by", TEXT, "The anchor that it overlaps."),
            Column("cluster", TEXT, "The cluster of a kept anchor."),
            Column(" ".join(CONSENSUS), REAL, "Its refitted window, in a kept cluster of several views."),
            RUN,
        ],
    ),
    "region_pairs": Table(
        "The cues between regions of two views. NULL is a missing cue, and 0 is evidence against.",
        [
            Column("region_a region_b", TEXT, "As in `anchors`."),
            Column("geometry", REAL, "Closeness of their centres, for their size."),
            *TRANSFER,
            Column("track_jaccard", REAL, "Over the tracks that both views observe."),
            Column("affinity", REAL, "The cues combined."),
            RUN,
        ],
    ),
    "anchor_clusters": Table(
        "Anchors of different views that show one thing.",
        [
            Column("id", TEXT, "That of its first anchor."),
            Column("concept", TEXT, "What it shows."),
            Column("state", TEXT, "`confirmed` in several views, or `proposed`."),
            Column("score", REAL, "From its anchors' scores and its least affinity."),
            Column("view_count", INT, "One anchor each."),
            Column("least_affinity", REAL, "Among its anchors."),
            Column("decision", TEXT, "`kept` or `suppressed`."),
            Column("suppressed_by", TEXT, "A kept cluster from the same families."),
            Column("hypothesis", TEXT, "The hypothesis in most of its regions."),
            RUN,
        ],
    ),
    "affinities": Table(
        "Whether two neighbouring hypotheses are one object. NULL factors are left out.",
        [
            Column("hypothesis_a hypothesis_b", TEXT, "The stronger, and the weaker."),
            Column("geometry", REAL, "How close they are, for their size."),
            Column("shared_regions", REAL, "Share of their common views that put them in one region."),
            Column("transfer", REAL, "Median transfer IoU between their regions in different views."),
            Column("appearance", REAL, "Median (1 + cosine) / 2 between the same."),
            Column("contradiction", TEXT, "`concept`, `verified`, `separated`, `depth` or `unlinked`; any makes it 0."),
            Column("affinity", REAL, "The product of the factors."),
            Column("fused", FLAG, "Whether they ended in one hypothesis."),
            RUN,
        ],
    ),
    "folds": Table(
        "One row for each view held out.",
        [
            PROTOCOL,
            VIEW,
            Column("status", TEXT, "`ok`, or why the fold abstains: `unregistered` or `pose_inconsistent`."),
            Column("confirmed ambiguous proposed bearing_only", INT, "Hypotheses made without the view."),
            Column("mass_recall", REAL, "Share of the view's concept scores inside the windows of confirmed ones."),
            Column("sphere_fraction", REAL, "Share of its supported sphere that those windows cost, per concept."),
            Column("pose_shift_deg", REAL, "When rebuilt: how far the view's pose turned from the site's."),
            RUN,
        ],
    ),
    "fold_hypotheses": Table(
        "A fold's located hypotheses, measured in its held-out view.",
        [
            PROTOCOL,
            VIEW,
            HYPOTHESIS,
            *CLAIM,
            Column("occluded", FLAG, "Whether geometry hides it from the held-out view; then nothing is measured."),
            Column(" ".join(WINDOW), REAL, "Its predicted window in that view."),
            *VERDICT[-2:],
            Column("centre_score", REAL, "The held-out score at its centre."),
            Column("centre_percentile", REAL, "Share of the view that scores lower, ties counting half."),
            Column("partner", TEXT, "The nearest confirming view; the next columns compare the two."),
            *AGREEMENT,
            RUN,
        ],
    ),
    "objects": Table(
        "Every id ever given to an object, so that none is given twice.",
        [
            Column("id", TEXT, "Such as `vessel-3`."),
            Column("concept", TEXT, "What it is."),
            Column("number", INT, "The number in its id."),
        ],
    ),
    "sightings": Table(
        "An object as one survey saw it.",
        [
            Column("object", TEXT, "Its id."),
            HYPOTHESIS,
            *CLAIM,
            Column("rank_score", REAL, "`score` after Soft-NMS."),
            RUN,
        ],
    ),
    "object_views": Table(
        "What each view says of an object.", [Column("object", TEXT, "Its id."), SURVEY, *VERDICT, RUN]
    ),
    "masks": Table(
        "Outlines of confirmed objects.",
        [
            Column("object", TEXT, "Its id."),
            SURVEY,
            FRAME,
            VIEW,
            Column(" ".join(WINDOW), REAL, "The window that the mask covers."),
            Column("arrays", TEXT, "`mask`.", blob=True),
            Column("score", REAL, "The model's own guess of its IoU."),
            Column("solid_angle", REAL, "Of the outline."),
            Column("area", REAL, "Of the outline, square to the line of sight at its range; NULL without depth."),
            RUN,
        ],
    ),
    "events": Table(
        "The life of each object.",
        [
            Column("version", INT, "The commit."),
            Column("node", TEXT, "The object's id."),
            Column("kind", TEXT, "`proposed`, `confirmed`, `ambiguous`, `updated`, `merged`, `split` or `retired`."),
            Column("reason", TEXT, "In words."),
        ],
    ),
    "stage_runs": Table(
        "One row for each unit of work whose result is live.",
        [
            Column("id", TEXT, "`stage:unit`."),
            Column("stage unit", TEXT, "The stage, and the view, pair or survey that it ran on."),
            Column("version", INT, "The commit."),
            Column("key", TEXT, "Hash of the stage's version, its parameters and its inputs' content."),
            Column("digest", TEXT, "Hash of its result."),
            Column("parameters", TEXT, "The settings that it used, as JSON."),
            Column("model", TEXT, "The model and its revision."),
            Column("inputs", TEXTS, "The nodes that it read."),
            Column("seconds", REAL, "Time taken."),
        ],
    ),
    "tombstones": Table("Each ends the earlier rows that have its `_key`.", []),
}
