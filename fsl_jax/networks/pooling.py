"""Overlapping max-pooling, from slices: the ONNX converter gets `reduce_window` wrong."""

from functools import reduce

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def overlapping_max_pool(maps: Float[Array, "n h w c"], window: int, stride: int) -> Array:
    for axis in (1, 2):
        span = maps.shape[axis] - window + 1
        shifted = [jax.lax.slice_in_dim(maps, n, n + span, stride, axis) for n in range(window)]
        maps = reduce(jnp.maximum, shifted)
    return maps
