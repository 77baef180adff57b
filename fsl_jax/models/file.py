"""Model files: safetensors, described by JSON in the header. See docs/formats.md."""

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import PureWindowsPath
from typing import Any

import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from fsl_jax import migrations
from fsl_jax.calibration import Calibration
from fsl_jax.cut import Cut
from fsl_jax.data.images.opening import has_image_suffix
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.errors import InputError
from fsl_jax.methods import Method
from fsl_jax.methods.description import describe, differences, rebuild, rebuild_network
from fsl_jax.models.backbones import Backbone, published_shapes
from fsl_jax.models.encoder import Encoder, FunctionEncoder
from fsl_jax.models.ensemble import Ensemble
from fsl_jax.models.model import Model, fresh_shapes, joined, shaped_like
from fsl_jax.models.onnx_encoder import OnnxEncoder, OnnxNetwork
from fsl_jax.models.seen_classes import SEEN_IMAGES
from fsl_jax.models.thresholds import MatchRule, Thresholds
from fsl_jax.naming import ENSEMBLE, OWN_GRAPH, PUBLISHED
from fsl_jax.system import outputs
from fsl_jax.system.files import PathLike, digest_of, reading

FORMAT_VERSION = 4
MODEL_FILE = "model.safetensors"
EXTRA = "extra/"
SOURCE = "source"  # in the origin of a loaded model: where it was found. No file holds it.
PATHS_IN_ORIGIN = ("command", "data", "folder")

Arrays = Mapping[str, np.ndarray]
Own = Method | type | Sequence[type] | None


def save_model(model: Encoder, path: PathLike) -> None:
    """Write `model` as one safetensors file at `path`, whole or not at all.

    It replaces an earlier model, and no other file.
    """
    write_model(model, path, outputs.MODEL, {}, {})


def peek(path: PathLike) -> dict[str, Any] | None:
    """The description of one of our model files, unchecked, or None for any other file."""
    with suppress(InputError), _reading(path), safetensors.safe_open(path, "np") as file:
        return dict(json.loads((file.metadata() or {})["fsl_jax"]))
    return None


def write_model(
    model: Encoder, path: PathLike, kind: str, extra_arrays: Arrays, extra: dict[str, Any]
) -> None:
    description, arrays = _stored(model, is_shared=kind != outputs.MODEL)
    description["extra"] = extra
    arrays |= {EXTRA + name: array for name, array in extra_arrays.items()}
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps(description)
    header = {
        "format_version": str(FORMAT_VERSION),
        "fsl_jax": text,
        "sha256": _digest(text, arrays),
    }
    outputs.write_output(path, kind, safetensors.numpy.save(arrays, header))


