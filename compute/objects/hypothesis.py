"""A hypothesis in memory, and its rows."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from panorai_graph.compute.stage import columns_of, content_hash, table_of
from panorai_graph.geometry.groups import split_by
from panorai_graph.geometry.sphere import length
from panorai_graph.geometry.types import Array, Floats, Ints
from panorai_graph.store.schema import BOX, UTILITY, WINDOW
from panorai_graph.store.snapshot import Row, Snapshot

RANK = {"confirmed": 0, "ambiguous": 1, "proposed": 2}
# Each hypothesis's samples, and the blob of its block's `surfaces` that they are numbers in.
SAMPLED = """(
    SELECT hypothesis, h.samples, f.arrays AS surfaces FROM stored.hypothesis_samples h
    JOIN stored.surfaces f ON f.stage_run = regexp_replace(h.stage_run, '^\\w+', 'surfaces'))"""


@dataclass
class Hypothesis:
    """`views` to `utility` have a row for each view. `tracks` has its samples too; without any, it is a bearing."""

    concept: int
    score: float
    reasons: list[str]
    views: Ints
    verdicts: Array
    scores: Floats
    windows: Floats  # (N, 4)
    utility: Floats  # (N, 2)
    tracks: Ints = field(default_factory=lambda: np.empty(0, int))  # sorted
    centre: Floats = field(default_factory=lambda: np.full(3, np.nan))
    members: list[str] = field(default_factory=list)  # of a fused one
    id: str = ""
    crops: list[Row] = field(default_factory=list)  # of `verifications`, with the view as a number

    @property
    def state(self) -> str:
        return "ambiguous" if "contested" in self.reasons else "proposed" if self.reasons else "confirmed"

    @property
    def confirming(self) -> Ints:
        """The views that confirm it, best first."""
        rows = np.flatnonzero(self.verdicts == "confirms")
        views: Ints = self.views[rows[np.argsort(-self.scores[rows].round(5), kind="stable")]]
        return views


@dataclass(frozen=True)
class Names:
    """What a scene's numbers stand for."""

    frame: str
    survey: str
    concepts: list[str]
    views: list[str]
    tracks: pa.Array  # and after the first `real` of them, the samples of depth
    points: Floats
    real: int
    block: str  # "" for a whole scene. It enters the ids, as two blocks may find the very same

    def tables(self, found: list[Hypothesis]) -> dict[str, pa.Table]:
        """The table `hypotheses`, and those that hang on it."""
        if not found:
            return {}
        rows = [self.row(hypothesis) for hypothesis in found]
        samples = [
            {"hypothesis": row["id"], "samples": h.tracks[h.tracks >= self.real] - self.real}
            for h, row in zip(found, rows, strict=True)
        ]
        crops = [
            crop | {"hypothesis": row["id"], "view": self.views[crop["view"]]}
            for h, row in zip(found, rows, strict=True)
            for crop in h.crops
        ]
        return {
            "hypotheses": table_of("hypotheses", rows),
            "hypothesis_views": self.verdicts(found, rows),
            "verifications": table_of("verifications", crops),
            "hypothesis_samples": table_of("hypothesis_samples", [row for row in samples if len(row["samples"])]),
        }

    def verdicts(self, found: list[Hypothesis], rows: list[Row]) -> pa.Table:
        """Rows of `hypothesis_views`, for hypotheses whose own rows are at hand."""
        owners = np.repeat(np.arange(len(found)), [len(h.views) for h in found])
        numbers = np.concatenate([np.column_stack([h.scores, h.windows, h.utility]) for h in found])
        views = {
            "hypothesis": pa.array([row["id"] for row in rows]).take(owners),
            "view": pa.array(self.views).take(np.concatenate([h.views for h in found])),
            "verdict": np.concatenate([h.verdicts for h in found]),
            **columns_of(["score", *WINDOW, *UTILITY], numbers),
        }
        return pa.table(views)

    def identify(self, found: Hypothesis) -> str:
        """A hash of its concept and its support, whatever the order of the input."""
        if found.id:
            return found.id
        bearing = self.views[found.views[0]], found.windows[0].round(2).tolist(), found.score
        support = found.members or self.tracks.take(found.tracks).to_pylist() or bearing
        return content_hash([self.concepts[found.concept], support, *filter(None, [self.block])])[:20]

    def row(self, found: Hypothesis) -> Row:
        concept, tracks = (
            self.concepts[found.concept],
            self.tracks.take(found.tracks[found.tracks < self.real]).to_pylist(),
        )
        row: Row = {
            "id": self.identify(found),
            "concept": concept,
            "frame": self.frame,
            "survey": self.survey,
            "state": found.state,
        }
        row |= {"score": found.score, "view_count": len(found.confirming), "reasons": found.reasons}
        if not len(found.tracks):
            return {**row, "tracks": [], "members": []}
        points = self.points[found.tracks]
        extent = [*found.centre, *points.min(0), *points.max(0), length(points - found.centre).max()]
        return {
            **row,
            **dict(zip([*"xyz", *BOX, "radius"], extent, strict=True)),
            "tracks": tracks,
            "members": found.members,
        }

    def hypotheses(self, claims: pa.Table, verdicts: pa.Table) -> list[Hypothesis]:
        """Back from those tables."""
        owner = pc.index_in(verdicts["hypothesis"], claims["id"]).to_numpy()
        views = pc.index_in(verdicts["view"], pa.array(self.views)).to_numpy().astype(np.intp)
        said = verdicts["verdict"].to_numpy().astype(str)
        numbers = np.column_stack([verdicts[column].to_numpy() for column in ["score", *WINDOW, *UTILITY]])
        tracks = pc.index_in(pc.list_flatten(claims["tracks"]), self.tracks).to_numpy().astype(np.intp)
        parts = np.split(tracks, np.cumsum(pc.list_value_length(claims["tracks"]).to_numpy()))
        found = []
        for row, own, rows in zip(
            claims.drop_columns("tracks").to_pylist(), parts, split_by(owner, len(claims)), strict=False
        ):
            own = np.append(own, np.array(row["samples"] or [], np.intp) + self.real)
            columns = views[rows], said[rows], numbers[rows, 0], numbers[rows, 1:5], numbers[rows, 5:]
            head = self.concepts.index(row["concept"]), row["score"], row["reasons"]
            found.append(Hypothesis(*head, *columns, own, np.array([row[k] for k in "xyz"], float), id=row["id"]))
        return found


def fetch_hypotheses(snapshot: Snapshot, run: str) -> tuple[pa.Table, pa.Table]:
    claims = snapshot.query(
        """
        SELECT h.*, samples FROM stored.hypotheses h
        LEFT JOIN (FROM stored.hypothesis_samples WHERE stage_run = $1) s ON s.hypothesis = h.id
        WHERE h.stage_run = $1 ORDER BY id""",
        run,
    )
    return claims, snapshot.query("FROM hypothesis_views WHERE stage_run = ? ORDER BY hypothesis, view", run)
