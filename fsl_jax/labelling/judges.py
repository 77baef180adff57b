"""What gives a classifier its confidences and scores, whichever head picks the label."""

import warnings
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fsl_jax.calibration import Calibration, fit_calibration, fit_temperature
from fsl_jax.errors import FewShotWarning
from fsl_jax.heads.auto.distances import in_metric
from fsl_jax.heads.auto.head import NAME_SCALE, Auto, name_cosines
from fsl_jax.heads.auto.regression import Settings, Verdict
from fsl_jax.labelling.examples import Examples
from fsl_jax.memory import require_memory
from fsl_jax.methods.fitted import FittedMethod
from fsl_jax.methods.functional import likeness
from fsl_jax.models.adapting import adapted_scorer
from fsl_jax.models.head_choice import OWN, part_sizes, usual_features
from fsl_jax.models.model import Model, in_batches
from fsl_jax.models.own_scoring import own_scores, pad_classes, traced_scores

MOST_FITTED = 2000  # examples: the cost of the fit is cubic
MOST_HELD_OUT = 10  # of each class, where each takes a scoring of its own
FEWEST_FOR_A_SCORE = 6
# From `Auto`'s closeness to a score, until examples can be left out: fitted at one shot on photos.
USUAL_SCORE = Calibration(5.7, -0.7)
NAME_SCORE = Calibration(117.33, -12.93)  # SigLIP's own, on the cosine to a name


class HeldOut(NamedTuple):
    """The examples in `rows`, each judged by the others."""

    rows: np.ndarray
    verdict: Verdict


class Judge:
    held_out: HeldOut
    calibration: Calibration

    def verdict(self, features: np.ndarray) -> Verdict:
        raise NotImplementedError

    def traceable(self) -> Callable[[Any], Verdict]:
        """`verdict`, for a JAX array that is being traced."""
        return self.verdict

    def vectors(self, features: np.ndarray) -> np.ndarray:
        """Unit vectors around the examples' mean, whose cosines say what is alike."""
        raise NotImplementedError


def judge_for(
    model: Model,
    examples: Examples,
    way: int,
    head: Any,
    names: np.ndarray | None,
    settings: Settings,
) -> Judge:
    several = len(examples) > 1 and np.ptp(examples.features, axis=0).any()
    if names is not None and not several:
        return NameJudge(names)
    if model.is_pretrained and head != OWN and several:
        return AutoJudge(model, examples, way, names, settings)
    return OwnJudge(model, examples, way)


class AutoJudge(Judge):
    def __init__(
        self,
        model: Model,
        examples: Examples,
        way: int,
        names: np.ndarray | None,
        settings: Settings,
    ) -> None:
        rows = fitted_rows(examples.labels, examples.distinct)
        if len(rows) < len(examples.distinct):
            message = f"the head is fitted on {len(rows):,} of the examples, taken evenly by class"
            warnings.warn(message, FewShotWarning, 1)
        require_memory(160 * len(rows) ** 2, f"a head for {way:,} classes", "use fewer classes")
        features, labels = examples.features[rows], examples.labels[rows]
        self.auto = Auto(features, labels, way, part_sizes(model, features), names, settings)
        testable = self.auto.fit.testable
        held = Verdict(*(part[testable] for part in self.auto.fit.held_out))
        self.held_out, self.calibration = HeldOut(rows[testable], held), USUAL_SCORE
        if testable.sum() >= FEWEST_FOR_A_SCORE and way > 1:
            self.calibration = fit_score(held.closeness, labels[testable])

    def verdict(self, features: Any) -> Verdict:
        return self.auto.verdict(features)

    def vectors(self, features: np.ndarray) -> np.ndarray:
        return self.auto.vectors(features)


