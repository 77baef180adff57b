"""Losses, in float32.

Entries where `mask` is false do not count. `reduction` is `"mean"` over those that do (0 if none
does), their `"sum"`, or `"none"`, which gives each entry's loss, and 0 where it is masked.
"""

import math
from typing import Literal

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, Shaped

from fsl_jax.distances import cosine_similarity, euclidean
from fsl_jax.errors import InputError
from fsl_jax.mining import pair_masks

__all__ = [
    "arcface_loss",
    "contrastive_loss",
    "cross_entropy_loss",
    "mined_triplet_loss",
    "mse_loss",
    "multi_similarity_loss",
    "supervised_contrastive_loss",
    "triplet_loss",
    "verification_loss",
]

Reduction = Literal["mean", "sum", "none"]


def mse_loss(
    scores: Float[Array, "n way *shot"],
    labels: Int[Array, " n"],
    *,
    mask: Array | None = None,
    reduction: Reduction = "mean",
) -> Array:
    """The Relation Network's squared error (r − y)² (Sung et al., 2018).

    `scores` is (queries, way) or (queries, way, shot), and `labels` is (queries,). y is 1 for the
    query's class and 0 for the others.

    >>> float(mse_loss(jnp.array([[0.5, 0.0]]), jnp.array([0])))
    0.125
    """
    targets = jnp.expand_dims(jax.nn.one_hot(labels, scores.shape[1]), range(2, scores.ndim))
    return _reduce(jnp.square(scores.astype(jnp.float32) - targets), mask, reduction)


def cross_entropy_loss(
    logits: Float[Array, "n way"],
    labels: Int[Array, " n"],
    *,
    mask: Array | None = None,
    reduction: Reduction = "mean",
) -> Array:
    """Softmax cross-entropy of (n, way) `logits` against (n,) `labels`.

    >>> cross_entropy_loss(jnp.zeros((2, 1)), jnp.array([0, 0]), reduction="none").tolist()
    [0.0, 0.0]
    """
    logits = logits.astype(jnp.float32)
    return _reduce(optax.softmax_cross_entropy_with_integer_labels(logits, labels), mask, reduction)


def contrastive_loss(
    a: Float[Array, "n d"],
    b: Float[Array, "n d"],
    same: Shaped[Array, " n"],
    *,
    margin: float = 2.0,
    mask: Array | None = None,
    reduction: Reduction = "mean",
) -> Array:
    """The contrastive loss ½ [y·d² + (1 − y)·max(margin − d, 0)²] (Hadsell et al., 2006).

    `a` and `b` are (pairs, length), and d is their Euclidean distance. `same` is y, (pairs,), and
    is 1 for the same class.

    >>> float(contrastive_loss(jnp.zeros((1, 2)), jnp.array([[0.0, 1.5]]), jnp.array([False])))
    0.125
    """
    distance, same = euclidean(a, b), jnp.asarray(same, jnp.float32)
    shortfall = jax.nn.relu(margin - distance)
    return _reduce(same * distance**2 + (1 - same) * shortfall**2, mask, reduction) / 2


def verification_loss(
    logits: Float[Array, " n"],
    same: Shaped[Array, " n"],
    *,
    mask: Array | None = None,
    reduction: Reduction = "mean",
) -> Array:
    """Binary cross-entropy of (pairs,) `logits` against `same` (Koch et al., 2015)."""
    logits, same = jnp.asarray(logits, jnp.float32), jnp.asarray(same, jnp.float32)
    return _reduce(optax.sigmoid_binary_cross_entropy(logits, same), mask, reduction)


def triplet_loss(
    anchor: Float[Array, "n d"],
    positive: Float[Array, "n d"],
    negative: Float[Array, "n d"],
    *,
    margin: float = 0.2,
    mask: Array | None = None,
    reduction: Reduction = "mean",
) -> Array:
    """The triplet loss max(0, d⁺ − d⁻ + margin), on Euclidean distances (Schroff et al., 2015).

    `anchor`, `positive` and `negative` are each (triplets, length).

    >>> anchor, positive, negative = jnp.array([[[0.0]], [[2.0]], [[1.0]]])
    >>> float(triplet_loss(anchor, positive, negative, margin=0.5))
    1.5
    """
    excess = euclidean(anchor, positive) - euclidean(anchor, negative) + margin
    return _reduce(jax.nn.relu(excess), mask, reduction)


