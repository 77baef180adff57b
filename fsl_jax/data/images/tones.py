"""From deep pixels and transparency to the 8-bit, opaque picture that a person sees."""

import numpy as np
from PIL import Image

# Cameras store 8, 10, 12 or 14 bits in a deeper file, and say nothing of it.
WHITES = (1, 255, 1023, 4095, 16383, 65535)
LEAST_RANGE = 1 / 16  # of the scale: any less would look blank
PALE = 192


def to_bytes(values: np.ndarray, visible: np.ndarray | None = None) -> np.ndarray:
    """On the smallest usual scale that holds the values; failing that, from least to greatest.

    >>> to_bytes(np.array([0, 2048, 4095])).tolist(), to_bytes(np.array([-1.0, 0.0, 3.0])).tolist()
    ([0, 128, 255], [0, 64, 255])
    """
    counted = np.isfinite(values) if visible is None else np.isfinite(values) & visible
    if not counted.any():
        return np.zeros(values.shape, np.uint8)
    low, high = float(values[counted].min()), float(values[counted].max())
    black, white = 0.0, next((float(top) for top in WHITES if high <= top), high)
    if values.dtype.kind in "iu" and 1 < high <= 65535 and not (values.astype(int) % 257).any():
        white = 65535  # bytes that were widened to the full scale, however dark
    dim_floats = values.dtype.kind == "f" and 1 < high < 64
    if high > low and (low < 0 or high - low < LEAST_RANGE * white or dim_floats):
        black, white = low, high
    scaled = (np.where(counted, values, low) - black) * (255 / (white - black))
    return np.rint(scaled.clip(0, 255)).astype(np.uint8)


def opaque(image: Image.Image) -> Image.Image:
    """On white, unless all that shows is pale and would vanish there."""
    image = image.convert("RGBA")
    alpha, shades = np.asarray(image.getchannel("A")), np.asarray(image.convert("L"))
    solid = shades[alpha >= 0.9 * alpha.max()]
    pale = np.mean(alpha < 0.5 * alpha.max()) > 0.1 and np.mean(solid < PALE) < 0.002
    backdrop = Image.new("RGBA", image.size, "black" if pale else "white")
    return Image.alpha_composite(backdrop, image).convert("RGB")
