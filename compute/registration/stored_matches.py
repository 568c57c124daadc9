"""Reading the match graph of some views back from the store."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from panorai_graph.compute.registration.linking import Matches, MatchGraph
from panorai_graph.compute.registration.rigs import Rigs
from panorai_graph.geometry.types import Array
from panorai_graph.shots import Shot
from panorai_graph.store.blobs import Blobs
from panorai_graph.store.snapshot import Row, Snapshot

LOADED = 1024  # views whose keypoints stay in memory, at about 100 kB each


@dataclass(frozen=True)
class StoredMatches:
    """Views are numbered by their place in `names`. The keypoints stay on disk until a worker wants them."""

    names: list[str]
    blobs: Blobs
    arrays: list[str | None]
    matches: Matches
    rigs: Rigs

    def graph(self) -> MatchGraph:
        @lru_cache(LOADED)
        def keypoints(view: int) -> list[Array]:
            name = self.arrays[view]
            return self.blobs.arrays(name, "bearings", "sizes") if name else [np.empty((0, 3)), np.empty(0)]

        return MatchGraph(_Column(keypoints, 0), _Column(keypoints, 1), self.matches, self.rigs)


@dataclass(frozen=True)
class _Column:
    load: Callable[[int], list[Array]]
    column: int

    def __getitem__(self, view: int) -> Array:
        return self.load(view)[self.column]


def connected_pairs(snapshot: Snapshot) -> list[Row]:
    """Rows of view_a, view_b, stage_run and key. The key, unlike the digest, also covers the keypoints."""
    return snapshot.rows("""
        SELECT view_a, view_b, stage_run, key FROM stored.pairs JOIN stage_runs ON id = stage_run
        WHERE inliers > 0 ORDER BY stage_run""")


def read_matches(snapshot: Snapshot, shots: list[Shot], pairs: list[Row]) -> StoredMatches:
    names = [shot.name for shot in shots]
    number = {name: k for k, name in enumerate(names)}
    # Sorted here, as DuckDB would copy all the matches to sort them.
    table = snapshot.query(
        "SELECT stage_run, keypoints_a, keypoints_b FROM stored.pairs WHERE stage_run IN (SELECT unnest(?::VARCHAR[]))",
        [pair["stage_run"] for pair in pairs],
    )
    found = {run.as_py(): np.stack([a.values, b.values], axis=1) for run, a, b in zip(*table.columns, strict=True)}
    matches = {
        (number[pair["view_a"]], number[pair["view_b"]]): found[pair["stage_run"]]
        for pair in sorted(pairs, key=lambda pair: pair["stage_run"])
    }
    features = snapshot.mapping("SELECT view, arrays FROM stored.features")
    return StoredMatches(names, snapshot.blobs, [features.get(name) for name in names], matches, Rigs.of(shots))
