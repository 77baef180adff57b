"""Comparing parts of pictures. A patch is one place of a feature map, at unit length."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

__all__ = ["best_cosines", "distance_to_bank", "match_patches"]


def best_cosines(
    patches: Float[Array, "n d"], others: Float[Array, "m d"], mask: Bool[Array, " m"] | None = None
) -> Float[Array, " n"]:
    """Each patch's largest cosine among the `others` that the `mask` marks."""
    cosines = jnp.matmul(patches, others.T, precision="highest")
    return (cosines if mask is None else jnp.where(mask[None], cosines, -1.0)).max(axis=1)


def match_patches(
    example: Float[Array, "n d"], query: Float[Array, "m d"], *, best: int = 32
) -> Float[Array, ""]:
    """How well some part of `example` is found anywhere in `query`, from −1 to 1.

    It is the mean of the `best` of the example's `best_cosines`, so clutter costs nothing.

    >>> float(match_patches(jnp.eye(3), jnp.eye(3)[:2], best=2))
    1.0
    """
    return jax.lax.top_k(best_cosines(example, query), min(best, len(example)))[0].mean()


def distance_to_bank(
    patches: Float[Array, "n d"], bank: Float[Array, "m d"], mask: Bool[Array, " m"] | None = None
) -> Float[Array, " n"]:
    """How unlike each patch is to everything in the `bank`: one less its best cosine there."""
    return 1 - best_cosines(patches, bank, mask)
