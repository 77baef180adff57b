"""Planning a run: deciding its method, recipe, task and preprocessing before anything is trained.

The settings are layers, and a later one wins: the defaults, the named recipe, its table for the
method, what suits the data and `init`, what the recipe fixes, and what the user asks for.
"""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn

from fsl_jax.data.dataset import Dataset, most_queries, split_classes
from fsl_jax.data.images.preprocessing import Preprocessing, with_levels_of
from fsl_jax.episodes import EpisodeShape
from fsl_jax.errors import InputError
from fsl_jax.methods import METHODS, Method
from fsl_jax.methods.description import describe, rebuild
from fsl_jax.models.backbones import PRETRAINED, Backbone
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.hub import CONFIG, is_hub_name
from fsl_jax.models.loading import load_model
from fsl_jax.models.model import Model
from fsl_jax.naming import argument, either
from fsl_jax.networks import BACKBONES
from fsl_jax.networks.from_nnx import as_encoder
from fsl_jax.settings import require_range, values_of
from fsl_jax.system.files import PathLike, is_there
from fsl_jax.training import checks, hosts, succession
from fsl_jax.training.fine_tuning import network_to_tune, with_network_of
from fsl_jax.training.flag_files import TOP_LEVEL, SettingLayers, read_recipe
from fsl_jax.training.open_fields import suited_recipe
from fsl_jax.training.recipe import Recipe
from fsl_jax.training.succession import Begun

WRITING_HEIGHT = 140  # for a pretrained backbone, whose patches are large
RECIPE_FIELDS = values_of(Recipe()).keys()


class Plan(NamedTuple):
    """Every setting of a run. `run_plan` runs it, and so does `train(**plan._asdict(), ...)`."""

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
    min_way: int | None = None,
    min_shot: int | None = None,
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
    """The `Plan` that `fsl-jax train` would make from flags of these names.

    Args:
        method: A method's name, or a subclass of `Method`.
        dataset: From `open_dataset`, or a function that opens it once the rest is checked.
        recipe: `quick`, `full`, `paper`, `cifar` or `verification`.
        way: Classes of the task that is validated and reported.
        shot: The task's support images of each class.
        query: The task's queries of each class: 15, or all that the smallest class leaves.
        min_way: Vary the task's classes from this number up to `way`.
        min_shot: Vary each class's support images from this number up to `shot`.
        seed: The seed of the weights and the training episodes.
        split_seed: The seed that splits the classes. By default it is 0.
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
        kind = kind_of(method)
        layers = read_recipe(recipe, describe(kind())["name"])
        usual = method_in_recipe(kind, layers)
        if begun.method and METHODS.get(begun.method["name"]) is kind:
            with suppress(InputError):  # of an encoder of the user's, which they name again
                usual = rebuild(begun.method)
        task = EpisodeShape(way, shot, 1 if query is None else query, min_way, min_shot)
        sides = _sides(image_size)
        start = _initial_model(init, backbone)
        if (first := layers[TOP_LEVEL].get("fine_tunes")) and not start:
            raise InputError(
                f"this method's {recipe} recipe only fine-tunes: train {first} with "
                f"the same recipe first, and give that run as {argument('init')}"
            )
        network, asked = _settled(usual, settings, start, backbone, width)

        data = dataset if isinstance(dataset, Dataset) else dataset()
        is_of_ink = colour in ("ink", "strokes") or data.preprocessing.finds_ink
        if (pretrained := layers["backbone-on-photos"]) and not (start or backbone or is_of_ink):
            settings = pretrained | settings
            start = _initial_model(None, backbone := settings.pop("backbone"))
            network, asked = _settled(usual, settings, start, backbone, width)
        style = {name: value for name, value in [("colour", colour), ("framing", framing)] if value}
        return resolve_plan(
            network,
            data,
            asked,
            begun,
            task=task,
            fits_queries=query is None,
            preprocessing=sides | style,
            init=start,
            seed=seed,
            split_seed=split_seed,
            layers=layers,
        )


def resolve_plan(
    method: Method,
    dataset: Dataset,
    asked: Recipe,
    begun: Begun,
    *,
    task: EpisodeShape,
    fits_queries: bool,
    preprocessing: Mapping[str, Any],
    init: Encoder | None,
    seed: int,
    split_seed: int | None,
    layers: SettingLayers | None = None,
) -> Plan:
    """Fill in all that a request leaves open. Both `plan` and `train` end here.

    `preprocessing` has the fields that the user gave, and `layers` is the named recipe, if any.
    With `fits_queries`, the task gets as many queries as the data allow.
    """
    layers = layers or defaultdict(dict)
    split_seed = begun.split_seed if split_seed is None else split_seed
    splits = split_classes(dataset, task.way, split_seed)
    if fits_queries:
        measured = dataset.sizes_of(splits["val"] + splits["test"])
        task = dataclasses.replace(task, query=most_queries(measured, task.shot))
    usual = _usual_preprocessing(dataset, init, begun, layers["on-drawings"].get("image_size"))
    prepared = dataclasses.replace(usual, **preprocessing)
    if not (levels := preprocessing.get("levels")) and not begun.preprocessing:
        taught = (dataset.sources.get(name, ()) for name in dataset.with_impostors(splits["train"]))
        unscaled = dataclasses.replace(prepared, levels=None)
        levels = with_levels_of(unscaled, itertools.chain(*taught)).levels
    prepared = dataclasses.replace(prepared, levels=levels or usual.levels)
    method, sizes = with_network_of(method, init), dataset.sizes_of(splits["train"])
    of_photos = not (prepared.finds_ink or dataset.preprocessing.finds_ink)
    recipe = suited_recipe(
        asked.filled(Recipe(**layers["fixed"])).filled(begun.recipe),
        _usual_recipe(layers, task, of_photos),
        method,
        sizes,
        prepared,
        dataset,
        fine_tuning=init is not None,
    )
    checks.require_sound(method, recipe, dataset, prepared, init)
    method = method.for_training_classes(len(sizes) * recipe.orientations)
    return Plan(method, dataset, recipe, task, prepared, init, seed, split_seed)


def method_in_recipe(kind: type[Method], layers: SettingLayers) -> Method:
    """The method with the network and the settings that a named recipe gives it."""
    values = layers[TOP_LEVEL]
    encoder = _encoder(kind().encoder, values.get("backbone"), values.get("width"))
    own = values.keys() - RECIPE_FIELDS - {"backbone", "width", "fine_tunes"}
    return kind(encoder=encoder, **{name: values[name] for name in own})


def _usual_recipe(layers: SettingLayers, task: EpisodeShape, photos: bool) -> Recipe:
    """The named recipe's values for this task, before they are fitted to the data."""
    values = {name: value for name, value in layers[TOP_LEVEL].items() if name in RECIPE_FIELDS}
    values |= {name: getattr(task, field) for name, field in layers["from-task"].items()}
    values |= layers[name := f"{task.way}-way-{task.shot}-shot"]
    return Recipe(**values | (layers["on-photos"] | layers[f"{name}-on-photos"] if photos else {}))


