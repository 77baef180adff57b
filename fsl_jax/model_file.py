"""Model files: safetensors, described by JSON in the header. See docs/formats.md."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from fsl_jax.calibration import Calibration
from fsl_jax.data.preprocessing import Preprocessing
from fsl_jax.errors import InputError
from fsl_jax.files import PathLike, write_atomically
from fsl_jax.methods import Method
from fsl_jax.methods.description import describe, rebuild
from fsl_jax.model import Model, require_fit
from fsl_jax.pretrained import PRETRAINED, load_pretrained

FORMAT_VERSION = 1
MODEL_FILE = "model.safetensors"
BUNDLED = Path(__file__).parent / "models"
EXTRA = "extra/"

Arrays = Mapping[str, np.ndarray]


def load_model(source: PathLike = "omniglot", *, method: Method | None = None) -> Model:
    """A model file, a run's folder, a bundled model, a pretrained backbone or a folder with one.

    A model of your own method or encoder needs that `method` passed back in.
    """
    if isinstance(source, str) and source in PRETRAINED:
        return load_pretrained(source)
    bundled = {path.stem: path for path in sorted(BUNDLED.glob("*.safetensors"))}
    path = bundled.get(source, Path(source)) if isinstance(source, str) else Path(source)
    if (path / "config.json").is_file():
        return load_pretrained(path)
    path = path / MODEL_FILE if path.is_dir() else path
    if not path.is_file():
        names = ", ".join([*bundled, *PRETRAINED])
        raise InputError(f"there is no model at {path}; the models that go by name are {names}")
    return read_model(path, method)[0]


def save_model(model: Model, path: PathLike) -> None:
    write_model(model, path, {}, {})


def write_model(model: Model, path: PathLike, extra_arrays: Arrays, extra: dict[str, Any]) -> None:
    arrays = flatten_dict(model.variables, sep="/")
    arrays |= {EXTRA + name: array for name, array in extra_arrays.items()}
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    description = {
        "method": describe(model.method),
        "preprocessing": dataclasses.asdict(model.preprocessing),
        "calibration": dataclasses.asdict(model.calibration),
        "seen_classes": model.seen_classes,
        "origin": dict(model.origin),
        "extra": extra,
    }
    text = json.dumps(description)
    header = {
        "format_version": str(FORMAT_VERSION),
        "fsl_jax": text,
        "sha256": _digest(text, arrays),
    }
    write_atomically(path, safetensors.numpy.save(arrays, header))


def read_model(path: PathLike, method: Method | None) -> tuple[Model, Arrays, dict[str, Any]]:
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
        description = json.loads(header["fsl_jax"])
        method = method or rebuild(description["method"])
        preprocessing = Preprocessing(**description["preprocessing"])
        calibration = Calibration(**description["calibration"])
    extras = {n.removeprefix(EXTRA): arrays.pop(n) for n in list(arrays) if n.startswith(EXTRA)}
    variables = {"params": {}, "batch_stats": {}, **unflatten_dict(arrays, sep="/")}
    require_fit(method, variables, preprocessing, str(path))
    seen, origin = tuple(description["seen_classes"]), description["origin"]
    model = Model(method, variables, preprocessing, calibration, seen, origin)
    return model, extras, description["extra"]


@contextmanager
def _reading(path: PathLike) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not a model file: {error}") from error


def _digest(text: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(arrays):
        digest.update(name.encode() + arrays[name].tobytes())
    return digest.hexdigest()
