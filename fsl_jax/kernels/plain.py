"""The definitions that the tuned kernels are tested against."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

Maps = Float[Array, "batch height width channels"]
Kernel = Float[Array, "3 3 inputs outputs"]

EPSILON = 1e-5
MOST_COLOURS = 3  # maps with no more channels are taken for images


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
    return lax.conv_general_dilated(
        maps,
        kernel.astype(maps.dtype),
        window_strides=(stride, stride),
        padding=[(padding, padding)] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )


def pointwise(maps: Maps, matrix: Float[Array, "inputs outputs"]) -> Maps:
    return maps @ matrix.astype(maps.dtype)


def max_pool(maps: Maps) -> Maps:
    batch, rows, columns = maps.shape[0], maps.shape[1] // 2, maps.shape[2] // 2
    windows = maps[:, : 2 * rows, : 2 * columns].reshape(batch, rows, 2, columns, 2, maps.shape[3])
    return _larger_of_two(_larger_of_two(windows, axis=4), axis=2)


def _larger_of_two(values: Array, axis: int) -> Array:
    """`max` finds its gradient by equality, and gives NaN if XLA rounds a recomputation anew."""
    first, second = (lax.index_in_dim(values, n, axis, keepdims=False) for n in range(2))
    return jnp.where(second > first, second, first)


def gain_and_shift(scale: Array, bias: Array, moments: Moments) -> tuple[Array, Array]:
    gain = scale * lax.rsqrt(moments.variance + EPSILON)
    return gain, bias - moments.mean * gain


def activate(maps: Maps, gain: Array, shift: Array, leak: float) -> Maps:
    """`leak` is the slope below zero: 0 for a ReLU, and 1 for none."""
    exact = maps.astype(jnp.promote_types(maps.dtype, jnp.float32))
    values = exact * gain[None, None, None] + shift[None, None, None]
    if leak != 1:
        values = jnp.where(values > 0, values, leak * values) if leak else jax.nn.relu(values)
    return values.astype(maps.dtype)


def batch_norm(
    maps: Maps, scale: Array, bias: Array, moments: Moments | None, leak: float = 1.0
) -> tuple[Maps, Moments]:
    """With the activation that follows it. No `moments` means the batch's own."""
    exact = maps.astype(jnp.float32)
    moments = moments or Moments(exact.mean((0, 1, 2)), exact.var((0, 1, 2)))
    return activate(maps, *gain_and_shift(scale, bias, moments), leak), moments


def recomputed(function: Callable[..., Any]) -> Callable[..., Any]:
    return function


def block(
    maps: Maps, weights: Weights, moments: Moments | None, *, padding: int, pool: bool
) -> tuple[Maps, Moments]:
    """Convolution, batch norm, ReLU and a 2×2 max-pool. No `moments` means the batch's own."""
    maps = convolve(maps, weights.kernel, padding)
    maps, moments = batch_norm(maps, weights.scale, weights.bias, moments, leak=0.0)
    return (max_pool(maps) if pool else maps), moments


def pair_block(
    support: Maps, query: Maps, weights: Weights, moments: Moments | None, *, padding: int
) -> tuple[Maps, Moments]:
    """A pooled block on every concatenated pair. The batch axis is queries × supports."""
    both = jnp.broadcast_arrays(support[None], query[:, None])
    pairs = lax.collapse(jnp.concatenate(both, axis=-1), 0, 2)
    return block(pairs, weights, moments, padding=padding, pool=True)