class OwnJudge(Judge):
    """The method's own scores. Its calibration gives log odds, which the examples then temper."""

    def __init__(self, model: Model, examples: Examples, way: int) -> None:
        self._model, self._examples, self._way = model, examples, way
        self._features = usual_features(model, examples.features)
        self._blocks = pad_classes(model, self._features, examples.labels, way)
        self._is_fitted = isinstance(model.method, FittedMethod)
        self.calibration = model.calibration

    def verdict(self, features: np.ndarray) -> Verdict:
        scores, closeness = self._raw(features)
        return Verdict(self.temperature * scores.astype(float), closeness)

    def traceable(self) -> Callable[[Any], Verdict]:
        model, temperature = self._model, self.temperature
        adapted = self._adapted if model.method.adapts_encoder else None

        def verdict(features: Any) -> Verdict:
            traced = partial(traced_scores, model, self._blocks, usual_features(model, features))
            scores = adapted(features) if adapted else traced()
            return Verdict(temperature * scores, traced(likeness) if self._is_fitted else scores)

        return verdict

    def vectors(self, features: np.ndarray) -> np.ndarray:
        rows = usual_features(self._model, features).reshape(len(features), -1)
        return in_metric(rows, self._features.mean(axis=0).ravel(), [rows.shape[1]], np.ones(1))

    @cached_property
    def temperature(self) -> float:
        rows, (scores, _) = self._left_out
        usual = 1.0 if self._is_fitted else self.calibration.slope  # those scores are logits
        return fit_temperature(scores, self._examples.labels[rows], usual)[0]

    @cached_property
    def held_out(self) -> HeldOut:  # type: ignore[override]
        rows, (scores, closeness) = self._left_out
        return HeldOut(rows, Verdict(self.temperature * scores, closeness))

    @cached_property
    def _left_out(self) -> tuple[np.ndarray, np.ndarray]:
        """A fold takes examples from every class at once, and always leaves each class some."""
        distinct, labels = self._examples.distinct, self._examples.labels
        repeats = np.setdiff1d(np.arange(len(labels)), distinct)
        rows = distinct[np.bincount(labels[distinct])[labels[distinct]] > 1]
        folds = _ranks(labels[rows]) % MOST_HELD_OUT
        raw = np.empty((2, len(rows), self._way))
        for fold in np.unique(folds):
            left = rows[folds == fold]
            without = np.concatenate([left, repeats])
            raw[:, folds == fold] = self._raw(self._examples.features[left], without)
        return rows, raw

    def _raw(
        self, features: np.ndarray, without: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The scores and the likenesses, as if the examples in `without` were not there."""
        model = self._model
        own = partial(own_scores, model, self._blocks, usual_features(model, features), without)
        if model.method.adapts_encoder:
            adapted = self._adapted if without is None else self._adapted_without(without)
            scores = in_batches([adapted], features, 32)
        else:
            scores = own()
        return scores, own(likeness) if self._is_fitted else scores

    @cached_property
    def _adapted(self) -> Callable[[Any], Any]:
        return self._adapted_without(np.empty(0, int))

    def _adapted_without(self, rows: np.ndarray) -> Callable[[Any], Any]:
        kept = self._examples[np.setdiff1d(np.arange(len(self._examples)), rows)]
        return adapted_scorer(self._model, kept.features, kept.labels, self._way)


class NameJudge(Judge):
    """By the names alone. One example has no spread to measure distances by."""

    def __init__(self, names: np.ndarray) -> None:
        self._names, self.calibration = names, NAME_SCORE
        nothing = np.empty((0, len(names)))
        self.held_out = HeldOut(np.empty(0, int), Verdict(nothing, nothing))

    def verdict(self, features: Any) -> Verdict:
        cosines = name_cosines(features, self._names)
        return Verdict(NAME_SCALE * cosines, cosines)

    def vectors(self, features: np.ndarray) -> np.ndarray:
        return features[:, -self._names.shape[1] :]


def fitted_rows(labels: np.ndarray, rows: np.ndarray, most: int = MOST_FITTED) -> np.ndarray:
    """`rows`, or if they are too many, as many of each class as fit."""
    ranks = _ranks(labels[rows])
    taken = np.cumsum(np.bincount(ranks))
    return rows[ranks < max(1, np.searchsorted(taken, most, side="right"))]


def fit_score(closeness: np.ndarray, labels: np.ndarray) -> Calibration:
    """Platt scaling on each example's own class and its nearest other, which is the hard case."""
    own = np.eye(closeness.shape[1], dtype=bool)[labels]
    scores = np.concatenate([closeness[own], np.where(own, -np.inf, closeness).max(axis=1)])
    return fit_calibration(scores, np.repeat([True, False], len(labels)))


def _ranks(labels: np.ndarray) -> np.ndarray:
    """0 for the first example of each class, 1 for the second, and so on."""
    order, ranks = np.argsort(labels, kind="stable"), np.empty(len(labels), int)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return ranks
