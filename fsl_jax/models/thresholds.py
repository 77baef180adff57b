"""The score from which two images count as the same class."""

import math
from typing import NamedTuple, Self

import numpy as np

from fsl_jax.calibration import Calibration
from fsl_jax.cut import Cut, require_rate, trials_for
from fsl_jax.errors import InputError
from fsl_jax.naming import argument

ENOUGH_REFERENCES = 5  # with more, the scores hardly change
IMITATED_CLASSES, PAIRS_OF_CLASSES = "validation classes with impostors", "pairs of classes"


class MatchRule(NamedTuple):
    """The calibration of a similarity, and the raw scores of held-out impostors.

    `trials` says what each of those scores stands for. The impostors of one class tend to pass or
    fail together, and so do the pairs from two classes, so they count as one trial.
    """

    calibration: Calibration
    impostors: Cut = Cut(np.empty(0))
    trials: str = "impostors"

    @classmethod
    def of_imitations(cls, calibration: Calibration, scores: np.ndarray, classes: int) -> Self:
        """From the scores of so many classes against their skilled impostors."""
        return cls(calibration, Cut.of_related(scores, classes), IMITATED_CLASSES)

    @classmethod
    def across_classes(cls, calibration: Calibration, scores: np.ndarray, classes: int) -> Self:
        """From the scores of so many classes against one another."""
        return cls(calibration, Cut.of_related(scores, math.comb(classes, 2)), PAIRS_OF_CLASSES)

    def threshold(self, false_accepts: float | None) -> float:
        """The least chance that counts as the same. With no rate, it is the calibration's own."""
        if false_accepts is None:
            return self.calibration.threshold
        require_rate("false_accepts", false_accepts)
        if not len(self.impostors.scores):
            raise InputError(
                f"this model holds no scores of impostors to set {argument('false_accepts')} by; "
                f"give {argument('support')} with some classes of such images"
            )
        if (raw := self.impostors.above(false_accepts)) is None:
            raise InputError(self._too_few(false_accepts))
        return float(self.calibration.chance(raw))

    def _too_few(self, rate: float) -> str:
        if self.trials != PAIRS_OF_CLASSES:
            return self.impostors.too_few("false_accepts", rate, self.trials)
        needed, present = map(_classes_for, (trials_for(rate), len(self.impostors.scores)))
        return (
            f"a rate of {100 * rate:.3g}% needs {needed:,} classes to set the threshold on, and "
            f"there are {present}; add more, or use "
            f"{argument('false_accepts', self.impostors.lowest_rate)}"
        )


class Thresholds(NamedTuple):
    """A rule for 1, 2 and more references, and the `usual_distance` within a class."""

    by_references: tuple[MatchRule, ...]
    usual_distance: float | None = None

    def rule_for(self, references: int) -> MatchRule | None:
        """None if no validation class was large enough to try so many."""
        known = len(self.by_references)
        if references <= known or known >= ENOUGH_REFERENCES:
            return self.by_references[min(references, known) - 1]
        return None


def _classes_for(pairs: int) -> int:
    """The fewest classes that make so many pairs."""
    return math.ceil((1 + math.sqrt(1 + 8 * pairs)) / 2)
