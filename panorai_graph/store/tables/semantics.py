"""What networks see in the photos."""

import pyarrow as pa

from panorai_graph.store.schema import (
    CONCEPT,
    EMBEDDING,
    FRAME,
    GRID,
    INT,
    LOOK,
    REAL,
    RUN,
    SURVEY,
    TEXT,
    TEXTS,
    VIEW,
    WINDOW,
    Column,
    Table,
)

SEMANTICS = {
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
            Column("encoder", TEXT, "A hash of its weights."),
            GRID,
            Column("arrays", TEXT, "`support`, and int8 `features` for each supported pixel.", blob=True),
            RUN,
        ],
    ),
    "lessons": Table(
        "What was learnt from each taught concept's examples.",
        [
            CONCEPT,
            Column("encoder", TEXT, "As in `appearances`."),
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
}
