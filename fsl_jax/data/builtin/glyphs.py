"""`glyphs`: synthetic handwriting, for when there is no Omniglot.

An alphabet is a stock of curves. Its characters place a few of them, so they resemble one
another. Each drawing then moves, bends and slants the strokes as a hand would.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from fsl_jax.data.dataset import Dataset
from fsl_jax.data.decoded_cache import cached
from fsl_jax.data.image_set import ImageSet, read_classes
from fsl_jax.data.images.preprocessing import Preprocessing

SEED = 2015
ALPHABETS = {"train": range(30), "val": range(30, 35), "test": range(35, 45)}
CHARACTERS, DRAWINGS, CURVES, CANVAS = 20, 20, 6, 96
_TIME = np.linspace(0, 1, 12)[:, None]
BEZIER = np.array([[1, 3, 3, 1]]) * _TIME ** np.arange(4) * (1 - _TIME) ** np.arange(3, -1, -1)


def draw_character(alphabet: int, character: int) -> list[Image.Image]:
    """Its drawings, in black on white."""
    stock = np.random.default_rng([SEED, 0, alphabet]).uniform(-0.8, 0.8, (CURVES, 4, 2))
    rng = np.random.default_rng([SEED, 1, alphabet, character])
    count = rng.integers(2, 5)
    strokes = stock[rng.choice(CURVES, count, replace=False)] + rng.uniform(
        -0.6, 0.6, (count, 1, 2)
    )
    return [_draw(strokes, rng) for _ in range(DRAWINGS)]


def open_glyphs() -> Dataset:
    numbers = {
        f"alphabet{alphabet:02}/glyph{character:02}": (alphabet, character)
        for alphabets in ALPHABETS.values()
        for alphabet in alphabets
        for character in range(CHARACTERS)
    }
    splits = {s: [name for name in numbers if numbers[name][0] in ALPHABETS[s]] for s in ALPHABETS}

    def read(names: Sequence[str], preprocessing: Preprocessing) -> ImageSet:
        def draw_all() -> list[ImageSet]:
            drawn = {name: draw_character(*numbers[name]) for name in numbers}
            return [read_classes(drawn, preprocessing)]

        everything = cached("glyphs", preprocessing, draw_all)
        return dataclasses.replace(everything.select(names), orientations=4)

    sizes = dict.fromkeys(numbers, DRAWINGS)
    return Dataset("glyphs", sizes, splits, Preprocessing(), read, synthetic=True, turnable=True)


def _draw(strokes: np.ndarray, rng: np.random.Generator) -> Image.Image:
    strokes = (
        strokes + rng.normal(0, 0.09, strokes.shape) + rng.normal(0, 0.07, (len(strokes), 1, 2))
    )
    points = BEZIER @ strokes @ (np.eye(2) + rng.normal(0, 0.12, (2, 2)))
    points -= points.mean((0, 1))
    points = CANVAS * (0.5 + points / np.abs(points).max() * rng.uniform(0.3, 0.45))
    image = Image.new("L", (CANVAS, CANVAS), 255)
    pen = ImageDraw.Draw(image)
    for stroke in points:
        pen.line(stroke.ravel().tolist(), fill=0, width=3)
    return image
