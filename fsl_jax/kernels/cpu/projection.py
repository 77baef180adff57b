"""The 1×1 convolution, as products that XLA computes quickly."""

import jax.numpy as jnp
from jax import Array, lax

from fsl_jax.kernels.plain import Maps


def projection(maps: Maps, matrix: Array) -> Maps:
    """XLA multiplies bfloat16 quickly only where the result is float32."""
    return jnp.matmul(maps, matrix.astype(maps.dtype), preferred_element_type=jnp.float32)


def projection_gradients(maps: Maps, matrix: Array, gradient: Maps) -> tuple[Maps, Array]:
    """Only the narrower side is transposed. Left to itself, XLA transposes the gradient."""
    left = lax.optimization_barrier(lax.collapse(maps, 0, 3).T)
    for_matrix = jnp.matmul(left, lax.collapse(gradient, 0, 3), preferred_element_type=jnp.float32)
    return projection(gradient, matrix.T), for_matrix
