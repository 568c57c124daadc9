"""Finding what is fixed to the camera (tripod, operator, vehicle): edges that stay put while the scene moves."""

import cv2
import numpy as np
from scipy import ndimage

from panorai_graph.geometry.cameras import Panorama
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.types import Array, Bools, Floats

GRID = Panorama(720, 360)
PER_DEG = GRID.width // 360
LATITUDE = 90 - (np.arange(GRID.height)[:, None] + 0.5) / PER_DEG
EDGES = ("nearest", "wrap")
CAP = 4.0  # grey levels a pixel; steeper edges count no more
FLOOR = 0.08  # the energy of a capped slope of about one level a pixel; less is evidence of nothing
FINE, COARSE = 0.35, 1.5  # degrees of blur
SETBACK = 1.5  # degrees of moving texture that end the mount's way up from the nadir
LEAST_PHOTOS = 3
LEAST_PHOTOS_FOR_ISLANDS = 6  # among fewer, distant scenery stands still too


def thumbnail(photo: Raster) -> Array:
    """A grey photo on GRID, with 0 kept for what is outside its support."""
    small = photo.shrunk(GRID.pixel_angle).onto(GRID)
    return np.where(small.support, np.maximum(small.values, 1), np.uint8(0))


def find_mount(thumbnails: Array, agreement: float, margin_deg: float) -> Bools:
    """The pixels of GRID that the mount covers, from thumbnails (K, H, W) in the order of the walk."""
    seen = (thumbnails > 0).mean(0) > 0.5
    if len(thumbnails) < LEAST_PHOTOS:
        return np.zeros_like(seen)
    shared, energy = _moments(thumbnails, FINE)
    texture, steady = _steadiness(shared, energy, FINE)
    if np.average(steady > 0.8, weights=texture * (np.abs(LATITUDE) < 15) + 1e-9) > 0.7:  # the camera never moved
        return np.zeros_like(seen)
    # Towards the horizon the scene itself moves less, so the bar rises until nothing passes it.
    rigid = texture * (steady - agreement) - np.interp(LATITUDE, [-90, -40, -10, 0], [0.01, 0.04, 0.3, 1])
    # A driver or a mast sways by a few degrees. That shows at a coarser scale, but only against the nearby ground.
    texture, steady = _steadiness(*_moments(thumbnails, COARSE), COARSE)
    swaying = texture * (steady - agreement) - np.interp(LATITUDE, [-90, -50, -35, -20], [0.01, 0.05, 0.2, 1])
    mount = _from_nadir(np.where(seen, np.maximum(rigid, swaying), 0) / PER_DEG)
    if len(thumbnails) >= LEAST_PHOTOS_FOR_ISLANDS:
        # Elsewhere, only what is steady in every direction: a pipe that runs along the walk is steady in one.
        ratios = [_smooth(s, 1.5) / (_smooth(e, 1.5) + FLOOR / 2) for s, e in zip(shared, energy, strict=True)]
        mount |= _grow(np.min(ratios, axis=0) > 0.7, 2)
    return _grow(mount & seen, margin_deg)


def _steadiness(shared: Floats, energy: Floats, scale: float) -> tuple[Floats, Floats]:
    """How much texture there is, and how much of it the photos share, both up to 1."""
    local = _smooth(energy.mean(0), 0.65 + scale)
    return local / (local + FLOOR), _smooth(shared.mean(0), 0.65 + scale) / np.maximum(local, 1e-9)


def _moments(thumbnails: Array, scale: float) -> tuple[Floats, Floats]:
    """Mean products (4, H, W) of slopes along four directions: between distant photos, and within one."""
    count = len(thumbnails)
    gap = count // 3 + 1  # neighbours in the walk share scenery too
    shared, energy, earlier = (np.zeros((4, GRID.height, GRID.width), np.float32) for _ in range(3))
    slopes = [_slopes(thumbnail, scale) for thumbnail in thumbnails]
    for k, slope in enumerate(slopes):
        energy += slope**2
        if k >= gap:
            earlier += slopes[k - gap]
            shared += slope * earlier
    return shared / ((count - gap) * (count - gap + 1) / 2), energy / count


def _slopes(thumbnail: Array, scale: float) -> Floats:
    """Slopes of the detail at one scale, as shading and sky gradients are steady without being fixed."""
    grey = thumbnail.astype(np.float32)
    detail = _smooth(grey, scale) - _smooth(grey, 4 * scale)
    dx, dy = (np.roll(detail, -1, 1) - np.roll(detail, 1, 1)) / 2, np.gradient(detail, axis=0)
    valid = cv2.erode(thumbnail, np.ones((15, 15), np.uint8)) > 0
    slopes: Floats = np.stack([dx, dy, (dx + dy) * 0.7071, (dx - dy) * 0.7071]) * (
        valid / np.sqrt(dx**2 + dy**2 + CAP**2)
    )
    return slopes


def _from_nadir(evidence: Floats) -> Bools:
    """In each column, the stretch up from the nadir with the most evidence, so plain parts under an outline count."""
    gains = ndimage.gaussian_filter1d(np.cumsum(evidence[::-1], axis=0), 1.5 * PER_DEG, axis=1, mode="wrap")
    blocked = np.logical_or.accumulate(np.maximum.accumulate(gains) - gains > SETBACK) & (LATITUDE[::-1] > -60)
    gains[blocked] = -np.inf
    heights = np.where(gains.max(0) > 0, gains.argmax(0) + 1, 0)
    heights = ndimage.grey_closing(ndimage.median_filter(heights, 5 * PER_DEG, mode="wrap"), 20 * PER_DEG, mode="wrap")
    covered: Bools = np.arange(GRID.height)[::-1, None] < heights
    return covered


def _smooth(image: Floats, degrees: float) -> Floats:
    wrapped = cv2.copyMakeBorder(image, 0, 0, 40, 40, cv2.BORDER_WRAP)
    return cv2.GaussianBlur(wrapped, (0, 0), degrees * PER_DEG)[:, 40:-40]


def _grow(mask: Bools, degrees: float) -> Bools:
    grown: Bools = ndimage.maximum_filter(mask, 2 * round(degrees * PER_DEG) + 1, mode=EDGES)
    return grown
