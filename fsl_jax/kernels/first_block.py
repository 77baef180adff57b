"""The pooled block on pixels, for the CPU, without its full-size maps.

Those maps are the largest arrays of a step. Their statistics follow from the covariance of
the 3×3 patches, so the norm is folded into the kernel. Each 4×4 window of pixels then gives
the four corners of one pooled value, which are compared while they are still in the cache.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from fsl_jax.kernels.plain import EPSILON, Maps, Moments, Weights
from fsl_jax.kernels.pooling import largest

LONGEST_PRODUCT = 200


def first_block(
    images: Maps, weights: Weights, moments: Moments | None, *, padding: int
) -> tuple[Maps, Moments]:
    images = jnp.pad(images, [(padding, padding)] * 2 + [(0, 0)] * 2)
    moments = moments or _moments(images.astype(jnp.float32), weights.kernel)
    gain = weights.scale * lax.rsqrt(moments.variance + EPSILON)
    shift = weights.bias - moments.mean * gain
    kernel = _at_corners(weights.kernel * gain[None, None, None], shift).astype(images.dtype)
    windows = _windows(images)
    pooled = _pooled_product(lax.collapse(windows, 0, 2), kernel)
    return pooled.reshape(len(windows), -1, images.shape[2], pooled.shape[-1]), moments


def _moments(images: Maps, kernel: Array) -> Moments:
    """Patches are built a row at a time, so that they never leave the cache.

    Neighbouring pixels are alike, so an edge filter's variance would be a small difference of
    large covariances. A patch is therefore its middle pixel, and the others' steps from it.
    """
    height, width, batch, channels = images.shape
    centre = lax.stop_gradient(images.mean())  # against cancellation in the covariance
    rows = images.transpose(0, 3, 1, 2).reshape(height * channels, -1) - centre
    gain_of_flat = kernel.sum((0, 1))
    kernel = jnp.asarray(kernel).at[1, 1].set(gain_of_flat).swapaxes(0, 1)  # as in `patches`
    kernel, outer = lax.collapse(kernel, 0, 3), (np.arange(9) != 4)[:, None, None]

    def of_row(y: Array) -> tuple[Array, Array]:
        size = (3 * channels, (width - 2) * batch)
        shifted = [lax.dynamic_slice(rows, (y * channels, x * batch), size) for x in range(3)]
        pixels = jnp.concatenate(shifted).reshape(9, channels, -1)
        patches = lax.collapse(pixels - jnp.where(outer, pixels[4:5], 0), 0, 2)
        return patches.mean(1), patches @ patches.T / patches.shape[1]

    mean, square = (part.mean(0) for part in lax.map(of_row, jnp.arange(height - 2)))
    covariance = square - mean[:, None] * mean[None]
    variance = jnp.sum(kernel * (covariance @ kernel), axis=0)
    return Moments(mean @ kernel + centre * gain_of_flat.sum(0), variance)


def _windows(images: Maps) -> Array:
    """(height, groups, pixels and a 1, a group's windows × batch).

    The batch is innermost, so that copies vectorise. Neighbours form a group where one batch is
    too short for a fast product.
    """
    batch, images = images.shape[2], images.transpose(0, 1, 3, 2)
    height, width = (size // 2 * 2 - 3 for size in images.shape[:2])
    pixels = [
        lax.slice(images, (y, x, 0, 0), (y + height, x + width, *images.shape[2:]), (2, 2, 1, 1))
        for y, x in np.ndindex(4, 4)
    ]
    windows = jnp.concatenate([*pixels, jnp.ones_like(pixels[0][:, :, :1])], axis=2)
    rows, columns, values, _ = windows.shape
    group = max(n for n in range(1, max(1, LONGEST_PRODUCT // batch) + 1) if columns % n == 0)
    grouped = windows.reshape(rows, -1, group, values, batch).swapaxes(2, 3)
    return lax.collapse(grouped, 3, 5)


def _at_corners(kernel: Array, shift: Array) -> Array:
    """(corner, pixels and a 1, filters): the kernel at each of its four places in a window."""
    placed = [
        jnp.pad(kernel, [(y, 1 - y), (x, 1 - x), (0, 0), (0, 0)]) for y, x in np.ndindex(2, 2)
    ]
    return jnp.stack([jnp.concatenate([lax.collapse(k, 0, 3), shift[None]]) for k in placed])


def _pool_window(window: Array, kernel: Array) -> tuple[Array, Array]:
    corners = jnp.broadcast_to(window.T, (4, *window.T.shape)) @ kernel
    # Zero competes as a fifth corner, which is the ReLU.
    return largest([jnp.zeros_like(corners[0]), *corners])


@jax.custom_vjp
def _pooled_product(windows: Array, kernel: Array) -> Array:
    return _forward(windows, kernel)[0]


def _forward(windows: Array, kernel: Array) -> tuple[Array, tuple[Array, Array, Array]]:
    pooled, winner = lax.map(lambda window: _pool_window(window, kernel), windows)
    return pooled, (windows, kernel, winner)


def _backward(saved: tuple[Array, Array, Array], gradient: Array) -> tuple[Array, Array]:
    windows, kernel, winner = saved
    corner = jnp.arange(1, 5, dtype=jnp.int8)[:, None, None]

    def add_window(total: Array, inputs: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        window, winner, gradient = inputs
        spread = jnp.where(winner[None] == corner, gradient[None], 0)
        total += (jnp.broadcast_to(window, (4, *window.shape)) @ spread).astype(total.dtype)
        return total, jnp.einsum("cno,cpo->pn", spread, kernel)

    nothing = jnp.zeros(kernel.shape, jnp.float32)
    total, for_windows = lax.scan(add_window, nothing, (windows, winner, gradient))
    return for_windows, total.astype(kernel.dtype)


_pooled_product.defvjp(_forward, _backward)
