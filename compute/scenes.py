"""A scene is the posed views of one survey in one frame. Nothing is triangulated or voted on across scenes."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from panorai_graph.compute.stage import content_hash
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.types import Bools, Ints
from panorai_graph.observed import digests_of, runs_behind
from panorai_graph.shots import Shot, shots_of
from panorai_graph.store.snapshot import Row, Snapshot, remembered


@dataclass(frozen=True, eq=False)
class Scene:
    """Or a block of one, which has a `seed`. It answers for the views of its core, and only reads its `rim`."""

    frame: str
    survey: str
    prefix: str  # makes supplied track ids unique in the site
    shots: list[Shot]
    rows: list[Row]  # of `local_poses`, one a shot
    seed: str = ""
    rim: frozenset[str] = frozenset()

    def part(self, views: Ints, seed: str, core: Bools) -> "Scene":
        shots, rows = [self.shots[view] for view in views], [self.rows[view] for view in views]
        rim = frozenset(shot.name for shot, inside in zip(shots, core, strict=True) if not inside)
        return replace(self, shots=shots, rows=rows, seed=seed, rim=rim)

    @property
    def key(self) -> tuple[str, str]:
        return self.frame, self.survey

    @property
    def name(self) -> str:
        return f"{self.frame}/{self.survey}" + (f"/{self.seed}" if self.seed else "")

    @cached_property
    def core(self) -> Bools:
        return np.array([name not in self.rim for name in self.names], bool)

    @cached_property
    def names(self) -> list[str]:
        return [shot.name for shot in self.shots]

    @cached_property
    def poses(self) -> Pose:
        return Pose.of(self.rows)

    @property
    def registered_here(self) -> bool:
        return all(row["stage_run"] for row in self.rows)

    @cached_property
    def reads(self) -> str:
        return content_hash([self.prefix, self.rows, [shot.masks.layers for shot in self.shots], sorted(self.rim)])

    @property
    def inputs(self) -> list[str]:
        runs = [f"run:{row['stage_run']}" for row in self.rows if row["stage_run"]]
        return list(dict.fromkeys([*(node for shot in self.shots for node in shot.inputs), *runs]))

    def own(self, rows: dict[str, Row]) -> dict[str, Row]:
        """Of rows by view, those of its views."""
        return {name: rows[name] for name in self.names if name in rows}

    def tracked(self, snapshot: Snapshot) -> tuple[object, list[str]]:
        """The `reads` and `inputs` of a unit that uses its poses and tracks."""
        runs = runs_behind(snapshot, self.names)
        return [self.reads, digests_of(snapshot, self.names)], [f"run:{run}" for run in runs]


@remembered
def scenes_of(snapshot: Snapshot, *, gated: bool) -> list[Scene]:
    """With `gated`, only views that have passed the pose gate."""
    passed = "AND view IN (SELECT view FROM stored.pose_checks WHERE consistent)" if gated else ""
    poses = snapshot.keyed(f"FROM local_poses WHERE frame NOTNULL {passed}")
    first = snapshot.column("""
        SELECT s.name FROM stored.supplied_tracks t JOIN stored.views v ON v.name = t.view
        JOIN surveys s ON s.name = v.survey ORDER BY s.number LIMIT 1""")
    groups = defaultdict(list)
    for name, shot in shots_of(snapshot).items():
        if name in poses:
            groups[poses[name]["frame"], shot.survey].append(shot)
    scenes: list[Scene] = []
    for (frame, survey), members in groups.items():
        bare = first in ([], [survey]) and all(scene.survey != survey for scene in scenes)
        scenes.append(
            Scene(frame, survey, "" if bare else f"{frame}/{survey}/", members, [poses[s.name] for s in members])
        )
    return scenes
