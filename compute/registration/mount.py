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
SETBACK = 1.5  # degrees of moving texture that end the mount's way up from the nadir
LEAST_PHOTOS = 3
MANY_PHOTOS = 6  # among fewer, distant scenery stands still too


def thumbnail(photo: Raster) -> Array:
    """A grey photo on GRID, with 0 kept for what is outside its support."""
    small = photo.shrunk(GRID.pixel_angle).onto(GRID)
    return np.where(small.support, np.maximum(small.values, 1), np.uint8(0))


def find_mount(thumbnails: Array, agreement: float, margin_deg: float) -> Bools:
    """The pixels of GRID that the mount covers, from thumbnails (K, H, W) in the order of the walk."""
    seen: Bools = (thumbnails > 0).mean(0) > 0.5
    if len(thumbnails) < LEAST_PHOTOS:
        return np.zeros_like(seen)
    shared, energy = _moments(thumbnails, 1)
    texture, steady = _steadiness(shared, energy)
    if np.average(steady > 0.8, weights=texture * (np.abs(LATITUDE) < 15) + 1e-9) > 0.7:  # the camera never moved
        return np.zeros_like(seen)
    # Towards the horizon the scene itself moves less, so the bar rises until nothing passes it.
    evidence = texture * (steady - agreement) - np.interp(LATITUDE, [-90, -40, -10, 0], [0.01, 0.04, 0.3, 1])
    # A mast or a hand sways. That shows at coarser scales, but only against the nearby ground.
    for shrink in (4, 10) if len(thumbnails) >= MANY_PHOTOS else (4,):
        texture, steady = _steadiness(*_moments(thumbnails, shrink))
        bar = np.interp(LATITUDE, [-90, -50, -35, -20], [0.01, 0.05, 0.2, 1])
        swaying = np.roll(texture * (steady - agreement), 3 * shrink // 2, axis=0)  # blur spreads an outline upwards
        evidence = np.maximum(evidence, swaying - bar)
    mount = _from_nadir(np.where(seen, evidence, 0) / PER_DEG)
    if len(thumbnails) >= MANY_PHOTOS:
        # Elsewhere, only what is steady in every direction: a pipe that runs along the walk is steady in one.
        ratios = [_smooth(s, 3) / (_smooth(e, 3) + FLOOR / 2) for s, e in zip(shared, energy, strict=True)]
        mount |= _grow(np.min(ratios, axis=0) > 0.7, 2)
    return _grow(mount & seen, margin_deg)


def _steadiness(shared: Floats, energy: Floats) -> tuple[Floats, Floats]:
    """On GRID: how much texture there is, and how much of it the photos share, both up to 1."""
    common, total = (cv2.resize(_smooth(m.mean(0), 1.6), (GRID.width, GRID.height)) for m in (shared, energy))
    return total / (total + FLOOR), common / np.maximum(total, 1e-9)


def _moments(thumbnails: Array, shrink: int) -> tuple[Floats, Floats]:
    """Mean products (4, H, W) of slopes along four directions: between distant photos, and within one."""
    count = len(thumbnails)
    gap = count // 3 + 1  # neighbours in the walk share scenery too
    slopes = [_slopes(thumbnail, shrink) for thumbnail in thumbnails]
    shared, energy, earlier = (np.zeros_like(slopes[0]) for _ in range(3))
    for k, slope in enumerate(slopes):
        energy += slope**2
        if k >= gap:
            earlier += slopes[k - gap]
            shared += slope * earlier
    return shared / ((count - gap) * (count - gap + 1) / 2), energy / count


def _slopes(thumbnail: Array, shrink: int) -> Floats:
    """Slopes of the detail at one scale, as shading and sky gradients are steady without being fixed."""
    valid = cv2.erode(thumbnail, np.ones((15, 15), np.uint8)) > 0
    layers = np.dstack([thumbnail, valid]).astype(np.float32)
    grey, share = cv2.split(cv2.resize(layers, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA))
    detail = _smooth(grey, 0.7) - _smooth(grey, 2.8)
    dx, dy = (np.roll(detail, -1, 1) - np.roll(detail, 1, 1)) / 2, np.gradient(detail, axis=0)
    scale = (share > 0.99) / np.sqrt(dx**2 + dy**2 + CAP**2 * shrink)
    slopes: Floats = np.stack([dx, dy, (dx + dy) * 0.7071, (dx - dy) * 0.7071]) * scale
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


def _smooth(image: Floats, pixels: float) -> Floats:
    wrapped = cv2.copyMakeBorder(image, 0, 0, 12, 12, cv2.BORDER_WRAP)
    return cv2.GaussianBlur(wrapped, (0, 0), pixels)[:, 12:-12]


def _grow(mask: Bools, degrees: float) -> Bools:
    grown: Bools = ndimage.maximum_filter(mask, 2 * round(degrees * PER_DEG) + 1, mode=EDGES)
    return grown
