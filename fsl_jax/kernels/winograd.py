"""3×3 convolution by Winograd's minimal filtering (Lavin and Gray, 2016), for the CPU.

A tile of m×m outputs takes (m + 2)² products for each pair of channels instead of 9m².
Padding and tiling are folded into constant matrices, so the forward pass and its gradient
are matrix products and nothing else.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fsl_jax.kernels.plain import Kernel, Maps

# Small interpolation points keep the float32 error near 1e-5 of the output.
POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
LARGEST_TILE = len(POINTS) - 1
# Two padded inputs meet the filter as a 2×2 Toeplitz matrix, which takes three products.
PADDED_PAIR = (
    np.array([[1, 1], [0, 1], [1, 0]]),
    np.array([[0, 1, 0], [0, -1, 1], [1, -1, 0]]),
    np.array([[1, 1, 0], [1, 0, 1]]),
)


def convolve(maps: Maps, kernel: Kernel, padding: int) -> Maps:
    height, width, batch, channels = maps.shape
    rows_in, rows_filter, rows_out = _transforms(height, padding)
    columns_in, columns_filter, columns_out = _transforms(width, padding)
    row_tiles = len(rows_in) // len(rows_filter)
    column_tiles = len(columns_in) // len(columns_filter)
    used = np.flatnonzero(rows_out.any(axis=0))  # a short last tile leaves points out
    rows_in, rows_out = rows_in[used], rows_out[:, used]
    shape = (len(rows_out), len(columns_out), batch, kernel.shape[-1])
    filters = _left(np.kron(rows_filter[used // row_tiles], columns_filter), kernel.reshape(9, -1))

    if row_tiles == column_tiles == 1:  # one pass over memory does both axes
        spectra = _left(np.kron(rows_in, columns_in), maps.reshape(height * width, -1))
        products = spectra.reshape(-1, batch, channels) @ filters.reshape(-1, *kernel.shape[2:])
        products = products.reshape(len(filters), -1)
        return _left(np.kron(rows_out, columns_out), products).reshape(shape)

    spectra = _left(rows_in, maps.reshape(height, -1)).reshape(len(rows_in), width, -1)
    spectra = _left(columns_in, spectra).reshape(-1, column_tiles * batch, channels)
    products = spectra @ filters.reshape(-1, *kernel.shape[2:])
    # Columns come last: XLA vectorises the neighbouring elementwise work only at this rank.
    products = _left(rows_out, products.reshape(len(rows_in), -1))
    return _left(columns_out, products.reshape(len(rows_out), len(columns_in), -1)).reshape(shape)


def _left(matrix: np.ndarray, stack: Array) -> Array:
    """`matrix @ stack`. XLA's fast product needs the matrix broadcast and transposed beforehand."""

    def times(matrix: np.ndarray, stack: Array) -> Array:
        constant = jnp.asarray(matrix, stack.dtype)
        return jnp.broadcast_to(constant, stack.shape[:-2] + matrix.shape) @ stack

    product = jax.custom_vjp(lambda stack: times(matrix, stack))
    product.defvjp(lambda stack: (times(matrix, stack), None), lambda _, g: (times(matrix.T, g),))
    return product(stack)


def _transforms(size: int, padding: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The input, filter and output transforms of one axis, ordered by point, then by tile."""
    if (size, padding) == (2, 1):
        return PADDED_PAIR
    outputs = size + 2 * padding - 2
    tiles = math.ceil(outputs / LARGEST_TILE)
    tile = math.ceil(outputs / tiles)
    points = tile + 2

    def evaluate(terms: int) -> np.ndarray:
        finite = np.vander(POINTS[: points - 1], terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])  # the last point is infinity

    into = np.zeros((points, tiles, tiles * tile + 2))
    back = np.zeros((tiles * tile, points, tiles))
    for index, start in enumerate(range(0, tiles * tile, tile)):
        length = min(tile, outputs - start)
        used = [*range(length + 1), points - 1]
        into[used, index, start : start + length + 2] = np.linalg.inv(evaluate(length + 2)[used]).T
        back[start : start + length, used, index] = evaluate(length)[used].T
    unpadded = into[:, :, padding : padding + size].reshape(-1, size)
    return unpadded, evaluate(3), back[:outputs].reshape(outputs, -1)
