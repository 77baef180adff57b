"""A head that is fitted and calibrated: a plain value, from which every answer follows."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from fsl_jax.calibration import NO_CHANCE, Calibration, fit_calibration, fit_temperature
from fsl_jax.features import Features, concatenated
from fsl_jax.heads.base import (
    Head,
    HeldOut,
    Verdict,
    input_of,
    ranks_in_class,
    state_without,
    verdict_of,
)
from fsl_jax.heads.metric import Metric
from fsl_jax.heads.refinement import Refinement

FEWEST_FOR_A_SCALE = 6  # examples that can be held out
# Where each held-out answer takes work of its own: examples times classes, and examples.
MOST_PAIRS, FEWEST_WITHIN_THAT = 50_000, 100
FOLDS_OF_COPIES = 4  # each takes a fit of its own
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
        scale: From its likeness to the chance of "the same class", or `NO_CHANCE`.
        trials: Its answers for the examples that were held out.
        tried_all: Whether those are all that could be, and not a sample.
        part_weights: As in the head's `Prior`.
    """

    head: Head
    state: Any
    temperature: float
    scale: Calibration
    trials: HeldOutAnswers
    tried_all: bool
    refinement: Refinement = Refinement()  # noqa: RUF009 (it is immutable)
    part_weights: np.ndarray | None = None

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
    groups: np.ndarray | None = None,
) -> Fitted:
    """Fit and calibrate a head on the examples in `rows`.

    Those with one number in `groups` may be copies of one picture, so they are held out together.
    """
    rows = np.arange(len(labels)) if rows is None else rows
    if most_trials is None:
        most_trials = max(FEWEST_WITHIN_THAT, MOST_PAIRS // way)
    features = features.only(head.reads)[rows]
    fitted = fitted_and_held_out(head, features, labels[rows], way, most_trials, groups)[0]
    return replace(fitted, trials=fitted.trials._replace(rows=rows[fitted.trials.rows]))


def fitted_and_held_out(
    head: Head,
    features: Features,
    labels: np.ndarray,
    way: int,
    most: int,
    groups: np.ndarray | None = None,
) -> tuple[Fitted, HeldOut]:
    """`fit`, with the raw held-out verdicts too. A head that is made of heads builds on this."""
    given = input_of(head, features)
    state, held_out = head.fit_held_out(given, labels, way, most)
    tried_all = len(held_out.rows) != most
    if groups is not None:
        held_out = _without_their_copies(head, given, labels, groups, held_out)
    prior, truth = head.prior(state, given, labels), labels[held_out.rows]
    temperature = fit_temperature(held_out.verdict.scores, truth, prior.temperature)[0]
    trials, scale = _trials(held_out, truth, temperature), prior.scale
    if not prior.settled and len(truth) >= FEWEST_FOR_A_SCALE and way > 1:
        scale = _scale(trials)
    fitted = Fitted(head, state, temperature, scale, trials, tried_all)
    return replace(fitted, part_weights=prior.part_weights), held_out


def _without_their_copies(
    head: Head, features: Any, labels: np.ndarray, groups: np.ndarray, held_out: HeldOut
) -> HeldOut:
    """Each example of a group is judged again, by a fit without the group."""
    rows, (scores, likeness, _) = held_out
    _, firsts, groups, sizes = np.unique(groups, True, True, True)
    judged, scores, likeness = sizes[groups[rows]] == 1, scores.copy(), likeness.copy()
    copied = np.unique(groups[rows[~judged]])
    copied = copied[sizes[copied] < np.bincount(labels)[labels[firsts[copied]]]]
    folds = ranks_in_class(labels[firsts[copied]]) % FOLDS_OF_COPIES
    for fold in np.unique(folds):
        left_out = np.flatnonzero(np.isin(groups, copied[folds == fold]))
        state = state_without(head, features, labels, scores.shape[1], left_out)
        asked = np.isin(rows, left_out)
        scores[asked], likeness[asked], _ = verdict_of(head, state, features[rows[asked]])
        judged |= asked
    return HeldOut(rows[judged], Verdict(scores[judged], likeness[judged]))


def _scale(trials: HeldOutAnswers) -> Calibration:
    """From each example's own class against its nearest other, which is the hard case.

    Unless its own is clearly the closer, the best fit is a flat one, with one score for all.
    """
    leads = trials.own_likeness - trials.other_likeness
    if leads.mean() <= leads.std() / len(leads) ** 0.5:
        return NO_CHANCE
    likeness = np.concatenate([trials.own_likeness, trials.other_likeness])
    return fit_calibration(likeness, np.repeat([True, False], len(leads)))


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
