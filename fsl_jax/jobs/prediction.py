"""The answer for one image."""

import math
from dataclasses import dataclass

from fsl_jax.errors import InputError
from fsl_jax.naming import argument

NONE = ""  # the label of examples that are none of the classes


@dataclass(frozen=True)
class Prediction:
    """A classifier's answer for one image.

    Attributes:
        label: The class, or None for "none of these".
        score: The chance that the image and the best class are the same. It is low for a stranger.
            It is None if the examples are no closer to their own classes than to others.
        top: The best classes and their scores, best first.
        confidence: The chance that the answer is right, given that the image is of a kind that has
            examples. It is None if there is only one class, and so nothing to choose.
        nearest: If `Classifier.stream` was asked for them, examples as their class and path: the
            best class's nearest ones, and last the runner-up's nearest.
        region: With `nearest`, the box where the class's parts were found, if they gave the answer:
            its left, top, right and bottom, as shares of the image's width and height.
    """

    label: str | None
    score: float | None
    top: tuple[tuple[str, float | None], ...]
    confidence: float | None = None
    nearest: tuple[tuple[str, str], ...] = ()
    region: tuple[float, float, float, float] | None = None


def prediction_of(
    label: str | None,
    confidence: float,
    score: float,
    top: tuple[tuple[str, float], ...],
    reject_below: float,
) -> Prediction:
    """From one row of a decision, in which a chance that cannot be given is NaN."""
    if reject_below and math.isnan(score):
        raise InputError(
            f"{argument('reject_below')} needs scores, and these examples are too mixed to fit "
            f"any; use {argument('reject_unknown')}, or add examples"
        )
    ranked = tuple((name, _stated(chance)) for name, chance in top)
    return Prediction(
        None if score < reject_below else label, _stated(score), ranked, _stated(confidence)
    )


def _stated(chance: float) -> float | None:
    return None if math.isnan(chance) else float(chance)
