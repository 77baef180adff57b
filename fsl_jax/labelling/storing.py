"""A classifier's part of a model file. See docs/formats.md."""

import dataclasses
from typing import Any

import numpy as np

from fsl_jax.errors import InputError
from fsl_jax.files import PathLike
from fsl_jax.heads import HEADS, Head
from fsl_jax.labelling.answering import Answerer
from fsl_jax.labelling.copies import SKETCH
from fsl_jax.labelling.examples import Examples
from fsl_jax.models.file import Own, read_model, write_model
from fsl_jax.models.head_choice import OWN, head_name


def write_classifier(answerer: Answerer, path: PathLike) -> None:
    examples, head = answerer.examples, answerer.head
    if isinstance(head, Head) and type(head) not in HEADS.values():
        raise InputError(f"a file holds no code, so it cannot hold your own head {head_name(head)}")
    arrays = {"features": examples.features, "sketches": examples.sketches}
    if answerer.names is not None:
        arrays["names"] = answerer.names
    extra = {
        "classes": answerer.classes,
        "counts": np.bincount(examples.labels, minlength=len(answerer.classes)).tolist(),
        "paths": examples.paths.tolist(),
        "head": head_name(head),
        "head_settings": dataclasses.asdict(head) if isinstance(head, Head) else {},
    }
    write_model(answerer.model, path, arrays, extra)


def read_classifier(path: PathLike, method: Own) -> Answerer:
    """Version 1 had no head but the method's own, and kept neither paths nor sketches."""
    model, arrays, extra = read_model(path, method)
    if "classes" not in extra:
        raise InputError(f"{path} holds a model but no support set")
    labels = np.arange(len(extra["classes"])).repeat(extra["counts"])
    paths = np.array(extra.get("paths", [f"<example {n}>" for n in range(len(labels))]), object)
    sketches = arrays.get("sketches", np.zeros((len(labels), *SKETCH), np.uint8))
    head: Any = extra.get("head", OWN)
    head = HEADS[head](**extra["head_settings"]) if head in HEADS else head
    examples = Examples(labels, paths, arrays["features"], sketches)
    return Answerer(model, tuple(extra["classes"]), examples, head, arrays.get("names"))
