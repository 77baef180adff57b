"""A head that is fitted and calibrated: a plain value, from which every answer follows."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from fsl_jax.calibration import Calibration, fit_calibration, fit_temperature
from fsl_jax.features import Features, concatenated
from fsl_jax.heads.base import Head, HeldOut, Verdict, input_of, verdict_of
from fsl_jax.heads.metric import Metric, parts_of, unit
from fsl_jax.heads.refinement import Refinement

FEWEST_FOR_A_SCALE = 6  # examples that can be held out
# Where each held-out answer takes work of its own: examples times classes, and examples.
MOST_PAIRS, FEWEST_WITHIN_THAT = 50_000, 100
ROWS_AT_ONCE = 1024


class Trials(NamedTuple):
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


class Scenes(NamedTuple):
    """`fitted` answers for a query that is far from the examples' `vectors`.

    The limits are squared distances. A query is `busy` unless `plain_share` of its border lies
    within `shades` of one corner.
    """

    fitted: "Fitted"
    vectors: np.ndarray
    busy_limit: float
    plain_limit: float
    shades: float
    plain_share: float

    def are_far(self, queries: Features, borders: Any) -> Any:
        """From most of the examples, so that a few corrections do not bring every scene near.

        `borders` are (queries, 4 sides, places, channels).
        """
        corners = borders[:, :2, :: borders.shape[2] - 1].reshape(len(borders), 4, 1, 1, -1)
        alike = abs(borders[:, None] - corners).max(axis=4) <= self.shades
        plain = alike.astype(np.float32).mean(axis=(2, 3)).max(axis=1) >= self.plain_share
        limits = self.busy_limit + (self.plain_limit - self.busy_limit) * plain.astype(np.float32)
        distances = 2 - 2 * unit(parts_of(queries)[-1]) @ self.vectors.T
        return (distances > limits[:, None]).astype(np.float32).mean(axis=1) > 0.5


@dataclass(frozen=True, eq=False)
class Fitted:
    """`temperature` turns the head's scores into logits, and `scale` its likeness into a chance."""

    head: Head
    state: Any
    temperature: float
    scale: Calibration
    trials: Trials
    tried_all: bool
    refinement: Refinement = Refinement()  # noqa: RUF009 (it is immutable)
    scenes: Scenes | None = None

    def verdict(self, features: Features) -> Verdict:
        """With logits for scores, and always a ranking. An export traces this."""
        scores, likeness, ranking = verdict_of(self.head, self.state, input_of(self.head, features))
        return Verdict(self.temperature * scores, likeness, scores if ranking is None else ranking)

    def metric(self, examples: Features) -> Metric:
        return Metric.around(examples, self.head.part_weights(self.state))

    def taught(
        self,
        examples: Features,
        labels: np.ndarray,
        queries: Features,
        logits: np.ndarray,
        rows: Any = slice(None),
    ) -> np.ndarray:
        """Each class's chance, once the queries have taught one another. `rows` are as in `fit`."""
        known, asked = map(self.metric(examples[rows]).directions, (examples, queries))
        return self.refinement.refine(known, labels, asked, logits.astype(float))


def fit(
    head: Head,
    features: Features,
    labels: np.ndarray,
    way: int,
    rows: np.ndarray | None = None,
    most_trials: int | None = None,
) -> Fitted:
    """`rows` are the examples to fit on. A copy would flatter the held-out answers."""
    rows = np.arange(len(labels)) if rows is None else rows
    given, labels = input_of(head, features)[rows], labels[rows]
    if most_trials is None:
        most_trials = max(FEWEST_WITHIN_THAT, MOST_PAIRS // way)
    state, held_out = head.fit_held_out(given, labels, way, most_trials)
    prior, truth = head.prior(state, given, labels), labels[held_out.rows]
    temperature = fit_temperature(held_out.verdict.scores, truth, prior.temperature)[0]
    trials = _trials(held_out._replace(rows=rows[held_out.rows]), truth, temperature)
    scale = prior.scale
    if not prior.settled and len(truth) >= FEWEST_FOR_A_SCALE and way > 1:
        # An example's own class against its nearest other, which is the hard case.
        likeness = np.concatenate([trials.own_likeness, trials.other_likeness])
        scale = fit_calibration(likeness, np.repeat([True, False], len(truth)))
    return Fitted(head, state, temperature, scale, trials, len(truth) != most_trials)


def _trials(held_out: HeldOut, truth: np.ndarray, temperature: float) -> Trials:
    def of_block(block: np.ndarray) -> Trials:
        chances = softmax(temperature * held_out.verdict.scores[block].astype(float), axis=1)
        likeness, own = held_out.verdict.likeness[block], (np.arange(len(block)), truth[block])
        own_likeness, likeness[own] = likeness[own], -np.inf
        best = chances.argmax(axis=1), chances.max(axis=1)
        return Trials(held_out.rows[block], *best, chances[own], own_likeness, likeness.max(axis=1))

    blocks = np.array_split(np.arange(len(truth)), 1 + len(truth) // ROWS_AT_ONCE)
    return concatenated([of_block(block) for block in blocks])
