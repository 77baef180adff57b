"""From a request and its images to the groups of queries that a classifier answers together."""

import dataclasses
from collections.abc import Generator, Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from fsl_jax.data.images.reading import ImageSource
from fsl_jax.errors import InputError
from fsl_jax.features import MAPS, concatenated
from fsl_jax.jobs.decision import Request, predictions_of
from fsl_jax.jobs.embedding import Embedded, embed_chunks, require_room
from fsl_jax.jobs.prediction import Prediction
from fsl_jax.jobs.rejection import rejection_at
from fsl_jax.models.head_choice import is_transductive

if TYPE_CHECKING:
    from fsl_jax.jobs.classifier import Classifier


def request_of(
    classifier: "Classifier",
    top_k: int = 1,
    reject_below: float = 0.0,
    reject_unknown: float | None = None,
    transductive: bool = False,
) -> Request:
    fitted, rejection = classifier.fitted, classifier.rejection
    if reject_unknown is not None:
        rejection = rejection_at(fitted, classifier.examples, reject_unknown)
    taught = is_transductive(fitted.head, transductive) and not fitted.head.transductive
    return Request(top_k, reject_below, rejection.likeness if rejection else -np.inf, taught)


def chunks_for(
    classifier: "Classifier", sources: Iterable[ImageSource], skip_unreadable: bool = False
) -> Generator[Embedded, None, None]:
    """Any query may turn out to be a scene, and its maps cost nothing while it is embedded."""
    model, in_passing = classifier.model, [MAPS] * bool(classifier.fitted.scenes)
    return embed_chunks(
        model, sources, skip_unreadable, classifier.cache, classifier.reads, in_passing
    )


def answers_of(
    classifier: "Classifier", chunks: Iterable[Embedded], request: Request
) -> Iterator[tuple[Embedded, list[Prediction]]]:
    for queries in answerable(classifier, chunks, request):
        yield queries, predictions_of(classifier, queries, request)


def answerable(
    classifier: "Classifier", chunks: Iterable[Embedded], request: Request
) -> Iterator[Embedded]:
    """Each chunk as it comes; or, if queries affect one another, all that came as one."""
    if not (request.taught or classifier.fitted.head.transductive):
        yield from chunks
        return
    pool, failure = list[Embedded](), None
    try:
        for chunk in chunks:
            pool.append(dataclasses.replace(chunk, features=chunk.features.only(classifier.reads)))
            require_room(classifier.model, int(chunk.positions[-1]) + 1, classifier.reads)
    except (InputError, KeyboardInterrupt) as error:
        failure = error  # what was embedded is still labelled
    if pool:
        yield concatenated(pool)
    if failure:
        raise failure
