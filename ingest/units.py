"""The unit of supplied poses."""

import logging

from panorai_graph.errors import InputError, some
from panorai_graph.formats.units import metres_in
from panorai_graph.geometry.poses import POSE
from panorai_graph.ingest.delivery import Delivery
from panorai_graph.store.commit import Commit
from panorai_graph.store.schema import SUPPLIED
from panorai_graph.store.snapshot import Row, Snapshot

log = logging.getLogger(__name__)


def set_units(commit: Commit, delivery: Delivery, given: dict[str, list[Row]]) -> bool:
    """The unit of supplied poses becomes their frame's similarity, so stating it later recomputes nothing."""
    request, model = delivery.request, delivery.model
    metric = delivery.table.metric or (model and model.metric) or any(arrival.pose for arrival in delivery.arrivals)
    origin = request.poses or request.model or some(map(str, request.sources))
    if metric and request.units not in (None, "m"):
        raise InputError(f"{origin} is in metres by its format. Leave out --units.")
    units = "m" if metric else request.units
    _check_mix(commit.before, given, origin, metric=bool(metric), unknown=bool(model) and units is None)
    if units is None or given["positions"] or (request.assets and not given["poses"]):
        return False
    if not given["poses"] and not commit.before.rows("FROM frames WHERE id = ?", SUPPLIED):
        if not delivery.depths:
            raise InputError(
                "--units gives the unit of supplied poses, and there are none. Give it with --poses, also for a table "
                "of positions; or see `scale`."
            )
        log.warning("Without supplied poses the site stays scale-free; depth is scaled to fit its tracks.")
        return False
    stated = commit.before.column("SELECT scale FROM stored.placements WHERE frame = ?", SUPPLIED)
    if given["poses"] and stated and stated[0] != metres_in(units):
        raise InputError(
            f"{origin} is in {units}, and the site's earlier poses are not. Convert it; "
            "or, if their unit was stated wrongly, correct it with --units alone."
        )
    unmoved = dict.fromkeys(POSE, 0.0) | {"qw": 1.0}
    commit.put("placements", [{"frame": SUPPLIED, "metric": True, "scale": metres_in(units), **unmoved}])
    return stated != [metres_in(units)]


def _check_mix(before: Snapshot, given: dict[str, list[Row]], origin: object, *, metric: bool, unknown: bool) -> None:
    """All supplied poses share one frame, which a model of `unknown` unit has no reason to be in."""
    earlier, new = set(before.column("SELECT view FROM stored.poses WHERE stage_run IS NULL")), given["poses"]
    kept = earlier - {row["view"] for row in new}
    stated = before.rows("FROM stored.placements WHERE frame = ?", SUPPLIED)
    if new and unknown and (kept or stated):
        raise InputError(
            f"{origin} has coordinates of its own, and the site has other supplied poses. If they are the same "
            "coordinates, give their --units. If not, ingest the photos without the model: they register into the site."
        )
    if new and metric and kept and not stated:
        raise InputError(
            f"{origin} is in metres, and the site's earlier poses have no unit. If they are in the same coordinates, "
            "first say so with --units m alone. If not, use another site."
        )