def _stored(model: Encoder, is_shared: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its description and its arrays."""
    if isinstance(model, FunctionEncoder):
        raise InputError(
            "a file holds no code, so it cannot hold an encoder that was made from a function; "
            "export your network to ONNX, and use that file as the model"
        )
    origin = {key: value for key, value in model.origin.items() if key != SOURCE}
    arrays = {joined(keys): leaf for keys, leaf in flatten_dict(model.variables).items()}
    description = {
        "method": model.description,
        "default_head": model.default_head,
        "preprocessing": dataclasses.asdict(model.preprocessing),
        "calibration": dataclasses.asdict(model.calibration),
        "seen_classes": model.seen_classes,
        "origin": origin,
    }
    if is_shared:
        description |= _without_paths(origin, model.seen_classes)
    if isinstance(model, Ensemble):
        description["members"], parts = zip(
            *(_stored(m, is_shared) for m in model.members), strict=True
        )
        arrays = {f"{n}/{name}": part[name] for n, part in enumerate(parts) for name in part}
    if isinstance(model, Model) and model.thresholds:
        rules, usual_distance = model.thresholds
        calibrations = [dataclasses.asdict(rule.calibration) for rule in rules]
        description["thresholds"] = {
            "calibrations": calibrations,
            "usual_distance": usual_distance,
            "trials": rules[0].trials,
        }
        arrays |= {f"impostors/{n}": rule.impostors.scores for n, rule in enumerate(rules)}
    return description, arrays


def _without_paths(origin: Mapping[str, Any], seen_classes: Sequence[str]) -> dict[str, Any]:
    """For a file that is made to be shared. A class from a table of pairs is named by a path."""

    def short(name: str) -> str:
        path = PureWindowsPath(name)  # it takes either slash
        return path.name if path.anchor or has_image_suffix(name) else name

    kept = {key: value for key, value in origin.items() if key not in PATHS_IN_ORIGIN}
    kept[SEEN_IMAGES] = {}
    for name, digests in origin.get(SEEN_IMAGES, {}).items():
        kept[SEEN_IMAGES].setdefault(short(name), []).extend(digests)
    return {"origin": kept, "seen_classes": list(dict.fromkeys(map(short, seen_classes)))}


def read_model(path: PathLike, method: Own) -> tuple[Encoder, Arrays, dict[str, Any]]:
    """The model, and what `write_model` stored beside it."""
    with _reading(path):
        with safetensors.safe_open(path, "np") as file:
            header = file.metadata() or {}
            if "fsl_jax" not in header:
                raise InputError(f"{path} is not an fsl-jax model file")
            if int(header["format_version"]) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {header['format_version']}, and this release reads "
                    f"up to {FORMAT_VERSION}; upgrade fsl-jax"
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if header["sha256"] != _digest(header["fsl_jax"], arrays):
            raise ValueError("its checksum is wrong")
        stored, version = json.loads(header["fsl_jax"]), int(header["format_version"])
        description, arrays = migrations.model_file(stored, arrays, version)
        extras = {n.removeprefix(EXTRA): arrays.pop(n) for n in list(arrays) if n.startswith(EXTRA)}
        model = _built(description, unflatten_dict(arrays, sep="/"), method, path)
    return model, extras, description["extra"]


def _built(description: Mapping[str, Any], weights: Any, method: Own, path: PathLike) -> Encoder:
    stored, preprocessing = description["method"], Preprocessing(**description["preprocessing"])
    facts = (
        preprocessing,
        Calibration(**description["calibration"]),
        tuple(description["seen_classes"]),
        description["origin"],
        description["default_head"],
    )
    if stored["name"] == ENSEMBLE:
        members = enumerate(description["members"])
        built = tuple(_built(each, weights[str(n)], method, path) for n, each in members)
        return Ensemble(built, preprocessing, description["origin"])
    if stored["name"] == OWN_GRAPH:
        name, settings = stored["encoder"]["name"], stored["encoder"]["settings"]
        scales = tuple(settings["mean"]), tuple(settings["deviation"])
        return OnnxEncoder(
            OnnxNetwork(weights["graph"], name), *scales, preprocessing, description["origin"]
        )
    if stored["name"] == PUBLISHED and not isinstance(method, Method):
        network = rebuild_network(stored["encoder"], {})
        variables = shaped_like(published_shapes(network, preprocessing), weights, str(path))
        return Backbone(network, variables, *facts)
    if not isinstance(method, Method):
        method = rebuild(stored, [method] if isinstance(method, type) else method or (), str(path))
    require_same_method(stored, method, path)
    impostors, thresholds = weights.pop("impostors", {}), None
    if found := description.get("thresholds"):
        rules = [
            MatchRule(Calibration(**calibration), Cut(impostors[str(number)]), found["trials"])
            for number, calibration in enumerate(found["calibrations"])
        ]
        thresholds = Thresholds(tuple(rules), found["usual_distance"])
    variables = shaped_like(fresh_shapes(method, preprocessing), weights, str(path))
    return Model(method, variables, *facts, thresholds)


def require_same_method(stored: Mapping[str, Any], method: Method, source: PathLike) -> None:
    """Weights of the right shapes still give wrong answers under another method or setting."""
    if changed := differences(stored, describe(method)):
        raise InputError(f"{source} was made with another method: {'; '.join(changed)}")


@contextmanager
def _reading(path: PathLike) -> Iterator[None]:
    try:
        with reading(path):
            yield
    except InputError:
        raise
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not a model file: {error}") from error


def _digest(text: str, arrays: Arrays) -> str:
    named = [part for name in sorted(arrays) for part in (name.encode(), arrays[name])]
    return digest_of([text.encode(), *named])
