"""Several views of each image, outside training. They cost time, and gain accuracy.

A mirror image shows the same class, so its features are averaged in. A turned image is of another
class, so each turn is scored apart, like one member of an ensemble.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

# As `augment.orient` numbers them. Two views gain most when they differ by a half turn.
ORIENTATIONS = (0, 2, 1, 3, 4, 5, 6, 7)


def mirror(images: Array) -> Array:
    return images[:, :, ::-1]


def embed_views(
    embed: Callable[[Array], Array], images: Array, turned: int, mirrored: bool
) -> Array:
    """The features of the turns lie side by side, along the last axis."""
    if turned == 1 and not mirrored:
        return embed(images)
    sides = [images, mirror(images)] if mirrored else [images]
    views = [_oriented(side, turn) for turn in ORIENTATIONS[:turned] for side in sides]
    features = embed(jnp.concatenate(views))
    features = features.reshape(turned, len(sides), len(images), *features.shape[1:])
    return jnp.concatenate(list(features.mean(axis=1)), axis=-1)


def score_views(
    score: Callable[[Array, Array], Array], support: Array, query: Array, turned: int
) -> Array:
    """The mean score, each turn of the queries meeting the same turn of the support set."""
    if turned == 1:
        return score(support, query)
    by_turn = map(score, jnp.split(support, turned, axis=-1), jnp.split(query, turned, axis=-1))
    return jnp.stack(list(by_turn)).mean(axis=0)


def _oriented(images: Array, orientation: int) -> Array:
    """Unlike `augment.orient`, it takes oblong images, which a mirror or a half turn suits."""
    images = jnp.rot90(images, orientation % 4, axes=(1, 2))
    return mirror(images) if orientation >= 4 else images
