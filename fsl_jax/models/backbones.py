"""Backbones pretrained on photos, as encoders that need no training. One record for each."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np
import safetensors
from jax import Array

from fsl_jax.batches import batch_factor
from fsl_jax.calibration import Calibration
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.distances import unit_length
from fsl_jax.errors import InputError
from fsl_jax.features import LAYERS, VECTOR, Features
from fsl_jax.heads import Auto
from fsl_jax.methods.base import Variables
from fsl_jax.models.encoder import Encoder, Program, of_network, require_prepared
from fsl_jax.models.int8 import Int8Network, has_int8
from fsl_jax.models.model import shaped_like
from fsl_jax.naming import argument
from fsl_jax.networks import BACKBONES, dinov2, resnet18, siglip
from fsl_jax.networks.summaries import Layered
from fsl_jax.pairing import pool_shots

PUBLISHED = "pretrained"  # where a description names a method
FAST = "fast"  # in the origin of a backbone that runs in int8 where it can
COSINE_GAIN = 16.0
MOST_COPIES = 8  # of the weights, one for each device that embeds
WEIGHTS = "model.safetensors"
PHOTO = Preprocessing(size=224, colour="rgb")


class Pretrained(NamedTuple):
    """`config` is what its `config.json` says."""

    repository: str
    revision: str
    megabytes: int
    config: Mapping[str, Any]
    from_torch: Callable[[Mapping[str, np.ndarray]], dict[str, Any]]
    calibration: Calibration
    image_prefix: str = ""
    reads_names: bool = False
    head: Auto = Auto()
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
        calibration=Calibration(1.067, -11.243, 0.490),
    ),
    "dinov2-small": Pretrained(
        repository="facebook/dinov2-small",
        revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
        megabytes=88,
        config={"model_type": "dinov2", "hidden_size": 384},
        from_torch=dinov2.from_torch,
        calibration=Calibration(1.060, -3.289, 0.505),
        head=Auto(inner_share=0.2, temperature=11.0),
        fast_size=154,
    ),
    "dinov2-base": Pretrained(
        repository="facebook/dinov2-base",
        revision="f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        megabytes=346,
        config={"model_type": "dinov2", "hidden_size": 768},
        from_torch=dinov2.from_torch,
        calibration=Calibration(1.407, -3.123, 0.452),
    ),
    "siglip-base": Pretrained(
        repository="google/siglip-base-patch16-224",
        revision="7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
        megabytes=813,
        config={"model_type": "siglip"},
        from_torch=siglip.from_torch,
        calibration=Calibration(1.280, -15.415, 0.494),
        image_prefix="vision_model.",
        reads_names=True,
        head=Auto(inner_share=0.5),
        fast_size=224,
    ),
}


@dataclass(frozen=True, eq=False)
class Backbone(Encoder):
    """A network that was pretrained on photos, as it was published. It needs no method.

    Its vector has unit length, and its own `score` is 16 times the cosine to each class's mean.
    """

    network: Layered
    variables: Variables = field(repr=False)
    preprocessing: Preprocessing
    calibration: Calibration = field(default_factory=Calibration)
    seen_classes: tuple[str, ...] = field(default=(), repr=False)
    origin: Mapping[str, Any] = field(default_factory=dict, repr=False)
    default_head: str = "auto"

    def __post_init__(self) -> None:
        object.__setattr__(self, "variables", jax.device_put(self.variables))

    @property
    def program(self) -> Program:
        return Program(self.network, _features, _cosines, _cosines)

    @property
    def description(self) -> dict[str, Any]:
        network: dict[str, Any] = {"name": name_of_network(self.network), "settings": {}}
        return {"name": PUBLISHED, "settings": {}, "encoder": network}

    @property
    def devices(self) -> list[Any]:
        return jax.local_devices()[:MOST_COPIES]

    def batch_for(self, count: int) -> int:
        best = self.network.BEST_BATCH  # padding would multiply the wait for a few photos
        return 1 if count <= best // 2 else best * batch_factor()

    @property
    def arithmetic(self) -> str:
        return "int8" if self.origin.get(FAST) and has_int8() else super().arithmetic

    def features(
        self,
        images: np.ndarray,
        names: Collection[str] = (VECTOR, LAYERS),
        *,
        batch: int | None = None,
    ) -> Features:
        if self.arithmetic != "int8" or isinstance(images, jax.core.Tracer):
            return super().features(images, names, batch=batch)
        require_prepared(images)
        return self._in_int8.features(images, names)

    @cached_property
    def _in_int8(self) -> Int8Network:
        return Int8Network(self)


def _features(
    network: Layered, variables: Variables, images: Array, names: Collection[str]
) -> Features:
    found = of_network(network, variables, images)
    return Features(unit_length(found.vector), found.layers, found.maps)


def _cosines(_: Layered, __: Variables, support: Array, query: Array, mask: Array | None) -> Array:
    return COSINE_GAIN * query @ unit_length(pool_shots(support, mask=mask)).T


def name_of_network(network: nn.Module) -> str | None:
    """Its name in `PRETRAINED`, whatever its weights have become."""
    return next((name for name in PRETRAINED if type(network) is BACKBONES[name]), None)


def record_of(encoder: Encoder) -> Pretrained | None:
    return PRETRAINED.get(str(name_of_network(encoder.network)))


def published_shapes(network: Layered, preprocessing: Preprocessing) -> Variables:
    image = jax.ShapeDtypeStruct((1, *preprocessing.shape), np.float32)
    return _under_encoder(jax.eval_shape(network.init, jax.random.key(0), image))


def fast_size(encoder: Encoder) -> int:
    record = record_of(encoder) if isinstance(encoder, Backbone) else None
    if not (record and record.fast_size):
        able = ", ".join(name for name, record in PRETRAINED.items() if record.fast_size)
        raise InputError(f"{argument('fast', True)} is only for {able}")
    return record.fast_size


def load_backbone(source: str | Path) -> Backbone:
    """`source` is a name, or a copy of the repository."""
    name = source if isinstance(source, str) else _identify(source)
    record, origin = PRETRAINED[name], {"pretrained": PRETRAINED[name].repository}
    path = hub_file(name, WEIGHTS) if isinstance(source, str) else source / WEIGHTS
    network: Any = BACKBONES[name]()
    variables = _under_encoder(record.from_torch(read_weights(path, record.image_prefix)))
    if isinstance(source, Path):  # a pinned revision is known to fit, and the check takes a second
        origin["folder"] = str(source.resolve())
        variables = shaped_like(published_shapes(network, PHOTO), variables, str(path))
    return Backbone(network, variables, PHOTO, record.calibration, origin=origin)


def _under_encoder(weights: Mapping[str, Any]) -> Variables:
    """As a method holds them, so that training can start from either."""
    return {"batch_stats": {}} | {kind: {"encoder": tree} for kind, tree in weights.items()}


def pending_download(name: str) -> int | None:
    """The megabytes that `load_model(name)` would download, or None if it needs no download."""
    return PRETRAINED[name].megabytes if name in PRETRAINED and not downloaded(name) else None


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


def hub_file(name: str, file: str) -> Path:
    if found := downloaded(name, file):
        return found
    from huggingface_hub import hf_hub_download

    record = PRETRAINED[name]
    try:
        return Path(hf_hub_download(record.repository, file, revision=record.revision))
    except Exception as error:  # the client's errors share no base class
        raise InputError(
            f"cannot download {record.repository}: {_why_not(error)}. In place of {name}, "
            f"you can name a folder that holds its config.json and {file}"
        ) from error


def _why_not(error: Exception) -> str:
    from huggingface_hub import constants

    if constants.HF_HUB_OFFLINE:
        return "HF_HUB_OFFLINE is set, and it is not in the cache yet"
    if isinstance(error, OSError) and error.filename:
        return f"cannot write in {constants.HF_HUB_CACHE} ({error.strerror}), which HF_HOME moves"
    return f"the hub cannot be reached, or refuses it ({str(error).strip().partition(chr(10))[0]})"


def _identify(folder: Path) -> str:
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {folder / 'config.json'}: {error}") from error
    if isinstance(config, dict):
        config.setdefault("hidden_size", 384)
        texts = config.get("text_config")
        vocabulary = texts.get("vocab_size") if isinstance(texts, dict) else None
        if (
            vocabulary not in (None, siglip.SiglipText.VOCABULARY)
            or config.get("model_type") == "siglip2"
        ):
            raise InputError(
                f"{folder} holds SigLIP 2 or a multilingual SigLIP, which is not supported; "
                "use siglip-base"
            )
        for name, known in PRETRAINED.items():
            if all(config.get(key) == value for key, value in known.config.items()):
                return name
    raise InputError(f"{folder} holds none of the backbones {', '.join(PRETRAINED)}")
