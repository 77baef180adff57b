"""From an opened image to the bytes that a network reads."""

import dataclasses
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image, ImageOps

from fsl_jax.data.images import ink, strokes
from fsl_jax.data.images.decoding import has_deep_mode
from fsl_jax.data.images.opening import ImageSource, extremes_of, open_image
from fsl_jax.data.images.tones import Levels, levels_spanning
from fsl_jax.errors import InputError
from fsl_jax.settings import check_settings, setting

COLOURS = ("ink", "strokes", "grey", "rgb")
FRAMINGS = ("auto", "crop", "pad", "stretch")
LONGEST_SHAPE = 1.9  # a longer photo loses about half of itself to the crop; 16:9 is 1.78
BLANK_RANGE = 4
BICUBIC = Image.Resampling.BICUBIC


@dataclass(frozen=True)
class Preprocessing:
    """The size, colour and framing by which an image becomes a network's input.

    Args:
        size: The side of the square in pixels, or the height if there is a `width`.
        colour: `grey` or `rgb` for photos. With `ink`, a drawing becomes white on black, freed
            from shadows and ruled lines, and centred and scaled by the spread of its ink.
            `strokes` is for handwriting. It also thins each stroke to its centre line, so that the
            pen's colour and width are lost.
        framing: How a photo takes the input's shape: `stretch` it, `pad` its shorter side, or
            `crop` the ends of its longer one. `auto` crops, but stretches a very long photo.
        width: For an input that is not square.
        levels: The values that are black and white in a photo of more than 8 bits, such as a
            thermal frame. By default a job takes them from its examples, and its model keeps them.
            With `own`, each file gets a scale of its own, as a drawing always does.
    """

    size: int = setting(28, "side of the network's input, in pixels", least=8, most=1024)
    colour: str = setting("ink", "ink is for line drawings", choices=COLOURS)
    framing: str = setting("stretch", "how a photo becomes square", choices=FRAMINGS)
    width: int | None = setting(None, "the input's width, if it is not square", least=8, most=2048)
    levels: Levels | Literal["own"] | None = None

    def __post_init__(self) -> None:
        check_settings(self)
        match self.levels:
            case None | "own":
                pass
            case [black, white] if -math.inf < black < white < math.inf:  # JSON gives a list
                object.__setattr__(self, "levels", (float(black), float(white)))
            case other:
                raise InputError(f"levels must be black and a greater white, or own, not {other}")

    @property
    def finds_ink(self) -> bool:
        """Whether it is for drawings or writing, which it turns into white on black."""
        return self.colour in ("ink", "strokes")

    @property
    def shape(self) -> tuple[int, int, int]:
        """Height, width and channels of one prepared image."""
        return self.size, self.width or self.size, 3 if self.colour == "rgb" else 1

    def apply(self, image: Image.Image) -> np.ndarray:
        """One PIL image as the network's input: uint8, (height, width, channels)."""
        image = open_for(self, image) if has_deep_mode(image) else image
        if self.colour == "ink":
            image = ink.frame(ink.find_ink(image), *self.shape[:2])
        elif self.colour == "strokes":
            image = strokes.redrawn(image, *self.shape[:2])
        else:
            image = self._framed(image.convert("RGB" if self.colour == "rgb" else "L"))
        return np.asarray(image).reshape(self.shape)

    def share_seen(self, image: Image.Image) -> tuple[float, float]:
        """The shares of a photo's width and height that remain after any crop."""
        height, width, _ = self.shape
        wider = image.width / image.height / (width / height)
        if self.framing == "pad":
            return max(1, 1 / wider), max(1, wider)
        return (min(1, 1 / wider), min(1, wider)) if self._crops(image) else (1, 1)

    def _crops(self, image: Image.Image) -> bool:
        return self.framing == "crop" or (self.framing == "auto" and not _is_long(image, self))

    def _framed(self, image: Image.Image) -> Image.Image:
        square = (self.width or self.size, self.size)
        if self._crops(image):
            return ImageOps.fit(image, square, BICUBIC)
        if self.framing != "pad":
            return image.resize(square, BICUBIC)
        scale = min(square[0] / image.width, square[1] / image.height)
        width, height = (max(1, round(scale * side)) for side in image.size)
        padded = image.resize((1, 1), Image.Resampling.BOX).resize(square)  # its mean colour
        corner = (square[0] - width) // 2, (self.size - height) // 2
        padded.paste(image.resize((width, height), BICUBIC), corner)
        return padded


def open_for(preprocessing: Preprocessing, source: ImageSource) -> Image.Image:
    """The image at the `levels`, ready for `apply`."""
    levels = preprocessing.levels
    return open_image(source, None if levels == "own" or preprocessing.finds_ink else levels)


def lacks_levels(preprocessing: Preprocessing) -> bool:
    return preprocessing.levels is None and not preprocessing.finds_ink


def with_levels_of(preprocessing: Preprocessing, images: Iterable[ImageSource]) -> Preprocessing:
    """With one scale for these images, unless it has one already."""
    if not lacks_levels(preprocessing):
        return preprocessing
    return dataclasses.replace(preprocessing, levels=levels_spanning(map(extremes_of, images)))


def _is_long(image: Image.Image, preprocessing: Preprocessing) -> bool:
    """Beside the input's own shape."""
    height, width, _ = preprocessing.shape
    sides = image.width * height, image.height * width
    return max(sides) > LONGEST_SHAPE * min(sides)


def bilinear_matrix(side: int, new_side: int) -> np.ndarray:
    """(side, new_side): Pillow's resizing of a row of pixels, as a product that can be traced."""
    identity = Image.fromarray(np.eye(side, dtype=np.float32))
    return np.asarray(identity.resize((new_side, side), Image.Resampling.BILINEAR))


def is_blank(pixels: np.ndarray) -> bool:
    """Of a prepared image."""
    channels = (pixels[:, :, number] for number in range(pixels.shape[2]))
    return all(np.ptp(channel) <= BLANK_RANGE for channel in channels)
