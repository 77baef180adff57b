"""The threshold for a stated rate of mistakes: of strangers, false alarms or false accepts."""

import math
from dataclasses import dataclass

import numpy as np

from fsl_jax.errors import InputError
from fsl_jax.naming import argument

USUAL_RATE, LOWEST_RATE = 0.05, 1e-9


@dataclass(frozen=True, eq=False)
class Cut:
    """Held-out scores, from which a threshold follows for any rate that they are enough for.

    A new score exceeds the k-th highest of n with the chance k / (n + 1). The threshold is that
    score for the largest k that keeps to the rate, so on average the rate is never exceeded.

    >>> cut = Cut(np.arange(19.0))
    >>> cut.above(0.05), cut.above(0.12), cut.below(0.12), cut.above(0.04)
    (18.0, 17.0, 1.0, None)
    """

    scores: np.ndarray

    @classmethod
    def of_related(cls, scores: np.ndarray, trials: int) -> "Cut":
        """From many scores that are worth only so many independent `trials`.

        The scores are cut into that many equal slices, and each trial is the middle of one.

        >>> Cut.of_related(np.arange(81.0), 4).scores.tolist()
        [10.0, 30.0, 50.0, 70.0]
        """
        return cls(np.quantile(scores, (np.arange(trials) + 0.5) / trials))

    def above(self, rate: float) -> float | None:
        """The threshold that `rate` of new scores lie above, or None with too few scores."""
        rank = self._rank(rate)
        return float(np.sort(self.scores)[-rank]) if rank else None

    def below(self, rate: float) -> float | None:
        """The threshold that `rate` of new scores lie below, or None with too few scores."""
        rank = self._rank(rate)
        return float(np.sort(self.scores)[rank - 1]) if rank else None

    def rate_above(self, threshold: float) -> float:
        """An upper bound on the mean share of new scores that lie above `threshold`."""
        return float(np.sum(self.scores > threshold) + 1) / (len(self.scores) + 1)

    def rate_below(self, threshold: float) -> float:
        """An upper bound on the mean share of new scores that lie at or below `threshold`."""
        return float(np.sum(self.scores <= threshold) + 1) / (len(self.scores) + 1)

    @property
    def lowest_rate(self) -> float:
        """The lowest rate that has a threshold, rounded up so that it can be typed."""
        scale = 10 ** max(3, len(str(len(self.scores))) + 1)
        return math.ceil(scale / (len(self.scores) + 1)) / scale

    def too_few(self, name: str, rate: float, what: str) -> str:
        """Why `rate` has no threshold. `name` is its argument, and `what` the scores are of."""
        needed = f"{trials_for(rate):,}" if rate > LOWEST_RATE else "billions of"
        advice = f", or use {argument(name, self.lowest_rate)}" if len(self.scores) else ""
        return (
            f"a rate of {100 * rate:.3g}% needs {needed} {what}, and there are "
            f"{len(self.scores):,}; add more{advice}"
        )

    def _rank(self, rate: float) -> int:
        return min(math.floor(rate * (len(self.scores) + 1) + 1e-9), len(self.scores))


def trials_for(rate: float) -> int:
    """The fewest scores that give a threshold for `rate`."""
    return math.ceil(1 / max(rate, LOWEST_RATE) - 1e-9) - 1


def require_rate(name: str, rate: float) -> None:
    if not 0 < rate < 1:
        raise InputError(f"{argument(name)} must be between 0 and 1, not {rate}")
