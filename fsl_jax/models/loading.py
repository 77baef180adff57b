"""From what a user names as a model to an encoder."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from fsl_jax.errors import InputError
from fsl_jax.methods import Method
from fsl_jax.models import repositories
from fsl_jax.models.backbones import PRETRAINED
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.ensemble import JOINER, Ensemble, members_of
from fsl_jax.models.fast import as_member, made_fast
from fsl_jax.models.file import MODEL_FILE, SOURCE, Own, peek, read_model, require_same_method
from fsl_jax.models.hub import CONFIG, is_hub_name
from fsl_jax.models.onnx_encoder import OnnxEncoder
from fsl_jax.system.files import PathLike, from_anywhere, is_there, reading

SHIPPED = {p.stem: p for p in sorted((Path(__file__).parent / "weights").glob("*.safetensors"))}
NAMES = [*SHIPPED, *PRETRAINED]


def load_model(
    source: PathLike = "omniglot",
    *,
    method: Own = None,
    framing: str | None = None,
    fast: bool = False,
) -> Encoder:
    """The `Encoder` that a name or a path stands for. No code that its files name is run.

    Args:
        source: A model file or a run's folder; a shipped model (`omniglot`, `omniglot-siamese`,
            `omniglot-triplet`, `omniglot-background`); a photo backbone (`dinov2-small`,
            `dinov2-base`, `siglip-base`, `resnet18`), which is downloaded once; a ViT, DINOv2 or
            SigLIP on the Hugging Face hub, as `OWNER/NAME`, or a folder with its files; an `.onnx`
            file from images to vectors; or several of these, as `A+B`.
        method: For a model of your own method or encoder: that method, whose class and settings
            must be the stored ones, or a list of your classes, to be built with those settings.
        framing: `crop`, `pad` or `stretch`, in place of the model's way to make a photo square.
        fast: Trade a little accuracy for speed. A pretrained transformer runs in int8, and
            `dinov2-small` gets smaller pictures too. One that is not built in stays in float32
            until a job, such as `Classifier.from_examples`, has checked int8 on your images.

    >>> load_model("omniglot").preprocessing.shape
    (32, 32, 1)
    """
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"a model is a name, a path or an Encoder, and not a {type(source).__name__}; "
            "Encoder.from_function makes one from your own code"
        )
    with reading(source):
        model = _opened(source, method, framing)
    return made_fast(model) if fast else model


def pending_download(name: str) -> int | None:
    """The megabytes of built-in backbones that `load_model(name)` would download, or None."""
    records = {PRETRAINED[part] for part in name.split(JOINER) if part in PRETRAINED}
    return sum(r.megabytes for r in records if not r.repository.cached_weights(r.prefix)) or None


def _opened(source: PathLike, method: Own, framing: str | None) -> Encoder:
    """With a `SOURCE` that opens the same model again, from any folder and on any day."""
    model: Any
    names = [name.strip() for name in source.split(JOINER)] if isinstance(source, str) else []
    if len(names) > 1 and all(names) and not is_there(source):
        opened = [_opened(name, method, framing) for name in names]
        model = Ensemble.of([as_member(m) for each in opened for m in members_of(each)])
        source = JOINER.join(each.origin[SOURCE] for each in opened)
    elif source in SHIPPED:
        model = read_model(SHIPPED[str(source)], method)[0]
    elif source in PRETRAINED:
        model = repositories.built_in(str(source))
    elif is_hub_name(source):
        model = repositories.from_hub(str(source))
        source = f"{model.origin['pretrained']}@{model.origin['revision']}"
    else:
        model, source = _on_disk(Path(source), method), from_anywhere(source)
    if isinstance(method, Method) and not isinstance(model, Ensemble):
        require_same_method(model.description, method, source)
    framed = dataclasses.replace(
        model.preprocessing, framing=framing or model.preprocessing.framing
    )
    return dataclasses.replace(model, preprocessing=framed, origin={**model.origin, SOURCE: source})


def _on_disk(path: Path, method: Own) -> Encoder:
    if is_there(path / CONFIG):
        return repositories.from_folder(path)
    path = path / MODEL_FILE if path.is_dir() else path
    if not path.is_file():
        names = ", ".join(NAMES)
        raise InputError(f"there is no model at {path}; the models that go by name are {names}")
    if path.suffix.lower() == ".onnx":
        return OnnxEncoder.read(path)
    try:
        return read_model(path, method)[0]
    except InputError as error:
        if peek(path):
            raise
        raise InputError(
            f"{error}. Give another library's model as its folder, with {CONFIG}, or in ONNX"
        ) from error
