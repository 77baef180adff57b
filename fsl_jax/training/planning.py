"""From a request to a run: what is asked for wins over `init`, and that over the named recipe."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn

from fsl_jax.data.dataset import Dataset, most_queries, split_classes
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.episodes import EpisodeShape
from fsl_jax.errors import InputError
from fsl_jax.methods import METHODS, Method
from fsl_jax.models.backbones import PRETRAINED
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.file import load_model
from fsl_jax.models.model import Model
from fsl_jax.networks import BACKBONES
from fsl_jax.networks.from_nnx import as_encoder
from fsl_jax.settings import require_range, values_of
from fsl_jax.system.files import PathLike
from fsl_jax.system.naming import argument, either
from fsl_jax.training import hosts, succession
from fsl_jax.training.fine_tuning import with_network_of
from fsl_jax.training.named_recipes import named, shaped_like
from fsl_jax.training.open_fields import suited_recipe
from fsl_jax.training.recipe import Recipe
from fsl_jax.training.succession import Begun


class Plan(NamedTuple):
    """All that `plan` decided. `run_plan` runs it, and so does `train(**plan._asdict(), ...)`."""

    method: Method
    dataset: Dataset
    recipe: Recipe
    task: EpisodeShape
    preprocessing: Preprocessing
    init: Encoder | None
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
    init: Encoder | PathLike | None = None,
    backbone: PathLike | type | None = None,
    width: int | None = None,
    image_size: int | None = None,
    colour: str | None = None,
    framing: str | None = None,
    resuming: PathLike | None = None,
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
        split_seed: Of the split into classes. By default it is 0.
        init: A model to fine-tune.
        backbone: A backbone's name, a folder with pretrained weights, or an encoder's class.
        width: The backbone's filters.
        image_size: The side of the network's input. By default it is chosen from the data.
        colour: `ink`, `grey` or `rgb`. By default it is chosen from the data.
        framing: How a photo becomes square: `crop`, `pad` or `stretch`.
        resuming: The folder of a run to go on with, which keeps the defaults that it began with.
        **settings: Fields of the method or of `Recipe`.

    >>> from fsl_jax import open_dataset
    >>> chosen = plan("siamese", open_dataset("glyphs"), "full", margin=1.0, steps=100)
    >>> chosen.method.criterion, chosen.recipe.steps, chosen.preprocessing.size
    ('verification', 100, 32)
    """
    begun = succession.begun_in(resuming)
    with hosts.together():
        chosen = named(kind_of(method), recipe)
        for_method, for_recipe = _sorted_settings(settings, chosen.method)
        asked = Recipe(**for_recipe).filled(chosen.fixed)
        task = EpisodeShape(way, shot, 1 if query is None else query)
        start = _initial_model(init, backbone)
        if chosen.fine_tunes and not start:
            raise InputError(
                f"this method's {recipe} recipe only fine-tunes: train {chosen.fine_tunes} with "
                f"the same recipe first, and give that run as {argument('init')}"
            )
        network = _method(chosen.method, for_method, start, backbone, width)
        if image_size is not None:
            require_range("image_size", image_size, 8, 1024)

        data = dataset if isinstance(dataset, Dataset) else dataset()
        usual = usual_preprocessing(data, start, begun)
        size = chosen.drawing_size if usual.colour == "ink" and not start else usual.size
        preprocessing = Preprocessing(
            image_size or size, colour or usual.colour, framing or usual.framing
        )
        split_seed = begun.split_seed if split_seed is None else split_seed
        if query is None:
            task = with_most_queries(task, data, split_seed)
        request = Plan(network, data, asked, task, preprocessing, start, seed, split_seed)
        as_paper = recipe == "paper"
        return completed(
            request, shaped_like(chosen.usual, task) if as_paper else chosen.usual, begun
        )


def completed(request: Plan, usual: Recipe, begun: Begun) -> Plan:
    """With every field of the recipe filled in, and the method told of its classes."""
    method, dataset = with_network_of(request.method, request.init), request.dataset
    sizes = dataset.sizes_of(split_classes(dataset, request.task.way, request.split_seed)["train"])
    recipe = suited_recipe(
        request.recipe.filled(begun.recipe),
        usual,
        method,
        sizes,
        request.preprocessing,
        turnable=dataset.turnable,
        fine_tuning=request.init is not None,
    )
    method = method.for_training_classes(len(sizes) * recipe.orientations)
    return request._replace(method=method, recipe=recipe)


def usual_preprocessing(dataset: Dataset, init: Encoder | None, begun: Begun) -> Preprocessing:
    """A run goes on as it began, although a later release may judge its images otherwise."""
    usual, earlier = (init or dataset).preprocessing, begun.preprocessing
    if earlier and not init and (earlier.colour == "ink") != (usual.colour == "ink"):
        return earlier
    return dataclasses.replace(usual, framing=earlier.framing) if earlier else usual


def with_most_queries(task: EpisodeShape, dataset: Dataset, split_seed: int) -> EpisodeShape:
    splits = split_classes(dataset, task.way, split_seed)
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
    settings: Mapping[str, Any], method: Method
) -> tuple[dict[str, Any], dict[str, Any]]:
    of_method = {field.name for field in dataclasses.fields(method)}
    if unknown := settings.keys() - of_method - values_of(Recipe()).keys():
        raise InputError(f"{min(unknown)} is a field of neither {type(method).__name__} nor Recipe")
    for_method = {name: value for name, value in settings.items() if name in of_method}
    return for_method, {name: v for name, v in settings.items() if name not in for_method}


def _initial_model(
    init: Encoder | PathLike | None, backbone: PathLike | type | None
) -> Encoder | None:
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
    return source if source is None or isinstance(source, Encoder) else load_model(source)


def _method(
    method: Method,
    settings: Mapping[str, Any],
    init: Encoder | None,
    backbone: PathLike | type | None,
    width: int | None,
) -> Method:
    if isinstance(init, Model):
        method = method.starting_from(init.method)
    encoder = _encoder(init.network if init else method.encoder, backbone, width)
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
