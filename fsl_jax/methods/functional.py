"""A method as pure functions of its variables.

A method is hashable, so compile one of these with `jax.jit(embed, static_argnums=0)`, or close
over the method.
"""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from fsl_jax.episodes import Episode
from fsl_jax.errors import InputError
from fsl_jax.methods.base import EPISODE_FACTS, MASK_WAS_READ, Method, Metrics, Scores, Variables
from fsl_jax.methods.views import embed_views, mirror, score_views
from fsl_jax.networks.from_nnx import encode
from fsl_jax.pairing import ShotMask, without_absent


def initialise(method: Method, key: PRNGKeyArray, image_shape: tuple[int, ...]) -> Variables:
    """A method's fresh variables, which serve any way and shot.

    Args:
        method: Its encoder and its own layers are initialised.
        key: Seeds the weights.
        image_shape: Height, width and channels of one image.

    Returns:
        Flax's collections `params` and `batch_stats`.
    """
    episode = Episode(jnp.zeros((2, 1, *image_shape)), jnp.zeros((2, *image_shape)), jnp.arange(2))
    variables: Any = method.init({"params": key, **_streams(key)}, episode)
    return {"params": {}, "batch_stats": {}, **nn.meta.unbox(variables)}


def embed(method: Method, variables: Variables, images: Array) -> Array:
    """A method's embeddings, (images, ...), of (images, height, width, channels) in [0, 1].

    Batch norm uses its running statistics, and any views are applied.

    >>> from fsl_jax.methods import Triplet
    >>> variables = jax.eval_shape(lambda: initialise(Triplet(), jax.random.key(0), (28, 28, 1)))
    >>> jax.eval_shape(lambda v: embed(Triplet(), v, jnp.zeros((3, 28, 28, 1))), variables).shape
    (3, 128)
    """
    of_batch = partial(_applied, method, variables, type(method).embed)
    return embed_views(of_batch, images, method.turned_views, method.mirrored_views)


def score(
    method: Method, variables: Variables, support: Array, query: Array, mask: ShotMask | None = None
) -> Scores:
    """The method's own raw scores, (queries, way), higher for closer.

    Args:
        method: With `variables`, the trained method.
        variables: As from `initialise`, or a `Model`'s.
        support: Features from `embed`, as (way, shot, ...).
        query: Features from `embed`, as (queries, ...).
        mask: (way, shot), true for the real shots of uneven classes. A class with none scores −inf.
    """
    return _over_turns(method, variables, type(method).score, support, query, mask)


def loss(
    method: Method,
    variables: Variables,
    episode: Episode,
    key: PRNGKeyArray,
    classes: Int[Array, " way"] | None = None,
    mask: ShotMask | None = None,
) -> tuple[Array, tuple[Metrics, Variables]]:
    """The training loss of one episode of images, shaped for `jax.grad(..., has_aux=True)`.

    Args:
        method: With `variables`, the method to train.
        variables: As from `initialise`.
        episode: An `Episode` of images in [0, 1].
        key: Seeds dropout and mining.
        classes: (way,), the number of each of the episode's classes in the whole data set, for an
            objective that calls `dataset_classes`.
        mask: (way, shot), the support images that count, from `sample_mask`. The others add nothing
            to the loss, though batch norm sees them.

    Returns:
        `loss, (metrics, batch_stats)`, the last being the updated running statistics.
    """
    facts = {
        name: fact for name, fact in [("classes", classes), ("mask", mask)] if fact is not None
    }
    result, changed = method.apply(
        {**variables, EPISODE_FACTS: facts},
        episode,
        method=type(method).loss,
        rngs=_streams(key),
        mutable=["batch_stats", EPISODE_FACTS],
    )
    if not isinstance(result, tuple):
        raise InputError(
            f"{type(method).__name__}.objective must return (loss, metrics), such as (loss, {{}})"
        )
    value, metrics = result
    if mask is not None and MASK_WAS_READ not in changed[EPISODE_FACTS]:
        raise InputError(
            f"{type(method).__name__} cannot train on episodes whose way or shots vary, since its "
            "objective never calls self.masks(episode)"
        )
    return value, (metrics, changed.get("batch_stats", {}))


def likeness(
    method: Method, variables: Variables, support: Array, query: Array, mask: ShotMask | None = None
) -> Scores:
    return _over_turns(method, variables, type(method).likeness, support, query, mask)


def network_output(method: Method, variables: Variables, images: Array) -> Array:
    """Before any layer of the method's own."""
    return _applied(method, variables, lambda bound: encode(bound.encoder, images, False))


def adapt(method: Any, variables: Variables, images: Array, labels: Array, way: int) -> Any:
    if method.mirrored_views:
        images, labels = jnp.concatenate([images, mirror(images)]), jnp.tile(labels, 2)
    streams = _streams(jax.random.key(0))
    return _applied(method, variables, type(method).adapt, images, labels, way, rngs=streams)


def adapted_score(method: Any, variables: Variables, adapted: Any, images: Array) -> Scores:
    of_batch = partial(_applied, method, variables, type(method).adapted_score, adapted)
    return embed_views(of_batch, images, 1, method.mirrored_views)


def transductive_score(method: Method, variables: Variables, episode: Episode) -> Scores:
    # Dropout layers are off. The key is for any other layer that draws when it is in training.
    streams, entry = _streams(jax.random.key(0)), type(method).transductive_score
    return _applied(method, variables, entry, episode, rngs=streams, mutable=["batch_stats"])[0]


def _over_turns(
    method: Method, variables: Variables, entry: Any, support: Array, query: Array, mask: Any
) -> Scores:
    def of_turn(support: Array, query: Array) -> Scores:
        return _applied(method, variables, entry, support, query, mask)

    return without_absent(score_views(of_turn, support, query, method.turned_views), mask)


def _applied(method: Method, variables: Variables, entry: Any, *inputs: Any, **options: Any) -> Any:
    return method.apply(variables, *inputs, method=entry, **options)


def _streams(key: PRNGKeyArray) -> dict[str, Any]:
    _, dropout, mining = jax.random.split(key, 3)  # the train step samples with the first
    return {"dropout": dropout, "mining": mining}
