"""From a published model's files, on the hub or in a folder, to a `Backbone`. No code is run."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors

from fsl_jax.calibration import NO_CHANCE
from fsl_jax.errors import InputError
from fsl_jax.methods.base import Variables
from fsl_jax.models.backbones import PHOTO, PRETRAINED, Backbone, published_shapes, under_encoder
from fsl_jax.models.hub import CONFIG, IMAGE_SIDE, WEIGHTS, Repository
from fsl_jax.models.model import shaped_like
from fsl_jax.models.scaling import PREPROCESSOR, Scaling, read_config
from fsl_jax.naming import argument
from fsl_jax.networks import BACKBONES, ResNet18, published, resnet18
from fsl_jax.system.files import digest_of, is_there

# Where a classifier, or a model with a text side, keeps the image network's tensors.
PREFIXES = (IMAGE_SIDE, "vit.", "dinov2.", "dinov2_with_registers.")


def built_in(name: str) -> Backbone:
    """One of `PRETRAINED`. Its revision is pinned, and known to fit its network."""
    record = PRETRAINED[name]
    return _as_built_in(
        name, _variables(BACKBONES[name](), record.repository.weights(record.prefix))
    )


def from_hub(text: str) -> Backbone:
    """`text` is `OWNER/NAME`, or `OWNER/NAME@REVISION`."""
    for name, record in PRETRAINED.items():
        if text in (record.repository.name, "@".join(record.repository)):
            return built_in(name)
    repository = Repository.named(text)
    config = read_config(repository.file(CONFIG))
    network, preprocessing = _network(config, text, lambda: repository.file_if_any(PREPROCESSOR))
    path = repository.weights(IMAGE_SIDE if "vision_config" in config else "")
    variables = shaped_like(
        published_shapes(network, preprocessing), _variables(network, path), text
    )
    return Backbone(network, variables, preprocessing, NO_CHANCE, origin=_origin(repository))


def from_folder(folder: Path) -> Backbone:
    """A copy of a built-in backbone is known by its weights, and gets that one's settings."""
    config, path, told = read_config(folder / CONFIG), folder / WEIGHTS, folder / PREPROCESSOR
    network, preprocessing = _network(config, str(folder), lambda: told if is_there(told) else None)
    if not is_there(path):
        raise InputError(
            f"{folder} has no {WEIGHTS}, and no other kind of weights is read; "
            "save them as that one file, with a max_shard_size that holds them all"
        )
    shapes = published_shapes(network, preprocessing)
    variables = shaped_like(shapes, _variables(network, path), str(path))
    digest, place = digest_of(jax.tree.leaves(variables)), {"folder": str(folder.resolve())}
    for name, record in PRETRAINED.items():
        if digest.startswith(record.digest):
            return _as_built_in(name, variables, **place)
    origin = {"pretrained": folder.resolve().name, "revision": digest, **place}
    return Backbone(network, variables, preprocessing, NO_CHANCE, origin=origin)


def read_weights(path: Path, prefixes: tuple[str, ...]) -> dict[str, np.ndarray]:
    """In float32: the tensors under one of the `prefixes`, or all if the file has none of those."""
    try:
        with safetensors.safe_open(path, "np") as file:
            names = file.keys()
            prefix = next((p for p in prefixes if any(n.startswith(p) for n in names)), "")
            return {
                name.removeprefix(prefix): file.get_tensor(name).astype(np.float32, copy=False)
                for name in names
                if name.startswith(prefix)
            }
    except (OSError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"cannot read {path}: {error}") from error


def _as_built_in(name: str, variables: Variables, **origin: str) -> Backbone:
    record = PRETRAINED[name]
    origin |= _origin(record.repository)
    return Backbone(BACKBONES[name](), variables, PHOTO, record.calibration, origin=origin)


def _origin(repository: Repository) -> dict[str, str]:
    return {"pretrained": repository.name, "revision": repository.revision}


def _network(
    config: Mapping[str, Any], source: str, preprocessor: Callable[[], Path | None]
) -> tuple[Any, Any]:
    """The network and its preprocessing. `preprocessor` is asked only for one that we can run."""
    if config.get("architecture") == "resnet18":
        return ResNet18(), PHOTO
    try:
        if published.family_of(config) not in published.FAMILIES:
            kind = config.get("model_type") or config.get("architecture") or "not stated"
            raise ValueError(f"its architecture is {kind}, and not ViT, DINOv2 or SigLIP")
        network = published.network_of(config)
    except (ArithmeticError, TypeError, ValueError) as error:
        raise InputError(
            f"cannot run {source}: {error}. Export its image network to ONNX, and give that as "
            f"{argument('model', 'FILE.onnx')}"
        ) from error
    side = network.grid * network.patch
    if published.family_of(config).startswith("dinov2"):
        side = min(side, PHOTO.size)  # its table of positions is for far larger images than usual
    scaling = Scaling(side, side, network.mean, network.deviation).as_told_by(preprocessor())
    return network.clone(mean=scaling.mean, deviation=scaling.deviation), scaling.preprocessing()


def _variables(network: Any, path: Path) -> Variables:
    tensors = read_weights(path, PREFIXES)
    if isinstance(network, ResNet18):
        return under_encoder(resnet18.from_torch(tensors))
    return under_encoder(published.weights_of(network, tensors))
