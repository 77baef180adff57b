"""Strokes on photographed paper: under shadows, on ruled lines, and beside the desk.

SciPy is imported only where a page needs it, which a clean drawing does not.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

WINDOW = 1 / 12  # of the longer side. A stroke is narrower than this, and a shadow wider.
LEAST_CONTRAST = 0.06  # the logarithm of paper over ink, under which a page is blank
SLOPES = np.tan(np.radians(np.arange(-14, 14.1, 0.4)))  # of ruled lines
SAMPLES_A_LINE = 40
MOST_STRAYS = 10  # faint pixels, away from any stroke
SPECK = 0.02  # of the largest stroke's ink


def border_of(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])


def is_uneven(grey: np.ndarray, strength: np.ndarray) -> bool:
    """Whether `strength`, the ink as found on even paper, holds more than strokes."""
    marked, border = strength > 0, border_of(grey)
    if min(grey.shape) < 32 or not marked.any():
        return False
    flat_border = np.mean(np.abs(border - np.median(border)) <= 2) > 0.9
    if not border_of(marked).any() and flat_border and marked.mean() < 0.25:
        return False
    from scipy import ndimage

    sides = [marked[0], marked[-1], marked[:, 0], marked[:, -1]]
    two_tones = np.mean((grey <= grey.min() + 2) | (grey >= grey.max() - 2)) > 0.7
    ruled = any(_crossings(a) >= 3 and _crossings(b) >= 3 for a, b in (sides[:2], sides[2:]))
    if ruled and _rules(strength).any():
        return True
    if two_tones and all(side.any() for side in sides):
        return False  # a clean drawing, cropped to its ink
    wide = ndimage.grey_opening(marked, _window(grey), mode="constant")
    if np.isin(grey, (0, 255)).all():  # a scan: only a wide band along its edge is not ink
        return bool(border_of(wide).mean() > 0.15)
    if max(side.mean() for side in sides) > 0.5:  # a strip of desk
        return True
    strays = marked & ~ndimage.binary_dilation(strength > 0.7, iterations=3)
    if not two_tones and strays.sum() > MOST_STRAYS:  # traces of rules or of grain
        return True
    if border_of(wide).any() or (wide.any() and not flat_border):
        return True
    # A sheet on a plain dark desk, unless it is a filled shape with nothing drawn in it.
    sheet = wide.mean() > 0.25 and np.median(grey[wide]) > np.median(border)
    return bool(sheet and strokes_on_uneven_paper(grey).any())


def strokes_on_uneven_paper(grey: np.ndarray) -> np.ndarray:
    """From 0 on the paper to 1 on the strokes. A page with none gives zeros."""
    depth, paper = stroke_depth(grey)
    grain = np.median(depth)
    depth = np.maximum(depth - grain, 0)
    inner = _drawn(depth > _faintest(depth, grain), depth, paper)
    if not inner.any():
        return np.zeros_like(grey)
    full = np.quantile(depth[inner], 0.9)
    strength = np.clip(2 * depth / full - 0.5, 0, 1)
    return strength * _drawn(depth > max(0.25 * full, 1.5 * grain), depth, paper)


def stroke_depth(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How much darker than its paper each pixel is, without ruled lines; and that paper.

    Light multiplies, so in logarithms a stroke is as deep in a shadow as outside it.
    """
    from scipy import ndimage

    if is_light_on_dark(grey):
        grey = 255 - grey
    smooth, window = ndimage.gaussian_filter(grey, 0.6), _window(grey)
    # Padding by the edge's own values makes a thin strip of desk there count as wide.
    closed = ndimage.grey_closing(np.pad(smooth, window, "edge"), window)
    paper = closed[window:-window, window:-window]
    floor = 0.2 * paper.max() + 1  # keeps the grain of a dark desk small
    depth = np.log((paper + floor) / (smooth + floor))
    rules = _rules(depth - np.median(depth), on_paper=paper > 0.45 * np.quantile(paper, 0.9))
    return np.maximum(depth - rules, np.minimum(depth, np.median(depth))), paper


