"""Accuracy and verification on seeded episodes. Each image is embedded once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from fsl_jax.calibration import roc_auc
from fsl_jax.data.dataset import require_episodes
from fsl_jax.data.image_set import ImageSet
from fsl_jax.episodes import EpisodeShape, sample_indices, split_episode, to_float
from fsl_jax.methods.base import Method, Variables
from fsl_jax.model import Model
from fsl_jax.settings import require_range

__all__ = ["Evaluation", "evaluate"]

FEATURE_BYTES = 2**29  # episodes are taken in groups whose embeddings fit in this
PAIR_EPISODES, PAIR_WAY = 250, 20


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The true and the predicted class of each query, as indices into `names`."""

    names: tuple[str, ...]
    truth: np.ndarray
    predicted: np.ndarray
    accuracy: float
    ci95: float

    @classmethod
    def of(
        cls, names: tuple[str, ...], truth: np.ndarray, predicted: np.ndarray, trials: np.ndarray
    ) -> "Evaluation":
        """`trials` are independent accuracies. One trial has no spread, so its interval is 1."""
        spread = 1.96 * trials.std(ddof=1) / np.sqrt(len(trials)) if len(trials) > 1 else 1.0
        return cls(names, truth.ravel(), predicted.ravel(), float(trials.mean()), float(spread))

    def per_class(self) -> dict[str, float]:
        asked = np.bincount(self.truth)
        right = np.bincount(self.truth, self.truth == self.predicted)
        return {self.names[i]: float(right[i] / asked[i]) for i in np.flatnonzero(asked)}

    def most_confused(self, count: int = 10) -> list[tuple[str, str, int]]:
        """True class, predicted class and the number of such mistakes."""
        mistakes = np.stack([self.truth, self.predicted], axis=1)[self.truth != self.predicted]
        pairs, times = np.unique(mistakes, axis=0, return_counts=True)
        order = np.argsort(-times, kind="stable")[:count]
        return [(self.names[pairs[i, 0]], self.names[pairs[i, 1]], int(times[i])) for i in order]


class Draws(NamedTuple):
    """Episodes as (episodes, way, shot + query) image indices, with the turn of each."""

    indices: np.ndarray
    turns: np.ndarray


def evaluate(
    model: Model,
    images: ImageSet,
    shape: EpisodeShape,
    *,
    episodes: int = 1000,
    seed: int = 0,
    transductive: bool = False,
) -> Evaluation:
    """Mean accuracy and its 95% interval. Unless `transductive`, no query affects another."""
    draws = draw_episodes(images, shape, episodes, seed)
    score = transductive_scores if transductive else inductive_scores
    answers = np.array([s.argmax(axis=1) for s in score(model, images, draws, shape.shot)])
    rows = np.arange(shape.way).repeat(shape.query)
    classes = images.labels[draws.indices[:, :, 0]]
    predicted = np.take_along_axis(classes, answers, axis=1)
    # A class can meet its own quarter turn, so the rows decide what is right.
    return Evaluation.of(images.names, classes[:, rows], predicted, (answers == rows).mean(axis=1))


def score_pairs(model: Model, images: ImageSet, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Raw scores of as many same-class as different-class pairs, and which are the same."""
    way = min(PAIR_WAY, len(images.names))
    draws = draw_episodes(images, EpisodeShape(way, 1, 1), PAIR_EPISODES, seed)
    scores, rows = np.array(list(inductive_scores(model, images, draws, 1))), np.arange(way)
    pairs = np.concatenate([scores[:, rows, rows].ravel(), scores[:, rows, rows - 1].ravel()])
    return pairs, np.arange(len(pairs)) < len(pairs) // 2


def verification(model: Model, scores: np.ndarray, same: np.ndarray) -> dict[str, float]:
    """ROC AUC, and the accuracy at the model's threshold, which came from validation classes."""
    threshold = model.calibration.threshold
    accuracy = float(np.mean((model.calibration.chance(scores) >= threshold) == same))
    return {"roc_auc": roc_auc(scores, same), "accuracy": accuracy, "threshold": threshold}


def draw_episodes(images: ImageSet, shape: EpisodeShape, episodes: int, seed: int) -> Draws:
    require_range("episodes", episodes, 1)
    require_range("seed", seed, 0, 2**31 - 1)
    require_episodes(images.sizes, shape.way, shape.shot, shape.query, split="evaluation")
    indices, turns = map(np.array, _draw(seed, images.counts, shape, images.orientations, episodes))
    return Draws(indices, np.broadcast_to(turns[:, :, None], indices.shape))


def inductive_scores(
    model: Model, images: ImageSet, draws: Draws, shot: int
) -> Iterator[np.ndarray]:
    """Each episode's (queries, way) scores."""
    codes, places = np.unique(draws.indices * 8 + draws.turns, return_inverse=True)
    feature_bytes = model.embed(images.images[:1]).nbytes
    if len(codes) * feature_bytes > FEATURE_BYTES and len(draws.indices) > 1:
        for half in zip(*(np.array_split(part, 2) for part in draws), strict=True):
            yield from inductive_scores(model, images, Draws(*half), shot)
        return
    features = model.embed(turned(images, *np.divmod(codes, 8)))
    for episode in places.reshape(draws.indices.shape):
        query = features[episode[:, shot:].ravel()]
        yield model.score(features[episode[:, :shot]], query, queries_a_call=len(query))


def transductive_scores(
    model: Model, images: ImageSet, draws: Draws, shot: int
) -> Iterator[np.ndarray]:
    for indices, turns in zip(*draws, strict=True):
        pixels = turned(images, indices, turns)
        yield np.asarray(_transductive(model.method, model.variables, pixels, shot))


def turned(images: ImageSet, indices: np.ndarray, turns: np.ndarray) -> np.ndarray:
    pixels = images.images[indices]
    for turn in range(1, images.orientations):
        pixels[turns == turn] = np.rot90(pixels[turns == turn], turn, axes=(1, 2))
    return pixels


@partial(jax.jit, static_argnums=(2, 3, 4))
def _draw(seed: int, counts: Array, shape: EpisodeShape, orientations: int, episodes: int) -> Any:
    def draw(number: Array) -> tuple[Array, Array]:
        key = jax.random.fold_in(jax.random.key(seed), number)
        return sample_indices(key, counts, counts, shape, orientations)

    return jax.lax.map(draw, np.arange(episodes))


@partial(jax.jit, static_argnums=(0, 3))
def _transductive(method: Method, variables: Variables, pixels: Array, shot: int) -> Any:
    episode = split_episode(to_float(pixels), shot)
    return method.apply(variables, episode, method="transductive_score", mutable=["batch_stats"])[0]
