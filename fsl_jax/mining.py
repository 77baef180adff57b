"""Which pairs and triplets of a batch to learn from.

A triplet mask is indexed [anchor, positive, negative]. Images where `mask` is false take no part.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

__all__ = [
    "Pairs",
    "active_share",
    "all_triplets",
    "balanced_pairs",
    "hardest_triplets",
    "random_triplets",
    "semi_hard_triplets",
]

Labels = Int[Array, " n"]
Mask = Bool[Array, " n"]
Matrix = Float[Array, "n n"]
Triplets = Bool[Array, "n n n"]


class Pairs(NamedTuple):
    """Pairs of images, as (pairs,) arrays: two indices into a batch, `same`, and `mask`.

    `mask` is false where an image has too few partners.
    """

    first: Int[Array, " pairs"]
    second: Int[Array, " pairs"]
    same: Bool[Array, " pairs"]
    mask: Bool[Array, " pairs"]


def balanced_pairs(
    labels: Labels, priority: Matrix, *, partners: int = 1, mask: Mask | None = None
) -> Pairs:
    """Equally many same-class and different-class `Pairs`: `partners` of each for every image.

    `labels` is (n,), and `priority` is (n, n).

    The highest `priority` wins: pass uniform noise for random pairs, or negated distances
    for the nearest ones.
    """
    allowed = jnp.stack(pair_masks(labels, mask))
    ranks, second = jax.lax.top_k(jnp.where(allowed, priority[None], -jnp.inf), partners)
    kind, first, _ = jnp.indices(second.shape)
    found = jnp.broadcast_to((ranks != -jnp.inf).all(0), second.shape)
    return Pairs(first.ravel(), second.ravel(), kind.ravel() == 0, found.ravel())


def all_triplets(labels: Labels, *, mask: Mask | None = None) -> Triplets:
    """Batch-all mining: the (n, n, n) mask of every valid triplet of (n,) `labels`.

    >>> jnp.argwhere(all_triplets(jnp.array([7, 7, 9]))).tolist()
    [[0, 1, 2], [1, 0, 2]]
    """
    return _combine(*pair_masks(labels, mask))


def random_triplets(key: PRNGKeyArray, labels: Labels, *, mask: Mask | None = None) -> Triplets:
    """Random mining: an (n, n, n) mask with one uniformly drawn triplet for each anchor."""
    return hardest_triplets(jax.random.uniform(key, (len(labels),) * 2), labels, mask=mask)


def hardest_triplets(distances: Matrix, labels: Labels, *, mask: Mask | None = None) -> Triplets:
    """Batch-hard mining (Hermans et al., 2017): an (n, n, n) mask from (n, n) `distances`.

    It has each anchor's farthest positive and nearest negative.
    """
    positive, negative = pair_masks(labels, mask)
    return _combine(_best(positive, distances), _best(negative, -distances))


def semi_hard_triplets(
    distances: Matrix, labels: Labels, *, margin: float = 0.2, mask: Mask | None = None
) -> Triplets:
    """Semi-hard mining (Schroff et al., 2015): an (n, n, n) mask from (n, n) `distances`.

    It has the triplets with d⁺ < d⁻ < d⁺ + margin.
    """
    gap = distances[:, None, :] - distances[:, :, None]
    return all_triplets(labels, mask=mask) & (gap > 0) & (gap < margin)


def active_share(distances: Matrix, triplets: Triplets, *, margin: float = 0.2) -> Float[Array, ""]:
    """The share of the (n, n, n) `triplets` whose loss is above zero, from (n, n) `distances`."""
    active = triplets & ~(distances[:, None, :] - distances[:, :, None] >= margin)
    # Counted as the loss counts them, so that a compiled step does it once.
    found, given = (part.sum(2, dtype=jnp.float32).sum() for part in (active, triplets))
    return found / jnp.maximum(given, 1)


def pair_masks(labels: Labels, mask: Mask | None) -> tuple[Array, Array]:
    """Each image's positives, and its negatives."""
    same = labels[:, None] == labels[None]
    present = jnp.ones_like(same) if mask is None else mask[:, None] & mask[None]
    return same & ~jnp.eye(len(labels), dtype=bool) & present, ~same & present


def _best(allowed: Array, priority: Matrix) -> Array:
    choice = jnp.argmax(jnp.where(allowed, priority, -jnp.inf), axis=1)
    return allowed & jax.nn.one_hot(choice, len(allowed), dtype=bool)


def _combine(positive: Array, negative: Array) -> Triplets:
    return positive[:, :, None] & negative[:, None, :]
