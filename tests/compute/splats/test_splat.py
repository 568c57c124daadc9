"""Splats of a small rendered hall, through the public API."""

import json
import shutil

import numpy as np
import pytest
from helpers import cli, column, computed, value
from PIL import Image

import panorai_graph
from panorai_graph.compute.splats import training
from panorai_graph.errors import InputError
from panorai_graph.geometry.cameras import Fisheye, Panorama, Pinhole
from panorai_graph.geometry.poses import Pose, Similarity
from panorai_graph.synthetic import survey
from panorai_graph.synthetic.plant import build_plant, walk
from panorai_graph.synthetic.render import render, simulate_tracks

pytestmark = pytest.mark.xdist_group("splats")
SMALL = {"splat.width": 128, "splat.gaussians": 3000, "splat.steps": 120, "stereo.width": 256}
CAMERAS = {"equirectangular": Panorama(384, 192), "fisheye:200": Fisheye.inscribed(256, 256, 200)}
CAMERAS["pinhole:90"] = Pinhole(160, 120, 0.5, 0.5 * 4 / 3)
HALL = build_plant(5, length=11, width=10)
POSES = walk(HALL, 8, 5)
HELD, DARK = "view0004.png", "view0002.png"


def photo(view, camera=CAMERAS["equirectangular"]):
    return render(HALL, POSES[view], camera)


def error(picture, truth):
    return np.abs(picture.astype(float) - truth).mean()


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """One photo is darker than the rest, and all have a magenta mount that a mask leaves out."""
    folder = tmp_path_factory.mktemp("hall")
    for name in ("photos", "masks"):
        (folder / name).mkdir()
    for view in range(len(POSES)):
        colour, name = photo(view).colour, f"{survey.view_name(view)}.png"
        colour[170:] = 255, 0, 255
        Image.fromarray(np.uint8(colour * (0.75 if name == DARK else 1))).save(folder / "photos" / name)
        Image.fromarray(np.arange(192)[:, None].repeat(384, 1) < 164).save(folder / "masks" / name)
    survey.write_poses(folder / "poses.csv", POSES)
    survey.write_tracks(folder / "tracks.csv", *simulate_tracks(HALL, POSES, 1500, np.random.default_rng(0)))
    return folder


def started(path, inputs, **options):
    site = panorai_graph.open(path, create=True)
    given = {"poses": inputs / "poses.csv", "tracks": inputs / "tracks.csv", "masks": inputs / "masks"}
    site.ingest(inputs / "photos", **given | options, settings=SMALL)
    return site


@pytest.fixture(scope="module")
def _trained(tmp_path_factory, inputs):
    folder = tmp_path_factory.mktemp("trained")
    cams = survey.write_cams(folder / "cams", HALL, POSES)
    site = started(
        folder / "hall.site", inputs, cams=cams, depth=survey.write_depth(folder / "depth", HALL, POSES, 256)
    )
    site.run("splat", settings={"splat.steps": 300})
    return site


@pytest.fixture
def trained(_trained, tmp_path):
    return panorai_graph.open(shutil.copytree(_trained.path, tmp_path / "hall.site"))


def test_a_held_out_photo_is_predicted_and_the_stored_score_is_that_of_the_render(_trained, inputs):
    (row,) = _trained.sql("from splats").to_pylist()
    assert (row["test_views"], len(row["views"])) == ([HELD], 7)
    assert 2500 < row["gaussians"] <= 3000
    truth = np.asarray(Image.open(inputs / "photos" / HELD).resize((128, 64), Image.Resampling.BOX))[:54]
    picture = _trained.render(HELD)
    assert 10 * np.log10(255**2 / ((picture.colour[:54] - truth.astype(float)) ** 2).mean()) == pytest.approx(
        row["psnr"], abs=0.5
    )
    assert row["psnr"] > 26
    assert row["ssim"] > 0.75
    assert computed(_trained.run("splat")) == {}


