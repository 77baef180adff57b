"""Support sets and queries, pooled and paired. A `mask` marks the real shots of uneven classes."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

__all__ = ["concatenate_pair", "pair_per_class", "pair_per_sample", "pool_shots"]

ShotMask = Bool[Array, "way shot"]


def pool_shots(
    support: Float[Array, "way shot *feature"], *, mask: ShotMask | None = None
) -> Float[Array, "way *feature"]:
    """The mean of each class's shots. A class with none gets zeros.

    >>> shots = jnp.array([[1.0, 3.0], [5.0, 0.0]])
    >>> pool_shots(shots, mask=jnp.array([[True, True], [True, False]])).tolist()
    [2.0, 5.0]
    """
    if mask is None:
        return jnp.mean(support, axis=1)
    real = jnp.expand_dims(mask, range(2, support.ndim))
    return jnp.mean(jnp.where(real, support, 0), axis=1, where=never_empty(real))


def never_empty(mask: Bool[Array, "way shot *feature"]) -> Bool[Array, "way shot *feature"]:
    """A class with no shots counts them all, so that no mean over them is NaN."""
    return mask | ~mask.any(axis=1, keepdims=True)


def without_absent(
    scores: Float[Array, "n way"], mask: ShotMask | None, fill: float = -jnp.inf
) -> Float[Array, "n way"]:
    """A class with no shots scores −inf, so it is never the answer, and a softmax ignores it."""
    return scores if mask is None else jnp.where(mask.any(axis=1)[None], scores, fill)


def concatenate_pair(
    support: Float[Array, "*map c"], query: Float[Array, "*map c"]
) -> Float[Array, "*map 2*c"]:
    """One pair along the channels, support first (Sung et al., 2018)."""
    return jnp.concatenate([support, query], axis=-1)


def pair_per_class(
    support: Float[Array, "way shot *map c"],
    query: Float[Array, "n *map c"],
    *,
    mask: ShotMask | None = None,
) -> Float[Array, "n way *map 2*c"]:
    """Each query with the mean of each class."""
    with_classes = jax.vmap(concatenate_pair, (0, None))
    return jax.vmap(with_classes, (None, 0))(pool_shots(support, mask=mask), query)


def pair_per_sample(
    support: Float[Array, "way shot *map c"], query: Float[Array, "n *map c"]
) -> Float[Array, "n way shot *map 2*c"]:
    """Each query with each support image."""
    with_support = jax.vmap(jax.vmap(concatenate_pair, (0, None)), (0, None))
    return jax.vmap(with_support, (None, 0))(support, query)
