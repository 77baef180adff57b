"""Telling drawings from photos, and choosing a preprocessing from that."""

import math
import warnings
from collections.abc import Iterable

import numpy as np
from PIL import Image

from fsl_jax.data.images import ink, paper
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.errors import FewShotWarning
from fsl_jax.naming import argument

LARGEST_SUGGESTED_SIZE = 84
SAMPLED = 8
WRITING = Preprocessing(72, "strokes", width=144)


def looks_like_drawing(image: Image.Image) -> bool:
    """A symbol in one ink, simple enough to survive at a drawing model's few pixels."""
    return is_on_plain_ground(image) and _is_simple_symbol(ink.find_ink(image))


def is_on_plain_ground(image: Image.Image) -> bool:
    """A few distinct strokes, on a ground that is plain apart from its lighting."""
    grey = ink.reduced(image)
    shade, span = np.median(paper.border_of(grey)), np.ptp(grey)
    plain = np.abs(grey - shade) <= 2 + span / 50
    if plain.mean() > 0.5 and _is_one_ink(grey, plain):
        return True
    if min(grey.shape) < 48 or paper.is_light_on_dark(grey):
        return False
    depth, sheet = paper.stroke_depth(grey)
    strokes, grain = np.quantile(depth, [0.997, 0.7])
    steps = np.hypot(*np.gradient(np.log(sheet + 16))) * max(grey.shape)
    smooth_sheet = np.quantile(steps, 0.7) < 1.8 and np.quantile(sheet, 0.9) > 130
    # A pen leaves few half-tones. Folds and scratches come in every depth.
    full = depth >= 0.5 * strokes
    off_desk = sheet > 0.6 * np.median(sheet[full])
    half_tones = ~full & off_desk & (depth > max(0.2 * strokes, 2 * grain))
    crisp = half_tones.sum() < 1.2 * full.sum()
    distinct = strokes > max(0.12, 8 * grain)
    return bool(distinct and smooth_sheet and crisp and not _are_outlines(full, sheet))


def warn_unless_drawings(samples: Iterable[Image.Image]) -> None:
    verdicts = [looks_like_drawing(image) for image in samples]
    if 2 * sum(verdicts) < len(verdicts):
        message = (
            "these look like photos, and the model reads them as line drawings (colour ink); "
            f"use {argument('model', 'auto')}, or a backbone such as dinov2-small"
        )
        warnings.warn(message, FewShotWarning, 1)


def suggest_preprocessing(samples: Iterable[Image.Image]) -> Preprocessing:
    facts = [
        (looks_like_drawing(image), _has_colour(image), min(image.size), _width_of_strokes(image))
        for image in samples
    ]
    drawing, coloured, side, width = np.array(facts or [(False, True, 0, 0)]).T
    if np.mean(width > 0) > 0.8 and np.median(width) > 1.5:  # writing runs in a line
        return WRITING
    if drawing.mean() > 0.8 and not coloured.any():
        return Preprocessing()
    size = int(np.clip(np.median(side), Preprocessing.size, LARGEST_SUGGESTED_SIZE))
    return Preprocessing(size, "rgb" if coloured.any() else "grey")


def _width_of_strokes(image: Image.Image) -> float:
    """As a multiple of their height, if the image is thin strokes on a plain ground. Else 0."""
    from scipy import ndimage

    if not is_on_plain_ground(image) or not (marked := ink.find_ink(image) > 64).any():
        return 0.0
    height, width = (np.ptp(places) + 1 for places in np.nonzero(marked))
    thickness = 2 * np.quantile(ndimage.distance_transform_edt(marked)[marked], 0.9)
    return width / height if thickness < 0.04 * width else 0.0


def _is_simple_symbol(strength: np.ndarray) -> bool:
    """Products on white, microscopy, pages of text and signatures each fail one of these."""
    from scipy import ndimage

    marked = np.pad(strength > 64, 1)
    if not marked.any():
        return True
    sides = [np.ptp(places) + 1 for places in np.nonzero(marked)]
    outline = sum(np.count_nonzero(np.diff(marked, axis=axis)) for axis in (0, 1))
    length = outline / 2 / math.hypot(*sides)  # of all the strokes, in diagonals
    unevenness = ndimage.distance_transform_edt(marked).max() * outline / marked.sum()
    cores = strength[ndimage.binary_erosion(marked)[1:-1, 1:-1]]
    half_tones = np.mean(cores < 230) if len(cores) > 5 else 0
    small = np.asarray(ink.frame(strength, 32, 32)) / 255
    fades = np.sum(small**2) < 0.45 * np.sum(small)
    is_script = fades and (length > 3.4 or max(sides) > 2 * min(sides))
    return bool(length < 7 and unevenness < 4.5 and half_tones < 0.1 and not is_script)


def _is_one_ink(grey: np.ndarray, plain: np.ndarray) -> bool:
    """On a plain ground, a photographed object has wide areas of many tones, and a drawing none."""
    from scipy import ndimage

    if plain.all():
        return True
    if np.ptp(grey) < 48:
        return False
    inside = ndimage.binary_erosion(~plain, iterations=max(2, max(grey.shape) // 32))
    return bool(inside.mean() < 0.02 or np.std(grey[inside]) < 4)


def _are_outlines(marks: np.ndarray, sheet: np.ndarray) -> bool:
    """A stroke has the same paper on both sides. An object's rim or shadow has not."""
    from scipy import ndimage

    steps = ndimage.morphological_gradient(np.log(sheet + 16), max(sheet.shape) // 12)
    return bool(np.median(steps[marks]) > 0.35)


def _has_colour(image: Image.Image) -> bool:
    return bool(np.ptp(np.asarray(image.resize((32, 32)).convert("RGB")), axis=2).max() > 16)
