"""2×2 max-pooling whose gradient needs one byte for each output, not the input maps."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fsl_jax.kernels.plain import Maps


def corners(maps: Array) -> list[Array]:
    """The four corners of each window, without the odd last row and column."""
    height, width = maps.shape[0] // 2 * 2, maps.shape[1] // 2 * 2
    return [
        jax.lax.slice_in_dim(jax.lax.slice_in_dim(maps, y, height, 2, 0), x, width, 2, 1)
        for y, x in np.ndindex(2, 2)
    ]


def largest(values: Sequence[Array]) -> tuple[Array, Array]:
    """The elementwise maximum, and the index of the first value that reaches it."""
    best, winner = values[0], jnp.zeros(values[0].shape, jnp.int8)
    for index, value in enumerate(values[1:], start=1):
        winner = jnp.where(value > best, jnp.int8(index), winner)
        best = jnp.maximum(best, value)
    return best, winner


def max_pool(maps: Maps) -> Maps:
    height, width, *rest = maps.shape

    def forward(maps: Maps) -> tuple[Maps, Array]:
        return largest(corners(maps))

    def backward(winner: Array, gradient: Maps) -> tuple[Maps]:
        corner = jnp.arange(4, dtype=jnp.int8).reshape(1, 2, 1, 2, 1, 1)
        spread = jnp.where(winner[:, None, :, None] == corner, gradient[:, None, :, None], 0)
        spread = spread.reshape(height // 2 * 2, width // 2 * 2, *rest)
        return (jnp.pad(spread, [(0, height % 2), (0, width % 2), (0, 0), (0, 0)]),)

    pool = jax.custom_vjp(lambda maps: forward(maps)[0])
    pool.defvjp(forward, backward)
    return pool(maps)
