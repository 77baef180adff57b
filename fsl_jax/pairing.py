"""Support sets and queries, pooled and paired. A `mask` marks the real shots of uneven classes."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

__all__ = ["concatenate_pair", "pair_per_class", "pair_per_sample", "pool_shots"]

ShotMask = Bool[Array, "way shot"]


def pool_shots(
    support: Float[Array, "way shot *feature"], *, mask: ShotMask | None = None
) -> Float[Array, "way *feature"]:
    """The class prototypes: the mean of (way, shot, ...) over the shots, as (way, ...).

    A class with no shots in the (way, shot) `mask` gets zeros.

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
    """Two feature maps (..., c) joined along the channels, support first, as (..., 2c)."""
    return jnp.concatenate([support, query], axis=-1)


def pair_per_class(
    support: Float[Array, "way shot *map c"],
    query: Float[Array, "n *map c"],
    *,
    mask: ShotMask | None = None,
) -> Float[Array, "n way *map 2*c"]:
    """Every query concatenated with every class's mean, as in the Relation Network.

    Support (way, shot, ..., c) and queries (n, ..., c) give (n, way, ..., 2c).
    """
    with_classes = jax.vmap(concatenate_pair, (0, None))
    return jax.vmap(with_classes, (None, 0))(pool_shots(support, mask=mask), query)


def pair_per_sample(
    support: Float[Array, "way shot *map c"], query: Float[Array, "n *map c"]
) -> Float[Array, "n way shot *map 2*c"]:
    """Every query concatenated with every support image.

    Support (way, shot, ..., c) and queries (n, ..., c) give (n, way, shot, ..., 2c).
    """
    with_support = jax.vmap(jax.vmap(concatenate_pair, (0, None)), (0, None))
    return jax.vmap(with_support, (None, 0))(support, query)