def test_the_masked_mount_does_not_become_scenery_and_a_dark_photo_keeps_its_exposure(_trained):
    for view in (1, 6):
        under = _trained.render(f"view000{view}.png", width=384).colour[172:]
        assert error(under, photo(view).colour[172:]) < 20
    ratio = _trained.render(DARK).colour.mean() / photo(2).colour.mean()
    assert ratio == pytest.approx(0.75, abs=0.05)
    assert _trained.render("view0003.png").colour.mean() / photo(3).colour.mean() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("spec", CAMERAS)
def test_any_camera_renders_from_any_pose(_trained, spec):
    camera, pose = CAMERAS[spec], Pose(POSES.centre[5] + [0.3, -0.3, 0.2], POSES.world_from_cam[1])
    picture, truth = _trained.render(pose=pose.rows(), camera=spec, width=camera.width), render(HALL, pose, camera)
    assert error(picture.colour, truth.colour) < 12
    assert picture.support[camera.support()].mean() > 0.95
    assert not picture.support[~camera.support()].any()
    assert np.median(np.abs(picture.range / truth.range - 1)[picture.support]) < 0.04


def test_rendered_range_is_a_source_of_depth_that_no_stage_reads(_trained):
    depth, truth = _trained.depth(HELD, "splat"), photo(4, Panorama(256, 128)).range
    assert depth.support.mean() > 0.6
    assert np.median(np.abs(depth.range / truth - 1)[depth.support]) < 0.03
    assert _trained.depth(HELD).source == "supplied"


def test_lineage_leads_to_the_seeds_and_their_check_is_stored(_trained):
    nodes = set(_trained.lineage("splat:supplied/first")["node"].to_pylist())
    assert {"seeds:supplied/first", "run:splat:supplied/first", "view:view0000.png"} <= nodes
    (seeds,) = _trained.sql("from splat_seeds").to_pylist()
    assert (seeds["source"], seeds["points"]) == ("depth", 2000)
    assert HELD not in seeds["views"]
    assert seeds["checked"] > 1000
    assert 0 < seeds["error_deg"] < 0.5
    assert column(_trained, "select target from edges where kind = 'scored_on'") == [f"view:{HELD}"]


def test_an_object_is_aimed_at_and_cut_out(trained, tmp_path):
    trained.run(settings={"verification.enabled": False})
    found = trained.objects(concept="tank", state="confirmed").to_pylist()[0]
    centre = np.array([found[axis] for axis in "xyz"])
    low, high = min(map(HALL.box, range(len(HALL.concepts))), key=lambda box: np.linalg.norm(box.mean(0) - centre))
    means = trained.splat(object=found["id"]).means
    assert len(means) > 20
    assert ((means > low - 0.3) & (means < high + 0.3)).all(1).mean() > 0.95
    assert trained.export("splat", tmp_path / "tank.ply", object=found["id"])["count"][0].as_py() == len(means)
    assert value(trained, "select count(*) from edges where kind = 'depicts' and target = ?", found["id"]) == 1

    whole, alone = (trained.render(object=found["id"], alone=alone, width=90) for alone in (False, True))
    assert 0.1 < alone.support.mean() < 0.8
    assert np.median((whole.range / alone.range.clip(0.1))[alone.alpha > 0.9]) == pytest.approx(1, abs=0.15)
    assert alone.colour[0, 0].min() > 240

    retrained = value(trained, "select max(version) from commits") + 3  # settings, seeds, and then the splat
    trained.run("splat", settings={"splat.seed": 1, "splat.steps": 5})
    with pytest.raises(InputError, match="No Gaussian"):  # and not the wrong ones
        trained.at(retrained).splat(object=found["id"])


