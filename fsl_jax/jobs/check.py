"""Whether to trust the examples, before there are any test labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fsl_jax.errors import some_of
from fsl_jax.evaluation.statistics import Evaluation, exact_interval, half_width
from fsl_jax.heads.fitted import FEWEST_FOR_A_SCALE, HeldOutAnswers
from fsl_jax.jobs.examples import Examples
from fsl_jax.jobs.prediction import NONE
from fsl_jax.naming import NONE_OF_THESE

SUSPECT_ODDS = 40  # against its own class, of the class that the other examples point to
POOR_ACCURACY = 0.7


@dataclass(frozen=True)
class Check:
    """The result of testing examples on one another. `fsl-jax check --json` prints its fields.

    Attributes:
        examples: The number of examples.
        tested: How many could be left out: those whose class has another that is no copy.
        accuracy: The share of those that the others label right, or None if there are none.
        ci95: The half-width of its exact 95% interval, to the farther end.
        interval: The two ends.
        confused: The commonest mistakes, as `true`, `predicted` and `count`.
        suspects: Examples that are probably mislabelled, worst first, as `path`, `label`,
            `suggested` and `confidence`.
        duplicates: Examples that look like an earlier one, as `path`, `label`, `same_as` and
            `same_as_label`. Unless their pixels are equal, both count.
        untested: The classes with fewer than two different examples.
    """

    examples: int
    tested: int
    accuracy: float | None
    ci95: float | None
    interval: tuple[float, float] | None
    confused: list[dict[str, Any]]
    suspects: list[dict[str, Any]]
    duplicates: list[dict[str, Any]]
    untested: list[str]

    def worst(self) -> str | None:
        """A one-line warning of the examples' gravest fault, or None."""
        if clashes := [d for d in self.duplicates if d["label"] != d["same_as_label"]]:
            return "{path} and {same_as} look the same, but are in two classes".format(**clashes[0])
        if self.accuracy is not None and self.accuracy < POOR_ACCURACY:
            return f"only {self.accuracy:.0%} of the examples are labelled right by the others"
        if self.suspects:
            first, more = self.suspects[0], len(self.suspects) - 1
            others = f", and {more} more may be mislabelled" if more else ""
            return "{path} is filed as {label} but looks like {suggested}".format(**first) + others
        return None

    def limit(self) -> str | None:
        """A one-line warning that the examples are too few to calibrate on, or None."""
        classes = self.untested
        if self.tested < FEWEST_FOR_A_SCALE:
            return (
                "the examples are too few to test on one another, so confidence and score are a "
                "guess from other images. To fit them to yours, give 2 classes or more, with "
                f"2 examples each and {FEWEST_FOR_A_SCALE} in all"
            )
        if classes:
            return f"could not test {some_of(classes, 5)}; a class needs 2 different examples"
        return None


def check_examples(examples: Examples, trials: HeldOutAnswers) -> Check:
    classes = tuple(NONE_OF_THESE if name == NONE else name for name in examples.outcomes)
    if len(classes) == 1:  # with nothing to choose from, no answer can be wrong
        trials = HeldOutAnswers(*(part[:0] for part in trials))
    rows, predicted, best, own = trials[:4]
    truth, paths = examples.labels[rows], examples.images.paths
    suspects = [
        {
            "path": paths[rows[n]],
            "label": classes[truth[n]],
            "suggested": classes[predicted[n]],
            "confidence": float(best[n]),
        }
        for n in np.argsort(own / best, kind="stable")
        if best[n] > max(0.5, SUSPECT_ODDS * own[n])
    ]
    duplicates = [
        {
            "path": paths[row],
            "label": classes[examples.labels[row]],
            "same_as": paths[first],
            "same_as_label": classes[examples.labels[first]],
        }
        for row, first in enumerate(examples.first_copies)
        if first != row
    ]
    different = examples.distinct[np.unique(examples.groups)]
    counts = np.bincount(examples.labels[different], minlength=len(classes))
    untested = [name for name, count in zip(classes, counts, strict=True) if count < 2]
    if not len(rows):
        return Check(len(examples), 0, None, None, None, [], [], duplicates, untested)
    answers = Evaluation.of(classes, truth, predicted, truth == predicted)
    return Check(
        examples=len(examples),
        tested=len(rows),
        accuracy=answers.accuracy,
        ci95=half_width(answers.accuracy, len(rows)),
        interval=exact_interval(answers.accuracy, len(rows)),
        confused=[{"true": t, "predicted": p, "count": n} for t, p, n in answers.most_confused()],
        suspects=suspects,
        duplicates=duplicates,
        untested=untested,
    )
