"""The score from which two images count as the same class."""

import math
from typing import NamedTuple

import numpy as np

from fsl_jax.calibration import Calibration
from fsl_jax.cut import Cut, require_rate, trials_for
from fsl_jax.errors import InputError
from fsl_jax.naming import argument

ENOUGH_REFERENCES = 5  # with more, the scores hardly change


class MatchRule(NamedTuple):
    """The calibration of a similarity, and the raw scores of held-out impostors.

    `classes` is the number of classes in the support set that they come from, if they do.
    """

    calibration: Calibration
    impostors: Cut = Cut(np.empty(0))
    classes: int | None = None

    @classmethod
    def across_classes(
        cls, calibration: Calibration, different: np.ndarray, labels: np.ndarray
    ) -> "MatchRule":
        """Two classes are alike or not in all their pairs of images, so they make one trial."""
        classes = len(np.unique(labels))
        return cls(calibration, Cut.of_related(different, math.comb(classes, 2)), classes)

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
        if self.classes is None:
            return self.impostors.too_few("false_accepts", rate, "impostors")
        needed = math.ceil((1 + math.sqrt(1 + 8 * trials_for(rate))) / 2)
        return (
            f"a rate of {100 * rate:.3g}% takes {needed:,} classes in the support set, and there "
            f"are {self.classes}; add more, or use "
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