def test_an_exported_splat_looks_the_same_when_imported_and_both_follow_the_scale(trained, tmp_path):
    trained.ingest(units="ft")
    trained.export("splat", tmp_path / "hall.ply")
    assert trained.ingest(splat=tmp_path / "hall.ply").to_pylist()[0] == {"item": "splats", "given": 1, "changed": 1}
    trained.ingest(units="m")
    own, copy = (trained.render(HELD, splat=name, width=128) for name in (None, "hall.ply"))
    assert np.median(own.range / photo(4, Panorama(128, 64)).range) == pytest.approx(1, abs=0.02)
    assert np.median(own.range / copy.range) == pytest.approx(1, abs=0.01)
    gain = own.colour.mean((0, 1)) / copy.colour.mean((0, 1))  # a file has the mean exposure
    assert error(own.colour, copy.colour * gain) < 1
    assert computed(trained.run("splat")).keys() <= {"place"}
    assert not len(trained.verify())


def test_new_photos_start_warm_and_the_held_out_photo_stays_held_out(trained, tmp_path):
    before, pose = value(trained, "select psnr from splats"), Pose(POSES.centre[3] + [0, 1, 0], POSES.world_from_cam[0])
    (tmp_path / "more").mkdir()
    for (spec, camera), name in zip(list(CAMERAS.items())[1:], ("a-fisheye.png", "a-pinhole.png"), strict=True):
        Image.fromarray(render(HALL, pose, camera).colour).save(tmp_path / "more" / name)
        (tmp_path / "pose.csv").write_text(f"name,x,y,z,qw,qx,qy,qz\n{name},{','.join(map(str, pose.rows()))}\n")
        trained.ingest(
            tmp_path / "more" / name, camera=spec, poses=tmp_path / "pose.csv", settings={"lenses.refine": False}
        )
    version = value(trained, "select version from stage_runs where stage = 'splat'")
    trained.run("splat")
    (row,) = trained.sql("from splats").to_pylist()
    assert (row["warm_from"], row["test_views"], len(row["views"])) == (version, [HELD], 9)
    assert row["steps"] < 110
    assert row["psnr"] > before - 0.5
    assert (
        error(trained.render("a-fisheye.png", width=256).colour, render(HALL, pose, CAMERAS["fisheye:200"]).colour) < 8
    )
    assert trained.at(version).sql("from splats")["psnr"].to_pylist() == [before]

    trained.run("splat", settings={"splat.test_views": "view0001", "splat.steps": 300})
    assert trained.sql("select warm_from, test_views from splats").to_pylist() == [
        {"warm_from": None, "test_views": ["view0001.png"]}
    ]


def test_what_does_not_change_the_learning_only_scores_again_and_a_new_mask_starts_anew(trained, inputs, tmp_path):
    before = trained.sql("select arrays, psnr from splats")
    assert computed(trained.run("splat", settings={"splat.test_views": HELD})) == {"split": 1, "splat": 1}
    assert trained.sql("select arrays, psnr from splats") == before

    (tmp_path / "masks").mkdir()
    Image.fromarray(np.arange(192)[:, None].repeat(384, 1) < 150).save(tmp_path / "masks" / DARK)
    Image.fromarray(photo(3).colour).save(tmp_path / "late.png")
    (tmp_path / "pose.csv").write_text(f"name,x,y,z,qw,qx,qy,qz\nlate,{','.join(map(str, POSES[3].rows()))}\n")
    trained.ingest(masks=tmp_path / "masks")
    trained.ingest(tmp_path / "late.png", poses=tmp_path / "pose.csv")
    trained.run("splat")
    assert trained.sql("select warm_from, len(s.views) n from splats s").to_pylist() == [{"warm_from": None, "n": 8}]


def test_a_splat_follows_its_views_when_all_move_and_stays_when_one_is_corrected(trained, tmp_path):
    before, motion = trained.render(HELD).colour, Similarity(2.0, POSES.world_from_cam[0], np.array([5e5, 4e6, 30]))
    for poses in (POSES, motion.poses(POSES)):
        corrected = Pose(poses.centre + 3 * np.eye(8, 3)[:, :1], poses.world_from_cam)
        trained.ingest(poses=survey.write_poses(tmp_path / "poses.csv", corrected))
        assert error(trained.render(HELD).colour, before) < 0.1


