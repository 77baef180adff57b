"""The error rates of verification, from the raw scores of genuine trials and of impostors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fsl_jax.calibration import roc_auc
from fsl_jax.evaluation.statistics import Z95, exact_interval

REPORTED_RATES = (0.01, 0.001)
KEPT_RATES = 40  # of a curve
RESAMPLES = 200


class Trials(NamedTuple):
    """Raw scores. A `skilled` impostor imitates the class, and a `random` one is of another."""

    genuine: np.ndarray
    skilled: np.ndarray
    random: np.ndarray

    @property
    def hardest(self) -> np.ndarray:
        """The impostors that a threshold must keep out."""
        return self.skilled if len(self.skilled) else self.random

    @property
    def impostors(self) -> dict[str, np.ndarray]:
        """The kinds that there are."""
        return {kind: s for kind, s in self._asdict().items() if kind != "genuine" and len(s)}


def roc(genuine: np.ndarray, impostors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shares of false and of true accepts, as the threshold falls."""
    cuts = np.unique(np.concatenate([genuine, impostors, [np.inf]]))[::-1]
    false, true = (1 - np.searchsorted(np.sort(s), cuts) / len(s) for s in (impostors, genuine))
    return false, true


def equal_error(genuine: np.ndarray, impostors: np.ndarray) -> float:
    """The error at the threshold that accepts as many impostors as it rejects genuine trials.

    >>> equal_error(np.array([1, 3, 4, 5]), np.array([0, 0, 0, 2]))
    0.25
    """
    false, true = roc(genuine, impostors)
    return float(np.interp(0, false - (1 - true), false))


def equal_error_interval(
    genuine: np.ndarray, impostors: np.ndarray, identities: np.ndarray
) -> tuple[float, float]:
    """A 95% interval, had other identities been collected.

    `identities` has two numbers for each trial, genuine ones first. Resampling them gives the
    rate's variance, and that an effective number of trials, as in Korn and Graubard (1998).
    """
    from scipy.special import stdtrit

    first, second = np.unique(identities, return_inverse=True)[1].reshape(-1, 2).T
    count, split = max(first.max(), second.max()) + 1, len(genuine)
    fewest = min(len(np.unique(part)) for part in np.split(identities, [split]))
    if fewest < 2:
        return 0.0, 1.0
    ranks = np.unique(-np.concatenate([genuine, impostors]), return_inverse=True)[1] + 1
    rng, rates, rate = np.random.default_rng(0), [], equal_error(genuine, impostors)
    for _ in range(RESAMPLES):
        drawn = np.bincount(rng.integers(count, size=count), minlength=count)
        weights = drawn[first] * np.where(first == second, 1, drawn[second])
        true, false = (
            np.bincount(ranks[part], weights[part], ranks.max() + 1).cumsum()
            for part in (slice(split), slice(split, None))
        )
        if true[-1] and false[-1]:
            rates.append(np.interp(1, false / false[-1] + true / true[-1], false / false[-1]))
    variance = np.var(rates) * fewest / (fewest - 1) * (stdtrit(fewest - 1, 0.975) / Z95) ** 2
    trials = rate * (1 - rate) / variance if variance > 1e-18 and 0 < rate < 1 else fewest
    return exact_interval(rate, min(trials, 2 * min(split, len(impostors))))


def error_rates(
    genuine: np.ndarray, impostors: np.ndarray, identities: np.ndarray
) -> dict[str, Any]:
    """A false-accept rate that is under one impostor in all cannot be measured, and gets None."""
    false, true = roc(genuine, impostors)
    same = np.repeat([True, False], [len(genuine), len(impostors)])
    return {
        "roc_auc": roc_auc(np.concatenate([genuine, impostors]), same),
        "eer": equal_error(genuine, impostors),
        "eer_interval": list(equal_error_interval(genuine, impostors, identities)),
        "tar_at_far": {
            str(rate): float(true[false <= rate + 1e-12].max())
            if rate * len(impostors) >= 1
            else None
            for rate in REPORTED_RATES
        },
    }


def figures_of(
    trials: Trials,
    identities: Trials,
    chance: Callable[[np.ndarray], np.ndarray],
    threshold: float | None,
) -> dict[str, Any]:
    """Those of the hardest impostors, and under `impostors` those of each kind, with its `roc`.

    `identities` has the two of each trial in place of its score.
    """

    def accepted(scores: np.ndarray) -> float | None:
        return None if threshold is None else float(np.mean(chance(scores) >= threshold))

    def curve(scores: np.ndarray) -> list[list[float]]:
        false, true = roc(trials.genuine, scores)
        rates = np.geomspace(1 / len(scores), 1, KEPT_RATES)
        kept = np.unique(np.searchsorted(false, rates + 1e-12, side="right") - 1)
        return np.round([false[kept], true[kept]], 6).T.tolist()

    rates = {
        kind: error_rates(
            trials.genuine, scores, np.concatenate([identities.genuine, identities.impostors[kind]])
        )
        for kind, scores in trials.impostors.items()
    }
    kinds = {
        kind: {"trials": len(scores), "false_accepts": accepted(scores)}
        | rates[kind]
        | {"roc": curve(scores)}
        for kind, scores in trials.impostors.items()
    }
    return rates.get("skilled", rates.get("random", {})) | {
        "threshold": threshold,
        "true_accepts": accepted(trials.genuine),
        "impostors": kinds,
    }
