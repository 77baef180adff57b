"""A classifier as one ONNX file: from a prepared image to its label, confidence and score."""

import dataclasses
import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fsl_jax.classify.examples import NONE
from fsl_jax.classify.rejection import Rejection
from fsl_jax.classify.scenes import traced_verdict
from fsl_jax.errors import InputError, require_extra
from fsl_jax.heads.fitted import Fitted
from fsl_jax.kernels import use_plain
from fsl_jax.models.encoder import Encoder
from fsl_jax.system.files import PathLike
from fsl_jax.system.outputs import ONNX, write_output

FORMAT_VERSION = 2
TOLERANCE = 1e-3
OUTPUTS = ("label", "confidence", "score")


def write_onnx(
    model: Encoder,
    fitted: Fitted,
    outcomes: Sequence[str],
    rejection: Rejection | None,
    path: PathLike,
) -> None:
    if fitted.head.transductive:
        raise InputError("an ONNX file labels one image at a time, which this head cannot")
    require_extra("jax2onnx", "onnx", "ONNX")
    probe = np.random.default_rng(0).integers(0, 256, (1, *model.preprocessing.shape), np.uint8)
    with use_plain():
        program = jax.make_jaxpr(partial(_answer, model, fitted, outcomes, rejection))(probe)
    try:
        graph = _converted(program, probe)
    except Exception as error:  # neither library's errors share a base class
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"this model cannot be written as ONNX: {cause}") from error
    classes: list[str | None] = [name for name in outcomes if name != NONE]
    facts = {
        "format_version": FORMAT_VERSION,
        "classes": classes + [None] * (bool(rejection) or NONE in outcomes),
        "preprocessing": dataclasses.asdict(model.preprocessing),
    }
    for key, value in facts.items():
        graph.metadata_props.add(key=key, value=json.dumps(value))
    write_output(path, ONNX, graph.SerializeToString())


def _converted(program: Any, probe: np.ndarray) -> Any:
    """The graph is run once, since a converter can be wrong in silence about a new network."""
    import jax2onnx
    import onnxruntime

    # The converter patches Flax and jax.numpy while it traces. Given a jaxpr, it meets neither.
    def answer(pixels: Any) -> tuple[jax.Array, ...]:
        return tuple(jax.core.eval_jaxpr(program.jaxpr, program.consts, pixels))

    image = jax.ShapeDtypeStruct(probe.shape, probe.dtype)
    graph = jax2onnx.to_onnx(
        answer, [image], model_name="fsl-jax", input_names=["image"], output_names=OUTPUTS
    )
    found = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"image": probe})
    if not np.allclose(found[1:], answer(probe)[1:], atol=TOLERANCE, equal_nan=True):
        raise ValueError("the converted graph gives other answers")
    return graph


def _answer(
    model: Encoder,
    fitted: Fitted,
    outcomes: Sequence[str],
    rejection: Rejection | None,
    pixels: Any,
) -> tuple[jax.Array, ...]:
    """`predictions_of`, as one expression. The label after the last class is "none of these"."""
    logits, likeness, ranking = traced_verdict(model, fitted, pixels)
    is_class = np.array(outcomes) != NONE
    best = jax.nn.one_hot(ranking.argmax(axis=1), len(outcomes))
    best_class = jnp.where(is_class[None], ranking, -np.inf).argmax(axis=1)
    raw_score = jnp.sum(jax.nn.one_hot(best_class, len(outcomes)) * likeness, axis=1)
    numbers = np.where(is_class, is_class.cumsum() - 1, is_class.sum())
    label = jnp.sum(best * numbers[None].astype(np.float32), axis=1)
    if rejection:
        label = jnp.where(likeness.max(axis=1) >= rejection.likeness, label, float(is_class.sum()))
    confidence = jnp.sum(best * jax.nn.softmax(logits), axis=1)
    return (
        label.astype(jnp.int32),
        confidence if len(outcomes) > 1 else confidence * np.nan,
        jax.nn.sigmoid(fitted.scale.slope * raw_score + fitted.scale.offset),
    )
