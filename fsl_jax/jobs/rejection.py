"""The cut under which an image is a stranger."""

from typing import NamedTuple

import numpy as np

from fsl_jax.cut import USUAL_RATE, Cut, require_rate
from fsl_jax.errors import InputError
from fsl_jax.heads import Head
from fsl_jax.heads.base import evenly_by_class, input_of, state_of, verdict_of
from fsl_jax.heads.fitted import Fitted
from fsl_jax.jobs.examples import Examples
from fsl_jax.jobs.prediction import NONE

MOST_GROUPS = 12  # of classes that are left out in turn
MOST_REFITTED, MOST_STRANGERS = 6000, 200  # examples over all the groups, and in each


class Rejection(NamedTuple):
    """How a classifier turns strangers away.

    Attributes:
        rate: The share of the known classes' images that it may lose, on average.
        score: The cut: an image whose best score is under this is rejected.
        strangers_admitted: The share of strangers that would pass, estimated by leaving classes
            out in turn. It is None with only one class.
        likeness: The cut in the head's own units, which keep their precision near a score of 1.
    """

    rate: float
    score: float
    strangers_admitted: float | None
    likeness: float


def rejection_at(fitted: Fitted, examples: Examples, rate: float | None) -> Rejection:
    """With no `rate`, at the usual one or the lowest that the examples allow.

    The cut rests on the examples' best likenesses, each judged by the others.
    """
    trials = fitted.trials
    known = np.array(examples.outcomes)[examples.labels[trials.rows]] != NONE
    cut = Cut(np.maximum(trials.own_likeness, trials.other_likeness)[known])
    if rate is None:
        rate = max(USUAL_RATE, cut.lowest_rate) if len(cut.scores) else USUAL_RATE
    require_rate("reject_unknown", rate)
    if (least := cut.below(rate)) is None:
        what = "examples in classes that have two or more"
        raise InputError(f"to reject strangers, {cut.too_few('reject_unknown', rate, what)}")
    shots = np.bincount(examples.labels[examples.distinct])[examples.labels[trials.rows[known]]]
    least += fitted.shortfall * float(cut.scores.std() * np.mean(1 / shots))
    return Rejection(rate, float(fitted.scale.chance(least)), None, least)


def strangers_admitted(head: Head, examples: Examples, threshold: float) -> float | None:
    """Each class in turn, or each group of many, plays the stranger to a fit on the others."""
    examples = examples[examples.distinct]
    present = np.unique(examples.labels)
    if len(present) < 2:
        return None
    groups = np.array_split(present, min(MOST_GROUPS, len(present)))
    passed = []
    for group in groups[: max(1, MOST_REFITTED // len(examples))]:
        strange = np.isin(examples.labels, group)
        asked, kept = np.flatnonzero(strange), np.flatnonzero(~strange)
        asked = asked[evenly_by_class(examples.labels[asked], MOST_STRANGERS)]
        left, labels = np.unique(examples.labels[kept], return_inverse=True)
        smaller = head.for_classes(left)
        features = input_of(smaller, examples.features)
        state = state_of(smaller, features[kept], labels, len(left))
        passed.append(verdict_of(smaller, state, features[asked]).likeness.max(axis=1) >= threshold)
    return float(np.concatenate(passed).mean())
