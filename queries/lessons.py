"""A site's taught concepts, for another site."""

from pathlib import Path

from panorai_graph.errors import InputError
from panorai_graph.formats.lessons import Lesson, write_lessons
from panorai_graph.store.snapshot import Snapshot


def export_taught(snapshot: Snapshot, out: Path) -> int:
    rows = snapshot.rows("FROM stored.lessons WHERE concept IN (SELECT concept FROM examples) ORDER BY concept")
    if not rows:
        raise InputError("The site has learnt no concept. `teach` it one, or `run` it if that was interrupted.")
    arrays = (snapshot.blobs.arrays(row["arrays"], "positives", "negatives") for row in rows)
    write_lessons(out, [Lesson(row["concept"], row["encoder"], *own) for row, own in zip(rows, arrays, strict=True)])
    return len(rows)
