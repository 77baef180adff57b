"""From a head's verdict to answers: one function of arrays that Python calls and export traces."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fsl_jax.calibration import Calibration, scipy_special_for
from fsl_jax.heads import Verdict
from fsl_jax.jobs.prediction import NONE, Prediction, prediction_of


class Decision(NamedTuple):
    """The answers for some queries. An outcome is a class, or "none of these" if it has examples.

    Attributes:
        label: (queries,) The class's number. One more than the last is "none of these".
        confidence: (queries,) The chance of the best outcome, or NaN if there is no other.
        score: (queries,) The chance that the query and the best class are the same.
        ranking: (queries, outcomes) What orders the outcomes.
        chances: (queries, outcomes) The confidence in each.
        scores: (queries, outcomes) The score of each.
    """

    label: Any
    confidence: Any
    score: Any
    ranking: Any
    chances: Any
    scores: Any


def decide(
    verdict: Verdict, answered: Any, outcomes: Sequence[str], scale: Calibration, threshold: float
) -> Decision:
    """The decision on a calibrated `verdict`. A likeness under `threshold` is a stranger's.

    `answered` is (queries, outcomes), and true where the query is itself an example of the outcome.
    The user's own label then stands, whatever the head says.
    """
    logits, likeness, ranking = verdict
    xp, is_class = logits.__array_namespace__(), np.array(outcomes) != NONE
    is_example = answered.astype(logits.dtype).max(axis=1) > 0
    ranking = xp.where(answered, np.inf, ranking)
    chances = scipy_special_for(logits).softmax(logits, axis=1)
    chances = xp.where(is_example[:, None], answered.astype(logits.dtype), chances)
    scores = xp.where(answered, 1.0, scale.chance(likeness))

    def at_best(values: Any, among: np.ndarray) -> Any:
        best = xp.where(among[None], ranking, -np.inf).argmax(axis=1)
        return xp.where(best[:, None] == np.arange(len(outcomes))[None], values, 0.0).sum(axis=1)

    everything, none = np.ones(len(outcomes), bool), float(is_class.sum())
    label = at_best(np.where(is_class, is_class.cumsum() - 1, none)[None], everything)
    label = xp.where(is_example | (likeness.max(axis=1) >= threshold), label, none).astype(np.int32)
    confidence = at_best(chances, everything) * (1.0 if len(outcomes) > 1 else np.nan)
    return Decision(label, confidence, at_best(scores, is_class), ranking, chances, scores)


def predictions_of(
    decision: Decision, outcomes: Sequence[str], top_k: int = 1, reject_below: float = 0.0
) -> list[Prediction]:
    """The decision on each query, with the classes' names."""
    classes = np.flatnonzero(np.array(outcomes) != NONE)
    labels: list[str | None] = [*(name for name in outcomes if name != NONE), None]
    ranks = classes[np.argsort(-decision.ranking[:, classes], axis=1, kind="stable")[:, :top_k]]
    return [
        prediction_of(
            labels[label],
            confidence,
            score,
            tuple((outcomes[number], float(scores[number])) for number in ranked),
            reject_below,
        )
        for label, confidence, score, scores, ranked in zip(
            *decision[:3], decision.scores, ranks.tolist(), strict=True
        )
    ]
