"""A classifier's part of a model file. See docs/formats.md."""

import dataclasses
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from fsl_jax import migrations
from fsl_jax.calibration import Calibration
from fsl_jax.errors import InputError
from fsl_jax.features import PIXELS, Features
from fsl_jax.heads import HEADS, Auto, linear, nearest, parts, transductive
from fsl_jax.heads.auto.head import Candidate, Mixture
from fsl_jax.heads.auto.regression import Solution
from fsl_jax.heads.averaged import Averaged, Term
from fsl_jax.heads.fitted import Fitted, HeldOutAnswers
from fsl_jax.heads.names import ClassNames
from fsl_jax.heads.refinement import Refinement
from fsl_jax.heads.scenes import Scenes, SceneState
from fsl_jax.jobs.embedder import objects
from fsl_jax.jobs.examples import Examples, without_images
from fsl_jax.jobs.rejection import Rejection
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.file import Own, read_model, write_model
from fsl_jax.models.own_scoring import Adaptation, Adapting, OwnScoring, PaddedClasses, own_scoring
from fsl_jax.naming import argument, either
from fsl_jax.system.files import PathLike
from fsl_jax.system.outputs import CLASSIFIER

# All that a file can ask to be built. These names, and the fields' own, are part of the format.
TYPES: dict[str, Any] = HEADS | {
    "auto": Auto,
    "names": ClassNames,
    "model": OwnScoring,
    "adapting": Adapting,
    "reranked": migrations.Reranked,
    "features": Features,
    "fitted": Fitted,
    "trials": HeldOutAnswers,
    "calibration": Calibration,
    "refinement": Refinement,
    "rejection": Rejection,
    "mixture": Mixture,
    "candidate": Candidate,
    "solution": Solution,
    "layer": linear.Layer,
    "vectors": nearest.Neighbours,
    "support": transductive.UnitSupport,
    "block": PaddedClasses,
    "adaptation": Adaptation,
    "parts": parts.Parts,
    "patches": parts.Patches,
    "patch layer": parts.PatchLayer,
    "scenes": Scenes,
    "scene state": SceneState,
    "averaged": Averaged,
    "term": Term,
}
TYPE_NAMES = {kind: name for name, kind in TYPES.items()}
# The fields of `Classifier` that are stored as they are.
FIELDS = ("head", "name_features", "fitted", "rejection", "asked_rate")


def write_classifier(model: Encoder, fields: Mapping[str, Any], path: PathLike) -> None:
    """`fields` are the classifier's. The file keeps no path, sketch or pixel of an example."""
    examples, arrays = fields["examples"], dict[str, np.ndarray]()
    stored = {name: fields[name] for name in FIELDS} | {
        "labels": examples.labels,
        "features": examples.features.only(set(examples.features.names) - {PIXELS}),
        "digests": examples.images.digests,
        "checksums": examples.images.checksums,
        "pictures": examples.first_copies,
    }
    extra = {name: _as_json(value, arrays) for name, value in stored.items()}
    write_model(model, path, CLASSIFIER, arrays, {"classes": examples.outcomes, **extra})


def read_classifier(path: PathLike, method: Own) -> tuple[Encoder, dict[str, Any]]:
    """The model, and the classifier's other fields."""
    model, arrays, extra = read_model(path, method)
    if "bank" in extra:
        opener = either(command="`fsl-jax inspect`", python="Inspector.load")
        raise InputError(f"{path} is a saved inspector; open it with {opener}")
    if "classes" not in extra:
        maker = either(command="`fsl-jax export`", python="Classifier.from_examples")
        raise InputError(
            f"{path} holds a model but no examples; to make a classifier of it, give it to "
            f"{maker} as {argument('model')}"
        )

    def built(types: Mapping[str, Any]) -> dict[str, Any]:
        return {name: _built(value, arrays, model, types) for name, value in extra.items()}

    if "checksums" in extra:
        stored = built(TYPES)
    elif "fitted" in extra:
        stored = migrations.classifier_3(built(TYPES | migrations.TYPES_3))
    else:
        as_3 = migrations.classifier_2(extra, arrays, model.description, own_scoring(model))
        stored = migrations.classifier_3(as_3)
    images = without_images(stored["features"], stored["digests"], stored["checksums"])
    if "paths" in stored:  # version 2 held them, and sketches
        paths, sketches = objects(stored["paths"]), stored["sketches"]
        images = dataclasses.replace(images, paths=paths, sketches=sketches)
    examples = Examples(tuple(stored["classes"]), stored["labels"], images, 1 + stored["pictures"])
    return model, {name: stored[name] for name in FIELDS} | {"examples": examples}


def _as_json(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Each array goes into `arrays`, under a number."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Encoder):
        return {"model": True}
    if hasattr(value, "shape"):
        arrays[key := str(len(arrays))] = np.asarray(value)
        return {"array": key}
    if type(value) in (list, tuple):
        return [_as_json(item, arrays) for item in value]
    if type(value) is dict:
        return {"items": [_as_json(item, arrays) for item in value.items()]}
    if type(value) not in TYPE_NAMES:
        raise InputError(f"a file holds no code, so it cannot hold your own {type(value).__name__}")
    names = getattr(value, "_fields", None) or [field.name for field in dataclasses.fields(value)]
    fields = {name: _as_json(getattr(value, name), arrays) for name in names}
    return {"type": TYPE_NAMES[type(value)], "fields": fields}


def _built(
    value: Any, arrays: Mapping[str, np.ndarray], model: Encoder, types: Mapping[str, Any]
) -> Any:
    build = partial(_built, arrays=arrays, model=model, types=types)
    match value:
        case list():
            return tuple(map(build, value))
        case {"model": True}:
            return model
        case {"array": key}:
            return arrays[key]
        case {"items": items}:
            return dict(build(items))
        case {"type": name, "fields": fields}:
            return types[name](**{key: build(item) for key, item in fields.items()})
    return value
