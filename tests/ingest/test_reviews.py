import numpy as np
import pytest
from helpers import cli, column, edit_arrays, value

from panorai_graph import InputError
from panorai_graph.compute.objects.identity import Register
from panorai_graph.compute.objects.reduction_stage import _known
from panorai_graph.compute.stage import table_of
from panorai_graph.geometry.cameras import Panorama
from panorai_graph.settings import Presence
from panorai_graph.store.store import Store
from panorai_graph.synthetic.survey import view_name

RUN = "reduction:site"


def listed(site):
    return {row["id"]: row for row in site.objects().to_pylist()}


def said(row):
    return row["concept"], row["state"], row["review"], row["tag"]


def centre(row):
    return np.array([row[axis] for axis in "xyz"])


def found(site):
    """The hypotheses behind the objects, by the objects' ids."""
    return {row["object"]: row | {"id": row["hypothesis"]} for row in _known(Store(site.path).snapshot(), {})}


def rerun(site, hypotheses):
    """Commit what the real matching makes of these hypotheses, as a run that found them would."""
    with Store(site.path).commit("reduction") as commit:
        register = Register(_known(commit.before, {}), commit.before.rows("FROM stored.objects"), {}, 0.2, Presence())
        register.reduce(list(hypotheses.values()))
        commit.end_run(RUN)
        commit.add("sightings", table_of("sightings", register.sightings), RUN)
        for table, rows in {
            "objects": register.new,
            "events": register.events,
            "successions": register.successions,
        }.items():
            commit.add(table, table_of(table, rows))
    return listed(site)


def fused(hypotheses, kept, other):
    whole = hypotheses[kept] | {"tracks": hypotheses[kept]["tracks"] + hypotheses[other]["tracks"]}
    return {name: row for name, row in hypotheses.items() if name != other} | {kept: whole}


def parted(hypotheses, name):
    row = hypotheses[name]
    part = row | {"id": f"{name}'", "tracks": row["tracks"][:5]}
    return hypotheses | {name: row | {"tracks": row["tracks"][5:]}, part["id"]: part}


def box_on(plant, poses, near, rank=0):
    """The true box of the asset nearest to a point, and a box on it in one of its nearest views."""
    low, high = min(map(plant.box, range(len(plant.concepts))), key=lambda box: np.linalg.norm(box.mean(0) - near))
    middle, half = (low + high) / 2, (high - low) / 2
    view = np.argsort(np.linalg.norm(poses.centre - middle, axis=1))[rank]
    bearing, span = poses[view].bearings_to(middle[None])
    camera = Panorama(2048, 1024)
    pixel, reach = camera.pixels(bearing)[0][0], np.arctan([half[:2].max(), half[2]] / span) / camera.pixel_angle
    return middle, (
        view_name(view),
        [(pixel[0] - reach[0]) % 2048, pixel[1] - reach[1], (pixel[0] + reach[0]) % 2048, pixel[1] + reach[1]],
    )


def test_reviews_show_at_once_with_who_and_when_and_can_be_undone(mapped):
    start, note = mapped.version, "'); DROP VIEW objects; --\n<b>leaks</b>"
    mapped.review("reject", "drum-1", "drum-3", by="inspector")
    mapped.review("relabel", "tank-1", value="Drum")
    (row,) = mapped.review("note", "tank-1", value=note, by="operator").to_pylist()
    assert (*said(row), row["note"], row["reviewed_by"]) == ("drum", "confirmed", None, None, note, "operator")
    assert abs((row["reviewed_at"] - value(mapped, "SELECT max(time) FROM commits")).total_seconds()) < 60
    assert sorted(mapped.objects("drum", "confirmed")["id"].to_pylist()) == ["drum-2", "drum-4", "tank-1"]
    assert set(mapped.views("drum")["object"].to_pylist()) == {"drum-2", "drum-4", "tank-1"}
    assert "drum-3" not in mapped.near("drum-1")["id"].to_pylist()
    assert said(listed(mapped.at(start))["drum-1"]) == ("drum", "confirmed", None, None)
    assert said(mapped.review("undo", "drum-3").to_pylist()[0]) == ("drum", "confirmed", None, None)
    assert column(mapped, "SELECT kind FROM events WHERE node = 'drum-3' ORDER BY version") == [
        "confirmed",
        "rejected",
        "undone",
    ]
    assert column(mapped, "SELECT object FROM reviews WHERE undone") == ["drum-3"]
    assert not any(mapped.status()["stale"].to_pylist())


