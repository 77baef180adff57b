"""From transparency, and "deep" pixels of more than 8 bits, to the picture that a person sees."""

from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

Levels = tuple[float, float]  # the values that become black and white

# Cameras store 8, 10, 12 or 14 bits in a deeper file, and say nothing of it.
WHITES = (1, 255, 1023, 4095, 16383, 65535)
HIGH_BYTES = (127.5, 127.5 + 255 * 256)  # they turn 16 bits into their upper 8, as Pillow does
LEAST_RANGE = 1 / 16  # of the scale: any less would look blank
ROOM = 1 / 4  # of a set's range, at each end, for later images that lie outside it
PALE = 192


class Deep(NamedTuple):
    """A picture of more than 8 bits, before its values get a scale.

    Attributes:
        shades: (height, width, 1 or 3).
        alpha: Bytes of (height, width, 1), or of (height, width, 0) if it is opaque.
        info: As a PIL image's.
        own: The levels that it has alone, if they do not follow from its extremes.
        inverted: Whether the least value is white.
    """

    shades: np.ndarray
    alpha: np.ndarray
    info: dict[Any, Any]
    own: Levels | None = None
    inverted: bool = False

    @classmethod
    def of(cls, shades: np.ndarray, alpha: np.ndarray, info: dict[Any, Any]) -> "Deep":
        """From a file's bands. Its alpha may have any depth."""
        several = shades.shape[2] + alpha.shape[2] > 1
        is_full = several and shades.dtype == np.uint16 and shades.max() >= 2**14
        return cls(shades, alpha_bytes(alpha), info, HIGH_BYTES if is_full else None)

    def extremes(self) -> Levels | None:
        """What it adds to a set's range. An 8-bit picture in a wider type adds nothing."""
        if not (values := self.shades[self._counted()]).size:
            return None
        is_wide = values.dtype.kind in "iu" and values.itemsize > 2
        if (is_wide and 0 <= values.min() <= values.max() <= 255) or _widened(values):
            return None
        sound = values[self._are_plausible(values)]
        return float(sound.min()), float(sound.max())

    def as_image(self, levels: Levels | None) -> Image.Image:
        """At a set's `levels`, or without them on a scale of its own."""
        counted = self._counted()
        values = self.shades[counted] if counted.any() else np.zeros(1)
        low, high = float(values.min()), float(values.max())
        if not (levels and self.extremes()):
            levels = self.own or _scale(low, high, values.dtype.kind == "f", _widened(values))
        least = np.float64(low) if self.shades.dtype == np.float16 else low  # or it may overflow
        shades = np.where(counted, self.shades, least) - levels[0]
        shades = np.rint((shades * (255 / (levels[1] - levels[0]))).clip(0, 255)).astype(np.uint8)
        return image_of(255 - shades if self.inverted else shades, self.alpha, self.info)

    def _are_plausible(self, values: np.ndarray) -> np.ndarray:
        """A stuck pixel lies alone, and far outside the range that squares of four pixels span."""
        shades = np.where(self._counted(), self.shades, np.float32("nan"))
        squares = shades[1:, 1:], shades[1:, :-1], shades[:-1, 1:], shades[:-1, :-1]
        least, greatest = (reduce(each, squares) for each in (np.minimum, np.maximum))
        if np.isnan(least).all():
            return np.ones(len(values), bool)
        low, high = sorted([np.nanmin(greatest), np.nanmax(least)])
        return (2 * low - high <= values) & (values <= 2 * high - low)

    def _counted(self) -> np.ndarray:
        return np.isfinite(self.shades) & self.alpha.all(axis=2, keepdims=True)


def levels_spanning(extremes: Iterable[Levels | None]) -> Levels | None:
    """One scale for images with these `extremes`, or None if none of them is deep.

    It is their range, with room at each end. A range that starts near 0 keeps to its usual scale,
    so that ordinary photos look as they do in 8 bits.

    >>> levels_spanning([(0, 900), None, (30, 4000)]), levels_spanning([(7000, 7100), (7300, 7400)])
    ((0.0, 4095.0), (6900.0, 7500.0))
    """
    if not (ends := [end for each in extremes if each for end in each]):
        return None
    low, high = float(min(ends)), float(max(ends))
    room, white = ROOM * (high - low), next((top for top in WHITES if high <= top), np.inf)
    if 0 <= low <= room:
        return 0.0, float(min(high + room, white)) or 1.0
    room = room or ROOM * abs(high)  # every value is the same
    return low - room, high + room


def _scale(low: float, high: float, is_float: bool, widened: bool) -> Levels:
    """For one image: the smallest usual scale that holds it, or else from least to greatest."""
    white = 65535.0 if widened else next((float(top) for top in WHITES if high <= top), high)
    is_unusual = low < 0 or high - low < LEAST_RANGE * white or (is_float and 1 < high < 64)
    return (low, high) if high > low and is_unusual else (0.0, white)


def _widened(values: np.ndarray) -> bool:
    """Whether they are bytes that were multiplied to fill 16 bits."""
    return (
        values.dtype.kind in "iu"
        and 1 < values.max() <= 65535
        and not (values % np.int16(257)).any()
    )


def alpha_bytes(alpha: np.ndarray) -> np.ndarray:
    """Deep alpha has no known scale either, so its greatest value is opaque."""
    if alpha.dtype == np.uint8:
        return alpha
    if not (alpha.size and alpha.max() > alpha.min()):
        return alpha[:, :, :0].astype(np.uint8)
    return np.rint(alpha * (255 / float(alpha.max()))).astype(np.uint8)


def image_of(shades: np.ndarray, alpha: np.ndarray, info: dict[Any, Any]) -> Image.Image:
    """From bytes of grey or colour, with or without alpha."""
    pixels = np.dstack([shades, alpha])
    image = Image.fromarray(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels)
    image.info = dict(info)
    return image


def opaque(image: Image.Image) -> Image.Image:
    """On white, unless all that shows is pale and would vanish there."""
    image = image.convert("RGBA")
    alpha, shades = np.asarray(image.getchannel("A")), np.asarray(image.convert("L"))
    solid = shades[alpha >= 0.9 * alpha.max()]
    pale = np.mean(alpha < 0.5 * alpha.max()) > 0.1 and np.mean(solid < PALE) < 0.002
    backdrop = Image.new("RGBA", image.size, "black" if pale else "white")
    return Image.alpha_composite(backdrop, image).convert("RGB")
