import numpy as np
import pytest
from helpers import column, value
from scipy.spatial.transform import Rotation
from scoring import confirmed, plant_f1

from panorai_graph.geometry.poses import Pose
from panorai_graph.synthetic import survey
from panorai_graph.synthetic.render import simulate_tracks

BAD = "select name from views where status = 'pose_inconsistent' order by name"


@pytest.mark.parametrize(("views", "axis"), [([4], "y"), ([0], "x"), ([9], "z"), ([2, 3], "x")])
def test_a_bad_pose_is_named_and_left_out(site, supplied, plant, poses, tmp_path, views, axis):
    turned = poses.world_from_cam.copy()
    turned[views] @= Rotation.from_euler(axis, 10, degrees=True).as_matrix()
    site.map(**supplied | {"poses": survey.write_poses(tmp_path / "p.csv", Pose(poses.centre, turned))})
    assert column(site, BAD) == [survey.view_name(view) for view in views]
    assert value(site, f"select count(*) from observations where view in ({BAD})") == 0
    assert value(site, f"select count(*) from object_views where view in ({BAD})") == 0
    assert plant_f1(confirmed(site), plant) > 0.9


def test_poses_in_the_opposite_convention_abstain_and_withdraw_their_objects(mapped, poses, tmp_path):
    mapped.map(poses=survey.write_poses(tmp_path / "p.csv", Pose(poses.centre, poses.world_from_cam.swapaxes(1, 2))))
    assert len(column(mapped, BAD)) == 10
    assert not len(mapped.objects())
    assert "observations disagree" in value(mapped, "select min(reason) from views")


def test_every_track_reports_its_quality_and_supplied_points_are_not_landmarks(site, supplied, poses, tmp_path):
    header, *rows = supplied["tracks"].read_text().splitlines()
    parallel = [
        f"far,view000{view},{','.join(map(str, bearing))}" for view, bearing in enumerate(poses.world_from_cam[:2, 2])
    ]
    (tmp_path / "t.csv").write_text("\n".join([f"{header},x,y,z", *(f"{row},1,2,3" for row in rows + parallel)]))
    site.ingest(**supplied | {"tracks": tmp_path / "t.csv"})
    site.run("triangulate")
    assert column(site, "select distinct source from tracks") == ["bearings"]
    assert value(site, "select count(*) from tracks where id = 'far' or x = 1") == 0
    assert value(site, "select min(degenerate) from pose_checks where view < 'view0002'") >= 1
    # For two rays at an angle a, the normal matrix has eigenvalues 2, 1 + cos a and 1 - cos a.
    gap = "abs(condition * (1 - cos(radians(parallax_deg))) - 2)"
    assert value(site, f"select max({gap}) from tracks where view_count = 2") < 1e-6
    assert 0.002 < value(site, "select median(ray_distance) from tracks") < 0.02  # 0.05° at about 7 m
    assert value(site, "select min(positive_depth) from tracks") == 1


def test_bad_matches_are_not_blamed_on_poses(site, supplied, plant, poses, tmp_path):
    observed = simulate_tracks(plant, poses, 2000, np.random.default_rng(0), wrong=0.6)
    site.map(**supplied | {"tracks": survey.write_tracks(tmp_path / "t.csv", *observed)})
    assert not column(site, BAD)
    assert value(site, "select count(*) from tracks") > 0.85 * (np.bincount(observed[0]) > 1).sum()
    assert column(site, "select distinct source from tracks") == ["bearings"]
