"""From a verdict to labels, or to "none of these"."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import softmax

from fsl_jax.jobs.embedding import Embedded
from fsl_jax.jobs.examples import NONE
from fsl_jax.jobs.prediction import Prediction
from fsl_jax.jobs.scenes import region_of, verdict_for
from fsl_jax.settings import require_range

if TYPE_CHECKING:
    from fsl_jax.jobs.classifier import Classifier


@dataclass(frozen=True)
class Request:
    """`cut` is the least likeness that is no stranger's. With `taught`, queries teach."""

    top_k: int = 1
    reject_below: float = 0.0
    cut: float = -np.inf
    taught: bool = False

    def __post_init__(self) -> None:
        require_range("top_k", self.top_k, 1)
        require_range("reject_below", self.reject_below, 0, 1)


class Decision(NamedTuple):
    """Each is (queries, outcomes), but for `accepted`, which is false for a stranger."""

    ranking: np.ndarray
    chances: np.ndarray
    scores: np.ndarray
    accepted: np.ndarray


def decide(classifier: "Classifier", queries: Embedded, request: Request) -> Decision:
    """The one way from features to answers."""
    fitted, examples = classifier.fitted, classifier.examples
    verdict = verdict_for(classifier.model, fitted, queries, classifier.cache)
    logits, likeness, ranking = (part.astype(float) for part in verdict)
    chances, scores = softmax(logits, axis=1), fitted.scale.chance(likeness)
    if request.taught and len(examples):
        known = examples.images.features
        ranking = fitted.taught(known, examples.labels, queries.features, logits, examples.distinct)
        chances = (chances + ranking) / 2  # queries that taught one another are too sure
    accepted = likeness.max(axis=1) >= request.cut
    for row, digest in enumerate(queries.digests.tolist()):
        if (label := examples.label_by_digest.get(digest)) is not None:  # the user has answered it
            ranking[row, label], chances[row], accepted[row] = np.inf, 0.0, True
            chances[row, label] = scores[row, label] = 1.0
    return Decision(ranking, chances, scores, accepted)


def predictions_of(
    classifier: "Classifier", queries: Embedded, request: Request
) -> list[Prediction]:
    ranking, chances, scores, accepted = decide(classifier, queries, request)
    outcomes, predictions = classifier.examples.outcomes, []
    ranks = np.argsort(-ranking, axis=1, kind="stable")[:, : request.top_k + 1]
    for row, ranked in enumerate(ranks.tolist()):
        top = [(outcomes[n], float(scores[row, n])) for n in ranked if outcomes[n] != NONE]
        named = accepted[row] and outcomes[ranked[0]] != NONE and top[0][1] >= request.reject_below
        confidence = float(chances[row, ranked[0]]) if len(outcomes) > 1 else None
        name = top[0][0] if named else None
        predictions.append(Prediction(name, top[0][1], tuple(top[: request.top_k]), confidence))
    return predictions


def explainer(
    classifier: "Classifier", count: int
) -> Callable[[Embedded, list[Prediction]], list[Prediction]]:
    """A function that gives each prediction its `count` nearest examples, and its region."""
    model, fitted, examples = classifier.model, classifier.fitted, classifier.examples
    if not (count and len(examples)):
        return lambda queries, predictions: predictions
    metric = fitted.metric(examples.images.features)
    directions, paths = metric.directions(examples.images.features), examples.images.names

    def explained(query: Embedded, answer: Prediction) -> Prediction:
        label = examples.outcomes.index(answer.top[0][0])
        region = region_of(model, fitted, query, label, classifier.cache)
        cosines = directions @ metric.directions(query.features)[0]
        # Where parts have answered, whole pictures mislead, so the class's own come first.
        rows = np.lexsort((-cosines, (examples.labels != label) & bool(region)))[:count]
        nearest = tuple((examples.outcomes[examples.labels[n]], paths[n]) for n in rows)
        return dataclasses.replace(answer, nearest=nearest, region=region)

    return lambda queries, found: [explained(queries[n : n + 1], p) for n, p in enumerate(found)]
