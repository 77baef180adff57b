"""A classifier's part of a model file. See docs/formats.md."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fsl_jax import migrations
from fsl_jax.calibration import Calibration
from fsl_jax.errors import InputError
from fsl_jax.features import PIXELS, Features
from fsl_jax.heads import HEADS, Auto, Head, linear, nearest, parts, transductive
from fsl_jax.heads.auto.head import Candidate, Mixture
from fsl_jax.heads.auto.regression import Solution
from fsl_jax.heads.fitted import Fitted, Scenes, Trials
from fsl_jax.heads.names import ClassNames
from fsl_jax.heads.refinement import Refinement
from fsl_jax.jobs.embedding import objects
from fsl_jax.jobs.examples import Examples
from fsl_jax.jobs.rejection import Rejection
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.file import Own, read_model, write_model
from fsl_jax.models.own_scoring import Adaptation, Adapting, OwnScoring, PaddedClasses, own_scoring
from fsl_jax.naming import either
from fsl_jax.system.files import PathLike
from fsl_jax.system.outputs import CLASSIFIER

# All that a file can ask to be built. These names, and the fields' own, are part of the format.
TYPES: dict[str, Any] = HEADS | {
    "auto": Auto,
    "names": ClassNames,
    "model": OwnScoring,
    "adapting": Adapting,
    "release-2": migrations.Release2Head,
    "features": Features,
    "fitted": Fitted,
    "trials": Trials,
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
}
TYPE_NAMES = {kind: name for name, kind in TYPES.items()}


class Content(NamedTuple):
    model: Encoder
    head: Head
    examples: Examples
    name_features: np.ndarray | None
    fitted: Fitted
    rejection: Rejection | None


def write(content: Content, path: PathLike) -> None:
    """It keeps no path, sketch or pixel of an example."""
    examples, arrays = content.examples, dict[str, np.ndarray]()
    features = examples.images.features
    stored = content._asdict() | {
        "labels": examples.labels,
        "features": features.only(set(features.names) - {PIXELS}),
        "digests": examples.images.digests,
        "pictures": examples.first_copies,
    }
    del stored["model"], stored["examples"]
    extra = {name: _as_json(value, arrays) for name, value in stored.items()}
    write_model(content.model, path, CLASSIFIER, arrays, {"classes": examples.outcomes, **extra})


def read(path: PathLike, method: Own) -> Content:
    model, arrays, extra = read_model(path, method)
    if "bank" in extra:
        opener = either(command="`fsl-jax inspect`", python="Inspector.load")
        raise InputError(f"{path} is a saved inspector; open it with {opener}")
    if "classes" not in extra:
        raise InputError(f"{path} holds a model but no support set")
    if "fitted" in extra:
        stored = {name: _built(value, arrays, model) for name, value in extra.items()}
    else:
        stored = migrations.classifier(extra, arrays, model.description, own_scoring(model))
    fields = (stored[name] for name in ("classes", "labels", "features", "digests", "pictures"))
    examples = Examples.without_images(*fields)
    if "paths" in stored:
        images = dataclasses.replace(
            examples.images, names=objects(stored["paths"]), sketches=stored["sketches"]
        )
        examples = dataclasses.replace(examples, images=images)
    names, fitted, rejection = (stored[n] for n in ("name_features", "fitted", "rejection"))
    return Content(model, stored["head"], examples, names, fitted, rejection)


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


def _built(value: Any, arrays: Mapping[str, np.ndarray], model: Encoder) -> Any:
    match value:
        case list():
            return tuple(_built(item, arrays, model) for item in value)
        case {"model": True}:
            return model
        case {"array": key}:
            return arrays[key]
        case {"items": items}:
            return dict(_built(items, arrays, model))
        case {"type": name, "fields": fields}:
            return TYPES[name](**{key: _built(item, arrays, model) for key, item in fields.items()})
    return value
