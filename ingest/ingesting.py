"""An ingest: photos and side data become one commit, or none."""

import logging

import pyarrow as pa

from panorai_graph.depth_scale import check_scale
from panorai_graph.errors import InputError, some
from panorai_graph.formats.models import fingerprint, is_at_hand
from panorai_graph.ingest.arrivals import admit
from panorai_graph.ingest.assets import record_assets
from panorai_graph.ingest.concepts import Evidence, record_concepts
from panorai_graph.ingest.delivery import Delivery, Request, receive
from panorai_graph.ingest.roster import Roster
from panorai_graph.ingest.side_data import side_rows
from panorai_graph.ingest.splats import record_splat
from panorai_graph.ingest.units import set_units
from panorai_graph.settings import Settings, stored_settings
from panorai_graph.store.commit import Commit
from panorai_graph.store.snapshot import Row
from panorai_graph.store.store import Store

FIRST_SURVEY = "first"
AWAITED = """SELECT name FROM stored.views WHERE photo IS NULL AND camera LIKE '{"model": "lens"%' LIMIT 1"""

log = logging.getLogger(__name__)


def ingest(store: Store, request: Request) -> pa.Table:
    """Rows of (item, given, changed)."""
    with store.staging() as staging:
        delivery = receive(request, staging, bool(store.snapshot().rows(AWAITED)))
        with store.commit("ingest", staging) as commit:
            counts = _record(commit, delivery)
            commit.message = (
                ", ".join(f"{changed} {item}" for item, (_, changed) in counts.items() if changed) or "options"
            )
    rows = [
        {"item": item.replace("raw_depths", "points"), "given": given, "changed": changed}
        for item, (given, changed) in counts.items()
        if given
    ]
    return pa.Table.from_pylist(rows, pa.schema({"item": pa.string(), "given": pa.int64(), "changed": pa.int64()}))


def _record(commit: Commit, delivery: Delivery) -> dict[str, tuple[int, int]]:
    request, survey = delivery.request, _choose_survey(commit, delivery.request.survey)
    stations = commit.before.mapping("SELECT view, station FROM stored.stations")
    roster = Roster(commit.before.rows("FROM stored.views"), survey, stations)
    arrived = admit(commit.before, roster, delivery)
    if elsewhere := sorted(name for name in roster.own if roster.views[name]["survey"] != survey):
        log.warning("Already in another survey, and left there: %s.", some(elsewhere))
    given = side_rows(commit.before, roster, delivery, arrived)
    given |= {"settings": request.settings, "examples": delivery.examples}
    if not set_units(commit, delivery, given) and not given["poses"] and not given["positions"]:
        check_scale(commit.before, [(row, delivery.staging.path(row["arrays"])) for row in given["depths"]])
    _check_encoder(commit, delivery)
    _drop_superseded(commit, delivery, roster, given)
    given = {"views": list(roster.touched.values()), **given}
    counts = {table: (len(rows), commit.put(table, rows)) for table, rows in given.items()}
    counts.pop("origins", None)
    if delivery.assets is not None:
        counts["assets"] = len(delivery.assets), record_assets(commit, delivery.assets)
    if request.splat and delivery.gaussians:
        posed = bool(given["poses"])
        counts["splats"] = 1, record_splat(commit, delivery.staging, request.splat, delivery.gaussians, survey, posed)
    evidence = Evidence(commit.before, roster.views.values(), given["cams"], given["boxes"])
    if delivery.concepts:
        evidence.check(delivery.concepts, _settings(commit, request), str(request.concepts))
    return counts | {"concepts": record_concepts(commit, delivery.concepts, evidence)}


def _choose_survey(commit: Commit, asked: str | None) -> str:
    surveys = commit.before.keyed("FROM surveys")
    chosen = asked or next((name for name, row in surveys.items() if row["current"]), FIRST_SURVEY)
    surveys.setdefault(chosen, {"name": chosen, "number": len(surveys) + 1})
    commit.put("surveys", [row | {"current": name == chosen} for name, row in surveys.items()])
    return chosen


def _drop_superseded(commit: Commit, delivery: Delivery, roster: Roster, given: dict[str, list[Row]]) -> None:
    posed, placed = ({row["view"] for row in given[table]} for table in ("poses", "positions"))
    pictured = {name for name in posed | placed if roster.views[name]["photo"]}
    dropped = {
        "positions": posed,
        "poses": placed & pictured,
        # A model's tracks stand in for photos, in the axes that it has before any EXIF turn.
        "supplied_tracks": posed & pictured if delivery.model else set(),
        "stations": roster.own if delivery.request.camera and not delivery.model else set(),  # it may be no rig
    }
    for table, views in dropped.items():
        held = views and commit.before.column(f"SELECT view FROM stored.{table}")
        commit.delete(table, views.intersection(held) - {row["view"] for row in given.get(table, [])})


def _check_encoder(commit: Commit, delivery: Delivery) -> None:
    """Where the model is not at hand, `lessons` checks it instead."""
    for example in delivery.examples[:1]:
        model = _settings(commit, delivery.request).appearance.model
        if is_at_hand(model, "model.safetensors") and fingerprint(model) != example["encoder"]:
            raise InputError(
                f"{delivery.request.taught} was taught with other weights than those of {model}. "
                "Set appearance.model as it is in the site that exported the file."
            )


def _settings(commit: Commit, request: Request) -> Settings:
    values = commit.before.mapping("SELECT key, value FROM stored.settings")
    return stored_settings(values | {row["key"]: row["value"] for row in request.settings})
