"""The algebra that several heads share."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from fsl_jax.distances import unit_length
from fsl_jax.heads.base import Labels, Rows


def dot(a: Array, b: Array) -> Array:
    """Accelerators would round the factors, and a solver magnifies that."""
    return jnp.matmul(a, b, precision="highest")


def flat(features: Rows) -> Array:
    return jnp.asarray(features, jnp.float32).reshape(len(features), -1)


def unit_rows(features: Rows) -> Array:
    return unit_length(flat(features))


def memberships(labels: Labels, way: int) -> Float[Array, "n way"]:
    return jax.nn.one_hot(labels, way, dtype=jnp.float32)


def class_means(vectors: Array, members: Array) -> Float[Array, "way d"]:
    return dot(members.T, vectors) / jnp.maximum(members.sum(axis=0), 1)[:, None]


def balancing_weights(members: Array) -> Float[Array, " n"]:
    """They average 1 and give each class the same total, so that no class wins by its size."""
    counts = members.sum(axis=0)
    usual_count = counts.sum() / jnp.sum(counts > 0, dtype=jnp.float32)
    return dot(members, usual_count / jnp.maximum(counts, 1))


def absence(members: Array) -> Float[Array, " way"]:
    """To add to the scores: −inf for a class with no example, and otherwise 0."""
    return jnp.where(members.sum(axis=0) > 0, 0.0, -jnp.inf)
