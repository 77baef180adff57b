"""Backbones pretrained on photos, as models that need no training."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from fsl_jax.calibration import Calibration
from fsl_jax.data.preprocessing import Preprocessing
from fsl_jax.errors import InputError
from fsl_jax.methods import Prototypical
from fsl_jax.model import Model, require_fit
from fsl_jax.networks import BACKBONES, dinov2, resnet18

WEIGHTS = "model.safetensors"
PHOTO = Preprocessing(size=224, colour="rgb")


class Pretrained(NamedTuple):
    repository: str
    config_name: str
    from_torch: Callable[[Mapping[str, np.ndarray]], dict[str, Any]]
    calibration: Calibration


# The calibrations are fitted on 30 photos of each CIFAR-FS validation class; a test checks them.
PRETRAINED = {
    "resnet18": Pretrained(
        "timm/resnet18.a1_in1k", "resnet18", resnet18.from_torch, Calibration(1.067, -11.243, 0.490)
    ),
    "dinov2-small": Pretrained(
        "facebook/dinov2-small", "dinov2", dinov2.from_torch, Calibration(1.060, -3.289, 0.505)
    ),
}


def load_pretrained(source: str | Path) -> Model:
    """Cosine similarity to class means. `source` is a name, or a copy of the repository."""
    name = source if isinstance(source, str) else _identify(source)
    path = _download(name) if isinstance(source, str) else source / WEIGHTS
    try:
        weights = PRETRAINED[name].from_torch(safetensors.numpy.load_file(path))
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    method = Prototypical(encoder=BACKBONES[name](), distance="cosine")
    variables = {"batch_stats": {}, **{kind: {"encoder": tree} for kind, tree in weights.items()}}
    require_fit(method, variables, PHOTO, str(path))
    origin = {"pretrained": PRETRAINED[name].repository}
    return Model(method, variables, PHOTO, PRETRAINED[name].calibration, origin=origin)


def _identify(folder: Path) -> str:
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {folder / 'config.json'}: {error}") from error
    for name, known in PRETRAINED.items():
        if known.config_name in (config.get("architecture"), config.get("model_type")):
            return name
    raise InputError(f"{folder} holds none of the backbones {', '.join(PRETRAINED)}")


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    repository = PRETRAINED[name].repository
    try:
        return Path(hf_hub_download(repository, WEIGHTS))
    except Exception as error:  # the client's errors share no base class
        raise InputError(
            f"cannot download {repository} ({type(error).__name__}); in place of {name}, "
            f"you can name a folder that holds its config.json and {WEIGHTS}"
        ) from error
