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
    rows_in, rows_filter, rows_out = transforms(height, padding)
    columns_in, columns_filter, columns_out = transforms(width, padding)
    row_tiles = len(rows_in) // len(rows_filter)
    column_tiles = len(columns_in) // len(columns_filter)
    shape = (len(rows_out), len(columns_out), batch, kernel.shape[-1])
    # Wide filters outweigh the spectra, so those are reordered to let all tiles share them.
    shares_filters = row_tiles > 1 and kernel.shape[-1] > column_tiles * batch
    if not shares_filters:
        used = np.flatnonzero(rows_out.any(axis=0))  # a short last tile leaves points out
        rows_in, rows_out = rows_in[used], rows_out[:, used]
        rows_filter = rows_filter[used // row_tiles]
    filters = left(np.kron(rows_filter, columns_filter), kernel.reshape(9, -1))
    filters = filters.reshape(-1, *kernel.shape[2:])

    if row_tiles == column_tiles == 1:  # one pass over memory does both axes
        spectra = left(np.kron(rows_in, columns_in), maps.reshape(height * width, -1))
        products = (spectra.reshape(-1, batch, channels) @ filters).reshape(len(filters), -1)
        return left(np.kron(rows_out, columns_out), products).reshape(shape)

    spectra = left(rows_in, maps.reshape(height, -1)).reshape(len(rows_in), width, -1)
    spectra = left(columns_in, spectra)
    if shares_filters:
        by_point = spectra.reshape(len(rows_filter), row_tiles, len(columns_filter), -1)
        by_point = by_point.swapaxes(1, 2)
        products = by_point.reshape(len(filters), -1, channels) @ filters
        products = products.reshape(*by_point.shape[:3], -1).swapaxes(1, 2)
    else:
        products = spectra.reshape(-1, column_tiles * batch, channels) @ filters
    # Columns come last: XLA vectorises the neighbouring elementwise work only at this rank.
    products = left(rows_out, products.reshape(len(rows_in), -1))
    return left(columns_out, products.reshape(len(rows_out), len(columns_in), -1)).reshape(shape)


def times(matrix: np.ndarray | Array, stack: Array) -> Array:
    """`matrix @ stack`. XLA's fast product needs the matrix broadcast beforehand."""
    return (
        jnp.broadcast_to(jnp.asarray(matrix, stack.dtype), stack.shape[:-2] + matrix.shape) @ stack
    )


def left(matrix: np.ndarray, stack: Array) -> Array:
    """`times`, with a gradient for which the matrix is transposed beforehand too."""

    product = jax.custom_vjp(lambda stack: times(matrix, stack))
    product.defvjp(lambda stack: (times(matrix, stack), None), lambda _, g: (times(matrix.T, g),))
    return product(stack)


def transforms(size: int, padding: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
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