def _usual_preprocessing(
    dataset: Dataset, init: Encoder | None, begun: Begun, drawing_size: int | None
) -> Preprocessing:
    """A resumed run keeps its own, although a later release may judge its images otherwise."""
    is_writing = dataset.preprocessing.colour == "strokes"
    if isinstance(init, Backbone) and is_writing and not begun.preprocessing:
        return Preprocessing(WRITING_HEIGHT, "strokes", width=2 * WRITING_HEIGHT)
    usual = begun.preprocessing or (init or dataset).preprocessing
    if drawing_size and usual.colour == "ink" and not (init or usual.width):
        return dataclasses.replace(usual, size=drawing_size)
    return usual


def _sides(image_size: int | tuple[int, int] | None) -> dict[str, Any]:
    """As fields of `Preprocessing`."""
    if image_size is None:
        return {}
    width, height = image_size if isinstance(image_size, tuple) else (image_size, image_size)
    for side in (width, height):
        require_range("image_size", side, 8, 1024)
    return {"size": height, "width": None if width == height else width}


def kind_of(method: str | type[Method]) -> type[Method]:
    kind = METHODS.get(method) if isinstance(method, str) else method
    if not (isinstance(kind, type) and issubclass(kind, Method)):
        form = either(command=" (write mine:Mine for the class Mine in mine.py)", python="")
        raise InputError(
            f"the method must be one of {', '.join(METHODS)}, or a subclass of "
            f"fsl_jax.methods.Method{form}, not {method}"
        )
    return kind


def _settled(
    method: Method,
    settings: Mapping[str, Any],
    init: Encoder | None,
    backbone: PathLike | type | None,
    width: int | None,
) -> tuple[Method, Recipe]:
    """Each of `settings` goes to the one that has such a field."""
    of_method = {field.name for field in dataclasses.fields(method)}
    if unknown := settings.keys() - of_method - RECIPE_FIELDS:
        raise InputError(f"{min(unknown)} is a field of neither {type(method).__name__} nor Recipe")
    for_method = {name: value for name, value in settings.items() if name in of_method}
    recipe = Recipe(**{name: value for name, value in settings.items() if name not in of_method})
    if isinstance(init, Model):
        method = method.starting_from(init.method)
    encoder = _encoder(network_to_tune(init) if init else method.encoder, backbone, width)
    method = dataclasses.replace(method, **{"encoder": encoder, **for_method})
    if method.freeze_backbone and not init:
        raise InputError(
            f"{argument('freeze_backbone')} needs weights: give {argument('init')}, "
            f"or a pretrained {argument('backbone')}"
        )
    return method, recipe


def _initial_model(
    init: Encoder | PathLike | None, backbone: PathLike | type | None
) -> Encoder | None:
    weights = None
    if backbone is not None and not isinstance(backbone, type):
        if backbone in PRETRAINED or is_hub_name(backbone) or is_there(Path(backbone, CONFIG)):
            weights = backbone
        elif backbone not in BACKBONES:
            raise InputError(
                f"{argument('backbone')} must be one of {', '.join(BACKBONES)}, an encoder's "
                f"class, or a pretrained one's OWNER/NAME or folder, not {backbone}"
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
