"""A classifier's accuracy on labelled images, and how well it turns strangers away."""

import dataclasses
import warnings
from typing import Any

import numpy as np

from fsl_jax.calibration import calibration_error, roc_auc
from fsl_jax.data.dataset import canonical
from fsl_jax.data.sources.support import Support, find_support
from fsl_jax.errors import FewShotWarning, InputError, some_of
from fsl_jax.evaluation.results import about_accuracy, about_model
from fsl_jax.evaluation.statistics import Evaluation, half_width
from fsl_jax.jobs.classifier import Classifier
from fsl_jax.jobs.embedding import Embedded
from fsl_jax.jobs.examples import NONE
from fsl_jax.jobs.queries import answers_of, chunks_for, request_of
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
) -> dict[str, Any]:
    """What `fsl-jax evaluate --support` prints. Copies of the examples are left out and counted.

    Args:
        classifier: The classifier to measure.
        labelled: The queries, given like a support set.
        reject_unknown: Measure rejection at this rate too. Classes that the classifier lacks are
            then the strangers; `accuracy` is still that of the known ones, before rejection.
        transductive: As in `Classifier.predict`.
        skip_unreadable: Skip and count the files that cannot be read.
    """
    examples, queries = classifier.examples, find_support(labelled, skip_unreadable)
    request = request_of(classifier, reject_unknown=reject_unknown, transductive=transductive)
    if reject_unknown is None and classifier.rejection:
        reject_unknown = classifier.rejection.rate
    if len(classifier.classes) == 1:
        other = either(command="`fsl-jax inspect`", python="Inspector")
        raise InputError(
            "with one class there is no wrong label, and so no accuracy; to find the images that "
            f"are unlike the examples, use {other}"
        )
    number = {canonical(name): label for label, name in enumerate(classifier.classes)}
    strangers = [name for name in queries if canonical(name) not in (*number, NONE)]
    if strangers and reject_unknown is None:
        raise InputError(
            f"the support set has no examples of {some_of(strangers)}; to count such images as "
            f"strangers, give {argument('reject_unknown')}"
        )
    files = [file for images in queries.values() for file in images]
    labels = [number.get(canonical(name), STRANGER) for name in queries for _ in queries[name]]
    left_out: list[str] = []

    def without_examples(chunk: Embedded) -> Embedded:
        copied = chunk.copies_in(examples.images)
        left_out.extend(chunk.names[copied])
        return chunk[~copied]

    chunks = chunks_for(classifier, files, skip_unreadable)
    positions, answers = list[int](), []
    for chunk, found in answers_of(classifier, filter(len, map(without_examples, chunks)), request):
        positions += chunk.positions.tolist()
        answers += found
    if left_out:
        message = (
            f"{len(left_out)} queries are left out, being examples too: {some_of(left_out, 3)}"
        )
        warnings.warn(message, FewShotWarning, 2)
    truth = np.array(labels, int)[positions]
    if not (known := truth != STRANGER).any():
        raise InputError("no query of the support set's classes is left to measure")

    predicted = np.array([number[canonical(answer.top[0][0])] for answer in answers])
    right = (truth == predicted)[known]
    evaluation = dataclasses.replace(
        Evaluation.of(classifier.classes, truth[known], predicted[known], right),
        ci95_images=half_width(right.mean(), len(right)),
        head=head_name(classifier.head),
        transductive=is_transductive(classifier.fitted.head, transductive),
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
    if reject_unknown is not None:
        rejected = np.array([answer.label is None for answer in answers])
        scores, any_stranger = np.array([answer.score for answer in answers]), not known.all()
        result["rejection"] = {
            "rate": reject_unknown,
            "known_rejected": float(rejected[known].mean()),
            "strangers": int(np.sum(~known)),
            "strangers_rejected": float(rejected[~known].mean()) if any_stranger else None,
            "roc_auc": roc_auc(scores, known) if any_stranger else None,
        }
    return result
