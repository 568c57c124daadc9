import json
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from helpers import column, computed, value
from rooms import errors_of, maps_of, write_room

import panorai_graph
from panorai_graph import InputError, StageError
from panorai_graph.compute.depth.aligning import FACES, aligned
from panorai_graph.geometry.cameras import Fisheye, Panorama
from panorai_graph.geometry.depth_errors import depth_errors
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.rasters import Raster
from panorai_graph.synthetic import survey
from panorai_graph.synthetic.render import render
from panorai_graph.synthetic.rooms import build_room, room_walk

ROOM, CAMERA = build_room(12), Panorama(640, 320)
POSES = room_walk(ROOM, 12)[:3]


@pytest.fixture(scope="module")
def _posed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("posed")
    site, (photos, files) = panorai_graph.open(folder / "site", create=True), write_room(folder, ROOM, POSES, CAMERA)
    site.ingest(photos, **files, settings={"stereo.enabled": False, "stereo.width": 256})
    site.run("depth")
    return site


@pytest.fixture
def posed(_posed, tmp_path):
    return panorai_graph.open(shutil.copytree(_posed.path, tmp_path / "site"))


@pytest.mark.parametrize("camera", [Panorama(256, 128), Fisheye(128, 128, 200)])
def test_faces_of_unknown_scale_and_shift_blend_into_the_true_range(camera):
    rng, pose, faces = np.random.default_rng(0), POSES[0], []
    for window in FACES:
        face = window.camera(96, 96)
        ranges = render(ROOM, Pose(pose.centre, pose.world_from_cam @ window.cam_from_window), face).range
        faces.append(rng.uniform(1, 50) / (ranges * face.grid()[..., 2]) + rng.uniform(-1, 1))
    truth = render(ROOM, pose, camera).range
    seen = np.isfinite(truth) & (np.abs(camera.grid()[..., 1]) < 0.5)  # none on the ceiling's and floor's faces
    tracks = rng.permutation(camera.grid()[seen] * truth[seen, None])[:600]
    tracks[:90] *= rng.uniform(0.4, 2.5, (90, 1))
    photo = Raster(camera, truth, camera.support())
    ranges, error = aligned({"faces": np.array(faces), "metric": False}, camera, photo, tracks, np.empty((0, 3)))
    errors = depth_errors(np.where(ranges > 0, ranges, np.nan), truth)
    assert errors["abs_rel"] < 0.02
    assert errors["coverage"] > 0.99
    assert error < 0.02
    assert aligned({"faces": np.array(faces), "metric": False}, camera, photo, None, np.empty((0, 3))) is None


def test_a_transformers_model_is_loaded_run_and_left_unused_when_it_does_not_fit(posed, tmp_path, caplog):
    torch.manual_seed(0)
    backbone = transformers.Dinov2Config(
        hidden_size=16, num_hidden_layers=4, num_attention_heads=2, image_size=56, out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )  # fmt: skip
    sizes = {"neck_hidden_sizes": [8] * 4, "reassemble_hidden_size": 16, "fusion_hidden_size": 8, "head_hidden_size": 8}
    model = transformers.DepthAnythingForDepthEstimation(
        transformers.DepthAnythingConfig(backbone_config=backbone, **sizes)
    )
    torch.nn.init.ones_(model.head.conv3.bias)
    model.save_pretrained(tmp_path / "tiny")
    (tmp_path / "tiny/preprocessor_config.json").write_text(json.dumps({"size": {"height": 56}, "do_normalize": True}))
    counts = computed(posed.run("depth", settings={"monocular.model": str(tmp_path / "tiny"), "depth.max_error": 0.05}))
    assert counts == {"monocular": 3, "depth": 3}
    assert value(posed, "select min(error) from depth_layers") > 0.05
    assert not len(posed.sql("from depths"))
    assert "monocular does not fit" in caplog.text
    assert posed.depth("view0000.jpg", "monocular").support.any()
    with pytest.raises(StageError, match="does not load"):
        posed.run("depth", settings={"monocular.model": "microsoft/resnet-50"})


def test_unik3d_gets_the_lens_as_rays_and_says_when_it_is_missing(posed, tmp_path, monkeypatch):
    folder = tmp_path / "unik3d-vits"
    folder.mkdir()
    (folder / "model.safetensors").write_bytes(b"")
    with pytest.raises(StageError, match="unik3d package"):
        posed.run("depth", settings={"monocular.model": str(folder)})

    class FloorOnly(torch.nn.Module):  # the package is not on PyPI, so this stands in with its interface
        from_pretrained = classmethod(lambda cls, _: cls())

        def infer(self, rgb, rays):
            assert (rgb.dtype, rgb.shape) == (torch.uint8, rays.shape)
            return {"distance": torch.where(rays[1] > 0.4, 7 / rays[1], 0)[None, None]}

    monkeypatch.setitem(sys.modules, "unik3d", SimpleNamespace())
    monkeypatch.setitem(sys.modules, "unik3d.models", SimpleNamespace(UniK3D=FloorOnly))
    posed.run("depth")
    assert errors_of(maps_of(posed, 3), ROOM, POSES)["median_rel"] < 0.04


def test_saved_points_are_aligned_and_never_place_an_object(posed, tmp_path):
    small, folder = Panorama(128, 64), tmp_path / "points"
    folder.mkdir()
    points = [small.grid() * render(ROOM, POSES[view], small).range[..., None] * (view + 2) for view in range(3)]
    np.savez(folder / "view0000", points=points[0])
    np.savez(folder / "view0001", points=points[1].transpose(2, 0, 1)[None])
    header = f"ply\nformat ascii 1.0\nelement vertex {128 * 64}\n" + "".join(f"property float {k}\n" for k in "xyz")
    np.savetxt(folder / "view0002.ply", points[2].reshape(-1, 3), header=header + "end_header", comments="")
    posed.ingest(cams=survey.write_cams(tmp_path / "cams", ROOM, POSES))
    before = posed.map()
    assert posed.map(points=folder) == before
    assert column(posed, "select source from depths") == ["points"] * 3
    assert errors_of(maps_of(posed, 3), ROOM, POSES)["median_rel"] < 0.01
    (folder / "view0002.ply").write_text(header + "end_header\n1 2 3\n")
    with pytest.raises(InputError, match=r"view0002\.ply"):
        posed.ingest(points=folder)
