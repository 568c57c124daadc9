import numpy as np
import pytest

from panorai_graph.geometry.cameras import Fisheye, Panorama, Pinhole
from panorai_graph.geometry.poses import Pose
from panorai_graph.synthetic.plant import FACING_X, empty_plant
from panorai_graph.synthetic.render import render


@pytest.mark.parametrize("camera", [Panorama(256, 128), Pinhole(128, 96, 0.6, 0.8), Fisheye(128, 128, 200)])
def test_range_and_instance_put_each_pixel_on_its_surface(camera):
    plant, pose = empty_plant(20, 10), Pose(np.array([3.0, 0, 1.6]), FACING_X)
    plant.tank(8, 1, 1, 3)
    view = render(plant, pose, camera)
    seen = camera.support()
    points = pose.centre + pose.rays(camera.grid()[seen]) * view.range[seen, None]
    shell = points[(view.instance[seen] == 0) & (points[:, 2] < 3)]
    assert len(shell) > 50
    np.testing.assert_allclose(np.hypot(shell[:, 0] - 8, shell[:, 1] - 1), 1, atol=1e-4)
    assert points[:, 2].min() == pytest.approx(0, abs=1e-4)
    assert np.nonzero(view.instance == 0)[1].mean() < camera.width / 2  # +y is to the left
