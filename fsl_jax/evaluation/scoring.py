"""Each episode's (queries, way) scores, by any head. Each image is embedded once."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np
from jax import Array

from fsl_jax.data.image_set import ImageSet, in_parts
from fsl_jax.episodes import split_episode, to_float
from fsl_jax.evaluation.draws import Draws, turned
from fsl_jax.heads import Head
from fsl_jax.heads.auto.head import Auto
from fsl_jax.heads.auto.pool import refine
from fsl_jax.methods.base import Method, Variables
from fsl_jax.methods.fitted import with_labels
from fsl_jax.methods.functional import adapt, adapted_score, likeness, score, transductive_score
from fsl_jax.models.head_choice import AUTO, OWN, embed_all, head_settings, part_sizes
from fsl_jax.models.model import Model, in_batches, scores_by

LIKENESS = "likeness"  # in place of a head: the scores that a model's calibration is of
FEATURE_BYTES = 2**29  # episodes are taken in groups whose embeddings fit in this
VALUES_A_CALL = 2**20  # of the episodes that a head is mapped over at once
CALLS_A_DEVICE = 20


def episode_scores(
    model: Model,
    images: ImageSet,
    draws: Draws,
    shot: int,
    head: str | Head = OWN,
    transductive: bool = False,
    names: np.ndarray | None = None,
) -> Iterator[np.ndarray]:
    """`names` has each class's name as a feature, for `AUTO`."""
    if head == OWN and (transductive or model.method.adapts_encoder):
        from_pixels = _under_own_statistics if transductive else _after_adapting
        for indices, turns in zip(*draws, strict=True):
            pixels = turned(images, indices, turns)
            yield np.asarray(from_pixels(model.method, model.variables, pixels, shot))
        return
    embed = partial(embed_all, model) if head == AUTO else model.embed
    codes, places = np.unique(draws.indices * 8 + draws.turns, return_inverse=True)
    if len(codes) * embed(images.images[:1]).nbytes > FEATURE_BYTES and len(draws.indices) > 1:
        for half in zip(*(np.array_split(part, 2) for part in draws), strict=True):
            yield from episode_scores(model, images, Draws(*half), shot, head, transductive, names)
        return
    parts = (turned(images, *np.divmod(part, 8)) for part in in_parts(images, codes))
    features = np.concatenate([embed(pixels) for pixels in parts])
    places = places.reshape(draws.indices.shape)
    if isinstance(head, Head):
        yield from head_scores(head, features, places, shot)
        return
    for episode, classes in zip(places, images.labels[draws.indices[:, :, 0]], strict=True):
        support, query = features[episode[:, :shot]], features[episode[:, shot:].ravel()]
        if head in (OWN, LIKENESS):
            function = score if head == OWN else likeness
            yield scores_by(function, model, support, query, queries_a_call=len(query))
        else:
            own_names = None if names is None else names[classes]
            yield _by_auto(model, support, query, own_names, transductive)


def head_scores(
    head: Head, features: np.ndarray, places: np.ndarray, shot: int
) -> Iterator[np.ndarray]:
    """`places` are (episodes, way, shot + query) rows of `features`, which go to a device once.

    Only whole episodes pad the last call, so a head sees exactly an episode's queries.
    """
    group = min(len(places), max(1, VALUES_A_CALL // (places[0].size * features[0].size)))
    # Each device takes a compilation and a copy of the features, which few calls do not repay.
    count = min(len(places) // (CALLS_A_DEVICE * group), FEATURE_BYTES // features.nbytes)
    copies = [jax.device_put(features, device) for device in jax.local_devices()[: max(1, count)]]
    workers = [partial(_by_head, head, copy, shot=shot) for copy in copies]
    at_once = group * CALLS_A_DEVICE * len(workers)
    for start in range(0, len(places), at_once):
        yield from in_batches(workers, places[start : start + at_once], group)


def _by_auto(
    model: Model,
    support: np.ndarray,
    query: np.ndarray,
    names: np.ndarray | None,
    transductive: bool,
) -> np.ndarray:
    way, shot = support.shape[:2]
    examples, labels = support.reshape(way * shot, -1), np.arange(way).repeat(shot)
    auto = Auto(examples, labels, way, part_sizes(model, query), names, head_settings(model))
    logits = auto.verdict(query).logits
    if not transductive:
        return logits
    return refine(auto.vectors(auto.examples), auto.labels, auto.vectors(query), logits)


@partial(jax.jit, static_argnums=(0, 3))
def _by_head(head: Head, features: Array, places: Array, shot: int) -> Array:
    way = places.shape[1]

    def of_episode(rows: Array) -> Array:
        labels = jax.numpy.arange(way).repeat(shot)
        state = head.fit(features[rows[:, :shot].ravel()], labels, way)
        return head.score(state, features[rows[:, shot:].ravel()])

    return jax.vmap(of_episode)(places)


@partial(jax.jit, static_argnums=(0, 3))
def _under_own_statistics(method: Method, variables: Variables, pixels: Array, shot: int) -> Array:
    return transductive_score(method, variables, split_episode(to_float(pixels), shot))


@partial(jax.jit, static_argnums=(0, 3))
def _after_adapting(method: Method, variables: Variables, pixels: Array, shot: int) -> Array:
    support, query, _ = split_episode(to_float(pixels), shot)
    adapted = adapt(method, variables, *with_labels(support), len(support))
    return adapted_score(method, variables, adapted, query)