def test_a_review_made_during_a_run_keeps_an_object_that_the_run_loses(mapped, supplied, tmp_path):
    def no_valves(_, arrays):
        arrays["scores"][arrays["channels"] == "valve"] = 0

    def meanwhile(stage, done, _):
        if stage == "reduction" and not done:
            mapped.review("accept", "valve-1")

    before = listed(mapped)["valve-1"]
    mapped.ingest(cams=edit_arrays(supplied["cams"], tmp_path / "cams", no_valves))
    mapped.run(progress=meanwhile)
    (kept,) = mapped.objects("valve").to_pylist()
    assert (kept["id"], kept["state"], kept["reasons"]) == ("valve-1", "confirmed", ["lost"])
    assert centre(kept) == pytest.approx(centre(before))
    assert kept["view_count"] == len(mapped.views("valve-1")) == before["view_count"]


def test_reviews_follow_the_merges_and_splits_of_later_runs(mapped):
    own = found(mapped)
    mapped.review("tag", "drum-1", value="D-1")
    mapped.review("reject", "valve-2", "tank-2")
    once = parted(fused(fused(own, "drum-3", "drum-1"), "valve-1", "valve-2"), "tank-2")
    now = rerun(mapped, once)
    assert ("drum-1" in now, now["drum-3"]["tag"]) == (False, "D-1")
    assert ("valve-2" in now, said(now["valve-1"])) == (False, ("valve", "confirmed", None, None))
    assert now["tank-2"]["review"] == now["tank-3"]["review"] == "rejected"
    once["drum-4"]["tracks"] += [f"new-{number}" for number in range(2000)]
    rerun(mapped, once)
    now = rerun(mapped, fused(once, "drum-4", "drum-3"))
    assert [name for name, row in now.items() if row["tag"]] == ["drum-4"]
    mapped.review("accept", "tank-2")
    now = rerun(mapped, parted(own, "tank-2"))
    assert [name for name, row in now.items() if row["tag"]] == ["drum-1"]
    assert [now[name]["review"] for name in ("valve-2", "tank-2", "tank-3")] == ["rejected", "accepted", "rejected"]


def test_no_tag_is_lost_or_doubled(mapped):
    own = found(mapped)
    mapped.review("tag", "drum-1", value="D-1")
    with pytest.raises(InputError, match="drum-1 has the tag d 1 already"):
        mapped.review("tag", "drum-3", value="d 1")
    mapped.review("tag", "drum-3", value="D-3")
    now = rerun(mapped, fused(own, "drum-3", "drum-1"))
    assert [(now[name]["tag"], now[name]["reasons"]) for name in ("drum-1", "drum-3")] == [
        ("D-1", ["lost"]),
        ("D-3", []),
    ]
    with pytest.raises(InputError, match="cannot have the tags D-1, D-3"):
        mapped.review("merge", "drum-1", "drum-3")


def test_merged_objects_pool_their_boxes_and_views_and_split_again(mapped, plant, poses):
    own, before = found(mapped), listed(mapped)
    left, right = before["drum-1"], before["drum-3"]
    (whole,) = mapped.review("merge", "drum-1", "drum-3").to_pylist()
    assert (whole["min_x"], whole["max_x"]) == pytest.approx((left["min_x"], right["max_x"]))
    assert whole["view_count"] == len(mapped.views("drum-1")) == 10
    with pytest.raises(InputError, match="drum-3 was merged, and is listed as drum-1"):
        mapped.views("drum-3")
    truths, boxes = zip(*(box_on(plant, poses, centre(row)) for row in (left, right)), strict=True)
    parts = mapped.review("split", "drum-1", boxes=boxes).to_pylist()
    assert [part["id"] for part in parts] == ["drum-m1", "drum-m2"]
    assert np.array([centre(part) for part in parts]) == pytest.approx(np.array(truths), abs=0.25)
    with pytest.raises(InputError, match="later reviews on top"):
        mapped.review("undo", "drum-3")
    now = rerun(mapped, fused(own, "drum-3", "drum-1"))
    assert sorted(name for name in now if "drum" in name) == ["drum-2", "drum-4", "drum-m1", "drum-m2"]


