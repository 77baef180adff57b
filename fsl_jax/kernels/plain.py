"""The definitions that the tuned kernels are tested against."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

Maps = Float[Array, "height width batch channels"]
Kernel = Float[Array, "3 3 inputs outputs"]

EPSILON = 1e-5


class Moments(NamedTuple):
    """Batch-norm statistics, always in float32."""

    mean: Float[Array, " channels"]
    variance: Float[Array, " channels"]


class Weights(NamedTuple):
    """A block's parameters. Batch norm would cancel a convolution bias, so there is none."""

    kernel: Kernel
    scale: Float[Array, " channels"]
    bias: Float[Array, " channels"]


def convolve(maps: Maps, kernel: Kernel, padding: int, stride: int = 1) -> Maps:
    """Batch first, since exporters know no other layout. XLA folds the transposes away."""
    return lax.conv_general_dilated(
        maps.transpose(2, 0, 1, 3),
        kernel.astype(maps.dtype),
        window_strides=(stride, stride),
        padding=[(padding, padding)] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    ).transpose(1, 2, 0, 3)


def pointwise(maps: Maps, matrix: Float[Array, "inputs outputs"]) -> Maps:
    return maps @ matrix.astype(maps.dtype)


def max_pool(maps: Maps) -> Maps:
    rows, columns = maps.shape[0] // 2, maps.shape[1] // 2
    windows = maps[: 2 * rows, : 2 * columns].reshape(rows, 2, columns, 2, *maps.shape[2:])
    return _larger_of_two(_larger_of_two(windows, axis=3), axis=1)


def _larger_of_two(values: Array, axis: int) -> Array:
    """`max` finds its gradient by equality, and gives NaN if XLA rounds a recomputation anew."""
    first, second = (lax.index_in_dim(values, n, axis, keepdims=False) for n in range(2))
    return jnp.where(second > first, second, first)


def moments_of(maps: Maps) -> Moments:
    maps = maps.astype(jnp.float32)
    return Moments(maps.mean((0, 1, 2)), maps.var((0, 1, 2)))


def normalise(maps: Maps, scale: Array, bias: Array, moments: Moments) -> Maps:
    gain = scale * lax.rsqrt(moments.variance + EPSILON)
    shift = bias - moments.mean * gain
    return (maps * gain[None, None, None] + shift[None, None, None]).astype(maps.dtype)


def batch_norm(
    maps: Maps, scale: Array, bias: Array, moments: Moments | None
) -> tuple[Maps, Moments]:
    """No `moments` means the batch's own."""
    moments = moments or moments_of(maps)
    return normalise(maps, scale, bias, moments), moments


def recomputed(function: Callable[..., Any]) -> Callable[..., Any]:
    return function


def block(
    maps: Maps, weights: Weights, moments: Moments | None, *, padding: int, pool: bool
) -> tuple[Maps, Moments]:
    """Convolution, batch norm, ReLU and a 2×2 max-pool. No `moments` means the batch's own."""
    maps = convolve(maps, weights.kernel, padding)
    maps, moments = batch_norm(maps, weights.scale, weights.bias, moments)
    maps = jax.nn.relu(maps)
    return (max_pool(maps) if pool else maps), moments


def pair_block(
    support: Maps, query: Maps, weights: Weights, moments: Moments | None, *, padding: int
) -> tuple[Maps, Moments]:
    """A pooled block on every concatenated pair. The batch axis is queries × supports."""
    both = jnp.broadcast_arrays(support[:, :, None], query[:, :, :, None])
    pairs = lax.collapse(jnp.concatenate(both, axis=-1), 2, 4)
    return block(pairs, weights, moments, padding=padding, pool=True)
