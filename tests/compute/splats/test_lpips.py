import math

import numpy as np
import pytest
import safetensors.torch
import torch

from panorai_graph.compute.splats.lpips import ALEX, VGG, Lpips, shapes_of
from panorai_graph.errors import InputError

PHOTO, OTHER = np.random.default_rng(0).integers(0, 256, (2, 33, 70, 3), np.uint8)
ALL = np.ones((33, 70), bool)
LEFT = ALL & (np.arange(70) < 35)


def random_weights(blocks):
    rng = np.random.default_rng(0)
    tensors = {name: torch.from_numpy(rng.random(shape, np.float32)) for name, shape in shapes_of(blocks).items()}
    return {name: t if "lin" in name else (t - 0.5) * 5 / max(t[0].numel(), 27) ** 0.5 for name, t in tensors.items()}


@pytest.fixture(scope="module", params=[(VGG, 16), (ALEX, 31)], ids=["vgg", "alex"])
def network(request, tmp_path_factory):
    """With the least side that it takes."""
    path = tmp_path_factory.mktemp("lpips") / "weights.safetensors"
    safetensors.torch.save_file(random_weights(request.param[0]), path)
    lpips = Lpips(path)
    path.unlink()
    return lpips, request.param[1]


def test_distance_starts_at_zero_is_symmetric_and_grows_with_the_damage(network):
    lpips, slightly = network[0], (0.9 * PHOTO + 0.1 * OTHER).astype(np.uint8)
    assert 0 == lpips(PHOTO, PHOTO, ALL) < lpips(slightly, PHOTO, ALL) < (far := lpips(OTHER, PHOTO, ALL))
    assert lpips(PHOTO, OTHER, ALL) == pytest.approx(far)


def test_unsupported_pixels_neither_count_nor_dilute(network):
    lpips = network[0]
    half = lpips(OTHER, PHOTO, LEFT)
    assert lpips(OTHER * LEFT[..., None], np.where(LEFT[..., None], PHOTO, 255), LEFT) == half
    assert half == pytest.approx(lpips(OTHER, PHOTO, ALL), rel=0.15)


def test_too_little_to_compare_gives_nan(network):
    lpips, least = network
    assert lpips(OTHER[:least, :least], PHOTO[:least, :least], ALL[:least, :least]) > 0
    assert math.isnan(lpips(OTHER[: least - 1], PHOTO[: least - 1], ALL[: least - 1]))
    assert math.isnan(lpips(OTHER, PHOTO, ~ALL))


def test_wrong_file_is_named_with_the_fix(tmp_path):
    tensors = random_weights(ALEX)
    spoilt = {
        "heads": {name: tensor for name, tensor in tensors.items() if "lin" in name},
        "shape": tensors | {"lin4.model.1.weight": torch.ones(3)},
        "nan": tensors | {"net.slice1.0.bias": torch.full((64,), math.nan)},
    }
    for name, content in spoilt.items():
        safetensors.torch.save_file(content, tmp_path / name)
    (tmp_path / "pickle").write_bytes(b"PK\x03\x04" * 9)
    (tmp_path / "folder").mkdir()
    for name in [*spoilt, "pickle", "folder", "absent"]:
        with pytest.raises(InputError, match=f"{name}.*state dict of lpips.LPIPS"):
            Lpips(tmp_path / name)
