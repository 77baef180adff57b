"""Judging each good example by the others, and finding those that are probably defective."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from fsl_jax.jobs.heat import Mixing, anomaly_of

FEWEST_SCREENED, MOST_SUSPECTS = 5, 0.1  # examples; and the share of them
SIGNIFICANCE = 0.025
# In standard deviations. The test sometimes drops a good example, and so lowers the threshold.
# Raising the highest anomaly when it drops none keeps the mean rate of false alarms.
MARGIN = 0.25


class Judgement(NamedTuple):
    """The `held_out` anomalies that set the threshold, and the numbers of the `suspects`."""

    held_out: np.ndarray
    suspects: np.ndarray


def judgement_of(
    distances_of: Callable[[int], Sequence[Any]],
    mixing: Mixing,
    groups: np.ndarray,
    judged: np.ndarray,
    screen: bool = True,
) -> Judgement:
    """Each of the `judged` examples is held out with its near copies, which share its group.

    `distances_of` an example is its `distances_by_block`, with a block for each example. A suspect
    counts as the oddest of the rest, so that enough examples remain for a verdict.
    """

    def anomalies(rows: np.ndarray, trusted: np.ndarray, ranks: Sequence[int]) -> np.ndarray:
        """(ranks, rows). At rank 1, a patch is matched with its second nearest example."""
        found = []
        for row in rows:
            others = trusted & (groups != groups[row])
            layers = [np.sort(np.asarray(each)[others], axis=0) for each in distances_of(row)]
            found.append([anomaly_of(mixing, [layer[n] for layer in layers]) for n in ranks])
        return np.array(found, float).T

    trusted, nobody = np.ones(len(groups), bool), np.empty(0, int)
    if len(np.unique(groups)) < 2:
        return Judgement(np.empty(0), nobody)
    if not screen or len(judged) < FEWEST_SCREENED:
        return Judgement(anomalies(judged, trusted, [0])[0], nobody)
    most = math.ceil(MOST_SUSPECTS * len(judged))
    # Where two may be defective, each would vouch for the other as its nearest example.
    held_out, screened = anomalies(judged, trusted, [0, int(most > 1)])
    if not len(suspects := judged[outliers(screened, most)]):
        held_out[held_out.argmax()] += MARGIN * held_out.std()
        return Judgement(held_out, nobody)
    trusted[suspects] = False
    (held_out,) = anomalies(judged[trusted[judged]], trusted, [0])
    return Judgement(np.append(held_out, [held_out.max()] * len(suspects)), suspects)


def outliers(scores: np.ndarray, most: int) -> np.ndarray:
    """The indices of up to `most` scores that are too high, by Rosner's (1983) test.

    >>> outliers(np.array([5.0, 4, 6, 20, 5, 6, 4, 21]), most=3).tolist()
    [7, 3]
    """
    order = np.argsort(-scores, kind="stable")
    for count in range(most, 0, -1):
        rest = scores[order[count:]]
        limit = stdtrit(len(rest) - 1, 1 - SIGNIFICANCE / (len(rest) + 1))
        spread = rest.std(ddof=1) * math.sqrt(1 + 1 / len(rest))
        if scores[order[count - 1]] > rest.mean() + limit * spread:
            return order[:count]
    return order[:0]
