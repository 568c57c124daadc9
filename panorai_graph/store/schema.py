"""How a stored table is declared, and the columns and constants that several share."""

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
    def blobs(self) -> list[str]:
        return [column.names for column in self.columns if column.blob]

    @cached_property
    def on_disk(self) -> pa.Schema:
        return self.arrow.append(pa.field("_key", TEXT)).append(pa.field("_from", INT))


RUN = Column("stage_run", TEXT, "The `stage_runs` row that made it; NULL when supplied.")
CONCEPT = Column("concept", TEXT, "The concept's id.")
VIEW = Column("view", TEXT, "The view's name.")
FRAME = Column("frame", TEXT, "The frame that it stands in.")
SURVEY = Column("survey", TEXT, "The visit that it belongs to.")
GRID = Column("camera", TEXT, "The camera of its raster, as JSON.")
SOURCE = Column("source", TEXT, "`stereo`, `damo`, `monocular`, `splat`, or `points` when they were supplied.")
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
    Column("members", TEXTS, "When it was fused, the hypotheses that went into it."),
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
