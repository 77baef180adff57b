"""Finding the same picture again, even in another format, size or quality."""

import numpy as np
from PIL import Image

SKETCH = (24, 24, 3)
# Of the sketches' own contrast. Photos saved again lie under it, unless they are tiny. The
# closest distinct photos of the measured sets differ by twice as much.
LARGEST_DIFFERENCE = 0.07
# Of the usual difference within the set, which is small for aligned shots of one kind of part.
LARGEST_SHARE = 0.25
ROWS_AT_ONCE = 1024


def sketch(pixels: np.ndarray) -> np.ndarray:
    """A tiny picture of a prepared image."""
    image = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[:, :, 0])
    return np.asarray(image.resize(SKETCH[:2], Image.Resampling.BILINEAR).convert("RGB"))


def copies(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(pairs, 2): the indices of sketches in `first` and in `second` that show one picture."""
    others, other_lengths, other_contrasts = _rows(second)
    usual = 2 * others.var(axis=0).sum() if len(others) > 2 else np.inf
    pairs = [np.empty((0, 2), int)]
    for start in range(0, len(first), ROWS_AT_ONCE):
        rows, lengths, contrasts = _rows(first[start : start + ROWS_AT_ONCE])
        squared = lengths[:, None] + other_lengths[None] - 2 * rows @ others.T
        allowed = LARGEST_DIFFERENCE**2 * np.minimum(contrasts[:, None], other_contrasts[None])
        alike = (squared <= np.minimum(allowed, LARGEST_SHARE**2 * usual)) & (allowed > 0)
        pairs.append(np.argwhere(alike) + np.array([start, 0]))
    return np.concatenate(pairs)


def first_copies(sketches: np.ndarray) -> np.ndarray:
    """For each sketch, the index of the first that shows the same picture."""
    firsts, (later, earlier) = np.arange(len(sketches)), copies(sketches, sketches).T
    np.minimum.at(firsts, later, earlier)
    while (firsts != firsts[firsts]).any():
        firsts = firsts[firsts]
    return firsts


def _rows(sketches: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A blank has no contrast, and so no copy. That covers version 1, which kept no sketches."""
    pixels = sketches.reshape(len(sketches), SKETCH[0] * SKETCH[1], 3).astype(float)
    contrasts = np.sum((pixels - pixels.mean(axis=1, keepdims=True)) ** 2, axis=(1, 2))
    rows = pixels.reshape(len(pixels), np.prod(SKETCH))
    return rows, np.sum(rows**2, axis=1), contrasts
