"""From a verdict to labels, or to "none of these"."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fsl_jax.errors import InputError
from fsl_jax.labelling.judges import Judge
from fsl_jax.naming import argument


@dataclass(frozen=True)
class Prediction:
    """The answer for one image.

    Attributes:
        label: The class, or None if the image was rejected.
        score: The chance that the image and that class are the same. It is low for a stranger.
        top: The best classes and their scores, best first.
        confidence: The chance that the best class is right, given that the image belongs to one
            of the classes.
    """

    label: str | None
    score: float
    top: tuple[tuple[str, float], ...]
    confidence: float | None = None


def rejection_cut(judge: Judge, rate: float) -> float:
    """The closeness under which at most `rate` of the known classes' images fall, on average.

    It is the conformal quantile of the examples, each judged by the others.
    """
    if not 0 < rate < 1:
        raise InputError(f"{argument('reject_unknown')} must be between 0 and 1, not {rate}")
    values = np.sort(judge.held_out.verdict.closeness.max(axis=1))
    if (rank := math.floor(rate * (len(values) + 1) + 1e-9)) < 1:
        needed = math.ceil(1 / rate - 1e-9) - 1
        advice = "add examples"
        if len(values) > 1:
            least = math.ceil(1000 / (len(values) + 1)) / 1000
            advice += f", or use {argument('reject_unknown', least)}"
        raise InputError(
            f"to reject at most {100 * rate:g}% of known images takes {needed} examples in "
            f"classes that have two or more, and there are {len(values)}; {advice}"
        )
    return float(values[min(rank, len(values)) - 1])


def as_predictions(
    classes: Sequence[str],
    ranks: np.ndarray,
    scores: np.ndarray,
    chances: np.ndarray,
    accepted: np.ndarray,
) -> list[Prediction]:
    """`ranks` has each image's best classes. `scores` and `chances` are (images, way)."""
    best_scores = np.take_along_axis(scores, ranks, axis=1).tolist()
    confidences = np.take_along_axis(chances, ranks[:, :1], axis=1)[:, 0].tolist()
    predictions = []
    for row, indices in enumerate(ranks.tolist()):
        top = tuple(zip((classes[index] for index in indices), best_scores[row], strict=True))
        label = top[0][0] if accepted[row] else None
        predictions.append(Prediction(label, top[0][1], top, confidences[row]))
    return predictions
