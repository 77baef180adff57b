"""Guesses for a whole pool, by the classifier that `predict` builds from the same answers."""

import time
from collections.abc import Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

import numpy as np

from fsl_jax.features import concatenated
from fsl_jax.heads.fitted import FEWEST_FOR_A_SCALE
from fsl_jax.jobs.classifier import Classifier, classifier_from, decisions, extended
from fsl_jax.jobs.embedder import USUAL, Embedded, Embedder
from fsl_jax.jobs.examples import Examples
from fsl_jax.jobs.prediction import NONE
from fsl_jax.labelling.suggestions import Coverage, doubts
from fsl_jax.models.head_choice import AUTO, choose_head

ROWS_AT_ONCE = 2048
BRIEF_SECONDS = 0.08  # a refit that takes no longer is waited for


class Guesses(NamedTuple):
    """An entry for each image. They are `measured` once enough examples can be left out.

    The entries of `examples`, the images that they were fitted on, only repeat those answers.
    """

    labels: list[str]
    confidences: list[float]
    doubts: np.ndarray
    measured: bool
    examples: Collection[int]


class Guesser:
    """It refits in a thread of its own, and `guesses` are the latest that are whole."""

    def __init__(self, embedder: Embedder, support: Classifier | None, pool: Embedded) -> None:
        self.guesses: Guesses | None = None
        self._embedder, self._support, self._pool = embedder, support, pool
        self._outside: dict[int, Embedded] = {}
        given = support.examples.images if support and len(support.examples) else None
        self._kinds = set((given or pool).features.names) & set(USUAL)
        self._coverage = Coverage(pool.features.only(self._kinds))
        self._by_support = np.zeros(len(self._coverage.sample), np.float32)
        if given:
            self._by_support = self._coverage.likeness(given.features).max(axis=0)
        self._covered, self._covering = self._by_support, set[int]()
        self._thread, self._seconds = ThreadPoolExecutor(1), 0.0
        self._refit: Future[None] = self._thread.submit(lambda: None)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def knows(self, number: int) -> bool:
        return number < len(self._pool) or number in self._outside

    def meet(self, number: int, image: Embedded) -> None:
        """An example that lies outside the pool."""
        self._outside[number] = image

    def follow(self, answers: Mapping[int, str]) -> None:
        """Start a refit, in place of any that has not started yet."""
        self._refit.cancel()
        self._refit = self._thread.submit(self._guess, dict(answers))
        wait([self._refit], BRIEF_SECONDS if self._seconds < BRIEF_SECONDS else 0)

    def finish(self) -> None:
        self._refit.result()

    @property
    def is_behind(self) -> bool:
        """A refit that has failed raises its error here."""
        return not self._refit.done() or bool(self._refit.result())

    def classifier(self, answers: Mapping[int, str]) -> Classifier | None:
        """None until a class is named."""
        numbers = sorted(filter(self.knows, answers))
        outcomes = tuple(sorted({answers[number] for number in numbers}))
        places = {name: label for label, name in enumerate(outcomes)}
        labels = np.array([places[answers[number]] for number in numbers], int)
        examples = Examples.of(outcomes, labels, self._images(numbers))
        if self._support:
            return extended(self._support, examples) if numbers else self._support
        head = choose_head(self._embedder.model, AUTO)
        return classifier_from(self._embedder, head, examples) if any(outcomes) else None

    def most_useful(
        self, count: int, answered: Collection[int], passed_over: Collection[int]
    ) -> list[int]:
        examples = set(filter(self.knows, answered))
        if not examples >= self._covering:
            self._covered, self._covering = self._by_support, set()
        if new := sorted(examples - self._covering):
            likeness = self._coverage.likeness(self._images(new).features.only(self._kinds))
            self._covered, self._covering = np.maximum(self._covered, likeness.max(0)), examples
        taken, guesses = (
            np.isin(np.arange(len(self._pool)), [*answered, *passed_over]),
            self.guesses,
        )
        doubt = guesses.doubts if guesses else np.ones(len(self._pool))
        return self._coverage.choose(count, self._covered, doubt, taken)

    def _images(self, numbers: list[int]) -> Embedded:
        """`numbers` are in order, so those outside the pool come last."""
        inside = np.array([number for number in numbers if number < len(self._pool)], int)
        return concatenated([self._pool[inside], *map(self._outside.get, numbers[len(inside) :])])

    def _guess(self, answers: Mapping[int, str]) -> None:
        started, classifier = time.monotonic(), self.classifier(answers)
        several = classifier and len(classifier.examples.outcomes) > 1
        self.guesses = self._by(classifier, answers) if classifier and several else None
        self._seconds = time.monotonic() - started

    def _by(self, classifier: Classifier, examples: Collection[int]) -> Guesses:
        starts = range(0, len(self._pool), ROWS_AT_ONCE)
        blocks = (self._pool[start : start + ROWS_AT_ONCE] for start in starts)
        decision = concatenated([each for _, each in decisions(classifier, blocks)])
        labels = np.array([*classifier.classes, NONE], object)[decision.label].tolist()
        measured = len(classifier.fitted.trials.rows) >= FEWEST_FOR_A_SCALE
        confidences = decision.confidence.tolist()
        return Guesses(labels, confidences, doubts(decision.chances), measured, examples)
