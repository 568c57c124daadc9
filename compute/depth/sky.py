"""The sky. Rooflines can frame it as walls frame a ceiling, so geometry alone cannot tell the two apart."""

import cv2
import numpy as np

from panorai_graph.geometry.rasters import Raster, areas_of, grid_of
from panorai_graph.geometry.types import Bools

LEAST_SR = 0.1  # a smaller patch of blue or white is not taken for sky by itself


def find_sky(photo: Raster, measured: Bools, framed: Bools) -> Bools:
    """A large unmeasured patch above the horizon that is blue, or bright and grey, and little `framed` by a plane."""
    (red, green, blue), areas = photo.values.astype(np.float32).transpose(2, 0, 1), areas_of(photo.camera)
    typical = np.median(green[measured][::7]) if measured.any() else 0
    azure = (blue > 1.15 * red) & (blue > 1.03 * green) & (blue > max(typical, 100))
    pale = (blue > 0.95 * red) & (blue > 0.95 * green) & (green > max(1.2 * typical, 150))
    like = (azure | pale) & photo.support & (grid_of(photo.camera)[..., 1] < 0.15)
    count, labels = cv2.connectedComponents((like & ~measured).view(np.uint8))
    size, blueness, walled = (np.bincount(labels.ravel(), (areas * x).ravel(), count)[1:] for x in (1, azure, framed))
    outdoors = ((size > LEAST_SR) & (walled < np.where(blueness > 0.5 * size, 0.85, 0.5) * size)).any()
    # The pieces between branches and pipes count too, and the rim that has matched by a roofline.
    sky: Bools = outdoors & like & (cv2.dilate((labels > 0).view(np.uint8), np.ones((5, 5), np.uint8)) > 0)
    return sky
