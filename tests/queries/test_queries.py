import networkx
import numpy as np
import pytest
from helpers import column, places, value
from PIL import Image, ImageColor

from panorai_graph import InputError


def test_views_come_best_first_for_an_object_or_a_concept(mapped):
    rows = mapped.views("tank-1")
    assert set(rows["verdict"].to_pylist()) == {"confirms"}
    assert rows["score"].to_pylist() == sorted(rows["score"].to_pylist(), reverse=True)
    assert len(rows) == value(mapped, "select view_count from objects where id = 'tank-1'")
    assert set(mapped.views("tank")["object"].to_pylist()) == set(mapped.objects("tank")["id"].to_pylist())


@pytest.mark.parametrize("ask", ["views", "objects", "lineage", "history", "explain", "near"])
def test_an_unknown_name_gets_a_suggestion(mapped, ask):
    with pytest.raises(InputError, match="Did you mean"):
        getattr(mapped, ask)("tankk")


def test_the_graph_is_whole(mapped):
    assert value(mapped, "select count(*) - count(distinct id) from nodes") == 0
    assert not column(mapped, "select source from edges union select target from edges except select id from nodes")
    graph = mapped.to_networkx()
    assert (len(graph), graph.size()) == (
        value(mapped, "select count(*) from nodes"),
        value(mapped, "select count(*) from edges"),
    )
    assert networkx.has_path(graph, "tank-1", "view:view0000")
    assert {kind for _, kind in mapped.to_networkx(["view", "object"]).nodes(data="kind")} == {"view", "object"}


def test_lineage_leads_from_an_object_to_its_runs_and_inputs(mapped):
    nodes = set(mapped.lineage("tank-1")["node"].to_pylist())
    assert {
        "run:triangulate:supplied/first",
        "concept:tank",
        "cam:view0000",
        "depth:view0000",
        "view:view0009",
    } <= nodes
    assert "tank-2" not in nodes


def test_history_diff_and_at_agree(mapped):
    first = mapped.version
    mapped.run(settings={"hypotheses.min_tracks": 100_000})
    assert mapped.history()["version"].to_pylist() == list(range(1, mapped.version + 1))
    assert not len(mapped.objects(state="confirmed"))
    was = mapped.at(first).objects(state="confirmed")["id"].to_pylist()
    changed = {row["node"]: row for row in mapped.diff(first).to_pylist()}
    assert all('"state": "confirmed"' in changed[name]["before"] for name in was)
    assert {row["change"] for row in mapped.diff(0, 1).to_pylist()} == {"added"}
    assert not len(mapped.at(1).objects())
    assert len(mapped.at(1).history()) == 1


def test_near_lists_neighbours_by_distance(mapped):
    centres = places(mapped)
    rows = [row for row in mapped.near("tank-1", within=6, limit=99).to_pylist() if row["state"] == "confirmed"]
    distances = {name: np.linalg.norm(centre - centres["tank-1"]) for name, centre in centres.items()}
    assert [row["id"] for row in rows] == sorted((n for n, d in distances.items() if 0 < d <= 6), key=distances.get)
    assert rows


def test_covisible_counts_shared_tracks(mapped):
    best = mapped.covisible("view0004").to_pylist()[0]
    a, b = (set(column(mapped, "select track from observations where view = ?", v)) for v in ("view0004", best["view"]))
    assert (best["shared_tracks"], best["track_jaccard"]) == (len(a & b), len(a & b) / len(a | b))


def test_explain_gives_the_reason_the_views_and_the_lineage(mapped, tmp_path):
    text = " ".join(mapped.explain("tank-1", picture=tmp_path / "a.png")["text"].to_pylist())
    assert all(view in text for view in mapped.views("tank-1", every=True)["view"].to_pylist())
    assert all(words in text for words in ("is confirmed", "supplied CAMs", "transfer IoU", " m."))
    colours = {colour for _, colour in Image.open(tmp_path / "a.png").getcolors(1 << 20)}
    assert {ImageColor.getrgb(name) for name in ("cyan", "lime", "orange", "gold", "magenta")} <= colours
    mapped.run(settings={"hypotheses.min_views": 11})
    assert "Fewer than 11 views" in mapped.explain("tank-1")["text"][1].as_py()
