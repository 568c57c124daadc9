"""Finding the photos that look most alike, from a signature of each."""

from collections import Counter

import numpy as np
from scipy.ndimage import maximum_filter1d

from panorai_graph.geometry.sphere import unit
from panorai_graph.geometry.types import Array, Ints
from panorai_graph.settings import Settings

Pairs = set[tuple[int, int]]

BITS = 6  # of a cell's number
BLOCK = 512  # photos at a time
# Statistics come from the first photos only, or each new photo would reshuffle every choice.
CENTRED_ON, WHITENED_ON = 32, 64
KEPT_AXES = 32  # of a cell's 128
LOOP = 30  # stations; a pair further apart in the walk closes a loop
LOOP_EVERY = 5  # photos, of which the likeliest tries to close one


def signature(descriptors: Array) -> Array:
    """A VLAD vector (int8) over fixed random cells. It needs no trained vocabulary, so it never goes stale."""
    centred = descriptors.astype(np.float32).reshape(-1, 16, 8)
    # Taking out each angle's and each cell's mean leaves what differs between keypoints.
    centred = centred - centred.mean(1, keepdims=True)
    centred = unit((centred - centred.mean(2, keepdims=True)).reshape(-1, 128))
    planes = np.random.RandomState(0).standard_normal((128, BITS))  # the one generator with a frozen stream
    cell = (centred @ planes > 0) @ (1 << np.arange(BITS))
    sums = (cell == np.arange(1 << BITS)[:, None]).astype(np.float32) @ centred
    packed: Array = np.rint(127 * unit(sums)).astype(np.int8).ravel()
    return packed


def similar_pairs(signatures: Array, surveys: list[str], stop: Ints, settings: Settings, taken: Pairs) -> Pairs:
    """For each photo, the most similar new partners in its own survey, and those in the surveys before it.

    They are chosen apart, or a walk would mostly pick itself, and a later survey would change an earlier one's pairs.
    So are a long walk's returns to a place, which may look less alike than a photo just along the way.
    """
    few = signatures[:WHITENED_ON].astype(np.float32)
    plain = unit(few - few[: min(CENTRED_ON, surveys.count(surveys[0]))].mean(0))
    whitened = _whitened(signatures) if len(signatures) > WHITENED_ON else plain
    known = np.array([*taken, *((j, i) for i, j in taken), *((i, i) for i in range(len(signatures)))])
    pairs, end = set(), 0
    for count in Counter(surveys).values():
        first, end = end, end + count
        long, returns = end > WHITENED_ON, []
        vectors = (whitened if long else plain)[:end]
        for start in range(first, end, BLOCK):
            likeness = vectors[start : start + BLOCK] @ vectors.T
            here = known[(known[:, 0] >= start) & (known[:, 0] < start + len(likeness)) & (known[:, 1] < end)]
            likeness[here[:, 0] - start, here[:, 1]] = -np.inf
            if long and settings.match.similar:
                before = np.searchsorted(stop[first:], stop[start : start + len(likeness)] - LOOP)
                returns += [_best(row[first : first + most]) for row, most in zip(likeness, before, strict=True)]
            pairs |= _take_best(likeness[:, first:], settings.match.similar, start, first)
            pairs |= _take_best(likeness[:, :first], settings.presence.earlier, start, 0)
        if returns:
            partner, score = map(np.array, zip(*returns, strict=True))
            peaks = np.flatnonzero(np.isfinite(score) & (score == maximum_filter1d(score, LOOP_EVERY)))
            pairs |= {(first + int(partner[photo]), first + photo) for photo in peaks.tolist()}
    return pairs


def _whitened(signatures: Array) -> Array:
    """Shorter unit vectors. A few axes and cells make most of a plain likeness, and drown a true one among many."""
    cells = signatures.reshape(len(signatures), -1, 128)
    mean = cells[:WHITENED_ON].mean(0, dtype=np.float32)
    spreads, axes = np.linalg.eigh(np.cov((cells[:WHITENED_ON] - mean).reshape(-1, 128).T))
    whiten = (axes[:, -KEPT_AXES:] / np.sqrt(spreads[-KEPT_AXES:] + 0.1)).astype(np.float32)  # 0.1: int8's rounding
    blocks = (unit((cells[start : start + BLOCK] - mean) @ whiten) for start in range(0, len(cells), BLOCK))
    return np.concatenate([unit(block.reshape(len(block), -1)) for block in blocks])


def _best(scores: Array) -> tuple[int, float]:
    return (int(scores.argmax()), float(scores.max())) if len(scores) else (0, -np.inf)


def _take_best(likeness: Array, count: int, first_row: int, first_column: int) -> Pairs:
    """Each row with its `count` best columns, which are struck out."""
    pairs, rows = set(), np.arange(len(likeness))
    for _ in range(min(count, likeness.shape[1])):
        best = likeness.argmax(1)
        found = np.column_stack([first_row + rows, first_column + best])[likeness[rows, best] > -np.inf]
        pairs |= {(min(pair), max(pair)) for pair in found.tolist()}
        likeness[rows, best] = -np.inf
    return pairs
