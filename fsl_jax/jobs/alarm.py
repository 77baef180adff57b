"""The threshold of an inspector: from a rate of false alarms, from bad parts, or by hand."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fsl_jax.cut import USUAL_RATE, Cut, require_rate
from fsl_jax.errors import InputError
from fsl_jax.naming import argument
from fsl_jax.settings import require_range


@dataclass(frozen=True, eq=False)
class Alarm:
    """An inspector's threshold, and the rates of mistakes that it expects.

    Attributes:
        held_out: The anomaly of each good example, judged by the others alone. A suspect counts as
            the highest of the rest. If there is none, the highest has a small margin added.
        false_alarms: The share of good images that may be flagged, on average.
        bad: The anomaly of each bad part that the inspector was shown.
        fixed: A threshold that stands in place of the one for `false_alarms`.

    >>> alarm = Alarm(np.arange(19.0), bad=np.array([17.5, 30.0, 40.0]))
    >>> alarm.threshold, alarm.expected_false_alarms, alarm.expected_misses
    (18.0, 0.05, 0.5)
    """

    held_out: np.ndarray = field(repr=False)
    false_alarms: float = USUAL_RATE
    bad: np.ndarray = field(default_factory=lambda: np.empty(0), repr=False)
    fixed: float | None = None

    def __post_init__(self) -> None:
        require_rate("false_alarms", self.false_alarms)
        if self.fixed is not None:
            require_range("threshold", self.fixed, 0)

    @property
    def cut(self) -> Cut:
        """The good examples' held-out anomalies, from which a rate's threshold follows."""
        return Cut(self.held_out)

    @property
    def threshold(self) -> float | None:
        """The anomaly over which an image is flagged, or None with too few examples."""
        return self.cut.above(self.false_alarms) if self.fixed is None else self.fixed

    @property
    def expected_false_alarms(self) -> float | None:
        """An upper bound on the mean share of good images that it flags, or None if unknown.

        Where bad parts overlap the good ones and chose the threshold, it can be a little more.
        """
        if (threshold := self.threshold) is None or not len(self.held_out):
            return None
        return self.false_alarms if self.fixed is None else self.cut.rate_above(threshold)

    @property
    def expected_misses(self) -> float | None:
        """An upper bound on the mean share of defects like the bad parts that it misses."""
        if (threshold := self.threshold) is None or not len(self.bad):
            return None
        return Cut(self.bad).rate_below(threshold)


def fitted_to(alarm: Alarm, bad: np.ndarray) -> Alarm:
    """With the threshold at which the two rates of mistakes have the least sum.

    That leaves a gap between two anomalies. The side that has fewer parts is less well known, so
    it gets more of the gap.

    >>> fitted_to(Alarm(np.arange(7.0)), np.array([16.0])).threshold
    8.0
    """
    if not len(good := alarm.held_out):
        raise InputError(
            f"{argument('bad')} needs two good examples or more, to see how odd a good part can "
            f"look; add some, or give {argument('threshold')} alone"
        )
    anomalies = np.unique(np.concatenate([good, bad]))
    share = (len(bad) + 1) / (len(good) + len(bad) + 2)
    candidates = anomalies[:-1] + share * np.diff(anomalies)
    mistakes = [np.mean(good > each) + np.mean(bad <= each) for each in candidates]
    if min(mistakes, default=1) >= 1:
        raise InputError(
            "the bad parts look no odder than the good examples, so no threshold tells them apart; "
            "take closer pictures, or remove the parts that are in the wrong folder"
        )
    return dataclasses.replace(alarm, bad=bad, fixed=float(candidates[np.argmin(mistakes)]))


def alarm_as_json(alarm: Alarm) -> dict[str, Any]:
    return vars(alarm) | {"held_out": alarm.held_out.tolist(), "bad": alarm.bad.tolist()}


def alarm_from_json(stored: dict[str, Any]) -> Alarm:
    arrays: dict[str, Any] = {name: np.array(stored[name]) for name in ("held_out", "bad")}
    return Alarm(**stored | arrays)
