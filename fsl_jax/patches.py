"""Comparing parts of pictures. A patch is one place of a feature map, at unit length."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

__all__ = ["best_cosines", "distance_to_bank", "match_maps", "match_patches"]


def best_cosines(
    patches: Float[Array, "n d"], others: Float[Array, "m d"], mask: Bool[Array, " m"] | None = None
) -> Float[Array, " n"]:
    """Each patch's largest cosine among `others`: (n, d) and (m, d) give (n,).

    Only the others that the (m,) `mask` marks count.
    """
    cosines = jnp.matmul(patches, others.T, precision="highest")
    return (cosines if mask is None else jnp.where(mask[None], cosines, -1.0)).max(axis=1)


def match_patches(
    example: Float[Array, "n d"], query: Float[Array, "m d"], *, best: int = 32
) -> Float[Array, ""]:
    """A score from −1 to 1 for finding some of (n, d) `example` anywhere in (m, d) `query`.

    It is the mean of the `best` of the example's `best_cosines`, so clutter costs nothing.

    >>> float(match_patches(jnp.eye(3), jnp.eye(3)[:2], best=2))
    1.0
    """
    return jax.lax.top_k(best_cosines(example, query), min(best, len(example)))[0].mean()


def match_maps(
    a: Float[Array, "n h w d"], b: Float[Array, "m h w d"], *, stiffness: float = 2.0
) -> Float[Array, "n m"]:
    """The similarity of every pair of feature maps: (n, h, w, d) and (m, h, w, d) give (n, m).

    It is the mean of every patch's best cosine in the other map, both ways.

    A match loses `stiffness` times the squared distance between its two places, in units of the
    longer side. So the parts of a signature may move a little, and not swap.
    """
    places = np.indices(a.shape[1:3], np.float32).reshape(2, -1).T / max(a.shape[1:3])
    cost = stiffness * np.sum((places[:, None] - places[None]) ** 2, axis=2)
    rows, columns = (jax.lax.collapse(maps, 0, 3) for maps in (a, b))
    cosines = jnp.matmul(rows, columns.T, precision="highest")
    cosines = cosines.reshape(len(a), len(places), len(b), -1) - cost[None, :, None]
    of_a = _largest(cosines, axis=3).mean(axis=1)
    return (of_a + (of_a.T if a is b else _largest(cosines, axis=1).mean(axis=2))) / 2


def _largest(values: Array, axis: int) -> Array:
    """The gradient of `max` is NaN if the compiler rounds a recomputation anew."""
    best = jax.lax.stop_gradient(values).max(axis, keepdims=True)
    near = values >= best - 1e-6
    return jnp.where(near, values, 0).sum(axis) / near.sum(axis, dtype=values.dtype)


def distance_to_bank(
    patches: Float[Array, "n d"], bank: Float[Array, "m d"], mask: Bool[Array, " m"] | None = None
) -> Float[Array, " n"]:
    """Each patch's cosine distance to its nearest in `bank`: (n, d) and (m, d) give (n,)."""
    return 1 - best_cosines(patches, bank, mask)
