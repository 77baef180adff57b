"""Each episode's (queries, way) scores, by any head. Each image is embedded once."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from fsl_jax.batches import compiled_exactly, in_batches
from fsl_jax.data.image_set import ImageSet, in_parts
from fsl_jax.episodes import split_episode, to_float
from fsl_jax.errors import InputError
from fsl_jax.evaluation.draws import Draws, turned
from fsl_jax.features import Features, bytes_of, concatenated
from fsl_jax.heads import Head
from fsl_jax.heads.base import input_of
from fsl_jax.heads.fitted import fit
from fsl_jax.methods.base import Method, Variables
from fsl_jax.methods.functional import transductive_score
from fsl_jax.models.encoder import Encoder, feature_shapes
from fsl_jax.models.head_choice import OWN, head_name, suited
from fsl_jax.models.model import Model
from fsl_jax.models.own_scoring import OwnScoring, own_scoring
from fsl_jax.naming import argument

FEATURE_BYTES = 2**29  # episodes are taken in groups whose features fit in this
BYTES_A_CALL = 2**22  # of the episodes that a head is mapped over at once
CALLS_A_DEVICE = 20


def episode_scores(
    model: Encoder,
    images: ImageSet,
    draws: Draws,
    head: Head | None = None,
    transductive: bool = False,
    names: np.ndarray | None = None,
) -> Iterator[np.ndarray]:
    """By default, by the model's own scoring. `names` has each class's name as a feature.

    An episode's classes that count come first. The scores of the others mean nothing, or are
    left out, and so are those of their queries.
    """
    (way, per_class), shot = draws.indices.shape[1:], draws.masks.shape[2]
    if head is None or isinstance(head, OwnScoring):
        head = own_scoring(model, queries_a_call=way * (per_class - shot))  # so none is padding
    if transductive and head_name(head) == OWN and isinstance(model, Model):
        yield from _under_batch_statistics(model, images, draws)
        return
    for group in _in_groups(draws, bytes_of(feature_shapes(model, head.reads))):
        yield from _of_group(model, images, group, head, transductive, names)


def _of_group(
    model: Encoder,
    images: ImageSet,
    draws: Draws,
    head: Head,
    transductive: bool,
    names: np.ndarray | None,
) -> Iterator[np.ndarray]:
    """Absent classes are masked, unless their queries would have a say. Then they are cut away."""
    per_class, shot = draws.indices.shape[2], draws.masks.shape[2]
    features, places = _embedded(model, images, draws, head.reads)
    in_one_program = head.compiled and transductive == head.transductive
    if in_one_program and (draws.masks[:, :, 0].all() or not transductive):
        yield from head_scores(head, input_of(head, features), places, shot, draws.labels)
        return
    classes = images.labels[draws.indices[:, :, 0]]
    for rows, labels, chosen in zip(places, draws.labels, classes, strict=True):
        present = labels.max() + 1
        if in_one_program:
            given = input_of(head, features[rows[:present].ravel()])
            within = np.arange(present * per_class).reshape(1, present, per_class)
            yield from head_scores(head, given, within, shot, labels[None, : present * shot])
            continue
        examples = rows[:, :shot].ravel()
        if transductive or head_name(head) != OWN:  # a head that is not compiled takes any shape
            examples, labels = examples[labels >= 0], labels[labels >= 0]
            rows, chosen = rows[:present], chosen[:present]
        support, query = features[examples], features[rows[:, shot:].ravel()]
        answering = suited(head, model, support, None if names is None else names[chosen])
        if transductive and not head.transductive:
            fitted = fit(answering, support, labels, len(rows))
            yield fitted.taught(fitted.verdict(query), query, support, labels).ranking
        else:
            state = answering.fit(input_of(answering, support), labels, len(rows))
            yield answering.score(state, input_of(answering, query))


def head_scores(
    head: Head, features: Any, places: np.ndarray, shot: int, labels: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    """`places` are (episodes, way, shot + query) rows of `features`, which go to a device once.

    `labels` are those of `Draws`. Only whole episodes pad the last call, so a head sees exactly
    an episode's queries.
    """
    if labels is None:
        labels = np.tile(np.arange(places.shape[1]).repeat(shot), (len(places), 1))
    episode_bytes = places[0].size * bytes_of(features[:1])
    group = min(len(places), max(1, BYTES_A_CALL // episode_bytes))
    # Each device takes a compilation and a copy of the features, which few calls do not repay.
    count = min(len(places) // (CALLS_A_DEVICE * group), FEATURE_BYTES // bytes_of(features))
    copies = [jax.device_put(features, device) for device in jax.local_devices()[: max(1, count)]]
    workers: list[Callable[..., Any]] = [partial(_by_head, head, c, shot=shot) for c in copies]
    at_once = group * CALLS_A_DEVICE * len(workers)
    for start in range(0, len(places), at_once):
        some = slice(start, start + at_once)
        yield from in_batches(workers, (places[some], labels[some]), group)


def _under_batch_statistics(model: Model, images: ImageSet, draws: Draws) -> Iterator[np.ndarray]:
    if not draws.masks.all():
        raise InputError(
            f"{argument('transductive')} takes the statistics of a whole episode, so the way and "
            f"the shots cannot vary; leave it out, or choose a transductive {argument('head')}"
        )
    for indices, turns, mask in zip(*draws, strict=True):
        pixels = turned(images, indices, turns)
        yield np.asarray(_transductive(model.method, model.variables, pixels, mask.shape[1]))


def _in_groups(draws: Draws, bytes_an_image: int) -> Iterator[Draws]:
    """Groups of episodes, each with no more distinct images than `FEATURE_BYTES` allows."""
    size = len(np.unique(draws.indices * 8 + draws.turns)) * bytes_an_image
    if size <= FEATURE_BYTES or len(draws.indices) == 1:
        yield draws
        return
    for half in zip(*(np.array_split(part, 2) for part in draws), strict=True):
        yield from _in_groups(Draws(*half), bytes_an_image)


def _embedded(
    model: Encoder, images: ImageSet, draws: Draws, reads: tuple[str, ...]
) -> tuple[Features, np.ndarray]:
    """The features of the images that were drawn, and each episode's rows of them."""
    codes, places = np.unique(draws.indices * 8 + draws.turns, return_inverse=True)
    parts = (turned(images, *np.divmod(part, 8)) for part in in_parts(images, codes))
    features = concatenated([model.features(pixels, reads) for pixels in parts])
    return features, places.reshape(draws.indices.shape)


@compiled_exactly(0, 3)
def _by_head(head: Head, features: Any, episodes: tuple[Array, Array], shot: int) -> Array:
    def of_episode(rows: Array, labels: Array) -> Array:
        state = head.fit(features[rows[:, :shot].ravel()], labels, len(rows))
        return head.score(state, features[rows[:, shot:].ravel()])

    return jax.vmap(of_episode)(*episodes)


@compiled_exactly(0, 3)
def _transductive(method: Method, variables: Variables, pixels: Array, shot: int) -> Array:
    return transductive_score(method, variables, split_episode(to_float(pixels), shot))
