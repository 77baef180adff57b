"""From raw scores to chances: of "the same class", and of a label being right."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import scipy.special
from scipy.special import expit, log_expit, log_softmax, logsumexp, softmax

TEMPERATURE_SPREAD = 0.3  # of its logarithm, before any example is seen
DEVIATIONS = np.linspace(-12, 6, 37)
# Normal above, and heavy-tailed below: a few examples can prove doubt, but not certainty.
PRIOR = np.where(DEVIATIONS > 0, -(DEVIATIONS**2) / 2, -2 * np.log1p(DEVIATIONS**2 / 3))
MOST_SCORES = 10**6  # that a temperature is fitted on


@dataclass(frozen=True)
class Calibration:
    """sigmoid(slope·score + offset) estimates the chance of "same" when both are equally likely.

    `threshold` is the chance that best told the validation pairs apart. With a slope of 0, a score
    says nothing, and the chance is NaN.
    """

    slope: float = 1.0
    offset: float = 0.0
    threshold: float = 0.5

    def chance(self, scores: Any) -> Any:
        exact = scores if isinstance(scores, jax.core.Tracer) else np.asarray(scores, float)
        chance = scipy_special_for(exact).expit(self.slope * exact + self.offset)
        return chance if self.slope else chance * np.nan  # ONNX Runtime's sigmoid loses a NaN


NO_CHANCE = Calibration(slope=0.0)


def scipy_special_for(array: Any) -> Any:
    """`scipy.special`, or JAX's twin of it for an array that an export traces."""
    return jax.scipy.special if isinstance(array, jax.Array) else scipy.special


def fit_calibration(scores: np.ndarray, same: np.ndarray) -> Calibration:
    """Platt scaling (1999) on balanced pairs, then the most accurate threshold."""
    from scipy.optimize import minimize  # slow to import

    scores = np.asarray(scores, float)
    centre, spread = scores.mean(), scores.std() + 1e-12
    inputs = np.stack([(scores - centre) / spread, np.ones_like(scores)], axis=1)
    # Soft targets keep the slope finite when the pairs separate perfectly.
    targets = np.where(same, 1 - 1 / (same.sum() + 2), 1 / ((~same).sum() + 2))

    def loss_and_slope(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = inputs @ weights
        loss = -np.mean(targets * log_expit(logits) + (1 - targets) * log_expit(-logits))
        return loss, inputs.T @ (expit(logits) - targets) / len(logits)

    weights = minimize(loss_and_slope, np.zeros(2), jac=True, tol=1e-9).x
    slope = float(max(weights[0], 1e-6) / spread)  # a better score never means a lower chance
    offset = float(weights[1] - slope * centre)
    threshold = Calibration(slope, offset).chance(np.array(best_threshold(scores, same)))
    return Calibration(slope, offset, float(threshold))


def balanced(same: np.ndarray, different: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As many scores of each kind, evenly spaced in rank, and which are of the same class."""
    ranks = (np.arange(count := min(len(same), len(different))) + 0.5) / count
    scores = np.concatenate([np.quantile(same, ranks), np.quantile(different, ranks)])
    return scores, np.repeat([True, False], count)


def best_threshold(scores: np.ndarray, same: np.ndarray) -> float:
    """The cut at which `scores >= cut` agrees with `same` most often."""
    values = np.unique(scores)
    cuts = np.concatenate([values[:1], (values[:-1] + values[1:]) / 2, values[-1:] + 1])
    missed = np.searchsorted(np.sort(scores[same]), cuts)
    refused = np.searchsorted(np.sort(scores[~same]), cuts)
    return float(cuts[np.argmax(refused - missed)])


def roc_auc(scores: np.ndarray, same: np.ndarray) -> float:
    """The chance that a same pair outscores a different pair. Ties count half."""
    different = np.sort(scores[~same])
    below = np.searchsorted(different, scores[same], "left")
    up_to = np.searchsorted(different, scores[same], "right")
    return float(np.mean(below + up_to) / 2 / len(different))


def fit_temperature(scores: np.ndarray, labels: np.ndarray, usual: float) -> tuple[float, float]:
    """The factor that makes softmax(scores) the chance of being right, and the log evidence.

    It is the posterior mean under a prior around `usual`, so a handful of examples
    that are all right cannot drive it to certainty.
    """
    if not len(labels):
        return usual, 0.0
    step = max(1, scores.size // MOST_SCORES)
    scores, labels = np.asarray(scores[::step], float), labels[::step]
    factors, own = usual * np.exp(TEMPERATURE_SPREAD * DEVIATIONS), (np.arange(len(labels)), labels)
    likelihoods = np.array([log_softmax(factor * scores, axis=1)[own].sum() for factor in factors])
    posterior = likelihoods + PRIOR
    return float(np.exp(softmax(posterior) @ np.log(factors))), float(logsumexp(posterior))


def calibration_error(confidence: np.ndarray, right: np.ndarray, bins: int = 10) -> float:
    """The mean gap between stated and real accuracy, over bins of the stated one.

    >>> calibration_error(np.full(4, 0.75), np.array([True, True, False, False]))
    0.25
    """
    places = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(places, confidence - right)).sum() / len(right))