def is_light_on_dark(grey: np.ndarray) -> bool:
    from scipy import ndimage

    step = max(1, max(grey.shape) // 128)
    small = ndimage.uniform_filter(grey, step)[::step, ::step]
    window = _window(small)
    # A median at every pixel would take most of a command's start. This lattice meets every line.
    sampled = np.fromfunction(lambda y, x: (y + 3 * x) % 8 == 0, small.shape, dtype=int)
    around = sliding_window_view(np.pad(small, window // 2, "edge"), (window, window))
    detail = small[sampled] - np.median(around[:, :, ::2, ::2][sampled], axis=(1, 2))
    # A pale sheet's corners on a dark desk stand out too, so dark ink gets the benefit.
    return bool(np.sum(detail.clip(0) ** 2) > 2 * np.sum(detail.clip(None, 0) ** 2))


def _window(grey: np.ndarray) -> int:
    return max(3, round(WINDOW * max(grey.shape)) | 1)


def _crossings(side: np.ndarray) -> int:
    return int(np.sum(side[1:] & ~side[:-1]))


def _faintest(depth: np.ndarray, grain: float) -> float:
    return max(LEAST_CONTRAST, 2.5 * grain, 0.2 * float(depth.max()))


def _rules(depth: np.ndarray, on_paper: np.ndarray | None = None) -> np.ndarray:
    """The depth of the straight lines that cross the whole page, either way."""
    known = depth if on_paper is None else np.where(on_paper, depth, np.inf)
    return _level_lines(known) + _level_lines(known.T).T


def _level_lines(depth: np.ndarray) -> np.ndarray:
    from scipy import ndimage

    height, width = depth.shape
    thick = ndimage.maximum_filter1d(np.where(np.isfinite(depth), depth, -np.inf), 3, axis=0)
    thick = np.pad(
        np.where(np.isfinite(depth), thick, np.inf), [(1, 1), (0, 0)], constant_values=np.inf
    )
    columns = np.linspace(0, width - 1, SAMPLES_A_LINE).astype(int)
    offsets = np.rint(SLOPES[:, None] * (np.arange(width) - width / 2)).astype(int)
    rows = np.arange(height)[None, :, None] + offsets[:, None, columns]
    along = np.sort(thick[rows.clip(-1, height) + 1, columns], axis=2)  # by slope, row and sample
    counts = np.isfinite(along).sum(axis=2, keepdims=True)
    faintest, usual = (np.take_along_axis(along, counts // n, axis=2)[..., 0] for n in (10, 2))
    whole = (counts[..., 0] > 0.4 * SAMPLES_A_LINE) & (faintest > LEAST_CONTRAST / 2)
    lines = np.zeros((height + 2, width), np.float32)
    for slope, row in np.argwhere(whole & (faintest > 0.4 * usual)):
        place = (row + offsets[slope]).clip(-1, height) + 1, np.arange(width)
        lines[place] = np.maximum(lines[place], 1.15 * usual[slope, row])
    return lines[1:-1]


def _drawn(marked: np.ndarray, depth: np.ndarray, paper: np.ndarray) -> np.ndarray:
    """`marked` without specks, and without the marks of the desk and of the sheet's edge."""
    from scipy import ndimage

    parts, count = ndimage.label(ndimage.binary_dilation(marked), np.ones((3, 3)))
    if not count:
        return marked

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(parts[marked], values[marked], count + 1)

    ink, shade = total(depth), total(paper) / np.maximum(total(np.ones_like(paper)), 1)
    at_edge = np.isin(np.arange(count + 1), border_of(parts))
    claim = ink * shade**2 * np.where(at_edge, 0.1, 1)
    main = claim.argmax()
    kept = (claim >= SPECK * claim[main]) & (shade > 0.4 * shade[main])
    kept &= ~at_edge | (claim > 0.05 * claim[main])
    return marked & kept[parts] & (total(np.ones_like(paper))[main] >= 6)
