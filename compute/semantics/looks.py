"""What the stored crops of a scene's groups show, as the odds of each concept against everyday things."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
from scipy.special import logit, logsumexp

from panorai_graph.compute.scenes import Scene
from panorai_graph.formats.concepts import RIVALS, Concept
from panorai_graph.geometry.sphere import unit
from panorai_graph.geometry.types import Array, Bools, Floats, Ints
from panorai_graph.settings import Verification
from panorai_graph.store.schema import WINDOW
from panorai_graph.store.snapshot import Snapshot, among

SHARPNESS = 117.0  # SigLIP's learnt scale from a cosine to a logit
AKIN, SYNONYM = 0.885, 0.925  # cosines to a concept's own words: a rival begins to count less, and is left out
PROXY = 1.0  # logits off a proxy by itself, which only stands in for the concept

GROUPS_IN = "FROM stored.groups WHERE stage_run = ?"


@dataclass(frozen=True)
class Looks:
    """`members` and `salience` are by group. From `group` on, there is a row for each crop."""

    concepts: list[int]  # that the columns of `odds` and `rivals` stand for
    members: list[Ints]
    salience: Floats
    group: Ints
    view: Ints
    window: Floats
    odds: Floats  # logits
    rivals: Array

    def without(self, view: int) -> Self:
        return self._only(self.view != view)

    def heeded(self, options: Verification) -> Self:
        """A group's later crops count only if its first was promising, whoever else had them read."""
        first = np.searchsorted(self.group, self.group)
        return self._only((first == np.arange(len(first))) | promising(self.odds, options)[first])

    def _only(self, rows: Bools) -> Self:
        return replace(
            self, **{name: getattr(self, name)[rows] for name in ("group", "view", "window", "odds", "rivals")}
        )


def promising(odds: Floats, options: Verification) -> Bools:
    likely: Bools = odds.max(1) >= logit(options.min_score)
    return likely


def words_of(concept: Concept) -> tuple[list[str], list[str]]:
    """What it is called, and the proxies that stand in for it. Phrases say it better than either."""
    own, proxies = (
        concept.phrases or [concept.name],
        [proxy.partition(",")[0] for proxy in concept.proxies if not concept.phrases],
    )
    called, standing_in = ([re.sub(r"[\s_]+", " ", text).lower() for text in texts] for texts in (own, proxies))
    return called, standing_in


def log_odds(snapshot: Snapshot, crops: pa.Table, concepts: list[Concept]) -> tuple[Floats, Array]:
    """By crop and concept: the logit, and the likeliest rival. No concept's odds depend on the site's other ones."""
    worded = snapshot.recall("SELECT phrase, embedding FROM stored.wordings ORDER BY stage_run")
    vectors = dict(zip(worded["phrase"].to_pylist(), _vectors(worded), strict=True))
    odds, likeliest = np.full((len(crops), len(concepts)), -30.0), np.full((len(crops), len(concepts)), "", object)
    for column, concept in enumerate(concepts if len(crops) else []):
        called, proxies = words_of(concept)
        if not vectors.keys() >= {*called, *proxies, *RIVALS}:  # `wording` has yet to run
            continue
        seen, own, rivals = (
            SHARPNESS * _vectors(crops),
            *(np.array([vectors[text] for text in texts]) for texts in (called, RIVALS)),
        )
        logits = seen @ own.T
        if proxies:
            standing_in = np.array([vectors[text] for text in proxies])
            own = np.vstack([own, unit(own.mean(0) + standing_in.mean(0))])
            logits = np.hstack([seen @ own.T, seen @ standing_in.T - PROXY])
        against = seen @ rivals.T - np.interp((rivals @ own.T).max(1), [AKIN, SYNONYM], [0, 2], right=np.inf)
        odds[:, column], likeliest[:, column] = (
            logits.max(1) - logsumexp(against, axis=1),
            np.take(RIVALS, against.argmax(1)),
        )
    return odds.round(4), likeliest  # or they would depend, in the last bit, on what else was read


def crops_in(snapshot: Snapshot, block: Scene, condition: str = "true") -> pa.Table:
    """Each look at each of its groups that has been read. `place` is 1 for a group's first."""
    same = " AND ".join(f"c.{column} = look.{column}" for column in ["view", *WINDOW])
    sql = f"""
        SELECT number, place, {", ".join(f"look.{column}" for column in ["view", *WINDOW])}, embedding
        FROM (SELECT number, unnest(looks) AS look, generate_subscripts(looks, 1) AS place {GROUPS_IN})
        JOIN stored.crops c ON {same} WHERE c.view IN {among(block.names)} AND {condition}
        QUALIFY row_number() OVER (PARTITION BY number, place ORDER BY c.stage_run) = 1 ORDER BY number, place"""
    return snapshot.query(sql, f"groups:{block.name}")


def read_looks(snapshot: Snapshot, scene: Scene, concepts: list[Concept], asked: list[Concept]) -> Looks:
    run, numbers = f"groups:{scene.name}", {name: view for view, name in enumerate(scene.names)}
    groups = snapshot.query(f"SELECT samples, salience {GROUPS_IN} ORDER BY number", run)
    crops = crops_in(snapshot, scene)
    return Looks(
        [concepts.index(concept) for concept in asked],
        [members.values.to_numpy().astype(np.intp) for members in groups["samples"]],
        groups["salience"].to_numpy(),
        crops["number"].to_numpy(),
        np.array([numbers[name] for name in crops["view"].to_pylist()], int),
        np.column_stack([crops[column].to_numpy() for column in WINDOW]),
        *log_odds(snapshot, crops, asked),
    )


def _vectors(rows: pa.Table) -> Floats:
    packed = np.frombuffer(b"".join(rows["embedding"].to_pylist()), "<f2")
    return packed.reshape(len(rows), len(packed) // max(len(rows), 1)).astype(float)