def test_a_long_object_is_cut_into_equal_parts(mapped):
    whole, start = listed(mapped)["pipe-1"], mapped.version
    parts = mapped.review("split", "pipe-1", value="3").to_pylist()
    cuts = np.linspace(whole["min_x"], whole["max_x"], 4)
    assert [part["min_x"] for part in parts] + [parts[-1]["max_x"]] == pytest.approx(cuts)
    changes = {row["node"]: row["change"] for row in mapped.diff(start).to_pylist()}
    assert changes == {"pipe-1": "removed"} | dict.fromkeys(["pipe-m1", "pipe-m2", "pipe-m3", "review:1"], "added")


def test_a_part_does_not_swallow_the_neighbours_in_its_box(mapped):
    mapped.review("merge", "drum-1", "drum-4")
    mapped.review("split", "drum-1", value="2")
    assert sorted(mapped.objects("drum")["id"].to_pylist()) == ["drum-2", "drum-3", "drum-m1", "drum-m2"]


def test_an_added_object_stands_where_its_boxes_meet_and_is_listed_once(mapped, plant, poses, tmp_path):
    own, before = found(mapped), listed(mapped)
    truth, first = box_on(plant, poses, centre(before["valve-1"]))
    _, second = box_on(plant, poses, truth, 1)
    with pytest.raises(InputError, match="valve-1 is a valve at that place already"):
        mapped.review("add", value="valve", boxes=[first])
    rerun(mapped, {name: row for name, row in own.items() if name != "valve-1"})
    (made,) = mapped.review("add", value="valve", boxes=[first, second]).to_pylist()
    assert (made["id"], *said(made), made["view_count"]) == ("valve-m1", "valve", "confirmed", "accepted", None, 2)
    assert centre(made) == pytest.approx(truth, abs=0.02)
    assert "add valve-m1" in str(mapped.explain("valve-m1", picture=tmp_path / "valve.png")["text"].to_pylist())
    apart = np.linalg.norm(poses.centre[0] - poses.centre[9])
    mapped.scale(distance=2 * apart, between=[view_name(0), view_name(9)])
    now = listed(mapped)
    spans = [
        np.linalg.norm(centre(a) - centre(b)) for a, b in ((now["valve-m1"], now["tank-1"]), (made, before["tank-1"]))
    ]
    assert spans[0] == pytest.approx(2 * spans[1])
    assert sorted(name for name in rerun(mapped, own) if "valve" in name) == ["valve-2", "valve-m1"]


@pytest.mark.parametrize(
    ("words", "options", "cause"),
    [
        (["acept", "tank-1"], {}, "Did you mean 'accept'"),
        (["accept", "tank-1", "tank-9"], {}, "'tank-9' is not an object"),
        (["tag", "tank-1", "tank-2"], {"value": "V-1"}, "Write: review SITE tag OBJECT TAG"),
        (["tag", "tank-1"], {"value": "V\x1b[0m"}, "control character"),
        (["note", "tank-1"], {"value": "x" * 4001}, "Shorten it to 4000"),
        (["split", "tank-1"], {"value": "1"}, "no number of parts"),
        (["add"], {"value": "tank", "boxes": [("view0000", (0.1, 0.1, 0.2, 0.2))]}, "is no box"),
        (
            ["add"],
            {"value": "tank", "boxes": [("view0000", (9, 9, 40, 40)), ("view0009", (9, 700, 40, 740))]},
            "one place",
        ),
    ],
)
def test_a_bad_review_names_its_cause_and_changes_nothing(_mapped, words, options, cause):
    start = _mapped.version
    with pytest.raises(InputError, match=cause):
        _mapped.review(*words, **options)
    assert _mapped.version == start


def test_the_command_takes_the_value_last(mapped):
    done = cli("review", mapped.path, "tag", "tank-1", "V-101", "--by", "inspector", "--format", "csv")
    assert ",V-101,,inspector," in done.stdout
