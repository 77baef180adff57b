"""From an opened image to the square of bytes that a network reads."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps

from fsl_jax.settings import check_settings, setting

INK_CANVAS = 256  # drawings are reduced to this before they are measured
INK_REACH = 1.85  # from the ink's centre to the square's edge, in root-mean-square radii
LARGEST_SUGGESTED_SIZE = 84


@dataclass(frozen=True)
class Preprocessing:
    """Photos (`grey`, `rgb`) lose the ends of their longer side. Drawings (`ink`) become white
    on black, centred and scaled by the spread of their ink."""

    size: int = setting(28, "side of the network's input, in pixels", least=8, most=1024)
    colour: str = setting("ink", "ink is for line drawings", choices=("ink", "grey", "rgb"))

    def __post_init__(self) -> None:
        check_settings(self)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.size, self.size, 3 if self.colour == "rgb" else 1

    def apply(self, image: Image.Image) -> np.ndarray:
        if self.colour == "ink":
            image = _frame(_ink(image), self.size)
        else:
            image = image.convert("RGB" if self.colour == "rgb" else "L")
            image = ImageOps.fit(image, (self.size, self.size), Image.Resampling.BICUBIC)
        return np.asarray(image).reshape(self.shape)


def looks_like_drawing(image: Image.Image) -> bool:
    """Most of a drawing is one flat shade."""
    grey = np.asarray(image.resize((64, 64), Image.Resampling.NEAREST).convert("L"), float)
    return bool(np.mean(np.abs(grey - np.median(grey)) <= 16) > 0.65)


def suggest_preprocessing(samples: Iterable[Image.Image]) -> Preprocessing:
    facts = [(looks_like_drawing(image), _has_colour(image), min(image.size)) for image in samples]
    drawing, coloured, side = np.array(facts or [(False, True, 0)]).T
    if drawing.mean() > 0.8 and not coloured.any():
        return Preprocessing()
    size = int(np.clip(np.median(side), Preprocessing.size, LARGEST_SUGGESTED_SIZE))
    return Preprocessing(size, "rgb" if coloured.any() else "grey")


def _has_colour(image: Image.Image) -> bool:
    return bool(np.ptp(np.asarray(image.resize((32, 32)).convert("RGB")), axis=2).max() > 16)


def _ink(image: Image.Image) -> np.ndarray:
    """255 on the strokes and 0 on the paper, whichever of them is darker."""
    image = image.convert("L")
    image.thumbnail((INK_CANVAS, INK_CANVAS))
    grey = np.asarray(image, np.float32)
    paper = np.median(np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]]))
    contrast = paper - grey if paper - grey.min() >= grey.max() - paper else grey - paper
    # The faintest quarter is the paper's grain, or a JPEG's ringing.
    strength = np.clip(2 * contrast / max(contrast.max(), 1) - 0.5, 0, 1)
    return np.rint(255 * strength).astype(np.uint8)


def _frame(ink: np.ndarray, size: int) -> Image.Image:
    """Moment normalisation, which keeps proportions."""
    if not ink.any():
        return Image.new("L", (size, size))
    centres, spreads = np.array([_moments(ink.sum(axis)) for axis in (0, 1)]).T
    reach = INK_REACH * math.hypot(*spreads)
    box = np.concatenate([centres - reach, centres + reach])
    whole = np.concatenate([np.floor(box[:2]), np.ceil(box[2:])])
    padded = Image.fromarray(ink).crop(tuple(whole))
    return padded.resize((size, size), Image.Resampling.LANCZOS, tuple(box - np.tile(whole[:2], 2)))


def _moments(profile: np.ndarray) -> tuple[float, float]:
    """The centre and the standard deviation, taking each pixel as a unit square."""
    places, weights = np.arange(len(profile)) + 0.5, profile / profile.sum()
    centre = weights @ places
    return centre, math.sqrt(weights @ (places - centre) ** 2 + 1 / 12)
