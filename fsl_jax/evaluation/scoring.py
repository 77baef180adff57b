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
    is_own = head_name(head) == OWN
    if transductive and is_own and isinstance(model, Model):
        yield from _under_batch_statistics(model, images, draws)
        return
    # Absent classes are masked, unless their queries would have a say. Then they are cut away.
    must_cut = transductive and not draws.masks[:, :, 0].all()
    in_one_program = head.compiled and transductive == head.transductive
    for features, places, group in _embedded(model, images, draws, head.reads):
        if in_one_program and not must_cut:
            yield from head_scores(head, input_of(head, features), places, shot, group.labels)
            continue
        classes = images.labels[group.indices[:, :, 0]]
        for rows, labels, chosen in zip(places, group.labels, classes, strict=True):
            present = labels.max() + 1
            if in_one_program:
                given = input_of(head, features[rows[:present].ravel()])
                within = np.arange(present * per_class).reshape(1, present, per_class)
                yield from head_scores(head, given, within, shot, labels[None, : present * shot])
                continue
            examples = rows[:, :shot].ravel()
            if transductive or not is_own:  # a head in NumPy takes any shape at no cost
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


def _embedded(
    model: Encoder, images: ImageSet, draws: Draws, reads: tuple[str, ...]
) -> Iterator[tuple[Features, np.ndarray, Draws]]:
    """For a group of episodes: the features, each episode's rows of them, and its draws."""
    codes, places = np.unique(draws.indices * 8 + draws.turns, return_inverse=True)
    size = len(codes) * bytes_of(feature_shapes(model, reads))
    if size > FEATURE_BYTES and len(draws.indices) > 1:
        for half in zip(*(np.array_split(part, 2) for part in draws), strict=True):
            yield from _embedded(model, images, Draws(*half), reads)
        return
    parts = (turned(images, *np.divmod(part, 8)) for part in in_parts(images, codes))
    features = concatenated([model.features(pixels, reads) for pixels in parts])
    yield features, places.reshape(draws.indices.shape), draws


@compiled_exactly(0, 3)
def _by_head(head: Head, features: Any, episodes: tuple[Array, Array], shot: int) -> Array:
    def of_episode(rows: Array, labels: Array) -> Array:
        state = head.fit(features[rows[:, :shot].ravel()], labels, len(rows))
        return head.score(state, features[rows[:, shot:].ravel()])

    return jax.vmap(of_episode)(*episodes)


@compiled_exactly(0, 3)
def _transductive(method: Method, variables: Variables, pixels: Array, shot: int) -> Array:
    return transductive_score(method, variables, split_episode(to_float(pixels), shot))
