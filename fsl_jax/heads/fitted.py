"""A head that is fitted and calibrated: a plain value, from which every answer follows."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from fsl_jax.calibration import Calibration, fit_calibration, fit_temperature
from fsl_jax.features import Features, concatenated
from fsl_jax.heads.base import Head, HeldOut, Verdict, input_of, verdict_of
from fsl_jax.heads.metric import Metric
from fsl_jax.heads.refinement import Refinement

FEWEST_FOR_A_SCALE = 6  # examples that can be held out
# Where each held-out answer takes work of its own: examples times classes, and examples.
MOST_PAIRS, FEWEST_WITHIN_THAT = 50_000, 100
ROWS_AT_ONCE = 1024
TINY = np.finfo(float).tiny


class HeldOutAnswers(NamedTuple):
    """What the head said of the examples in `rows`, each without its own help.

    Attributes:
        predicted: The best class.
        best_chance: The confidence in that class.
        own_chance: The confidence in the example's own.
        own_likeness: Its likeness to its own class.
        other_likeness: To the nearest other one.
    """

    rows: np.ndarray
    predicted: np.ndarray
    best_chance: np.ndarray
    own_chance: np.ndarray
    own_likeness: np.ndarray
    other_likeness: np.ndarray


@dataclass(frozen=True, eq=False)
class Fitted:
    """A head with its state and its calibration.

    Attributes:
        temperature: From the head's scores to logits.
        scale: From its likeness to the chance of "the same class".
        trials: Its answers for the examples that were held out.
        tried_all: Whether those are all that could be, and not a sample.
        part_weights: As in the head's `Prior`, and so is `shortfall`.
    """

    head: Head
    state: Any
    temperature: float
    scale: Calibration
    trials: HeldOutAnswers
    tried_all: bool
    refinement: Refinement = Refinement()  # noqa: RUF009 (it is immutable)
    part_weights: np.ndarray | None = None
    shortfall: float = 0.0

    def verdict(self, features: Features) -> Verdict:
        """With logits for scores, and always a ranking. An export traces this."""
        scores, likeness, ranking = verdict_of(self.head, self.state, input_of(self.head, features))
        return Verdict(self.temperature * scores, likeness, scores if ranking is None else ranking)

    def taught(
        self,
        verdict: Verdict,
        queries: Features,
        examples: Features,
        labels: np.ndarray,
        rows: Any = slice(None),
    ) -> Verdict:
        """The `verdict`, once the queries have taught one another. `rows` are as in `fit`."""
        metric = Metric.around(examples[rows], self.part_weights)
        logits = verdict.scores.astype(float)
        known, asked = metric.directions(examples), metric.directions(queries)
        refined = self.refinement.refine(known, labels, asked, logits)
        chances = (softmax(logits, axis=1) + refined) / 2  # the refined ones alone are too sure
        return Verdict(np.log(np.maximum(chances, TINY)), verdict.likeness, refined)


def fit(
    head: Head,
    features: Features,
    labels: np.ndarray,
    way: int,
    rows: np.ndarray | None = None,
    most_trials: int | None = None,
) -> Fitted:
    """Fit and calibrate a head on the examples in `rows`. A copy among them would flatter it."""
    rows = np.arange(len(labels)) if rows is None else rows
    if most_trials is None:
        most_trials = max(FEWEST_WITHIN_THAT, MOST_PAIRS // way)
    features = features.only(head.reads)[rows]
    fitted = fitted_and_held_out(head, features, labels[rows], way, most_trials)[0]
    return replace(fitted, trials=fitted.trials._replace(rows=rows[fitted.trials.rows]))


def fitted_and_held_out(
    head: Head, features: Features, labels: np.ndarray, way: int, most: int
) -> tuple[Fitted, HeldOut]:
    """`fit`, with the raw held-out verdicts too. A head that is made of heads builds on this."""
    given = input_of(head, features)
    state, held_out = head.fit_held_out(given, labels, way, most)
    prior, truth = head.prior(state, given, labels), labels[held_out.rows]
    temperature = fit_temperature(held_out.verdict.scores, truth, prior.temperature)[0]
    trials, scale = _trials(held_out, truth, temperature), prior.scale
    if not prior.settled and len(truth) >= FEWEST_FOR_A_SCALE and way > 1:
        # An example's own class against its nearest other, which is the hard case.
        likeness = np.concatenate([trials.own_likeness, trials.other_likeness])
        scale = fit_calibration(likeness, np.repeat([True, False], len(truth)))
    fitted = Fitted(head, state, temperature, scale, trials, len(truth) != most)
    return replace(fitted, part_weights=prior.part_weights, shortfall=prior.shortfall), held_out


def _trials(held_out: HeldOut, truth: np.ndarray, temperature: float) -> HeldOutAnswers:
    def of_block(block: np.ndarray) -> HeldOutAnswers:
        chances = softmax(temperature * held_out.verdict.scores[block].astype(float), axis=1)
        likeness, own = held_out.verdict.likeness[block], (np.arange(len(block)), truth[block])
        own_likeness, likeness[own] = likeness[own], -np.inf
        best = chances.argmax(axis=1), chances.max(axis=1)
        return HeldOutAnswers(
            held_out.rows[block], *best, chances[own], own_likeness, likeness.max(axis=1)
        )

    blocks = np.array_split(np.arange(len(truth)), 1 + len(truth) // ROWS_AT_ONCE)
    return concatenated([of_block(block) for block in blocks])
