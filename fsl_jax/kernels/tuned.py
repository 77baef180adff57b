"""The functions of `plain`, rearranged for speed."""

import jax.numpy as jnp
from jax import Array, lax

from fsl_jax.kernels import operations, plain
from fsl_jax.kernels.operations import Powers
from fsl_jax.kernels.plain import MOST_COLOURS, Kernel, Maps, Moments, Weights
from fsl_jax.kernels.recomputing import recomputed

__all__ = ["batch_norm", "block", "convolve", "max_pool", "pair_block", "pointwise", "recomputed"]


def convolve(maps: Maps, kernel: Kernel, padding: int) -> Maps:
    return operations.convolution(maps, kernel, padding=padding)


def pointwise(maps: Maps, matrix: Array) -> Maps:
    return operations.projection(maps, matrix)


def max_pool(maps: Maps) -> Maps:
    return operations.pooling(maps)[0]


def batch_norm(
    maps: Maps, scale: Array, bias: Array, moments: Moments | None, leak: float = 1.0
) -> tuple[Maps, Moments]:
    moments = moments or _moments(operations.powers(maps))
    gain, shift = plain.gain_and_shift(scale, bias, moments)
    return operations.activation(maps, gain, shift, leak=leak), moments


def block(
    maps: Maps, weights: Weights, moments: Moments | None, *, padding: int, pool: bool
) -> tuple[Maps, Moments]:
    if not pool:
        maps = convolve(maps, weights.kernel, padding)
        return batch_norm(maps, weights.scale, weights.bias, moments, leak=0.0)
    if maps.shape[-1] <= MOST_COLOURS:
        return _first_block(maps, weights, moments, padding)
    sign, kernel = _rising(weights)
    pooled, powers = operations.pooling(convolve(maps, kernel, padding))
    return _finished(pooled, powers, weights, moments, sign)


def pair_block(
    support: Maps, query: Maps, weights: Weights, moments: Moments | None, *, padding: int
) -> tuple[Maps, Moments]:
    """conv(concat(a, b)) = conv(a) + conv(b), so each map is convolved once, not once a pair."""
    sign, kernel = _rising(weights)
    if support.shape[1:] != query.shape[1:]:
        raise ValueError(f"maps of {support.shape[1:]} and {query.shape[1:]} cannot be paired")
    for_support, for_query = jnp.split(kernel, 2, axis=2)
    support, query = convolve(support, for_support, padding), convolve(query, for_query, padding)
    pooled, powers = operations.pooled_sums(support, query)
    return _finished(pooled, powers, weights, moments, sign)


def _first_block(
    images: Maps, weights: Weights, moments: Moments | None, padding: int
) -> tuple[Maps, Moments]:
    """The batch's usual colour is taken off first, and its share is added back to the mean.

    On pale images it would leave no digits for the variance, nor for maps in bfloat16.
    """
    sign, kernel = _rising(weights)
    colour = jnp.zeros(images.shape[-1], jnp.float32)  # with `moments`, no image affects another
    if moments is None:
        colour = lax.stop_gradient(images[:, ::4, ::4].mean((0, 1, 2), dtype=jnp.float32))
    padded = jnp.pad(images, [(0, 0), *[(padding, padding)] * 2, (0, 0)])
    centred = plain.activate(padded, jnp.ones_like(colour), -colour, leak=1)
    pooled, powers = operations.pooled_convolution(centred, kernel)
    maps, moments = _finished(pooled, powers, weights, moments, sign)
    share = (colour[:, None] * weights.kernel.sum((0, 1))).sum(0)
    return maps, moments._replace(mean=moments.mean + share)


def _rising(weights: Weights) -> tuple[Array, Array]:
    """Pooling may precede the norm only where its scale is positive, so flip the other channels."""
    sign = jnp.where(weights.scale < 0, -1.0, 1.0)
    return sign, weights.kernel * sign[None, None, None]


def _signed(moments: Moments, sign: Array) -> Moments:
    return Moments(moments.mean * sign, moments.variance)


def _finished(
    pooled: Maps, powers: Powers, weights: Weights, moments: Moments | None, sign: Array
) -> tuple[Maps, Moments]:
    moments = moments or _signed(_moments(powers), sign)
    maps, _ = batch_norm(pooled, weights.scale * sign, weights.bias, _signed(moments, sign), 0.0)
    return maps, moments


def _moments(powers: Powers) -> Moments:
    mean, square = powers
    return Moments(mean, jnp.maximum(square - jnp.square(mean), 0))
