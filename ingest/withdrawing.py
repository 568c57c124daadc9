"""Taking views out of a site, with all that was given for them. What stages made of them goes with the next run."""

import csv
import logging
from collections.abc import Sequence

import pyarrow as pa

from panorai_graph.errors import InputError, some
from panorai_graph.formats.concepts import channels_for
from panorai_graph.geometry.sphere import length
from panorai_graph.ingest.concepts import Evidence, record_concepts
from panorai_graph.ingest.ranging import Ranger
from panorai_graph.ingest.roster import frame_of, view_named
from panorai_graph.lexicon import concepts_of, taught
from panorai_graph.settings import Settings, stored_settings
from panorai_graph.store.commit import Commit
from panorai_graph.store.snapshot import Row, Snapshot
from panorai_graph.store.store import Store
from panorai_graph.store.tables import TABLES
from panorai_graph.store.views.following import HELD

REPORT = pa.schema({"view": pa.string(), "survey": pa.string(), "confirmed": pa.int64()})
CONFIRMED = "SELECT view, count(*) FROM object_views WHERE verdict = 'confirms' GROUP BY view"
# The reviewed objects that no other view confirms.
UNPROVEN = f"""{HELD}
    SELECT object FROM object_views SEMI JOIN held ON id = object WHERE verdict = 'confirms'
    GROUP BY object HAVING bool_and(list_contains(?, view)) ORDER BY object"""
TRAINED = """
    SELECT id, 'run splat' FROM stored.splats s WHERE list_has_any(s.views, $1)
    UNION ALL SELECT id, 'train depth' FROM stored.depth_models m WHERE list_has_any(m.views, $1)"""

log = logging.getLogger(__name__)


def withdraw(store: Store, names: Sequence[str]) -> pa.Table:
    """Rows of (view, survey, confirmed), the last being how many objects it confirmed."""
    if not names:
        raise InputError("Name the views to withdraw. The table `views` lists them.")
    with store.commit("withdraw") as commit:
        before, views = commit.before, commit.before.keyed("FROM stored.views")
        going = sorted({view for name in names for view in _meant(name, views)})
        left = [row for name, row in views.items() if name not in going]
        settings = stored_settings(before.mapping("SELECT key, value FROM stored.settings"))
        _check_examples(before, going)
        _check_held_out(settings, going, left)
        _keep_statements(commit, going)
        _keep_concepts(commit, settings, list(views.values()), left)
        _end(commit, going)
        commit.message = some(going)
    _tell(before, going, len(left))
    confirmed = before.mapping(CONFIRMED)
    rows = [{"view": view, "survey": views[view]["survey"], "confirmed": confirmed.get(view, 0)} for view in going]
    return pa.Table.from_pylist(rows, REPORT)


def _meant(given: str, views: dict[str, Row]) -> list[str]:
    """A view, or all that were cut from one side-by-side frame."""
    frames = {name: name.rpartition("#")[0] if frame_of(view) else name for name, view in views.items()}
    found = view_named(given, {*views, *frames.values()})
    return [found] if found in views else [name for name, frame in frames.items() if frame == found]


def _end(commit: Commit, going: list[str]) -> None:
    """Only given rows have a key of their own, so a stage's stay for the runner to drop."""
    commit.delete("views", going)
    for name, table in TABLES.items():
        if table.key == "view":
            given = "AND stage_run IS NULL" if "stage_run" in table.arrow.names else ""
            held = f"SELECT view FROM stored.{name} WHERE view IN (SELECT unnest(?)) {given}"
            commit.delete(name, commit.before.column(held, going))


def _check_examples(before: Snapshot, going: list[str]) -> None:
    for row in before.rows("FROM stored.examples WHERE list_contains(?, view) ORDER BY concept, view", going):
        raise InputError(
            f"{row['concept']} was taught from a mark in {row['view']}. First drop its examples with "
            f"`teach SITE {row['concept']} --forget`, and teach it in other views. The table `examples` has its marks."
        )


def _check_held_out(settings: Settings, going: list[str], left: list[Row]) -> None:
    def spellings(views: list[str]) -> set[str]:
        return {name for view in views for name in (view, view.rpartition(".")[0])} - {""}

    named = map(str.strip, next(csv.reader([settings.splat.test_views], skipinitialspace=True), []))
    if lost := spellings(going).intersection(named) - spellings([view["name"] for view in left]):
        raise InputError(
            f"splat.test_views holds out {some(sorted(lost))}. "
            "First name other views, or none, with `ingest SITE --set splat.test_views=...`."
        )


def _keep_statements(commit: Commit, going: list[str]) -> None:
    """A person chose the views of a distance or a control point. Those of a height, and each gauge, are ours."""
    for row in commit.before.rows("FROM stored.statements ORDER BY name"):
        if row["kind"] != "height" and (picked := sorted({s["view"] for s in row["sights"]}.intersection(going))):
            fix = "drop it with `scale --forget`, and state it in other views"
            fix = "give `scale --control` the table without those rows" if row["kind"] == "control" else fix
            raise InputError(f"The {row['kind']} {row['name']!r} was picked in {some(picked)}. First {fix}.")
        if any({sight["view"], sight["gauge"]}.intersection(going) for sight in row["sights"]):
            sights = [_regauged(commit.before, row, sight, going) for sight in row["sights"]]
            commit.put("statements", [row | {"sights": sights}])


def _regauged(before: Snapshot, statement: Row, sight: Row, going: list[str]) -> Row:
    """The same length, as a share of the way between two views that stay."""
    ends, ranger = [sight["view"], sight["gauge"]], Ranger(before)
    frames = {ranger.posed.get(view, {}).get("frame") for view in ends}
    if set(ends).isdisjoint(going) or len(frames) > 1 or not (frame := frames.pop()):
        return sight  # untouched, or out of force already, which `place` reports
    a, b = ranger.poses(ends).centre
    ranger.leave_out(going)
    views = ranger.views_of(frame)
    if len({tuple(centre) for centre in ranger.poses(views).centre}) < 2:
        raise InputError(
            f"The {statement['kind']} {statement['name']!r} needs two views of {frame} that stand apart. "
            f"First drop it with `scale --forget --frame {frame}`."
        )
    view = sight["view"] if sight["view"] in views else views[0]
    return sight | {"view": view} | ranger.gauged(view, sight["reach"] * float(length(a - b)))


def _keep_concepts(commit: Commit, settings: Settings, views: list[Row], left: list[Row]) -> None:
    """Default concepts follow the evidence that is left. Chosen ones must still have theirs."""
    had, evidence = Evidence(commit.before, views).channels, Evidence(commit.before, left)
    if had == evidence.channels:
        return
    if commit.before.rows("FROM stored.concepts WHERE chosen"):
        supplied = [
            concept
            for concept in concepts_of(commit.before)
            if concept.id not in taught(commit.before) and any(channels_for(proxy, had) for proxy in concept.proxies)
        ]
        evidence.check(supplied, settings, "Ingest other --concepts first. Without those views")
    record_concepts(commit, None, evidence)


def _tell(before: Snapshot, going: list[str], left: int) -> None:
    if unproven := before.column(UNPROVEN, going):
        log.warning("No other view confirms %s, whose reviews stand.", some(unproven))
    for name, command in before.mapping(TRAINED, going).items():
        log.warning("%s keeps what it learnt from those views until the next `%s`.", name, command)
    if left < 2:
        log.warning("Objects need two views, so `run` stops until more are ingested.")
