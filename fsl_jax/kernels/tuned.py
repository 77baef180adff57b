"""`plain.block` and `plain.pair_block`, rearranged for speed."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from fsl_jax.kernels.convolution import convolve, pointwise
from fsl_jax.kernels.first_block import first_block
from fsl_jax.kernels.plain import Maps, Moments, Weights, normalise
from fsl_jax.kernels.pooling import corners, largest, max_pool, moments_of, pool_with_moments
from fsl_jax.kernels.recomputing import recomputed

__all__ = ["batch_norm", "block", "convolve", "max_pool", "pair_block", "pointwise", "recomputed"]


def batch_norm(
    maps: Maps, scale: Array, bias: Array, moments: Moments | None
) -> tuple[Maps, Moments]:
    moments = moments or moments_of(maps)
    return normalise(maps, scale, bias, moments), moments


def block(
    maps: Maps, weights: Weights, moments: Moments | None, *, padding: int, pool: bool
) -> tuple[Maps, Moments]:
    if not pool:
        maps = convolve(maps, weights.kernel, padding)
        maps, moments = batch_norm(maps, weights.scale, weights.bias, moments)
        return jax.nn.relu(maps), moments
    if maps.shape[-1] > 3:
        return _pooled_block(maps, weights, moments, padding=padding)
    return lax.platform_dependent(
        maps,
        weights,
        moments,
        cpu=partial(first_block, padding=padding),
        default=partial(_pooled_block, padding=padding),
    )


def pair_block(
    support: Maps, query: Maps, weights: Weights, moments: Moments | None, *, padding: int
) -> tuple[Maps, Moments]:
    """conv(concat(a, b)) = conv(a) + conv(b), so each map is convolved once, not once a pair."""
    sign, kernel = _rising(weights)
    for_support, for_query = jnp.split(kernel, 2, axis=2)
    support, query = convolve(support, for_support, padding), convolve(query, for_query, padding)
    moments = moments or _signed(_moments_of_sums(support, query), sign)
    pooled = _largest_sums(jnp.stack(corners(support)), jnp.stack(corners(query)))
    return _finish(lax.collapse(pooled, 2, 4), weights, moments, sign), moments


def _pooled_block(
    maps: Maps, weights: Weights, moments: Moments | None, *, padding: int
) -> tuple[Maps, Moments]:
    sign, kernel = _rising(weights)
    maps = convolve(maps, kernel, padding)
    pooled, seen = pool_with_moments(maps)
    moments = moments or _signed(seen, sign)
    return _finish(pooled, weights, moments, sign), moments


def _rising(weights: Weights) -> tuple[Array, Array]:
    """Pooling may precede the norm only where its scale is positive, so flip the other channels."""
    sign = jnp.where(weights.scale < 0, -1.0, 1.0)
    return sign, weights.kernel * sign[None, None, None]


def _signed(moments: Moments, sign: Array) -> Moments:
    return Moments(moments.mean * sign, moments.variance)


def _finish(pooled: Maps, weights: Weights, moments: Moments, sign: Array) -> Maps:
    return jax.nn.relu(
        normalise(pooled, weights.scale * sign, weights.bias, _signed(moments, sign))
    )


def _moments_of_sums(support: Maps, query: Maps) -> Moments:
    """At one position, the two parts vary independently over all pairs."""
    a, b = moments_of(support), moments_of(query)
    across = support.mean(2, dtype=jnp.float32) * query.mean(2, dtype=jnp.float32)
    covariance = across.mean((0, 1)) - a.mean * b.mean
    return Moments(a.mean + b.mean, jnp.maximum(a.variance + b.variance + 2 * covariance, 0))


def _forward(support: Array, query: Array) -> tuple[Array, Array]:
    return largest([a[:, :, None] + b[:, :, :, None] for a, b in zip(support, query, strict=True)])


def _backward(winner: Array, gradient: Array) -> tuple[Array, Array]:
    routed = [jnp.where(winner == corner, gradient, 0) for corner in range(4)]
    return jnp.stack([part.sum(2) for part in routed]), jnp.stack([part.sum(3) for part in routed])


_largest_sums = jax.custom_vjp(lambda support, query: _forward(support, query)[0])
_largest_sums.defvjp(_forward, _backward)