def mined_triplet_loss(
    distances: Float[Array, "n n"],
    triplets: Bool[Array, "n n n"],
    *,
    margin: float = 0.2,
    reduction: Reduction = "mean",
) -> Array:
    """The triplet loss from (n, n) `distances`, over an (n, n, n) mask from `fsl_jax.mining`.

    Only active triplets count in the mean, or the many solved ones would drown the rest
    (Hermans et al., 2017).
    """
    solved = distances[:, None, :] - distances[:, :, None] >= margin
    active = triplets & ~solved  # a NaN is not solved, so it shows
    if reduction != "mean":
        distances = distances.astype(jnp.float32)
        return _reduce(distances[:, :, None] - distances[:, None, :] + margin, active, reduction)
    # The sum is linear in the distances, so counting their uses spares an n³ gradient.
    as_positive, as_negative = (active.sum(axis, dtype=jnp.float32) for axis in (2, 1))
    used = as_positive + as_negative > 0
    total = jnp.where(used, distances.astype(jnp.float32), 0) * (as_positive - as_negative)
    return (total.sum() + margin * as_positive.sum()) / jnp.maximum(as_positive.sum(), 1)


def supervised_contrastive_loss(
    similarities: Float[Array, "n n"],
    labels: Int[Array, " n"],
    *,
    temperature: float = 0.1,
    mask: Array | None = None,
    reduction: Reduction = "mean",
) -> Array:
    """The supervised contrastive loss (Khosla et al., 2020), from (n, n) `similarities`.

    For each anchor, it is the mean over its positives of −log softmax(s / T). `labels` is (n,).

    `similarities` are usually cosines. The softmax is over all the other images. An image with no
    positive is only a negative of the others, and does not count as an anchor.
    """
    positive, negative = pair_masks(labels, mask)
    logits, count = similarities.astype(jnp.float32) / temperature, positive.sum(1, jnp.float32)
    own = jnp.where(positive, logits, 0).sum(axis=1) / jnp.maximum(count, 1)
    anchors = count > 0
    everyone = jnp.where(positive | negative, logits, -jnp.inf)
    total = jax.nn.logsumexp(jnp.where(anchors[:, None], everyone, 0), axis=1)
    return _reduce(total - own, anchors, reduction)


def multi_similarity_loss(
    similarities: Float[Array, "n n"],
    labels: Int[Array, " n"],
    *,
    alpha: float = 2.0,
    beta: float = 50.0,
    base: float = 0.5,
    mask: Array | None = None,
    reduction: Reduction = "mean",
) -> Array:
    """The multi-similarity loss (Wang et al., 2019), from (n, n) `similarities` and (n,) `labels`.

    It is 1/α·log(1 + Σ⁺ e^(−α(s − base))) + 1/β·log(1 + Σ⁻ e^(β(s − base))).

    The sums are over all of an anchor's positives and negatives, with no mining. An image with no
    positive is only a negative of the others, and does not count as an anchor.
    """
    positive, negative = pair_masks(labels, mask)
    excess = similarities.astype(jnp.float32) - base

    def soft_largest(values: Array, among: Array, sharpness: float) -> Array:
        logits = jnp.pad(jnp.where(among, sharpness * values, -jnp.inf), [(0, 0), (0, 1)])
        return jax.nn.logsumexp(logits, axis=1) / sharpness

    each = soft_largest(-excess, positive, alpha) + soft_largest(excess, negative, beta)
    return _reduce(each, positive.any(axis=1), reduction)


def arcface_loss(
    embeddings: Float[Array, "n d"],
    centres: Float[Array, "classes d"],
    labels: Int[Array, " n"],
    *,
    margin: float = 0.5,
    scale: float = 32.0,
    mask: Array | None = None,
    reduction: Reduction = "mean",
) -> Array:
    """The ArcFace loss (Deng et al., 2019) of (n, d) `embeddings` against (classes, d) `centres`.

    It is the cross-entropy of scale·cos θ, with `margin` added to the angle θ of the class in
    `labels`, (n,).

    Past θ = π − margin the cosine would rise again, so there it is cos θ − margin·sin(margin).
    """
    cosines = cosine_similarity(embeddings, centres)
    angles = jnp.arccos(jnp.clip(cosines, -1 + 1e-6, 1 - 1e-6))
    beyond = cosines - margin * math.sin(margin)
    harder = jnp.where(angles < math.pi - margin, jnp.cos(angles + margin), beyond)
    own = jax.nn.one_hot(labels, len(centres), dtype=bool)
    logits = scale * jnp.where(own, harder, cosines)
    return cross_entropy_loss(logits, labels, mask=mask, reduction=reduction)


def _reduce(values: Array, mask: Array | None, reduction: Reduction) -> Array:
    if reduction not in ("mean", "sum", "none"):
        raise InputError(f"reduction must be one of mean, sum, none, not {reduction}")
    count: Array | int = values.size
    if mask is not None:
        mask = jnp.broadcast_to(mask, values.shape)
        values, count = jnp.where(mask, values, 0), jnp.maximum(mask.sum(dtype=jnp.float32), 1)
    if reduction == "none":
        return values
    return values.sum() / count if reduction == "mean" else values.sum()
