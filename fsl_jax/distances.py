"""Distances between embeddings. They work in float32 and keep finite gradients at zero."""

import jax.numpy as jnp
from jaxtyping import Array, Float

__all__ = [
    "cosine_similarity",
    "euclidean",
    "pairwise_cosine",
    "pairwise_euclidean",
    "pairwise_squared_euclidean",
    "unit_length",
]


def euclidean(a: Float[Array, "*batch d"], b: Float[Array, "*batch d"]) -> Float[Array, "*batch"]:
    """The Euclidean distance ‖a − b‖ along the last axis: (..., d) and (..., d) give (...).

    >>> float(euclidean(jnp.array([0.0, 3.0]), jnp.array([4.0, 0.0])))
    5.0
    """
    return _root(jnp.sum(jnp.square(_float32(a) - _float32(b)), axis=-1))


def pairwise_squared_euclidean(
    a: Float[Array, "n d"], b: Float[Array, "m d"]
) -> Float[Array, "n m"]:
    """The squared Euclidean distance of every pair of rows: (n, d) and (m, d) give (n, m)."""
    # Measuring from the middle of b avoids cancellation, and leaves each row of a independent.
    origin = _float32(b).mean(0, keepdims=True)
    a, b = _float32(a) - origin, _float32(b) - origin
    lengths = jnp.sum(a * a, axis=1)[:, None] + jnp.sum(b * b, axis=1)[None]
    return jnp.maximum(lengths - 2 * jnp.matmul(a, b.T, precision="highest"), 0)


def pairwise_euclidean(a: Float[Array, "n d"], b: Float[Array, "m d"]) -> Float[Array, "n m"]:
    """The Euclidean distance of every pair of rows: (n, d) and (m, d) give (n, m)."""
    return _root(pairwise_squared_euclidean(a, b))


def pairwise_cosine(a: Float[Array, "n d"], b: Float[Array, "m d"]) -> Float[Array, "n m"]:
    """The cosine distance, 1 − cos, of every pair of rows: (n, d) and (m, d) give (n, m)."""
    return 1 - cosine_similarity(a, b)


def cosine_similarity(a: Float[Array, "n d"], b: Float[Array, "m d"]) -> Float[Array, "n m"]:
    """The cosine similarity of every pair of rows: (n, d) and (m, d) give (n, m).

    >>> cosine_similarity(jnp.array([[2.0, 0.0]]), jnp.array([[5.0, 0.0], [0.0, 1.0]])).tolist()
    [[1.0, 0.0]]
    """
    return jnp.matmul(unit_length(a), unit_length(b).T, precision="highest")


def unit_length(x: Float[Array, "*batch d"]) -> Float[Array, "*batch d"]:
    """L2 normalisation of (..., d) along the last axis. A zero vector stays zero."""
    x = _float32(x)
    return x / jnp.sqrt(jnp.sum(x * x, axis=-1, keepdims=True) + 1e-12)


def _root(squared: Array) -> Array:
    zero = squared == 0  # the root's slope is infinite there
    return jnp.where(zero, 0, jnp.sqrt(jnp.where(zero, 1, squared)))


def _float32(x: Array) -> Array:
    return jnp.asarray(x, jnp.float32)
