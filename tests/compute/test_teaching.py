"""On the demo's site, which has appearance features and five taught concepts."""

import json
import os
import shutil

import numpy as np
import pytest
from helpers import cli, column, computed, places, value
from PIL import Image
from scoring import poses_of

import panorai_graph
from panorai_graph import InputError
from panorai_graph.formats.models import model_file
from panorai_graph.geometry.cameras import Panorama
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.windows import Window
from panorai_graph.ingest.teaching import forget
from panorai_graph.store.store import Store
from panorai_graph.synthetic.plant import demo_walk
from panorai_graph.synthetic.render import example_box, render
from panorai_graph.synthetic.survey import view_name

HALL, POSES = demo_walk()
CAMERA = Panorama(2048, 1024)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The demo's site and its process, which ran with a cold numba cache."""
    folder = tmp_path_factory.mktemp("demo")
    done = cli("demo", folder / "site", "--format", "json", env=os.environ | {"NUMBA_CACHE_DIR": str(folder / "numba")})
    assert done.returncode == 0, done.stderr
    return folder / "site", done


@pytest.fixture
def taught(demo, tmp_path):
    return panorai_graph.open(shutil.copytree(demo[0], tmp_path / "taught.site"))


def mark(concept, which=0):
    view, box = example_box(HALL, POSES, CAMERA, [k for k, kind in enumerate(HALL.concepts) if kind == concept][which])
    return {"view": f"{view_name(view)}.jpg", "box": box}


def sure(rows):
    return rows["state"].to_pylist().count("confirmed")


def test_demo_finds_the_plant_from_its_photos_and_one_box_of_each_kind(demo):
    path, done = demo
    found = sorted(row["concept"] for row in json.loads(done.stdout) if row["state"] == "confirmed")
    assert found == sorted(HALL.concepts)
    assert len(poses_of(site := panorai_graph.open(path))) == len(POSES)
    assert (len(site.sql("from examples")), len(site.sql("from cams"))) == (5, 0)


def test_a_point_teaches_without_any_network_and_a_negative_takes_it_back(taught):
    before, (view, box) = taught.version, mark("drum").values()
    point = f"{(box[0] + box[2]) / 2},{(box[1] + box[3]) / 2}"
    done = cli(
        "teach",
        taught.path,
        "blue thing",
        "--view",
        view,
        "--point",
        point,
        "--format=csv",
        python=["-X", "importtime"],
    )
    assert done.stdout.count("confirmed") + done.stdout.count("ambiguous") >= HALL.concepts.count("drum")
    assert "torch" not in done.stderr
    assert set(column(taught, "select stage from stage_runs where version > ?", before)) == {
        "lessons",
        "hypotheses",
        "anchors",
        "fusion",
        "reduction",
    }
    assert not len(taught.teach("blue thing", forget=True))
    assert any(node.startswith("example:") for node in taught.lineage("drum-1")["node"].to_pylist())

    taught.teach("tank", forget=True)
    taught.teach("cabinet", **mark("tank"))
    both = sure(taught.objects("cabinet"))
    assert sure(taught.teach("cabinet", **mark("tank"), negative=True)) == HALL.concepts.count("cabinet") < both


def test_example_crops_teach_too(taught, tmp_path):
    (tmp_path / "crops").mkdir()
    for which in range(2):
        view, box = example_box(
            HALL, POSES, CAMERA, [k for k, kind in enumerate(HALL.concepts) if kind == "valve"][which]
        )
        picture = np.roll(render(HALL, POSES[view], CAMERA).colour, -int(box[0]), axis=1)
        Image.fromarray(picture).crop((0, box[1], (box[2] - box[0]) % 2048, box[3])).save(
            tmp_path / f"crops/{which}.png"
        )
    before = places(taught).keys()
    taught.teach("valve", forget=True)
    assert sure(taught.teach("valve", crops=tmp_path / "crops")) == HALL.concepts.count("valve")
    assert places(taught).keys() == before


def test_taught_concepts_go_to_another_site_in_a_file(taught, tmp_path):
    assert taught.export("taught", tmp_path / "plant.npz")["count"].to_pylist() == [5]
    before = places(taught).keys()
    for concept in set(HALL.concepts):
        forget(Store(taught.path), concept)
    taught.map(taught=tmp_path / "plant.npz")
    assert column(taught, "select view from examples") == [None] * 5
    assert places(taught).keys() == before

    np.savez(tmp_path / "other.npz", **dict(np.load(tmp_path / "plant.npz")) | {"encoder": "another@1"})
    with pytest.raises(InputError, match="other weights"):
        taught.map(taught=tmp_path / "other.npz")
    copy = shutil.copytree(model_file("facebook/dinov2-small", "model.safetensors").parent, tmp_path / "copy")
    taught.ingest(taught=tmp_path / "plant.npz", settings={"appearance.model": str(copy)})
    np.savez(tmp_path / "bad.npz", **dict(np.load(tmp_path / "plant.npz")) | {"owner": [1]})
    with pytest.raises(InputError, match="not a file of taught concepts"):
        taught.ingest(taught=tmp_path / "bad.npz")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"view": "view0000.jpg"}, "--box"),
        ({"view": "nobody", "point": [5, 5]}, "not a view"),
        ({"view": "view0000.jpg", "box": [10, 500, 90, 400]}, "is no box"),
        ({"view": "view0000.jpg", "box": [0.1, 0.1, 0.5, 0.5]}, "is no box"),
        ({"view": "view0000.jpg", "point": [10, 5000]}, "is no point"),
        ({"view": "view0000.jpg", "point": [10, 500], "negative": True}, "no positive example"),
        ({"forget": True}, "was not taught"),
    ],
)
def test_a_bad_example_is_refused_and_changes_nothing(taught, options, message):
    version = taught.version
    with pytest.raises(InputError, match=message):
        taught.teach("new", **options)
    assert taught.version == version


def test_a_mask_has_the_objects_outline_and_changes_no_object(taught):
    for concept in ("tank", "pipe", "valve", "drum"):
        forget(Store(taught.path), concept)
    before = taught.map()
    assert set(computed(taught.run("masks"))) == {"masks"}
    assert taught.objects() == before
    mask = taught.mask("cabinet-1")
    window, pose = Window(*mask.window), POSES[int(mask.view[4:8])]
    pose = Pose(pose.centre, pose.world_from_cam @ window.cam_from_window)
    seen = render(HALL, pose, window.camera(*mask.pixels.shape)).instance
    truth = seen == np.bincount(seen[mask.pixels] + 1).argmax() - 1
    assert HALL.concepts[seen[truth][0]] == "cabinet"
    assert (truth & mask.pixels).sum() / (truth | mask.pixels).sum() > 0.85
    assert value(taught, "select min(area) from masks") > 0
    assert "outline" in " ".join(taught.explain("cabinet-1")["text"].to_pylist())


def test_forgetting_keeps_the_features_and_a_useless_example_is_named(taught, tmp_path, caplog):
    for concept in set(HALL.concepts):
        forget(Store(taught.path), concept)
    taught.run("lessons")
    assert value(taught, "select count(*) from appearances") == len(POSES)
    Image.new("RGBA", (64, 64)).save(tmp_path / "blank.png")
    assert not len(taught.teach("ghost", crops=tmp_path / "blank.png"))
    assert "Examples of ghost are of no use" in caplog.text
