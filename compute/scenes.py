"""A scene is the posed views of one survey in one frame. Nothing is triangulated or voted on across scenes."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from panorai_graph.formats.poses_and_tracks import POSE
from panorai_graph.geometry.poses import Pose
from panorai_graph.shots import Shot, shots_of
from panorai_graph.store.snapshot import Row, Snapshot


@dataclass(frozen=True)
class Scene:
    frame: str
    survey: str
    prefix: str  # makes supplied track ids unique in the site
    shots: list[Shot]
    rows: list[Row]  # of `local_poses`, one a shot

    @property
    def name(self) -> str:
        return f"{self.frame}/{self.survey}"

    @property
    def names(self) -> list[str]:
        return [shot.name for shot in self.shots]

    @property
    def poses(self) -> Pose:
        return Pose.from_rows(np.array([[row[column] for column in POSE] for row in self.rows]))

    @property
    def registered_here(self) -> bool:
        return all(row["stage_run"] for row in self.rows)

    @property
    def reads(self) -> object:
        return [self.prefix, self.rows, [shot.masks.layers for shot in self.shots]]

    @property
    def inputs(self) -> list[str]:
        runs = [f"run:{row['stage_run']}" for row in self.rows if row["stage_run"]]
        return list(dict.fromkeys([*(node for shot in self.shots for node in shot.inputs), *runs]))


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
