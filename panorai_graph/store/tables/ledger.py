"""The store's own records."""

from panorai_graph.store.schema import INT, REAL, TEXT, TEXTS, Column, Table

LEDGER = {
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
