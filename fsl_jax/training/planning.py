"""From a request to a run: what is asked for wins over `init`, and that over the named recipe."""

import dataclasses
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn

from fsl_jax.data.dataset import Dataset, most_queries, split_classes
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.episodes import EpisodeShape
from fsl_jax.errors import InputError
from fsl_jax.methods import METHODS, Method
from fsl_jax.methods.description import rebuild
from fsl_jax.models.backbones import PRETRAINED, Backbone
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.file import load_model
from fsl_jax.models.model import Model
from fsl_jax.naming import argument, either
from fsl_jax.networks import BACKBONES
from fsl_jax.networks.from_nnx import as_encoder
from fsl_jax.settings import require_range, values_of
from fsl_jax.system.files import PathLike
from fsl_jax.training import checks, hosts, succession
from fsl_jax.training.fine_tuning import with_network_of
from fsl_jax.training.named_recipes import Named, named, shaped_like
from fsl_jax.training.open_fields import suited_recipe
from fsl_jax.training.recipe import Recipe
from fsl_jax.training.succession import Begun

WRITING_HEIGHT = 140  # for a pretrained backbone, whose patches are large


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
    image_size: int | tuple[int, int] | None = None,
    colour: str | None = None,
    framing: str | None = None,
    resuming: PathLike | None = None,
    **settings: Any,
) -> Plan:
    """Decide a run as `fsl-jax train` does, whose flags are these arguments.

    Args:
        method: A method's name, or a subclass of `Method`.
        dataset: From `open_dataset`, or a function that opens it once the rest is checked.
        recipe: `quick`, `full`, `paper`, `cifar` or `verification`.
        way: Classes of the task that is validated and reported.
        shot: Its support images a class.
        query: Its queries a class: 15, or all that the smallest class leaves.
        seed: Of the weights and the training episodes.
        split_seed: Of the split into classes. By default it is 0.
        init: A model to fine-tune.
        backbone: A backbone's name, a folder with pretrained weights, or an encoder's class.
        width: The backbone's filters.
        image_size: The side of the network's input, or its width and height. By default it is
            chosen from the data.
        colour: `ink`, `strokes`, `grey` or `rgb`. By default it is chosen from the data.
        framing: How a photo takes that shape: `crop`, `pad` or `stretch`.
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
        if begun.method and METHODS.get(begun.method["name"]) is type(chosen.method):
            with suppress(InputError):  # of an encoder of the user's, which they name again
                chosen = chosen._replace(method=rebuild(begun.method))
        task, sides = EpisodeShape(way, shot, 1 if query is None else query), _sides(image_size)
        start = _initial_model(init, backbone)
        if chosen.fine_tunes and not start:
            raise InputError(
                f"this method's {recipe} recipe only fine-tunes: train {chosen.fine_tunes} with "
                f"the same recipe first, and give that run as {argument('init')}"
            )
        network, asked = _settled(chosen, settings, start, backbone, width)

        data = dataset if isinstance(dataset, Dataset) else dataset()
        is_of_ink = colour in ("ink", "strokes") or data.preprocessing.finds_ink
        if chosen.on_photos and not (start or backbone or is_of_ink):
            settings = {**chosen.on_photos, **settings}
            start = _initial_model(None, backbone := settings.pop("backbone"))
            network, asked = _settled(chosen, settings, start, backbone, width)
        usual = usual_preprocessing(data, start, begun)
        if usual.colour == "ink" and not (start or usual.width):
            usual = dataclasses.replace(usual, size=chosen.drawing_size)
        preprocessing = dataclasses.replace(
            usual, **sides, colour=colour or usual.colour, framing=framing or usual.framing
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
        dataset,
        fine_tuning=request.init is not None,
    )
    checks.require_sound(method, recipe, dataset, request.preprocessing, request.init)
    method = method.for_training_classes(len(sizes) * recipe.orientations)
    return request._replace(method=method, recipe=recipe)


def usual_preprocessing(dataset: Dataset, init: Encoder | None, begun: Begun) -> Preprocessing:
    """A run goes on as it began, although a later release may judge its images otherwise."""
    usual, earlier = (init or dataset).preprocessing, begun.preprocessing
    if earlier:
        return earlier
    if isinstance(init, Backbone) and dataset.preprocessing.colour == "strokes":
        return Preprocessing(WRITING_HEIGHT, "strokes", width=2 * WRITING_HEIGHT)
    return usual


def _sides(image_size: int | tuple[int, int] | None) -> dict[str, Any]:
    """As fields of `Preprocessing`."""
    if image_size is None:
        return {}
    width, height = image_size if isinstance(image_size, tuple) else (image_size, image_size)
    for side in (width, height):
        require_range("image_size", side, 8, 1024)
    return {"size": height, "width": None if width == height else width}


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


def _settled(
    chosen: Named,
    settings: Mapping[str, Any],
    init: Encoder | None,
    backbone: PathLike | type | None,
    width: int | None,
) -> tuple[Method, Recipe]:
    """Each of `settings` goes to the one that has such a field."""
    method = chosen.method
    of_method = {field.name for field in dataclasses.fields(method)}
    if unknown := settings.keys() - of_method - values_of(Recipe()).keys():
        raise InputError(f"{min(unknown)} is a field of neither {type(method).__name__} nor Recipe")
    for_method = {name: value for name, value in settings.items() if name in of_method}
    recipe = Recipe(**{name: value for name, value in settings.items() if name not in of_method})
    if isinstance(init, Model):
        method = method.starting_from(init.method)
    encoder = _encoder(init.network if init else method.encoder, backbone, width)
    method = dataclasses.replace(method, **{"encoder": encoder, **for_method})
    if method.freeze_backbone and not init:
        raise InputError(
            f"{argument('freeze_backbone')} needs weights: give {argument('init')}, "
            f"or a pretrained {argument('backbone')}"
        )
    return method, recipe.filled(chosen.fixed)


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
