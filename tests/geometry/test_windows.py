from dataclasses import astuple, replace

import numpy as np
import pytest

from panorai_graph.geometry.cameras import Panorama
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.sphere import unit
from panorai_graph.geometry.windows import Window, depth_in, overlaps, sample_windows

WINDOWS = [Window(20, 10, 40, 25), Window(180, 0, 30, 60), Window(-179, -70, 50, 50), Window(0, 90, 20, 20)]


@pytest.mark.parametrize("window", WINDOWS)
def test_window_around_bearings_holds_them_tightly(window):
    bearings = window.grid(21, 21).reshape(-1, 3)
    fitted = Window.around(bearings, 0.01)
    assert fitted.contains(bearings).all()
    assert fitted.solid_angle < (2 if window.lat_deg == 90 else 1) * window.solid_angle  # a pole leaves the roll free


@pytest.mark.parametrize("window", WINDOWS)
def test_solid_angle_is_the_share_of_directions_inside(window):
    sample = unit(np.random.default_rng(0).normal(size=(600_000, 3)))
    assert window.solid_angle == pytest.approx(4 * np.pi * window.contains(sample).mean(), rel=0.04)


@pytest.mark.parametrize("window", WINDOWS)
def test_crop_shows_the_directions_of_its_pixels(window):
    camera = Panorama(1024, 512)
    picture, support = window.crop(Raster(camera, camera.grid().astype(np.float32), camera.support()), 40, 30)
    assert support.all()
    np.testing.assert_allclose(picture, window.grid(40, 30), atol=0.004)


def test_crop_is_upright_and_not_mirrored():
    grid = Window(0, 0, 60, 60).grid(3, 3)
    assert grid[1, 2, 0] > 0 > grid[0, 1, 1]


@pytest.mark.parametrize("window", WINDOWS)
def test_batched_windows_agree_with_counting_directions(window):
    sample, batch = unit(np.random.default_rng(0).normal(size=(600_000, 3))), np.array([astuple(window)])
    inside = window.contains(sample)
    assert ((depth_in(batch, sample[None])[0] >= 0) == inside).all()
    bearings, areas = sample_windows(batch, 16)
    assert window.contains(bearings).all()
    np.testing.assert_allclose(areas[0] @ bearings[0], 4 * np.pi * sample[inside].sum(0) / len(sample), atol=0.01)
    other = replace(window, lat_deg=window.lat_deg - 2, hfov_deg=0.8 * window.hfov_deg)
    counted = (inside & other.contains(sample)).sum() / (inside | other.contains(sample)).sum()
    assert overlaps(batch, np.array([astuple(other)]))[0] == pytest.approx(counted, abs=0.03)
