import numpy as np
import pytest
import torch
import transformers
from helpers import computed, value

from panorai_graph import StageError
from panorai_graph.compute import networks
from panorai_graph.compute.semantics.classifier import GRID, Classifier, class_scores, load_classifier
from panorai_graph.formats.photos import load_photo
from panorai_graph.geometry.cameras import Panorama
from panorai_graph.geometry.rasters import Raster


@pytest.fixture(scope="module")
def tiny_model(tmp_path_factory):
    """A real ResNet with random weights, whose first two classes are "red" and "blue"."""
    torch.manual_seed(0)
    labels = dict(enumerate(["red", "blue", "other"]))
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, id2label=labels)
    folder = tmp_path_factory.mktemp("model")
    transformers.ResNetForImageClassification(config).save_pretrained(folder)
    return folder


def test_turning_the_camera_turns_the_scores_so_there_is_no_seam(tiny_model, photos):
    network, photo = Classifier(tiny_model), load_photo(photos[0], Panorama(1024, 512), 2 * np.pi / 768, "RGB")
    turned = Raster(photo.camera, np.roll(photo.values, 192, axis=1), photo.support)
    scores, turned_scores = (class_scores(network, raster, 768, 0.7) for raster in (photo, turned))
    belt = slice(GRID.height // 4, -GRID.height // 4)
    difference = np.abs(np.roll(scores, GRID.width // 4, axis=1) - turned_scores)[belt].max()
    assert difference < 0.02 * np.ptp(scores[belt], axis=(0, 1)).max()
    np.testing.assert_allclose(scores.sum(-1), 1, atol=1e-4)  # the poles are covered, once


def test_bfloat16_moves_the_scores_only_a_little(tiny_model, photos, monkeypatch):
    network, photo = Classifier(tiny_model), load_photo(photos[0], Panorama(1024, 512), 2 * np.pi / 192, "RGB")
    exact = class_scores(network, photo, 192, 0.7)
    monkeypatch.setattr(networks, "has_bfloat16", lambda: True)
    assert 0 < np.abs(class_scores(network, photo, 192, 0.7) - exact).max() < 0.01


def test_cams_come_from_a_model_folder_and_yield_to_supplied_ones(site, photos, supplied, tiny_model):
    site.ingest(photos[:2])
    assert computed(site.run("cams", settings={"cams.model": str(tiny_model), "cams.pixels_per_deg": 1}))["cams"] == 2
    assert value(site, "select distinct model from stage_runs where stage = 'cams'").startswith(f"{tiny_model.name}@")
    site.ingest(cams=supplied["cams"] / "view0001.npz")
    assert computed(site.run("cams")) == {}
    assert site.sql("select source = 'supplied' as given from stored.cams order by view")["given"].to_pylist() == [
        False,
        True,
    ]


def test_another_revision_of_a_model_than_the_planned_one_is_refused(tiny_model):
    with pytest.raises(StageError, match="Give every machine the same model"):
        load_classifier(str(tiny_model), f"{tiny_model.name}@older", "cpu")


def test_a_model_that_is_not_there_is_a_clear_error(site, photos, tmp_path):
    site.ingest(photos[0])
    with pytest.raises(StageError, match=r"lacks model\.safetensors"):
        site.run("cams", settings={"cams.model": str(tmp_path)})
