"""How well a rendering predicts a photo, over the photo's supported pixels."""

import cv2
import numpy as np

from panorai_graph.compute.splats.losses import similarity
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.types import Array

WINDOW, SIGMA = 11, 1.5  # of SSIM, as Wang and others have it


def psnr(picture: Array, photo: Raster) -> float:
    squares = (picture[photo.support].astype(float) - photo.values[photo.support]) ** 2
    return float(10 * np.log10(255**2 / max(squares.mean(), 1e-6)))


def ssim(picture: Array, photo: Raster) -> float:
    """Each window weighs only its supported pixels, and reads across a panorama's seam."""
    pad, x, y = WINDOW // 2, picture / 255, photo.values / 255

    def blurred(values: Array) -> Array:
        values = np.pad(
            values * photo.support[..., None],
            [(0, 0), (pad, pad), (0, 0)],
            "wrap" if photo.camera.wraps else "constant",
        )
        return cv2.GaussianBlur(values, (WINDOW, WINDOW), SIGMA, borderType=cv2.BORDER_CONSTANT)[:, pad:-pad][
            photo.support
        ]

    total = blurred(np.ones_like(x))
    return float(similarity(*(blurred(values) / total for values in (x, y, x * x, y * y, x * y))).mean())
