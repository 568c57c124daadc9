"""The usual measures of a range map's error."""

import numpy as np

from panorai_graph.geometry.types import Floats


def depth_errors(found: Floats, truth: Floats, *, median_scaling: bool = False) -> dict[str, float]:
    """Over the places where `truth` is finite. Where `found` is NaN counts only in `coverage` and `delta_1_all`."""
    asked = np.isfinite(truth)
    both = asked & np.isfinite(found)
    coverage, found, truth = float(both.sum() / max(asked.sum(), 1)), found[both].astype(float), truth[both]
    if not coverage:
        return {"coverage": 0.0, "delta_1_all": 0.0}
    found *= np.median(truth) / np.median(found) if median_scaling else 1
    relative, logs = np.abs(found / truth - 1), np.abs(np.log(found / truth))
    deltas = {f"delta_{power}": float((logs < power * np.log(1.25)).mean()) for power in (1, 2, 3)}
    return {
        "abs_rel": float(relative.mean()),
        "median_rel": float(np.median(relative)),
        "rmse": float(np.sqrt(((found - truth) ** 2).mean())),
        "rmse_log": float(np.sqrt((logs**2).mean())),
        **deltas,
        "coverage": coverage,
        "delta_1_all": deltas["delta_1"] * coverage,
    }
