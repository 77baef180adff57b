"""The pooled block on pixels, for the CPU, without its full-size maps.

Those maps are the largest arrays of a step. Their statistics follow from the covariance of
the 3×3 patches, so the norm is folded into the kernel, and each window is pooled while it is
still in the cache.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from fsl_jax.kernels.convolution import neighbours
from fsl_jax.kernels.plain import EPSILON, Maps, Moments, Weights
from fsl_jax.kernels.pooling import corners, largest


def first_block(
    images: Maps, weights: Weights, moments: Moments | None, *, padding: int
) -> tuple[Maps, Moments]:
    # The batch axis stays innermost: copies along a patch's nine values would not vectorise.
    shifted = [maps.transpose(0, 1, 3, 2) for maps in neighbours(images, padding)]
    patches = jnp.concatenate(shifted, axis=2)  # (height, width, patch, batch)
    kernel = lax.collapse(weights.kernel, 0, 3)
    moments = moments or _moments(patches.astype(jnp.float32), kernel)
    gain = weights.scale * lax.rsqrt(moments.variance + EPSILON)
    shift = weights.bias - moments.mean * gain
    folded = jnp.concatenate([kernel * gain[None], shift[None]]).astype(images.dtype)
    patches = jnp.pad(patches, [(0, 0), (0, 0), (0, 1), (0, 0)], constant_values=1)
    windows = jnp.stack(corners(patches), axis=3)  # (height, width, patch, corner, batch)
    pooled = _pooled_product(lax.collapse(windows, 0, 2), folded)
    return pooled.reshape(*windows.shape[:2], *pooled.shape[1:]), moments


def _moments(patches: Array, kernel: Array) -> Moments:
    mean = patches.mean((0, 1, 3))
    centred = lax.collapse(jnp.moveaxis(patches, 2, 0), 1) - mean[:, None]
    covariance = centred @ centred.T / centred.shape[1]
    return Moments(mean @ kernel, jnp.sum(kernel * (covariance @ kernel), axis=0))


def _pool_window(window: Array, kernel: Array) -> tuple[Array, Array]:
    products = jnp.einsum("pcn,po->cno", window, kernel)
    # Zero competes as a fifth corner, which is the ReLU.
    return largest([jnp.zeros_like(products[0]), *products])


@jax.custom_vjp
def _pooled_product(windows: Array, kernel: Array) -> Array:
    return _forward(windows, kernel)[0]


def _forward(windows: Array, kernel: Array) -> tuple[Array, tuple[Array, Array, Array]]:
    pooled, winner = lax.map(lambda window: _pool_window(window, kernel), windows)
    return pooled, (windows, kernel, winner)


def _backward(saved: tuple[Array, Array, Array], gradient: Array) -> tuple[Array, Array]:
    windows, kernel, winner = saved
    corner = jnp.arange(1, 5, dtype=jnp.int8)[:, None, None]

    def for_window(inputs: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        window, winner, gradient = inputs
        spread = jnp.where(winner[None] == corner, gradient[None], 0)
        return jnp.einsum("cno,po->pcn", spread, kernel), jnp.einsum("pcn,cno->po", window, spread)

    for_windows, for_kernel = lax.map(for_window, (windows, winner, gradient))
    return for_windows, for_kernel.sum(0)


_pooled_product.defvjp(_forward, _backward)
