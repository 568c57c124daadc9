"""Gaussian splats, and what they start from."""

import pyarrow as pa

from panorai_graph.store.schema import FRAME, INT, REAL, RUN, SURVEY, TEXT, TEXTS, Column, Table
from panorai_graph.store.tables.geometry import GEOMETRY

SPLAT = Column("splat", TEXT, "The splat's id.")
HELD_OUT = Column("test_views", TEXTS, "The photos that are held out, to score it.")
SCORES = [
    Column("psnr", REAL, "In dB, over a photo's supported pixels."),
    Column("ssim", REAL, "Over the same pixels."),
    Column("lpips", REAL, "NULL without `splat.lpips`."),
]

SPLATS = {
    "splat_splits": Table(
        "Which photos of each survey and frame a splat may learn from.",
        [
            FRAME,
            SURVEY,
            Column("views", TEXTS, "The photos that it learns from."),
            HELD_OUT,
            Column("share", REAL, "The `splat.test_share` that chose them; NULL when they were named."),
            RUN,
        ],
    ),
    **{
        f"blind_{name}": Table(f"As `{name}`, but made without the held-out photos.", GEOMETRY[name].columns)
        for name in ("neighbours", "raw_depths", "depths")
    },
    "splat_seeds": Table(
        "The points that each splat starts from.",
        [
            Column("id", TEXT, "`frame/survey`."),
            FRAME,
            SURVEY,
            Column("source", TEXT, "`depth` or `tracks`."),
            Column("views", TEXTS, "The views that gave its points and their colours."),
            Column("points", INT, "How many."),
            Column("checked", INT, "Observations of tracks on which its points were reprojected."),
            Column("error_deg", REAL, "The median angle by which they miss those."),
            Column("arrays", TEXT, "`points`, `colours`, `owner`, `coarseness`, `log_gains` and `horizon`.", blob=True),
            RUN,
        ],
    ),
    "splats": Table(
        "Gaussian scenes: one for each survey in each frame, and those that were imported. "
        "Their scores are means over the held-out photos.",
        [
            Column("id", TEXT, "`frame/survey`, or the name of the imported file."),
            FRAME,
            SURVEY,
            Column("gaussians", INT, "How many."),
            *SCORES,
            Column("views", TEXTS, "The photos that it learnt from."),
            HELD_OUT,
            Column("projection", TEXT, "`ray`, `unscented` or `jacobian`."),
            Column("steps", INT, "Of its last training."),
            Column("warm_from", INT, "The version whose splat that training went on from; NULL for a new start."),
            Column("recipe", TEXT, "Hash of the settings, photos and masks that a warm start must share."),
            Column("basis", TEXT, "Hash of all that it learnt from."),
            Column("arrays", TEXT, "The Gaussians, and the poses and exposures of its views.", blob=True),
            RUN,
        ],
        key="id",
    ),
    "splat_scores": Table(
        "How well a splat predicts each held-out photo.",
        [SPLAT, Column("view", TEXT, "The held-out photo."), *SCORES, RUN],
    ),
    "splat_depths": Table("The range that a splat renders for each of its views.", GEOMETRY["depth_layers"].columns),
    "splat_objects": Table(
        "The Gaussians that make up each object.",
        [
            SPLAT,
            Column("object", TEXT, "As in `sightings`."),
            Column("gaussians", INT, "How many."),
            Column("members", pa.list_(pa.int32()), "Their numbers in the splat."),
            Column("of_arrays", TEXT, "The splat's `arrays` when they were numbered."),
            RUN,
        ],
    ),
}
