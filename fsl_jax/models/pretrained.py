"""Backbones pretrained on photos, as models that need no training. One record for each."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import numpy as np
import safetensors

from fsl_jax.calibration import Calibration
from fsl_jax.data.preprocessing import Preprocessing
from fsl_jax.errors import InputError
from fsl_jax.heads.auto.regression import Settings
from fsl_jax.methods import Prototypical
from fsl_jax.models.model import Model, fitted_variables
from fsl_jax.naming import argument
from fsl_jax.networks import BACKBONES, dinov2, resnet18, siglip

WEIGHTS = "model.safetensors"
PHOTO = Preprocessing(size=224, colour="rgb")


class Pretrained(NamedTuple):
    """`config` is what its `config.json` says. `sizes` are those of the encoder's `layers`."""

    repository: str
    revision: str
    megabytes: int
    config: Mapping[str, Any]
    from_torch: Callable[[Mapping[str, np.ndarray]], dict[str, Any]]
    sizes: tuple[int, ...]
    calibration: Calibration
    image_prefix: str = ""
    reads_names: bool = False
    head_settings: Settings = Settings()
    fast_size: int | None = None


# `python -m experiments.backbone_pairs` fits the calibrations, on CIFAR-FS validation classes,
# and `python -m experiments.photos` chooses the head's settings.
PRETRAINED = {
    "resnet18": Pretrained(
        repository="timm/resnet18.a1_in1k",
        revision="491b427b45c94c7fb0e78b5474cc919aff584bbf",
        megabytes=47,
        config={"architecture": "resnet18"},
        from_torch=resnet18.from_torch,
        sizes=(128, 128, 256, 256, 512, 512, 512),
        calibration=Calibration(1.067, -11.243, 0.490),
    ),
    "dinov2-small": Pretrained(
        repository="facebook/dinov2-small",
        revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
        megabytes=88,
        config={"model_type": "dinov2", "hidden_size": 384},
        from_torch=dinov2.from_torch,
        sizes=(384,) * 7,
        calibration=Calibration(1.060, -3.289, 0.505),
        head_settings=Settings(inner_share=0.2, temperature=11.0),
        fast_size=154,
    ),
    "dinov2-base": Pretrained(
        repository="facebook/dinov2-base",
        revision="f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        megabytes=346,
        config={"model_type": "dinov2", "hidden_size": 768},
        from_torch=dinov2.from_torch,
        sizes=(768,) * 7,
        calibration=Calibration(1.407, -3.123, 0.452),
    ),
    "siglip-base": Pretrained(
        repository="google/siglip-base-patch16-224",
        revision="7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
        megabytes=813,
        config={"model_type": "siglip"},
        from_torch=siglip.from_torch,
        sizes=(768,) * 7,
        calibration=Calibration(1.280, -15.415, 0.494),
        image_prefix="vision_model.",
        reads_names=True,
        head_settings=Settings(inner_share=0.5),
    ),
}


def backbone_of(encoder: nn.Module) -> str | None:
    return next((name for name in PRETRAINED if type(encoder) is BACKBONES[name]), None)


def record_of(model: Model) -> Pretrained:
    return PRETRAINED[str(backbone_of(model.method.encoder))]


def fast_size(model: Model) -> int:
    if not (size := model.is_pretrained and record_of(model).fast_size):
        able = ", ".join(name for name, record in PRETRAINED.items() if record.fast_size)
        raise InputError(f"{argument('fast', True)} is only for {able}")
    return size


def load_pretrained(source: str | Path) -> Model:
    """Cosine similarity to class means. `source` is a name, or a copy of the repository."""
    name = source if isinstance(source, str) else _identify(source)
    record, origin = PRETRAINED[name], {"pretrained": PRETRAINED[name].repository}
    if isinstance(source, Path):
        origin["folder"] = str(source.resolve())
    path = fetch(name, WEIGHTS) if isinstance(source, str) else source / WEIGHTS
    method = Prototypical(encoder=BACKBONES[name](), distance="cosine")
    weights = record.from_torch(read_weights(path, record.image_prefix))
    variables: Any = {"batch_stats": {}} | {kind: {"encoder": t} for kind, t in weights.items()}
    if isinstance(source, Path):  # a pinned revision is known to fit, and the check takes a second
        variables = fitted_variables(method, variables, PHOTO, str(path))
    return Model(method, variables, PHOTO, record.calibration, origin=origin)


def read_weights(path: Path, prefix: str) -> dict[str, np.ndarray]:
    try:
        with safetensors.safe_open(path, "np") as file:
            names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
            return {name.removeprefix(prefix): file.get_tensor(name) for name in names}
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"cannot read {path}: {error}") from error


def downloaded(name: str, file: str = WEIGHTS) -> Path | None:
    """It asks no server: a pinned revision cannot have changed."""
    from huggingface_hub import try_to_load_from_cache

    record = PRETRAINED[name]
    found = try_to_load_from_cache(record.repository, file, revision=record.revision)
    return Path(found) if isinstance(found, str) else None


def fetch(name: str, file: str) -> Path:
    if found := downloaded(name, file):
        return found
    from huggingface_hub import hf_hub_download

    record = PRETRAINED[name]
    try:
        return Path(hf_hub_download(record.repository, file, revision=record.revision))
    except Exception as error:  # the client's errors share no base class
        raise InputError(
            f"cannot download {record.repository} ({type(error).__name__}); in place of {name}, "
            f"you can name a folder that holds its config.json and {file}"
        ) from error


def _identify(folder: Path) -> str:
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {folder / 'config.json'}: {error}") from error
    if isinstance(config, dict):
        config.setdefault("hidden_size", 384)
        for name, known in PRETRAINED.items():
            if all(config.get(key) == value for key, value in known.config.items()):
                return name
    raise InputError(f"{folder} holds none of the backbones {', '.join(PRETRAINED)}")
