"""A classifier as one ONNX file: from a prepared image to its label, confidence and score."""

import dataclasses
import importlib.util
import json
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fsl_jax.errors import InputError
from fsl_jax.files import PathLike, write_atomically
from fsl_jax.heads import Head
from fsl_jax.kernels import use_plain
from fsl_jax.labelling.answering import Answerer
from fsl_jax.models.head_choice import all_features, head_name, usual_features

FORMAT_VERSION = 1
TOLERANCE = 1e-3
OUTPUTS = ("label", "confidence", "score")


def write_onnx(answerer: Answerer, path: PathLike) -> None:
    head, preprocessing = answerer.head, answerer.model.preprocessing
    if isinstance(head, Head) and head.transductive:
        raise InputError(f"an ONNX file labels one image at a time, which {head_name(head)} cannot")
    if not importlib.util.find_spec("jax2onnx"):
        raise InputError('ONNX needs an extra; in a clone: pip install ".[onnx]"')
    probe = np.random.default_rng(0).integers(0, 256, (1, *preprocessing.shape), np.uint8)
    with use_plain():
        program = jax.make_jaxpr(_answer(answerer))(probe)
    try:
        graph = _converted(program, probe)
    except Exception as error:  # neither library's errors share a base class
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"this model cannot be written as ONNX: {cause}") from error
    facts = {
        "format_version": FORMAT_VERSION,
        "classes": answerer.classes,
        "preprocessing": dataclasses.asdict(preprocessing),
    }
    for key, value in facts.items():
        graph.metadata_props.add(key=key, value=json.dumps(value))
    write_atomically(path, graph.SerializeToString())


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
    if not np.allclose(found[1:], answer(probe)[1:], atol=TOLERANCE):
        raise ValueError("the converted graph gives other answers")
    return graph


def _answer(answerer: Answerer) -> Callable[[jax.Array], Any]:
    model, head = answerer.model, answerer.head
    # The fit runs here, so that only its outcome is traced.
    verdict_of, calibration = answerer.judge.traceable(), answerer.judge.calibration
    state = answerer.state if isinstance(head, Head) else None

    def answer(pixels: jax.Array) -> tuple[jax.Array, ...]:
        features = answerer.as_stored(all_features(model, pixels.astype(jnp.float32) / 255))
        logits, closeness = verdict_of(features)
        merits = logits
        if isinstance(head, Head):
            merits = head.score(state, usual_features(model, features))
        label = merits.argmax(axis=1)
        chosen = jax.nn.one_hot(label, len(answerer.classes))
        confidence = jnp.sum(chosen * jax.nn.softmax(logits), axis=1)
        raw_score = jnp.sum(chosen * closeness, axis=1)
        return label, confidence, jax.nn.sigmoid(calibration.slope * raw_score + calibration.offset)

    return answer
