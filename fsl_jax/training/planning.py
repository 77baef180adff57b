"""From a request to a run: what is asked for wins over `init`, and that over the named recipe."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn

from fsl_jax.data.dataset import Dataset, most_queries, split_classes
from fsl_jax.data.preprocessing import Preprocessing
from fsl_jax.episodes import EpisodeShape
from fsl_jax.errors import InputError
from fsl_jax.files import PathLike
from fsl_jax.methods import METHODS, Baseline, Method, Prototypical
from fsl_jax.models.file import load_model
from fsl_jax.models.model import Model
from fsl_jax.models.pretrained import PRETRAINED
from fsl_jax.naming import argument, either
from fsl_jax.networks import BACKBONES
from fsl_jax.networks.from_nnx import as_encoder
from fsl_jax.settings import require_range, values_of
from fsl_jax.training.fitting import fit_method, fit_recipe
from fsl_jax.training.named_recipes import named, shaped_like
from fsl_jax.training.recipe import Recipe, insist


class Plan(NamedTuple):
    """All that `plan` decided. `train(**plan._asdict(), out=...)` runs it."""

    method: Method
    dataset: Dataset
    recipe: Recipe
    task: EpisodeShape
    preprocessing: Preprocessing
    init: Model | None
    seed: int
    split_seed: int


def plan(
    method: str | type[Method],
    dataset: Dataset | Callable[[], Dataset],
    recipe: str = "quick",
    *,
    way: int = 5,
    shot: int = 5,
    query: int | None = None,
    seed: int = 0,
    split_seed: int | None = None,
    init: Model | PathLike | None = None,
    backbone: PathLike | type | None = None,
    width: int | None = None,
    image_size: int | None = None,
    colour: str | None = None,
    framing: str | None = None,
    **settings: Any,
) -> Plan:
    """Decide a run as `fsl-jax train` does, whose flags are these arguments.

    Args:
        method: A method's name, or a subclass of `Method`.
        dataset: From `open_dataset`, or a function that opens it once the rest is checked.
        recipe: `quick`, `full`, `paper` or `cifar`.
        way: Classes of the task that is validated and reported.
        shot: Its support images a class.
        query: Its queries a class: 15, or all that the smallest class leaves.
        seed: Of the weights and the training episodes.
        split_seed: Of the split into classes. By default it is `seed`.
        init: A model to fine-tune.
        backbone: A backbone's name, a folder with pretrained weights, or an encoder's class.
        width: The backbone's filters.
        image_size: The side of the network's input. By default it is chosen from the data.
        colour: `ink`, `grey` or `rgb`. By default it is chosen from the data.
        framing: How a photo becomes square: `crop`, `pad` or `stretch`.
        **settings: Fields of the method or of `Recipe`.

    >>> from fsl_jax import open_dataset
    >>> chosen = plan("siamese", open_dataset("glyphs"), "full", margin=1.0, steps=100)
    >>> chosen.method.criterion, chosen.recipe.steps, chosen.preprocessing.size
    ('verification', 100, 32)
    """
    usual = named(kind_of(method), recipe)
    for_method, for_recipe = _sorted_settings(settings, usual.method, usual.recipe)
    asked = insist(usual.recipe, **for_recipe)
    task = EpisodeShape(way, shot, 1 if query is None else query)
    start = _initial_model(init, backbone)
    if usual.fine_tunes and not start:
        raise InputError(
            f"this method's {recipe} recipe only fine-tunes: train {usual.fine_tunes} with the "
            f"same recipe first, and give that run as {argument('init')}"
        )
    network = _method(usual.method, for_method, start, backbone, width)
    if image_size is not None:
        require_range("image_size", image_size, 8, 1024)

    data = dataset if isinstance(dataset, Dataset) else dataset()
    preprocessing = start.preprocessing if start else data.preprocessing
    size = usual.drawing_size if preprocessing.colour == "ink" and not start else preprocessing.size
    preprocessing = Preprocessing(
        image_size or size, colour or preprocessing.colour, framing or preprocessing.framing
    )
    split_seed = seed if split_seed is None else split_seed
    splits = split_classes(data, way, split_seed)
    if query is None:
        task = with_most_queries(task, data, splits)
    if recipe == "paper":
        asked = shaped_like(asked, task)
    sizes = data.sizes_of(splits["train"])
    fitted = fit_recipe(asked, network, data, sizes, preprocessing, start)
    network = fit_method(network, fitted, len(sizes))
    return Plan(network, data, fitted, task, preprocessing, start, seed, split_seed)


def with_most_queries(
    task: EpisodeShape, dataset: Dataset, splits: Mapping[str, list[str]]
) -> EpisodeShape:
    sizes = dataset.sizes_of(splits["val"] + splits["test"])
    return dataclasses.replace(task, query=most_queries(sizes, task.shot))


def kind_of(method: str | type[Method]) -> type[Method]:
    kind = METHODS.get(method) if isinstance(method, str) else method
    if not (isinstance(kind, type) and issubclass(kind, Method)):
        form = either(command=" as package.module:Class", python="")
        raise InputError(
            f"the method must be one of {', '.join(METHODS)}, or a subclass of "
            f"fsl_jax.methods.Method{form}, not {method}"
        )
    return kind


def _sorted_settings(
    settings: Mapping[str, Any], method: Method, recipe: Recipe
) -> tuple[dict[str, Any], dict[str, Any]]:
    of_method = {field.name for field in dataclasses.fields(method)}
    if unknown := settings.keys() - of_method - values_of(recipe).keys():
        raise InputError(f"{min(unknown)} is a field of neither {type(method).__name__} nor Recipe")
    for_method = {name: value for name, value in settings.items() if name in of_method}
    return for_method, {name: v for name, v in settings.items() if name not in for_method}


def _initial_model(init: Model | PathLike | None, backbone: PathLike | type | None) -> Model | None:
    weights = None
    if backbone is not None and not isinstance(backbone, type):
        if backbone in PRETRAINED or Path(backbone, "config.json").is_file():
            weights = backbone
        elif backbone not in BACKBONES:
            raise InputError(
                f"{argument('backbone')} must be one of {', '.join(BACKBONES)}, an encoder's "
                f"class, or a folder with a pretrained one's files, not {backbone}"
            )
    source = init or weights
    return source if source is None or isinstance(source, Model) else load_model(source)


def _method(
    method: Method,
    settings: Mapping[str, Any],
    init: Model | None,
    backbone: PathLike | type | None,
    width: int | None,
) -> Method:
    if init and type(init.method) is type(method) and not init.is_pretrained:
        method = init.method.clone(freeze_backbone=False)
    if init and isinstance(init.method, Baseline) and isinstance(method, Prototypical):
        method = method.clone(distance="cosine")  # Meta-Baseline (Chen et al., 2021)
    encoder = _encoder((init.method if init else method).encoder, backbone, width)
    method = dataclasses.replace(method, **{"encoder": encoder, **settings})
    if method.freeze_backbone and not init:
        raise InputError(
            f"{argument('freeze_backbone')} needs weights: give {argument('init')}, "
            f"or a pretrained {argument('backbone')}"
        )
    return method


def _encoder(encoder: nn.Module, backbone: PathLike | type | None, width: int | None) -> nn.Module:
    kind = backbone if isinstance(backbone, type) else BACKBONES.get(str(backbone))
    if kind and kind not in (type(encoder), getattr(encoder, "nnx_class", None)):
        encoder = as_encoder(kind)
    if width is None:
        return encoder
    if "width" not in {field.name for field in dataclasses.fields(encoder)}:
        raise InputError(f"this backbone has no {argument('width')} to set")
    require_range("width", width, 1)
    return encoder.clone(width=width)