def test_a_held_out_photo_reaches_neither_the_stereo_nor_the_seeds_nor_the_training(tmp_path, inputs):
    spoilt = shutil.copytree(inputs, tmp_path / "spoilt")
    Image.open(spoilt / "photos" / HELD).rotate(180).save(spoilt / "photos" / HELD)
    found = []
    for folder in (inputs, spoilt):
        site = started(tmp_path / f"{folder.name}.site", folder)
        assert computed(site.run("splat", settings={"splat.steps": 20, "mount.agreement": 1}))["blind_stereo"] == 7
        found += site.sql("select s.source, s.arrays seeds, t.arrays, psnr from splats t, splat_seeds s").to_pylist()
    assert found[0].pop("psnr") > found[1].pop("psnr") + 3
    assert found[0] == found[1]
    assert found[0]["source"] == "depth"


def test_an_interrupted_training_goes_on_to_the_same_splat(tmp_path, inputs, monkeypatch, caplog):
    options = {"splat.init": "tracks", "splat.depth_weight": 0, "splat.steps": 40}
    whole = started(tmp_path / "whole.site", inputs)
    assert "blind_stereo" not in computed(whole.run("splat", settings=options))
    site, save = started(tmp_path / "cut.site", inputs), training.Training.save

    def interrupt(self, path):
        if self.done == 25:
            save(self, path)
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training, "SAVE_EVERY_S", 0)
        patch.setattr(training.Training, "save", interrupt)
        site.run("splat", settings=options)
    with caplog.at_level("INFO", "panorai_graph"):
        site.run("splat")
    assert "Going on from step 25" in caplog.text
    assert column(site, "select arrays from splats") == column(whole, "select arrays from splats")
    assert not list((site.path / "checkpoints").iterdir())


@pytest.mark.parametrize(("projection", "densify"), [("jacobian", "clone_split"), ("unscented", "mcmc")])
def test_the_papers_arms_learn_from_two_views_depth_within_a_reduced_field(trained, projection, densify):
    options = {"projection": projection, "densify": densify, "fov_deg": 160, "init_views": 2, "init_points": 500}
    trained.run("splat", settings={f"splat.{key}": each for key, each in (options | {"steps": 100}).items()})
    (row,) = trained.sql("select psnr, gaussians, len(s.views) n, points from splats, splat_seeds s").to_pylist()
    assert row["psnr"] > 20
    assert (row["n"], row["points"]) == (2, 500)
    assert 600 < row["gaussians"] <= 3000


def test_mistakes_are_named_and_change_nothing(trained, site, tmp_path):
    version = trained.version
    for call, message in [
        (lambda: trained.run("splat", settings={"splat.test_views": "view0001,veiw0002.png"}), "view0002.png"),
        (
            lambda: trained.run("splat", settings={"splat.test_views": ",".join(f"view000{n}" for n in range(8))}),
            "every",
        ),
        (lambda: trained.render(), "where to stand"),
        (lambda: trained.render("view9.png"), "not a view"),
        (lambda: trained.render(HELD, width=0), "--width"),
        (lambda: trained.render(HELD, width=100_000), "--width"),
        (lambda: trained.render(pose=[0, 0, 0, 0, 0, 0, 0]), "length 1"),
        (lambda: trained.render(HELD, camera="dual-fisheye:200"), "2 lenses"),
        (lambda: trained.render(HELD, splat="other"), "not a splat"),
        (lambda: trained.render(HELD, out=tmp_path / "a.gif"), ".png"),
        (lambda: trained.ingest(splat=tmp_path / "none.ply"), "none.ply"),
        (lambda: site.render(pose=POSES[0].rows()), "no splat"),
        (lambda: site.run("splat"), "has none"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    assert (trained.version, site.version) == (version, 0)


def test_the_command_writes_the_picture(_trained, tmp_path):
    done = cli("render", _trained.path, "--view", HELD, "--width", 200, "--out", tmp_path / "a.png", "--format", "json")
    assert json.loads(done.stdout) == [{"file": str(tmp_path / "a.png"), "width": 200, "height": 100}]
    assert np.array_equal(Image.open(tmp_path / "a.png"), _trained.render(HELD, width=200).colour)
