"""Preparing an image near its own proportions, so that a long part is not squeezed."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from fsl_jax.data.images.preprocessing import Preprocessing

LONGEST_OCTAVES = 4  # proportions are rounded to octaves, since each shape takes a compilation
OCTAVES = range(-LONGEST_OCTAVES, LONGEST_OCTAVES + 1)


@dataclass(frozen=True)
class InProportion(Preprocessing):
    """Stretches an image to whole patches, and to about the area of a square of `side`."""

    side: float = 0.0
    patch: int = 1

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of a square image. `shapes` has them all."""
        return self.shapes[LONGEST_OCTAVES]

    @property
    def shapes(self) -> list[tuple[int, int, int]]:
        """From the tallest to the widest."""
        return [self._at(octaves).shape for octaves in OCTAVES]

    def apply(self, image: Image.Image) -> np.ndarray:
        octaves = round(math.log2(image.width / image.height))
        return self._at(max(-LONGEST_OCTAVES, min(octaves, LONGEST_OCTAVES))).apply(image)

    def _at(self, octaves: int) -> Preprocessing:
        stretch = 2 ** (octaves / 2)
        patches = (round(self.side / self.patch * factor) for factor in (1 / stretch, stretch))
        height, width = (self.patch * max(math.ceil(8 / self.patch), count) for count in patches)
        return Preprocessing(min(height, 1024), self.colour, "stretch", min(width, 2048))
