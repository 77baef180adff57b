"""A drawing's strokes, apart from their paper, and centred."""

import math

import numpy as np
from PIL import Image

from fsl_jax.data.images import paper

CANVAS = 256  # drawings are reduced to this before they are measured
REACH = 1.85  # from the ink's centre to the square's edge, in root-mean-square radii


def find_ink(image: Image.Image) -> np.ndarray:
    """255 on the strokes and 0 on the paper, whichever of them is darker."""
    grey = reduced(image)
    strength = _on_even_paper(grey)
    if paper.is_uneven(grey, strength):
        strength = paper.strokes_on_uneven_paper(grey)
    return np.rint(255 * strength).astype(np.uint8)


def reduced(image: Image.Image) -> np.ndarray:
    image = image.convert("L")
    image.thumbnail((CANVAS, CANVAS))
    return np.asarray(image, np.float32)


def _on_even_paper(grey: np.ndarray) -> np.ndarray:
    shade = np.median(paper.border_of(grey))
    contrast = shade - grey if shade - grey.min() >= grey.max() - shade else grey - shade
    # The faintest quarter is the paper's grain, or a JPEG's ringing.
    return np.clip(2 * contrast / max(contrast.max(), 1) - 0.5, 0, 1)


def frame(ink: np.ndarray, height: int, width: int) -> Image.Image:
    """Moment normalisation, which keeps proportions."""
    if not ink.any():
        return Image.new("L", (width, height))
    centres, spreads = np.array([_moments(ink.sum(axis)) for axis in (0, 1)]).T
    proportions = np.array([width / height, 1])
    reach = REACH * math.hypot(*spreads / proportions) * proportions
    box = np.concatenate([centres - reach, centres + reach])
    whole = np.concatenate([np.floor(box[:2]), np.ceil(box[2:])])
    padded = Image.fromarray(ink).crop(tuple(whole))
    within = tuple(box - np.tile(whole[:2], 2))
    return padded.resize((width, height), Image.Resampling.LANCZOS, within)


def _moments(profile: np.ndarray) -> tuple[float, float]:
    """The centre and the standard deviation, taking each pixel as a unit square."""
    places, weights = np.arange(len(profile)) + 0.5, profile / profile.sum()
    centre = weights @ places
    return centre, math.sqrt(weights @ (places - centre) ** 2 + 1 / 12)
