"""The cut under which an image is a stranger."""

import math
from typing import NamedTuple

import numpy as np

from fsl_jax.errors import InputError
from fsl_jax.heads.base import evenly_by_class, input_of, state_of, verdict_of
from fsl_jax.heads.fitted import Fitted
from fsl_jax.jobs.examples import NONE, Examples
from fsl_jax.naming import argument

USUAL_RATE = 0.05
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


def lowest_rate(count: int) -> float:
    """That `count` held-out examples can keep to, rounded up to be typed."""
    return math.ceil(1000 / (count + 1)) / 1000


def rejection_at(fitted: Fitted, examples: Examples, rate: float | None) -> Rejection:
    """With no `rate`, at the usual one or the lowest that the examples allow.

    The cut is the quantile of the examples' best likenesses, each judged by the others.
    """
    trials = fitted.trials
    known = np.array(examples.outcomes)[examples.labels[trials.rows]] != NONE
    values = np.maximum(trials.own_likeness, trials.other_likeness)[known]
    rate = max(USUAL_RATE, lowest_rate(max(2, len(values)))) if rate is None else rate
    if not 0 < rate < 1:
        raise InputError(f"{argument('reject_unknown')} must be between 0 and 1, not {rate}")
    if rate * (len(values) + 1) < 1 - 1e-9:
        needed = f"{math.ceil(1 / rate - 1e-9) - 1:,}" if rate > 1e-9 else "billions of"
        advice = "add examples"
        if len(values) > 1:
            advice += f", or use {argument('reject_unknown', lowest_rate(len(values)))}"
        raise InputError(
            f"to reject at most {100 * rate:.3g}% of known images takes {needed} examples in "
            f"classes that have two or more, and there are {len(values)}; {advice}"
        )
    # A new image falls under the k-th of n examples with the chance k / (n + 1).
    cut = float(np.quantile(values, rate, method="weibull"))
    shots = np.bincount(examples.labels[examples.distinct])[examples.labels[trials.rows[known]]]
    cut += fitted.head.shortfall * float(values.std() * np.mean(1 / shots))
    return Rejection(rate, float(fitted.scale.chance(np.array(cut))), None, cut)


def strangers_admitted(fitted: Fitted, examples: Examples, cut: float) -> float | None:
    """Each class in turn, or each group of many, plays the stranger to a fit on the others."""
    examples = examples[examples.distinct]
    present = np.unique(examples.labels)
    if len(present) < 2:
        return None
    groups = np.array_split(present, min(MOST_GROUPS, len(present)))
    head, features, passed = fitted.head, input_of(fitted.head, examples.images.features), []
    for group in groups[: max(1, MOST_REFITTED // len(examples))]:
        strange = np.isin(examples.labels, group)
        asked, kept = np.flatnonzero(strange), np.flatnonzero(~strange)
        asked = asked[evenly_by_class(examples.labels[asked], MOST_STRANGERS)]
        left, labels = np.unique(examples.labels[kept], return_inverse=True)
        smaller = head.for_classes(left)
        state = state_of(smaller, features[kept], labels, len(left))
        passed.append(verdict_of(smaller, state, features[asked]).likeness.max(axis=1) >= cut)
    return float(np.concatenate(passed).mean())
