"""Which ended rows can go when the versions before some version are dropped."""

from panorai_graph.geometry.types import Ints
from panorai_graph.store.catalog import File
from panorai_graph.store.engines import literal
from panorai_graph.store.snapshot import Snapshot

LAST_SEEN = "_from = max(_from) OVER (PARTITION BY object, survey)"
# The ended rows that the live site still reads, through `history.TABLE`. They outlast their versions.
REMEMBERED = {
    "standings": "true",  # undoing a review
    "views": "true",  # when a view arrived, and which were withdrawn
    "poses": "stage_run IS NULL",  # supplied poses that a registration rests on
    "stage_runs": "_from = max(_from) OVER (PARTITION BY id)",  # the thresholds that `explain` quotes
    "sightings": f"{LAST_SEEN} OR _from = min(_from) OVER (PARTITION BY object, frame, survey)",  # lasting ids
    "object_views": LAST_SEEN,
    "tombstones": "true",  # they say when those rows ended
    "crops": "false",  # only spares work
    "hypotheses": "false",  # only for `repair`, which first finds the live ones
    "hypothesis_views": "false",
}


def spent_rows(oldest: Snapshot, files: list[File]) -> dict[str, Ints]:
    """By file of one table, the numbers of the rows that neither `oldest` nor any later version needs."""
    paths = ", ".join(literal(oldest.root / "tables" / file.name) for file in files)
    found = oldest.query(f"""
        SELECT parse_filename(filename), list(file_row_number) FROM (
            SELECT filename, file_row_number, _from < _to AND NOT ({REMEMBERED.get(files[0].table, "false")}) AS spent
            FROM read_parquet([{paths}], hive_partitioning = false, filename = true, file_row_number = true)
            LEFT JOIN (SELECT _key, max(_from) AS _to FROM history.tombstones GROUP BY _key) USING (_key)
            WHERE _from <= {oldest.version})
        WHERE spent GROUP BY filename""")
    return {name.as_py(): numbers.values.to_numpy() for name, numbers in zip(*found.columns, strict=True)}
