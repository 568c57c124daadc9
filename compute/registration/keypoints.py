"""Difference-of-Gaussian keypoints with RootSIFT descriptors taken on the sphere's tangent planes.

Each patch is sampled through the camera's local Jacobian, so a descriptor does not depend on the lens or on where
in the picture it lies. The pyramid starts at the working size: doubling it first, as SIFT does, costs 4 times as much.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from panorai_graph.geometry.cameras import Camera
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.sphere import tangent_axes, unit
from panorai_graph.geometry.types import Array, Bools, Floats, Ints

BASE_BLUR = 1.2  # pixels, of each octave's first layer
LAYERS = 3  # searched in each octave
EDGE_RATIO = 12.0  # of the principal curvatures; past it a point slides along an edge
MOST_STRETCH = 4.0  # of the lens; past it, as near a panorama's poles, a blob in pixels is none on the sphere
PATCH, PATCH_STEP = 18, 0.85  # samples a side, and their spacing in keypoint sigmas
SPREAD_CELL = np.radians(10)


@dataclass(frozen=True)
class Keypoints:
    bearings: Floats  # (N, 3)
    sizes: Floats  # (N,) sigma in radians
    bright: Bools  # (N,) lighter than its surroundings
    descriptors: Array  # (N, 128) uint8, 512 times a unit vector


def find_keypoints(grey: Raster, most: int, least_contrast: float) -> Keypoints:
    camera = grey.camera
    pad = 32 if camera.wraps else 0
    pyramid = _pyramid(cv2.copyMakeBorder(grey.values, 0, 0, pad, pad, cv2.BORDER_WRAP).astype(np.float32) / 255)
    found = np.concatenate([_extrema(layers, octave, least_contrast) for octave, layers in enumerate(pyramid)])
    found = found[(found[:, 0] >= pad) & (found[:, 0] < pad + camera.width - 0.5)]
    found = found[np.argsort(-np.abs(found[:, 3]), kind="stable")[: 6 * most]]
    pixels = found[:, :2] + (0.5 - pad, 0.5)
    bearings, jacobians = camera.bearings(pixels), _pixels_per_radian(camera, pixels)
    density = np.sqrt(np.abs(jacobians[:, 0, 0] * jacobians[:, 1, 1] - jacobians[:, 0, 1] * jacobians[:, 1, 0]))
    usable = (jacobians**2).sum((1, 2)) < density**2 * (MOST_STRETCH + 1 / MOST_STRETCH)
    if not grey.support.all():
        clearance = cv2.distanceTransform(grey.support.view(np.uint8), cv2.DIST_L2, 3)
        usable &= clearance[pixels[:, 1].astype(int), pixels[:, 0].astype(int)] > 4 * found[:, 2]
    keep = np.flatnonzero(usable)
    keep = keep[_spread(bearings[keep], np.abs(found[keep, 3]))[:most]]
    x, y, sigma, response, level = found[keep].T
    shapes = jacobians[keep] * (sigma / density[keep])[:, None, None]
    descriptors = np.empty((len(keep), 128), np.uint8)
    for number in np.unique(level).astype(int):
        octave, layer = divmod(number, LAYERS)
        for part in np.array_split(rows := np.flatnonzero(level == number), len(rows) // 256 + 1):  # cache-sized
            centres = np.stack([x[part], y[part]], axis=1) / 2**octave
            descriptors[part] = _describe(pyramid[octave][layer + 1], centres, shapes[part] / 2**octave)
    return Keypoints(
        bearings[keep].astype(np.float32), (sigma / density[keep]).astype(np.float32), response < 0, descriptors
    )


def doubled(grey: Raster) -> Raster:
    """A small photo has too few keypoints at its own size."""
    values = cv2.resize(grey.values, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    return Raster(grey.camera.resized(*values.shape[::-1]), values, grey.support.repeat(2, 0).repeat(2, 1))


def _pyramid(image: Array) -> list[list[Array]]:
    sigmas = BASE_BLUR * 2 ** (np.arange(LAYERS + 3) / LAYERS)
    layer = _blur(image, np.sqrt(BASE_BLUR**2 - 0.5**2))
    octaves: list[list[Array]] = []
    while not octaves or min(layer.shape) >= 48:
        layers = [layer]
        for step in np.sqrt(np.diff(sigmas**2)):
            layers.append(_blur(layers[-1], step))
        octaves.append(layers)
        layer = np.ascontiguousarray(layers[LAYERS][::2, ::2])
    return octaves


def _blur(image: Array, sigma: float) -> Array:
    taps = 2 * int(3 * sigma + 0.7) + 1
    return cv2.GaussianBlur(image, (taps, taps), sigma)


def _extrema(layers: list[Array], octave: int, least_contrast: float) -> Floats:
    """Rows of x, y, sigma, response and pyramid level, refined by one Newton step."""
    height, width = layers[0].shape
    dog = np.empty((LAYERS + 2, height, width), np.float32)
    for k in range(LAYERS + 2):
        np.subtract(layers[k + 1], layers[k], out=dog[k])
    flat, strides, box = dog.ravel(), np.array([1, width, width * height]), np.ones((3, 3), np.uint8)
    peaks = []
    for k in range(1, LAYERS + 1):
        peak = (dog[k] == cv2.dilate(dog[k], box)) & (dog[k] > least_contrast)
        peak |= (dog[k] == cv2.erode(dog[k], box)) & (dog[k] < -least_contrast)
        peak[:3] = peak[-3:] = peak[:, :3] = peak[:, -3:] = False
        peaks.append(np.flatnonzero(peak) + k * width * height)
    at = np.concatenate(peaks)
    for shift in sorted((x + y * width for x in (-1, 0, 1) for y in (-1, 0, 1)), key=abs):
        value = flat[at]
        at = at[
            (value * (value - flat[at + shift + strides[2]]) > 0)
            & (value * (value - flat[at + shift - strides[2]]) > 0)
        ]
    value = flat[at]
    gradient = np.stack([flat[at + s] - flat[at - s] for s in strides], axis=1) / 2
    hessian = np.empty((len(at), 3, 3))
    for i, a in enumerate(strides):
        hessian[:, i, i] = flat[at + a] + flat[at - a] - 2 * value
        for j, b in enumerate(strides[:i]):
            hessian[:, i, j] = hessian[:, j, i] = (
                flat[at + a + b] + flat[at - a - b] - flat[at + a - b] - flat[at - a + b]
            ) / 4
    trace, det = hessian[:, 0, 0] + hessian[:, 1, 1], hessian[:, 0, 0] * hessian[:, 1, 1] - hessian[:, 0, 1] ** 2
    blob = trace**2 * EDGE_RATIO < (EDGE_RATIO + 1) ** 2 * det
    step = -np.linalg.solve(hessian[blob] + 1e-12 * np.eye(3), gradient[blob, :, None])[..., 0]
    layer, y, x = np.unravel_index(at[blob], dog.shape)
    scale, level = 2**octave, octave * LAYERS + layer - 1
    sigma = BASE_BLUR * 2 ** ((layer + step[:, 2].clip(-1, 1)) / LAYERS)
    rows = np.stack([(x + step[:, 0]) * scale, (y + step[:, 1]) * scale, sigma * scale, value[blob], level], axis=1)
    settled: Floats = rows[np.abs(step).max(1, initial=0) < 1]
    return settled


def _pixels_per_radian(camera: Camera, pixels: Floats) -> Floats:
    """Jacobians (N, 2, 2) from the tangent plane at each pixel to pixels."""
    moves = np.stack([camera.bearings(pixels + d) - camera.bearings(pixels - d) for d in np.eye(2) / 2], axis=-1)
    return np.linalg.inv(tangent_axes(camera.bearings(pixels))[..., :2].swapaxes(1, 2) @ moves + 1e-15 * np.eye(2))


def _spread(bearings: Floats, strength: Floats) -> Ints:
    """An order that favours strong keypoints, and those with few stronger ones near them. They come strongest first."""
    cell = np.floor(bearings / SPREAD_CELL).astype(int) @ (1, 64, 4096)
    order = np.argsort(cell, kind="stable")
    rank = np.empty(len(cell))
    rank[order] = np.arange(len(cell)) - np.searchsorted(cell[order], cell[order])
    return np.argsort(-strength / np.sqrt(rank + 1), kind="stable")


def _gradients(image: Array, centres: Floats, shapes: Floats, side: int, step: float) -> tuple[Array, Array]:
    """Gradient magnitude and angle (N, side²) on a grid laid out by each keypoint's 2×2 shape."""
    ticks = (np.arange(side + 2) - (side + 1) / 2) * step
    grid = np.stack([*(axis.ravel() for axis in np.meshgrid(ticks, ticks)), np.ones((side + 2) ** 2)]).astype(
        np.float32
    )
    affine = np.concatenate([shapes, centres[:, :, None]], axis=2).astype(np.float32)
    patch = cv2.remap(
        image, affine[:, 0] @ grid, affine[:, 1] @ grid, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    patch = patch.reshape(len(centres), side + 2, side + 2)
    dx, dy = patch[:, 1:-1, 2:] - patch[:, 1:-1, :-2], patch[:, 2:, 1:-1] - patch[:, :-2, 1:-1]
    return cv2.cartToPolar(dx.reshape(len(centres), -1), dy.reshape(len(centres), -1))


def _histograms(magnitude: Array, angle: Array, bins: int) -> Array:
    """Each sample's magnitude shared between its two nearest angle bins, as (bins, N, samples)."""
    position = angle.ravel() * np.float32(bins / (2 * np.pi))
    low = np.minimum(position.astype(np.int32), bins - 1)
    upper = (position - low.astype(np.float32)) * magnitude.ravel()
    shares = np.zeros((bins + 1, low.size), np.float32)
    place = low * low.size + np.arange(low.size)
    shares.ravel()[place] = magnitude.ravel() - upper
    shares.ravel()[place + low.size] = upper
    shares[0] += shares[bins]
    return shares[:bins].reshape(bins, *angle.shape)


def _orientations(image: Array, centres: Floats, shapes: Floats) -> Floats:
    side, bins = 10, 18
    bell = np.exp(-((np.arange(side) - (side - 1) / 2) ** 2) / (2 * 2.2**2)).astype(np.float32)
    votes = _histograms(*_gradients(image, centres, shapes, side, 1.0), bins) @ np.outer(bell, bell).ravel()
    votes = 2 * votes + np.roll(votes, 1, 0) + np.roll(votes, -1, 0)
    best = votes.argmax(0)
    left, peak, right = (votes[(best + shift) % bins, np.arange(len(best))] for shift in (-1, 0, 1))
    angles: Floats = (best + (right - left) / (4 * peak - 2 * left - 2 * right + 1e-12)) * 2 * np.pi / bins
    return angles


def _describe(image: Array, centres: Floats, shapes: Floats) -> Array:
    turn = _orientations(image, centres, shapes)
    turned = shapes @ np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]).transpose(2, 0, 1)
    cells = (np.arange(PATCH) - (PATCH - 1) / 2) * 4.5 / PATCH
    weights = np.maximum(1 - np.abs(cells[:, None] - (np.arange(4) - 1.5)), 0) * np.exp(-(cells[:, None] ** 2) / 8)
    shares = _histograms(*_gradients(image, centres, turned, PATCH, PATCH_STEP), 8)
    sift = (shares @ np.kron(weights, weights).astype(np.float32)).transpose(1, 2, 0).reshape(len(centres), 128)
    root: Array = np.minimum(512 * unit(np.sqrt(np.minimum(unit(sift), 0.2))) + 0.5, 255).astype(np.uint8)
    return root
