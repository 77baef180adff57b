"""The cut under which an image is a stranger."""

from typing import NamedTuple

import numpy as np

from fsl_jax.cut import USUAL_RATE, Cut, require_rate
from fsl_jax.errors import InputError
from fsl_jax.heads.fitted import Fitted
from fsl_jax.jobs.examples import Examples
from fsl_jax.jobs.prediction import NONE


class Rejection(NamedTuple):
    """The threshold under which a classifier answers "none of these".

    Attributes:
        rate: The share of the known classes' images that it may lose, on average.
        score: The cut: an image whose best score is under this is rejected. It is None for a
            classifier that gives no scores.
        strangers_admitted: The share of the examples of "none of these" that get a class, when
            each is judged by the others. It is None without two such examples.
        likeness: The cut in the head's own units, which keep their precision near a score of 1.
    """

    rate: float
    score: float | None
    strangers_admitted: float | None
    likeness: float


def rejection_at(fitted: Fitted, examples: Examples, rate: float | None) -> Rejection:
    """With no `rate`, at the usual one or the lowest that the examples allow.

    The cut rests on the examples' best likenesses, each judged by the others.
    """
    trials, is_class = fitted.trials, np.array(examples.outcomes) != NONE
    known = is_class[examples.labels[trials.rows]]
    best = np.maximum(trials.own_likeness, trials.other_likeness)
    cut = Cut(best[known])
    if rate is None:
        rate = max(USUAL_RATE, cut.lowest_rate) if len(cut.scores) else USUAL_RATE
    require_rate("reject_unknown", rate)
    if (least := cut.below(rate)) is None:
        what = "examples in classes that have two or more different ones"
        raise InputError(f"to reject strangers, {cut.too_few('reject_unknown', rate, what)}")
    admitted = (is_class[trials.predicted] & (best >= least))[~known]
    score = float(fitted.scale.chance(least)) if fitted.scale.slope else None
    return Rejection(rate, score, float(admitted.mean()) if len(admitted) else None, least)
