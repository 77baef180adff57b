"""The first block's convolution and pooling, two rows at a time.

Its full-size maps would be the largest arrays of a step. With so few channels to read, the
gradient computes them again in less time than it would take to store them.
"""

import math

import jax.numpy as jnp
from jax import Array, lax

from fsl_jax.kernels import plain
from fsl_jax.kernels.cpu import target
from fsl_jax.kernels.cpu.code import Code, Position, View
from fsl_jax.kernels.cpu.launch import Buffer, Part, division_of, launch
from fsl_jax.kernels.cpu.norm import powers_from, through_powers
from fsl_jax.kernels.cpu.pooling import (
    in_twos,
    pool_band,
    pooled_and_sums,
    pooling_gradients,
    spread_band,
)
from fsl_jax.kernels.cpu.product import (
    in_panels,
    multiplied_as,
    multiply,
    packed_along_columns,
    packed_along_rows,
)
from fsl_jax.kernels.plain import Kernel, Maps


def pooled_convolution(images: Maps, kernel: Kernel) -> tuple[Maps, Array]:
    inputs, maps, spaces = _prepared(images, kernel)
    outputs = [*pooled_and_sums(maps), *spaces]
    pooled, sums, *_ = launch(_pixels, inputs, outputs, division_of(maps))
    return pooled, powers_from(sums, maps.shape)


def pooled_convolution_gradients(
    images: Maps, kernel: Kernel, gradient: Maps, for_powers: Array
) -> tuple[Maps, Kernel]:
    inputs, maps, spaces = _prepared(images, kernel)
    inputs += [gradient, through_powers(for_powers, maps.shape)]
    outputs = [Buffer((len(images), 9 * images.shape[-1], maps.shape[-1])), *spaces]
    by_image, *_ = launch(_pixels_gradients, inputs, outputs, division_of(maps))
    # Training has no use for the images' gradient, and XLA then drops these two lines.
    (for_maps,) = pooling_gradients(plain.convolve(images, kernel, 0), gradient, for_powers)
    for_images = plain.convolve(for_maps, kernel[::-1, ::-1].swapaxes(2, 3), 2)
    return for_images, by_image.sum(0).reshape(kernel.shape)


def _prepared(images: Maps, kernel: Kernel) -> tuple[list[Array], Buffer, list[Buffer]]:
    """The images and the kernel as a matrix, the maps that are not stored, and space."""
    filters, lanes = kernel.shape[-1], target.host().lanes
    dtype = "float32" if filters % lanes else multiplied_as(images.dtype)
    matrix = lax.collapse(kernel, 0, 3).astype(dtype)
    matrix = jnp.pad(matrix, [(0, -len(matrix) % lanes), (0, 0)])  # a patch is whole vectors
    batch, height, width, _ = images.shape
    maps = Buffer((batch, height - 2, width - 2, filters), images.dtype)
    parts, places, patch = division_of(maps).parts, 2 * (width - 2), len(matrix)
    spaces = [
        Buffer((parts, places, patch), dtype),
        Buffer((parts, places, filters)),
        Buffer((parts, places, filters), dtype),
        Buffer((parts, 3, max(places, patch) * max(patch, filters))),
    ]
    return [images.astype(dtype), matrix], maps, spaces


class _Bands:
    """Two rows of an image's convolution, as the product of their patches with the kernel."""

    def __init__(self, part: Part, images: View, matrix: View, spaces: list[View]) -> None:
        self._patches, self._maps, self._for_maps, self._packed = (
            s.at(part.number) for s in spaces
        )
        self._code, self._images = images.code, images
        self._width, self._taps = images.shape[2] - 2, 9 * images.shape[3]
        self._matrix = in_panels(packed_along_columns(matrix, self._packed.at(0)))
        self._patches.clear()

    def compute(self, image: Position, y: Position, rows: int) -> View:
        code, width, taps = self._code, self._width, self._taps
        for row in code.range(0, rows):
            for x in code.range(0, width):
                for line in range(3):
                    three_pixels = self._patches.at(row * width + x, line * taps // 3)
                    source = self._images.at(image, row + y * 2 + line, x)
                    three_pixels.seen_as(taps // 3).copy_from(source)
        inner = math.ceil(taps / 2) if self._matrix.dtype == "packed" else taps
        left = packed_along_rows(self._patches).cut_to(rows * width, inner)
        multiply(code, left, self._matrix, self._maps)
        return self._maps.seen_as(rows, width, self._maps.shape[1])

    def gradient_of(self, band: View) -> View:
        """Where the gradient of a band goes. A missing second row has none."""
        if band.shape[0] == 1:
            self._for_maps.clear()
        return self._for_maps.seen_as(*band.shape)

    def add_gradient(self, for_matrix: View) -> None:
        patches = packed_along_columns(self._patches, self._packed.at(1))
        left = patches.transposed(1, 0).cut_to(self._taps, patches.shape[0])
        right = in_panels(packed_along_columns(self._for_maps, self._packed.at(2)))
        multiply(self._code, left, right, for_matrix, add=True)


def _pixels(code: Code, part: Part, *arrays: View) -> None:
    images, matrix, pooled, sums, *spaces = arrays
    bands = _Bands(part, images, matrix, spaces)
    for image in part.share_of(images.shape[0]):
        sums.at(image).clear()
        for y, rows in in_twos(code, images.shape[1] - 2):
            pool_band(code, bands.compute(image, y, rows), pooled.at(image, y), sums.at(image))


def _pixels_gradients(code: Code, part: Part, *arrays: View) -> None:
    images, matrix, gradient, of_powers, for_matrix, *spaces = arrays
    bands = _Bands(part, images, matrix, spaces)
    for image in part.share_of(images.shape[0]):
        for_matrix.at(image).clear()
        for y, rows in in_twos(code, images.shape[1] - 2):
            band = bands.compute(image, y, rows)
            spread_band(code, band, gradient.at(image, y), of_powers, bands.gradient_of(band))
            bands.add_gradient(for_matrix.at(image))
