"""Hypotheses, their checks, and the objects that they become."""

import pyarrow as pa

from panorai_graph.store.schema import (
    AGREEMENT,
    CLAIM,
    CONSENSUS,
    FLAG,
    FRAME,
    HYPOTHESIS,
    INT,
    PROTOCOL,
    REAL,
    RUN,
    SURVEY,
    TEXT,
    TEXTS,
    TRANSFER,
    VERDICT,
    VIEW,
    WINDOW,
    Column,
    Table,
)

FINDINGS = {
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
        [HYPOTHESIS, Column("samples", pa.list_(pa.int32()), "Their numbers in its block's `surfaces`."), RUN],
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
    "claims": Table(
        "The hypotheses that stand after fusion.",
        [
            HYPOTHESIS,
            Column("place", INT, "Among its block's, from 0 for the strongest."),
            Column("rank_score", REAL, "`score` after Soft-NMS."),
            Column("points", INT, "Its tracks and samples."),
            Column("share", REAL, "Of those, the share in its block's core; NULL when the survey is one block."),
            Column("border", TEXTS, "Their ids, if some are outside the core."),
            Column("size", pa.list_(REAL), "Its height and greatest width."),
            Column("looks", pa.binary(), "Its mean appearance, a unit vector of float32."),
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
    "successions": Table(
        "Which object took over from which. Reviews follow these.",
        [
            Column("version", INT, "The commit."),
            Column("source", TEXT, "The object that was merged away, or that a part split from."),
            Column("target", TEXT, "The object that took it in, or that part."),
            Column("kind", TEXT, "`merged` or `split`."),
        ],
    ),
    "events": Table(
        "The life of each object.",
        [
            Column("version", INT, "The commit."),
            Column("node", TEXT, "The object's id."),
            Column(
                "kind",
                TEXT,
                "`proposed`, `confirmed`, `ambiguous`, `updated`, `merged`, `split` or `retired`; and from a review, "
                "`accepted`, `rejected`, `relabelled`, `tagged`, `noted`, `added` or `undone`.",
            ),
            Column("reason", TEXT, "In words."),
        ],
    ),
}
