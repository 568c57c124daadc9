"""Withdrawing a view, and correcting its pose."""

import shutil

import numpy as np
import pytest
from helpers import column, value
from PIL import Image

import panorai_graph
from panorai_graph import InputError
from panorai_graph.ingest import teaching
from panorai_graph.store.store import Store
from panorai_graph.store.views.graph import EDGES, edges_sql
from panorai_graph.synthetic import survey

FOUND = """
    SELECT concept, state, round(x, 6), round(y, 6), round(z, 6), view_count, list_sort(s.tracks) FROM sightings s
    ORDER BY ALL"""


def only(source, target, keep):
    """A copy of a table, with the rows that `keep` passes."""
    header, *rows = source.read_text().splitlines()
    target.write_text("\n".join([header, *filter(keep, rows)]))
    return target


def frames(folder, count):
    folder.mkdir()
    for view in range(count):
        Image.effect_noise((128, 64), 60).save(folder / f"{survey.view_name(view)}.jpg")
    return folder


def test_withdrawing_and_correcting_give_the_objects_of_a_fresh_site(site, supplied, poses, tmp_path):
    final = ("view0002", "view0004", "view0005", "view0006")
    right = only(supplied["poses"], tmp_path / "right.csv", lambda row: row.startswith(final))
    rows = poses.rows()
    rows[5, :2] += 0.02  # little enough to pass the pose gate
    wrong = survey.write_poses(tmp_path / "wrong.csv", poses.from_rows(rows))
    wrong = only(wrong, wrong, lambda row: row.startswith((*final, "view0003")))
    cams = shutil.copytree(supplied["cams"], tmp_path / "cams", ignore=shutil.ignore_patterns("*[01789].npz"))
    given = {"tracks": supplied["tracks"], "cams": cams, "units": "m"}
    site.ingest(poses=wrong, **given)
    site.run("reduction")
    version, before = site.version, site.sql(FOUND)

    (row,) = site.withdraw("view0003").to_pylist()
    assert (row["view"], row["confirmed"] > 0) == ("view0003", True)
    assert "view0003" not in column(site, "SELECT view FROM object_views UNION SELECT view FROM cams")
    assert "view0003" in column(site.at(version), "SELECT name FROM views")
    site.ingest(poses=only(right, tmp_path / "one.csv", lambda row: row.startswith("view0005")))
    site.run("reduction")

    fresh = panorai_graph.open(tmp_path / "fresh.site", create=True)
    fresh.ingest(poses=right, **given)
    fresh.run("reduction")
    assert site.sql(FOUND) == (expected := fresh.sql(FOUND)) != before
    assert expected["state"].to_pylist().count("confirmed") > 2
    for table in ("supplied_tracks", "observations", "object_views"):
        assert column(site, f"SELECT DISTINCT view FROM stored.{table} ORDER BY view") == list(final)


def test_a_review_outlives_its_views_and_no_edge_leads_to_them(mapped, caplog):
    mapped.review("tag", "tank-1", value="V-101")
    mapped.withdraw(column(mapped, "SELECT name FROM views"))
    assert "No other view confirms tank-1" in caplog.text
    assert value(mapped, "SELECT tag FROM objects WHERE id = 'tank-1'") == "V-101"
    observing = edges_sql([edge for edge in EDGES if edge[1] == "observations"])  # all edges take seconds to plan
    assert len(mapped.sql(observing)) == 0 < value(mapped, "SELECT count(*) FROM observations")


def test_a_height_finds_other_views_and_what_a_person_picked_is_not_lost(mapped):
    mapped.scale(height=3.2)
    scale = value(mapped, "SELECT scale FROM frames")
    ours = list(value(mapped, "SELECT [sights[1].view, sights[1].gauge] FROM statements"))
    mapped.withdraw(ours)
    mapped.run("place")
    assert value(mapped, "SELECT scale FROM frames") == pytest.approx(scale)

    a, b, *_ = column(mapped, "SELECT name FROM views ORDER BY name")
    mapped.scale(distance=2, between=(a, b))
    with pytest.raises(InputError, match=f"picked in {b}. First drop it with `scale --forget`"):
        mapped.withdraw(b)


def test_a_refusal_names_the_cause_and_changes_nothing(site, tmp_path):
    site.ingest(frames(tmp_path / "in", 3), settings={"splat.test_views": "view0002"})
    teaching.teach(Store(site.path), "valve", "view0001.jpg", [(20, 20, 40, 40)], None, True)
    version = site.version
    for name, message in {
        "view0000.jgp": "not a view. Did you mean 'view0000.jpg'",
        "view0001": "teach SITE valve --forget",
        "view0002.jpg": "splat.test_views holds out view0002",
    }.items():
        with pytest.raises(InputError, match=message):
            site.withdraw("view0000.jpg", name)
    assert site.version == version


def test_concepts_follow_the_evidence_that_is_left(site, poses, tmp_path):
    (cams := tmp_path / "cams").mkdir()
    for view, channel in enumerate(["tank", "tank", "pump"]):
        np.savez(cams / survey.view_name(view), scores=np.ones((1, 2, 4)), channels=[channel], support=np.ones((2, 4)))
    site.ingest(poses=survey.write_poses(tmp_path / "p.csv", poses[:3]), cams=cams)
    chosen = panorai_graph.open(shutil.copytree(site.path, tmp_path / "chosen.site"))
    site.withdraw("view0002")
    assert column(site, "SELECT id FROM concepts") == ["tank"]
    (tmp_path / "c.toml").write_text("[machine]\nproxies = { pump = 1 }")
    chosen.ingest(concepts=tmp_path / "c.toml")
    with pytest.raises(InputError, match=r"other --concepts.*no evidence offers 'pump'"):
        chosen.withdraw("view0002")


def test_a_whole_frame_can_be_cut_once_withdrawn_and_a_lens_can_go_alone(site, poses, tmp_path):
    site.ingest(source := frames(tmp_path / "in", 3))
    with pytest.raises(InputError, match=r"view0000\.jpg, whole.*`withdraw`"):
        site.ingest(source, camera="dual-fisheye:200")
    site.withdraw(column(site, "SELECT name FROM views"))
    site.ingest(source, camera="dual-fisheye:200")
    gone = site.withdraw("view0002", "view0001.jpg#front")["view"].to_pylist()
    assert gone == ["view0001.jpg#front", "view0002.jpg#back", "view0002.jpg#front"]
    # The frame's pose is its front lens's, and would turn the back one about.
    site.ingest(poses=survey.write_poses(tmp_path / "p.csv", poses[:2]))
    assert column(site, "SELECT view FROM local_poses") == ["view0000.jpg#front"]
