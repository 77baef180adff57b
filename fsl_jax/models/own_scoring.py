"""A method's own scoring, on a flat support set with classes of any size."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fsl_jax.memory import allowed_bytes, require_memory
from fsl_jax.methods import METHODS, Method, score
from fsl_jax.methods.fitted import FittedMethod
from fsl_jax.models.model import Model, scores_by

SMALL_BYTES = 2**25  # up to this, one padded block is simplest, and compiles once


class Block(NamedTuple):
    """Classes padded to one size. `places` has each slot's example, or −1."""

    classes: np.ndarray
    support: np.ndarray
    places: np.ndarray


def pad_classes(model: Model, features: np.ndarray, labels: np.ndarray, way: int) -> list[Block]:
    """Classes of like size share a block, so that memory follows the number of examples."""
    counts, row_bytes = np.bincount(labels, minlength=way), features[0].nbytes
    sizes = np.zeros(way)
    if way * counts.max() * row_bytes > SMALL_BYTES and _scores_classes_apart(model.method):
        sizes = np.ceil(np.log2(counts))
    order, starts = np.argsort(labels, kind="stable"), counts.cumsum() - counts
    blocks = []
    for size in np.unique(sizes):
        classes = np.flatnonzero(sizes == size)
        slots = np.arange(counts[classes].max())[None]
        what = f"{len(classes):,} classes of up to {slots.size:,} examples"
        needed = len(classes) * slots.size * row_bytes
        require_memory(needed, what, "use fewer examples of the largest", allowed_bytes() // 4)
        real = slots < counts[classes, None]
        places = np.where(real, order[(starts[classes, None] + slots) * real], -1)
        support = features[places]
        support[~real] = 0
        blocks.append(Block(classes, support, places))
    return blocks


def own_scores(
    model: Model,
    blocks: list[Block],
    query: np.ndarray,
    without: np.ndarray | None = None,
    function: Callable[..., jax.Array] = score,
) -> np.ndarray:
    """Raw scores (queries, way), as if the examples numbered in `without` were not there."""
    scores = np.empty((len(query), sum(len(block.classes) for block in blocks)), np.float32)
    for classes, support, places in blocks:
        mask = (places >= 0) & ~np.isin(places, () if without is None else without)
        scores[:, classes] = scores_by(function, model, support, query, mask)
    return scores


def traced_scores(
    model: Model, blocks: list[Block], query: jax.Array, function: Callable[..., jax.Array] = score
) -> jax.Array:
    """The same as one JAX expression, for export."""
    method, variables = model.method, model.variables
    parts = [
        function(method, variables, jnp.asarray(support), query, jnp.asarray(places >= 0))
        for _, support, places in blocks
    ]
    if len(parts) == 1:
        return parts[0]
    order = np.argsort(np.concatenate([block.classes for block in blocks]))
    return jnp.concatenate(parts, axis=1)[:, order]


def _scores_classes_apart(method: Method) -> bool:
    """Most of ours do, unless a sum ties each class to the largest. A user's may not."""
    ours = type(method) in METHODS.values() and not isinstance(method, FittedMethod)
    return ours and getattr(method, "shot_pooling", "mean") == "mean"
