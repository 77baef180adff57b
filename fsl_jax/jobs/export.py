"""A classifier as one ONNX file: from prepared images to their labels, confidences and scores."""

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import softmax

from fsl_jax.data.images.preprocessing import open_for
from fsl_jax.errors import FewShotWarning, InputError, require_extra
from fsl_jax.evaluation.statistics import Z95
from fsl_jax.features import Features, concatenated
from fsl_jax.heads.base import (
    evenly_by_class,
    input_of,
    ranks_in_class,
    state_without,
    verdict_of,
)
from fsl_jax.heads.fitted import Fitted
from fsl_jax.heads.scenes import borders_of
from fsl_jax.jobs import copies
from fsl_jax.jobs.decision import decide
from fsl_jax.jobs.examples import Examples
from fsl_jax.jobs.onnx_file import write_exported
from fsl_jax.jobs.prediction import NONE
from fsl_jax.jobs.rejection import Rejection
from fsl_jax.models import onnx_graphs
from fsl_jax.models.encoder import Encoder, VectorEncoder, feature_shapes
from fsl_jax.models.ensemble import members_of
from fsl_jax.naming import argument
from fsl_jax.networks.vit import VisionTransformer
from fsl_jax.system.files import PathLike
from fsl_jax.system.outputs import ONNX

OUTPUTS = ("label", "confidence", "score")
MOST_LOST = 0.005  # of the accuracy, to int8
MOST_CHECKED, FOLDS = 200, 5
NO_CHECKSUMS = (
    "an earlier release saved these examples, so the ONNX file cannot recognise them, and labels "
    "them like any other image; for it to keep your own labels, make the classifier from the images"
)


def write_onnx(
    model: Encoder,
    fitted: Fitted,
    examples: Examples,
    rejection: Rejection | None,
    path: PathLike,
    int8: bool,
) -> float | None:
    """With `int8`, the accuracy that this costs."""
    _require_exportable(model, fitted, examples, int8)
    if not examples.images.checksums.any(axis=1).all():
        warnings.warn(NO_CHECKSUMS, FewShotWarning, 3)
    checked = fitted.head.reads if int8 else ()
    shapes, structure = jax.tree.flatten(feature_shapes(model, checked))

    threshold = rejection.likeness if rejection else -np.inf

    def everything(pixels: Any) -> list[jax.Array]:
        features = model.features(pixels, fitted.head.reads)
        features = _with_border(features, pixels)
        answered = _answered(pixels, examples)
        decision = decide(
            fitted.verdict(features), answered, examples.outcomes, fitted.scale, threshold
        )
        return [*decision[: len(OUTPUTS)], *jax.tree.leaves(features.only(checked))]

    inner, lost = [f"feature{number}" for number in range(len(shapes))], None
    graph = onnx_graphs.converted(everything, model.preprocessing.shape, [*OUTPUTS, *inner])
    if int8:
        graph = onnx_graphs.in_int8(graph, model.variables)
        session = onnx_graphs.session_of(graph.SerializeToString())

        def features_of(source: Any) -> Features:
            pixels = model.preprocessing.apply(open_for(model.preprocessing, source))[None]
            found = jax.tree.unflatten(structure, session.run(inner, {onnx_graphs.INPUT: pixels}))
            return _with_border(found, pixels)

        lost = _checked_loss(fitted, examples[examples.distinct], features_of)
    graph = onnx_graphs.for_batches(graph, OUTPUTS)
    classes: list[str | None] = [name for name in examples.outcomes if name != NONE]
    facts = {
        "classes": classes + [None] * (bool(rejection) or NONE in examples.outcomes),
        "preprocessing": dataclasses.asdict(model.preprocessing),
    }
    write_exported(graph, facts, path, ONNX)
    return lost


def _require_exportable(model: Encoder, fitted: Fitted, examples: Examples, int8: bool) -> None:
    if fitted.head.transductive:
        raise InputError(
            "an ONNX file labels each image alone, so it cannot hold a transductive head"
        )
    if any(isinstance(member, VectorEncoder) for member in members_of(model)):
        raise InputError(
            "only a network that runs in JAX can be exported; a classifier on an ONNX encoder can "
            "be saved as .safetensors, and one on a function cannot be stored"
        )
    require_extra("jax2onnx", "onnx", "ONNX")
    name = argument("int8", True)
    if int8 and not any(isinstance(m.network, VisionTransformer) for m in members_of(model)):
        raise InputError(f"{name} is for the transformer backbones, such as dinov2-small")
    if int8 and not (len(examples) and examples.have_images):
        raise InputError(
            f"{name} is checked on the examples' images, which this classifier does not hold; "
            "make it from the images"
        )


def _checked_loss(
    fitted: Fitted, examples: Examples, features_of: Callable[[Any], Features]
) -> float:
    """The fall in the confidence for an example's own class, which few flips would only guess at.

    Each is judged by a fit on the others, if its class has another.
    """
    head, labels, way = fitted.head, examples.labels, len(examples.outcomes)
    exact, rows = input_of(head, examples.features), evenly_by_class(labels, MOST_CHECKED)
    rounded = input_of(head, concatenated(list(map(features_of, examples.images.sources[rows]))))
    folds, losses = ranks_in_class(labels[rows]) % FOLDS, []
    for fold in np.unique(folds):
        asked = rows[folds == fold]
        left_out = asked[np.bincount(labels)[labels[asked]] > 1]
        state = state_without(head, exact, labels, way, left_out)
        before, after = (
            softmax(fitted.temperature * verdict_of(head, state, query).scores, axis=1)
            for query in (exact[asked], rounded[folds == fold])
        )
        losses += (before - after)[np.arange(len(asked)), labels[asked]].tolist()
    lost = float(np.mean(losses))
    if lost - Z95 * np.std(losses) / len(losses) ** 0.5 > MOST_LOST:
        raise InputError(
            f"{argument('int8', True)} would cost about {100 * lost:.1f} points of accuracy on "
            "these examples, so nothing is written; export without it"
        )
    return lost


def _with_border(features: Features, pixels: Any) -> Features:
    return dataclasses.replace(features, border=borders_of(copies.sketches_of(pixels)))


def _answered(pixels: jax.Array, examples: Examples) -> jax.Array:
    """`Examples.answers_for`, by checksums, since a graph cannot compute a digest."""
    if not len(examples):
        return jnp.zeros((len(pixels), len(examples.outcomes)), bool)
    known = examples.images.checksums  # zeros, if a file of an earlier release lacked them
    same = abs(copies.checksums_of(pixels)[:, None] - known[None]).max(axis=2) == 0
    answers = examples.answers_for(examples.images.digests) & known.any(axis=1, keepdims=True)
    return same.astype(np.float32) @ answers.astype(np.float32) > 0
