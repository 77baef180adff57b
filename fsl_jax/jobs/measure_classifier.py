"""A classifier's accuracy on labelled images, and how well it turns strangers away."""

import dataclasses
import warnings
from typing import Any

import numpy as np

from fsl_jax.calibration import calibration_error, roc_auc
from fsl_jax.data.dataset import canonical
from fsl_jax.data.images.reader import Progress, Reader, unwatched
from fsl_jax.data.sources.support import Support, find_support
from fsl_jax.errors import FewShotWarning, InputError, counted, some_of
from fsl_jax.evaluation.results import about_accuracy, about_model
from fsl_jax.evaluation.statistics import Evaluation, half_width
from fsl_jax.jobs.classifier import Classifier, decisions, embed_queries
from fsl_jax.jobs.copies import alike
from fsl_jax.jobs.decision import predictions_of
from fsl_jax.jobs.embedder import Embedded
from fsl_jax.jobs.prediction import NONE
from fsl_jax.models.head_choice import head_name, is_transductive
from fsl_jax.naming import argument, either

STRANGER = -1


def measure(
    classifier: Classifier,
    labelled: Support,
    *,
    reject_unknown: float | None = None,
    transductive: bool = False,
    skip_unreadable: bool = False,
    progress: Progress = unwatched,
) -> dict[str, Any]:
    """A classifier's accuracy on labelled images, as `fsl-jax evaluate --support` prints it.

    Queries that are examples too are left out.

    Args:
        classifier: The classifier to measure.
        labelled: The queries, given like a support set.
        reject_unknown: Measure rejection at this rate too. Classes that the classifier lacks are
            then the strangers; `accuracy` is still that of the known ones, before rejection.
        transductive: As in `Classifier.predict`.
        skip_unreadable: Skip and count the files that cannot be read.
        progress: Called with the number of queries that are done.
    """
    examples, reader = classifier.examples, Reader(skip_unreadable, progress)
    queries, own = find_support(labelled, reader), classifier.rejection
    rate = own.rate if own and reject_unknown is None else reject_unknown
    if len(classifier.classes) == 1:
        other = either(command="`fsl-jax inspect`", python="Inspector")
        raise InputError(
            "with one class there is no wrong label, and so no accuracy; to find the images that "
            f"are unlike the examples, use {other}"
        )
    number = {canonical(name): label for label, name in enumerate(classifier.classes)}
    strangers = [name for name in queries if canonical(name) not in (*number, NONE)]
    if strangers and rate is None:
        raise InputError(
            f"the support set has no examples of {some_of(strangers)}; to count such images as "
            f"strangers, give {argument('reject_unknown')}"
        )
    files = [file for images in queries.values() for file in images]
    labels = [number.get(canonical(name), STRANGER) for name in queries for _ in queries[name]]
    left_out, look_alike = list[str](), list[str]()

    def without_examples(chunk: Embedded) -> Embedded:
        copied = chunk.copies_in(examples.images)
        left_out.extend(chunk.paths[copied])
        kept = chunk[~copied]
        look_alike.extend(
            kept.paths[np.unique(alike(kept.sketches, examples.images.sketches)[:, 0])]
        )
        return kept

    chunks = filter(len, map(without_examples, embed_queries(classifier, files, reader)))
    positions, answers = list[int](), []
    for chunk, decision in decisions(classifier, chunks, reject_unknown, transductive):
        positions += chunk.positions.tolist()
        answers += predictions_of(decision, examples.outcomes)
    for paths, message in [
        (left_out, "left out {} equal to an example"),
        (look_alike, "the figures may be too high, with {} nearly equal to an example"),
    ]:
        if paths:
            told = message.format(counted(len(paths), "query", "queries"))
            warnings.warn(f"{told}: {some_of(paths, 3)}", FewShotWarning, 2)
    truth = np.array(labels, int)[positions]
    if not (known := truth != STRANGER).any():
        raise InputError("no query of the support set's classes is left to measure")

    predicted = np.array([number[canonical(answer.top[0][0])] for answer in answers])
    right = (truth == predicted)[known]
    evaluation = dataclasses.replace(
        Evaluation.of(classifier.classes, truth[known], predicted[known], right),
        ci95_images=half_width(right.mean(), len(right)),
        head=head_name(classifier.head),
        transductive=is_transductive(classifier.head, transductive),
        left_out=len(left_out),
    )
    confidence = np.array([answer.confidence for answer in answers])[known]
    result = {
        **about_model(classifier.model),
        "way": len(number),
        "shot": int(
            min(np.sum(examples.labels == examples.outcomes.index(n)) for n in classifier.classes)
        ),
        "queries": len(right),
        **about_accuracy(evaluation),
        "mean_confidence": float(confidence.mean()),
        "calibration_error": calibration_error(confidence, right),
    }
    if rate is not None:
        rejected = np.array([answer.label is None for answer in answers])
        scores, any_stranger = np.array([answer.score for answer in answers]), not known.all()
        can_rank = any_stranger and None not in scores
        result["rejection"] = {
            "rate": rate,
            "known_rejected": float(rejected[known].mean()),
            "strangers": int(np.sum(~known)),
            "strangers_rejected": float(rejected[~known].mean()) if any_stranger else None,
            "roc_auc": roc_auc(scores, known) if can_rank else None,
        }
    return result
