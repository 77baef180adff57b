"""Handwriting without its pen: each stroke's centre line, drawn anew at one width."""

import numpy as np
from PIL import Image

CANVAS = 800  # the longer side, at which strokes are found
LEAST_CONTRAST = 0.08  # of the paper's brightness
SPECK = 0.004  # of the length of all the strokes
SPANS = (5.2, 4.6)  # of the input's height and width, in deviations of the ink
PROPORTIONS_KEPT = 0.25  # 0 would stretch all writing to one shape, and 1 none
OVERSAMPLING = 4
AROUND = np.array([(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)])


def redrawn(image: Image.Image, height: int, width: int) -> Image.Image:
    """White on black, and centred and scaled by the spread of the strokes."""
    from scipy import ndimage

    points = np.argwhere(_without_specks(centre_lines(_marks(image))))
    if not len(points):
        return Image.new("L", (width, height))
    shape, spreads = OVERSAMPLING * np.array([height, width]), points.std(axis=0) + 1
    wider = (spreads[1] / spreads[0] / (width / height)) ** PROPORTIONS_KEPT
    spans = spreads * SPANS * np.maximum([wider, 1 / wider], 1)
    places = np.floor(shape * (0.5 + (points - points.mean(axis=0)) / spans)).astype(int)
    paper = np.ones(shape, bool)
    paper[tuple(places[((places >= 0) & (places < shape)).all(axis=1)].T)] = False
    line = ndimage.distance_transform_edt(paper) <= OVERSAMPLING * max(1, height / 64) / 2
    return Image.fromarray(line).convert("L").reduce(OVERSAMPLING)


def centre_lines(marks: np.ndarray) -> np.ndarray:
    """Thinning (Zhang and Suen, 1984): edge pixels go, from alternate sides, until none can.

    >>> centre_lines(np.ones((3, 9), bool)).sum(axis=0).max()
    np.int64(1)
    """
    padded = np.pad(marks, 1)
    pixels, steps = padded.ravel(), AROUND @ [padded.shape[1], 1]
    removable, before = _removable(), None
    while len(inked := np.flatnonzero(pixels)) != before:
        before = len(inked)
        for table in removable:
            neighbours = np.packbits(pixels[inked[:, None] + steps], axis=1, bitorder="little")
            pixels[inked[table[neighbours[:, 0]]]] = False
    return padded[1:-1, 1:-1]


def _removable() -> list[np.ndarray]:
    """For each of the two passes, by the bits of the neighbours, clockwise from above."""
    around = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(bool)
    up, right, down, left = around[:, ::2].T
    one_run = np.sum(~around & np.roll(around, -1, axis=1), axis=1) == 1
    on_an_edge = one_run & np.isin(around.sum(axis=1), (3, 4, 5, 6))
    return [on_an_edge & ~(right & down & (up | left)), on_an_edge & ~(up & left & (right | down))]


def _marks(image: Image.Image) -> np.ndarray:
    """Against the paper around it, so that neither a shadow nor a pale pen matters."""
    from scipy import ndimage

    size = [max(1, round(side * CANVAS / max(image.size))) for side in image.size]
    grey = np.asarray(image.convert("L").resize(size, Image.Resampling.BICUBIC), np.float32)
    if np.median(grey) < np.quantile(grey, [0.001, 0.999]).mean():  # light ink on a dark ground
        grey = 255 - grey
    paper = ndimage.grey_closing(grey, CANVAS // 16)
    depth = (paper - grey) / (paper + 16)
    depth -= np.median(depth)
    if depth.max() < LEAST_CONTRAST:
        return np.zeros(grey.shape, bool)
    return depth > 0.35 * np.quantile(depth[depth > 0.2 * depth.max()], 0.75)


def _without_specks(lines: np.ndarray) -> np.ndarray:
    from scipy import ndimage

    parts = ndimage.label(lines, np.ones((3, 3)))[0]
    return lines & (np.bincount(parts.ravel()) >= SPECK * lines.sum())[parts]
