"""Same or different: error rates, thresholds, and the score against several references."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fsl_jax.calibration import Calibration, roc_auc
from fsl_jax.errors import InputError
from fsl_jax.naming import argument

REPORTED_RATES = (0.01, 0.001)
KEPT_RATES = 40  # of a curve
ENOUGH_REFERENCES = 5  # with more, the scores hardly change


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


@dataclass(frozen=True)
class Operating:
    """A calibration, and the raw scores that these shares of impostors passed, rarest first."""

    calibration: Calibration
    rates: tuple[float, ...] = ()
    cuts: tuple[float, ...] = ()

    @classmethod
    def of(cls, calibration: Calibration, impostors: np.ndarray, trials: int = 0) -> "Operating":
        """`trials` is their number, if some scores repeat one trial."""
        rates = np.geomspace(1 / ((trials or len(impostors)) + 1), 1, KEPT_RATES)
        cuts = np.quantile(impostors.astype(float), 1 - rates, method="weibull")
        return cls(calibration, tuple(rates.tolist()), tuple(cuts.tolist()))

    def threshold(self, false_accepts: float | None) -> float:
        """As a chance. With no rate, it is the calibration's own."""
        if false_accepts is None:
            return self.calibration.threshold
        name = argument("false_accepts")
        if not 0 < false_accepts < 1:
            raise InputError(f"{name} must be between 0 and 1, not {false_accepts}")
        if not self.rates:
            raise InputError(
                f"this model holds no scores of impostors to set {name} by; "
                f"give {argument('support')} with some classes of such images"
            )
        if false_accepts < self.rates[0]:
            raise InputError(
                f"the threshold rests on too few impostors for {name} {false_accepts:g}; "
                f"they allow {math.ceil(1e5 * self.rates[0]) / 1e5:g} or more"
            )
        cut = np.interp(np.log(false_accepts), np.log(self.rates), self.cuts)
        return float(self.calibration.chance(np.asarray(cut)))


@dataclass(frozen=True)
class Thresholds:
    """`by_references` is for 1, 2 and so on. `usual_distance` is that within a class."""

    by_references: tuple[Operating, ...]
    usual_distance: float | None = None

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Thresholds":
        each = [
            Operating(Calibration(**one["calibration"]), tuple(one["rates"]), tuple(one["cuts"]))
            for one in stored["by_references"]
        ]
        return cls(tuple(each), stored["usual_distance"])

    def operating(self, references: int) -> Operating | None:
        """None if no validation class was large enough to try so many."""
        known = len(self.by_references)
        if references <= known or known >= ENOUGH_REFERENCES:
            return self.by_references[min(references, known) - 1]
        return None


def against_references(likeness: np.ndarray, among: np.ndarray, usual: float) -> np.ndarray:
    """Each query's raw score, from its `likeness` to each reference and theirs `among` themselves.

    It is the distance to the nearer half of them, in units of their own distances, since one
    person's signatures vary far more than another's. `usual` counts as one more reference.
    """
    count, ceiling = len(among), np.diag(among).mean()
    if count == 1:
        return likeness[:, 0]
    own = ceiling - among[~np.eye(count, dtype=bool)].mean()
    nearer = np.sort(likeness, axis=1)[:, count // 2 :].mean(axis=1)
    return (nearer - ceiling) / max(((count - 1) * max(own, 0) + usual) / count, 1e-9)


def roc(genuine: np.ndarray, impostors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shares of false and of true accepts, as the threshold falls."""
    cuts = np.append(np.unique(np.concatenate([genuine, impostors])), np.inf)[::-1]
    false, true = (1 - np.searchsorted(np.sort(s), cuts) / len(s) for s in (impostors, genuine))
    return false, true


def equal_error(genuine: np.ndarray, impostors: np.ndarray) -> float:
    """The error at the threshold that accepts as many impostors as it rejects genuine trials.

    >>> equal_error(np.array([1, 3, 4, 5]), np.array([0, 0, 0, 2]))
    0.25
    """
    false, true = roc(genuine, impostors)
    return float(np.interp(0, false - (1 - true), false))


def error_rates(genuine: np.ndarray, impostors: np.ndarray) -> dict[str, Any]:
    """A false-accept rate that is under one impostor in all cannot be measured, and gets None."""
    false, true = roc(genuine, impostors)
    same = np.repeat([True, False], [len(genuine), len(impostors)])
    return {
        "roc_auc": roc_auc(np.concatenate([genuine, impostors]), same),
        "eer": equal_error(genuine, impostors),
        "tar_at_far": {
            str(rate): float(true[false <= rate + 1e-12].max())
            if rate * len(impostors) >= 1
            else None
            for rate in REPORTED_RATES
        },
    }


def figures_of(
    trials: Trials, chance: Callable[[np.ndarray], np.ndarray], threshold: float | None
) -> dict[str, Any]:
    """Those of the hardest impostors, and under `impostors` those of each kind, with its `roc`."""

    def accepted(scores: np.ndarray) -> float | None:
        return None if threshold is None else float(np.mean(chance(scores) >= threshold))

    def curve(scores: np.ndarray) -> list[list[float]]:
        false, true = roc(trials.genuine, scores)
        rates = np.geomspace(1 / len(scores), 1, KEPT_RATES)
        kept = np.unique(np.searchsorted(false, rates + 1e-12, side="right") - 1)
        return np.round([false[kept], true[kept]], 6).T.tolist()

    kinds = {
        kind: {"trials": len(scores), "false_accepts": accepted(scores)}
        | error_rates(trials.genuine, scores)
        | {"roc": curve(scores)}
        for kind, scores in trials.impostors.items()
    }
    return error_rates(trials.genuine, trials.hardest) | {
        "threshold": threshold,
        "true_accepts": accepted(trials.genuine),
        "impostors": kinds,
    }


def balanced(same: np.ndarray, different: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As many scores of each kind, evenly spaced in rank, and which are of the same class."""
    ranks = (np.arange(count := min(len(same), len(different))) + 0.5) / count
    scores = np.concatenate([np.quantile(same, ranks), np.quantile(different, ranks)])
    return scores, np.repeat([True, False], count)
