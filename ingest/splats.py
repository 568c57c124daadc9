"""A 3DGS file as one of the site's splats."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from panorai_graph.geometry.gaussians import Gaussians
from panorai_graph.geometry.poses import Similarity
from panorai_graph.splats import Splat, site_from_frame
from panorai_graph.store.commit import Commit, Staging
from panorai_graph.store.schema import SUPPLIED

LARGEST = """
    SELECT frame FROM views WHERE frame NOTNULL GROUP BY frame
    ORDER BY count(*) FILTER (survey = ?) DESC, count(*) DESC, frame LIMIT 1"""


def record_splat(commit: Commit, staging: Staging, path: Path, gaussians: Gaussians, survey: str, posed: bool) -> int:
    """It is in the coordinates of the poses that come with it if it is `posed`, and else in the site's.

    It is kept in a frame, so that it follows when that is scaled or placed.
    """
    frame = SUPPLIED if posed else next(iter(commit.before.column(LARGEST, survey)), SUPPLIED)
    motion = Similarity(1.0, np.eye(3), np.median(gaussians.means, axis=0))
    own = replace(gaussians, means=gaussians.means - motion.shift)
    if not posed:
        motion = site_from_frame(commit.before, frame).inverse() @ motion
    blob = Splat(own, motion, "ray", 0.0, np.inf, np.empty((0, 7)), np.empty((0, 3))).blob()
    row = {"id": path.name, "frame": frame, "survey": survey, "gaussians": len(own), "projection": "ray"}
    return commit.put("splats", [row | {"views": [], "test_views": [], "arrays": staging.add(blob)}])
