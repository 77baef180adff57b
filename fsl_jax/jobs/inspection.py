"""What an inspector says of one image, in Python and from an ONNX file alike."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from fsl_jax.data.images.opening import ImageSource, own_size


class Region(NamedTuple):
    """A defect's place in an image: touching patches that are over the threshold.

    Attributes:
        box: Left, top, right and bottom, in the pixels of the upright image.
        anomaly: The heat map's highest value in it.
    """

    box: tuple[int, int, int, int]
    anomaly: float


class Inspection(NamedTuple):
    """An `Inspector`'s result for one image.

    Attributes:
        path: The image's path.
        anomaly: Higher is odder. It is 0 for an image whose every patch is among the examples'.
        anomalous: Whether that passes the threshold, or None if the examples are too few for one.
        heat: How odd each patch and its surroundings are, as (rows, columns) over the image.
        regions: Where a flagged image is odd, the oddest first. Any other image has none.
    """

    path: str
    anomaly: float
    anomalous: bool | None
    heat: np.ndarray
    regions: tuple[Region, ...] = ()

    def heat_at(self, size: tuple[int, int]) -> np.ndarray:
        """The heat map as a (height, width) array, for a `size` of (width, height)."""
        return np.asarray(Image.fromarray(self.heat).resize(size, Image.Resampling.BILINEAR))


def inspection_of(
    path: str, source: ImageSource, anomaly: float, heat: np.ndarray, threshold: float | None
) -> Inspection:
    if threshold is None or anomaly <= threshold:
        return Inspection(path, anomaly, None if threshold is None else False, heat)
    return Inspection(path, anomaly, True, heat, _regions(heat, threshold, own_size(source)))


def _regions(heat: np.ndarray, threshold: float, size: tuple[int, int]) -> tuple[Region, ...]:
    from scipy import ndimage  # slow to import

    # An anomaly is a mean of patches, and its rounding may lift it over the oddest of them.
    is_odd = (heat > threshold) | (heat == heat.max())
    numbers, _ = ndimage.label(is_odd, structure=np.ones((3, 3)))
    across, down = (
        np.linspace(0, pixels, patches + 1)
        for pixels, patches in zip(size, heat.shape[::-1], strict=True)
    )
    regions = []
    for number, (rows, columns) in enumerate(ndimage.find_objects(numbers), 1):
        left, top = np.floor([across[columns.start], down[rows.start]]).astype(int).tolist()
        right, bottom = np.ceil([across[columns.stop], down[rows.stop]]).astype(int).tolist()
        regions.append(Region((left, top, right, bottom), float(heat[numbers == number].max())))
    return tuple(sorted(regions, key=lambda region: -region.anomaly))
