"""2×2 max-pooling whose gradient needs one byte for each output, not the input maps."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fsl_jax.kernels.plain import Maps, Moments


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
    def backward(winner: Array, gradient: Maps) -> tuple[Maps]:
        return (_spread(winner, gradient, shape),)

    shape, pool = maps.shape, jax.custom_vjp(lambda maps: largest(corners(maps))[0])
    pool.defvjp(lambda maps: largest(corners(maps)), backward)
    return pool(maps)


def moments_of(maps: Maps) -> Moments:
    """In one pass over the maps."""
    return _from_powers(*_powers(maps))


def pool_with_moments(maps: Maps) -> tuple[Maps, Moments]:
    """`max_pool` and `moments_of`, whose gradients are then added up in one pass."""
    pooled, *powers = _pool_with_powers(maps)
    return pooled, _from_powers(*powers)


def _powers(maps: Maps) -> tuple[Array, Array]:
    maps = maps.astype(jnp.float32)
    return maps.mean((0, 1, 2)), jnp.square(maps).mean((0, 1, 2))


def _from_powers(mean: Array, square: Array) -> Moments:
    return Moments(mean, jnp.maximum(square - jnp.square(mean), 0))


def _spread(winner: Array, gradient: Maps, shape: tuple[int, ...]) -> Maps:
    height, width, *rest = shape
    corner = jnp.arange(4, dtype=jnp.int8).reshape(1, 2, 1, 2, 1, 1)
    spread = jnp.where(winner[:, None, :, None] == corner, gradient[:, None, :, None], 0)
    spread = spread.reshape(height // 2 * 2, width // 2 * 2, *rest)
    return jnp.pad(spread, [(0, height % 2), (0, width % 2), (0, 0), (0, 0)])


def _forward(maps: Maps) -> tuple[tuple[Maps, Array, Array], tuple[Maps, Array]]:
    pooled, winner = largest(corners(maps))
    return (pooled, *_powers(maps)), (maps, winner)


def _backward(saved: tuple[Maps, Array], gradients: tuple[Maps, Array, Array]) -> tuple[Maps]:
    (maps, winner), (gradient, for_mean, for_square) = saved, gradients
    count, odd = maps.size // maps.shape[-1], len(maps) % 2
    shift, gain = (part[None, None, None] / count for part in (for_mean, 2 * for_square))

    def total(rows: Maps, spread: Maps) -> Maps:
        return (spread.astype(jnp.float32) + shift + gain * rows.astype(jnp.float32)).astype(
            rows.dtype
        )

    def at_once() -> Maps:
        return total(maps, _spread(winner, gradient, maps.shape))

    def of_pair(inputs: tuple[Array, Array, Array]) -> Maps:
        rows, winner, gradient = inputs
        return total(rows, _spread(winner[None], gradient[None], rows.shape))

    def by_pairs_of_rows() -> Maps:
        """XLA does not vectorise `at_once`, after it has fused the next product's reshape."""
        pairs = maps[: len(maps) - odd].reshape(-1, 2, *maps.shape[1:])
        even = jax.lax.collapse(jax.lax.map(of_pair, (pairs, winner, gradient)), 0, 2)
        return jnp.concatenate([even, total(maps[-1:], jnp.zeros_like(maps[-1:]))]) if odd else even

    return (jax.lax.platform_dependent(cpu=by_pairs_of_rows, default=at_once),)


_pool_with_powers = jax.custom_vjp(lambda maps: _forward(maps)[0])
_pool_with_powers.defvjp(_forward, _backward)
