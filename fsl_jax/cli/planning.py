"""The arguments of `train`: flags win over `--init` and the data, and those over the recipe."""

import argparse
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import flax.linen as nn

from fsl_jax.cli.options import overridden, task_of
from fsl_jax.data.dataset import Dataset, split_classes
from fsl_jax.data.preprocessing import Preprocessing
from fsl_jax.episodes import EpisodeShape
from fsl_jax.errors import InputError
from fsl_jax.methods import Method
from fsl_jax.model import Model
from fsl_jax.model_file import load_model
from fsl_jax.networks import BACKBONES
from fsl_jax.pretrained import PRETRAINED
from fsl_jax.settings import require_range
from fsl_jax.training.recipe import Recipe
from fsl_jax.training.recipes import PAPER_QUERIES, adapt, for_fine_tuning, named_plan


class Request(NamedTuple):
    method: Method
    dataset: Dataset
    recipe: Recipe
    task: EpisodeShape
    preprocessing: Preprocessing
    init: Model | None


def plan_request(
    name: str, options: argparse.Namespace, open_data: Callable[[], Dataset]
) -> Request:
    """The flags are checked before the data is opened, which can take a while."""
    method, recipe, drawing_size = named_plan(name, options.recipe)
    task_of(options, {})
    overridden(recipe, options)
    init = _initial_model(options)
    if init and type(init.method) is type(method) and "pretrained" not in init.origin:
        method = init.method.clone(freeze_backbone=False)
    method = overridden(method, options).clone(encoder=_encoder(options, init or method))
    if method.freeze_backbone and not init:
        raise InputError("--freeze-backbone needs weights: give --init, or a pretrained --backbone")

    dataset = open_data()
    preprocessing = init.preprocessing if init else dataset.preprocessing
    size = drawing_size if preprocessing.colour == "ink" and not init else preprocessing.size
    size = size if options.image_size is None else options.image_size
    require_range("image_size", size, 8, 1024)
    preprocessing = Preprocessing(size, options.colour or preprocessing.colour)

    splits = split_classes(dataset, options.way, options.seed)
    task = task_of(options, dataset.sizes_of(splits["val"] + splits["test"]))
    if options.recipe == "paper":
        queries = PAPER_QUERIES.get((task.way, task.shot), task.query)
        recipe = dataclasses.replace(
            recipe, train_way=task.way, train_shot=task.shot, train_query=queries
        )
    recipe = adapt(
        recipe, dataset, dataset.sizes_of(splits["train"]), preprocessing.colour == "ink"
    )
    if init:
        recipe = for_fine_tuning(
            recipe, large="pretrained" in init.origin, frozen=method.freeze_backbone
        )
    return Request(method, dataset, overridden(recipe, options), task, preprocessing, init)


def _initial_model(options: argparse.Namespace) -> Model | None:
    backbone = options.backbone
    if backbone and backbone not in BACKBONES and not Path(backbone, "config.json").is_file():
        raise InputError(
            f"--backbone must be one of {', '.join(BACKBONES)}, or a folder with a pretrained "
            f"one's files, not {backbone}"
        )
    pretrained = backbone if backbone in PRETRAINED or backbone not in BACKBONES else None
    source = options.init or pretrained
    return load_model(source) if source else None


def _encoder(options: argparse.Namespace, default: Model | Method) -> nn.Module:
    encoder = (default.method if isinstance(default, Model) else default).encoder
    if options.backbone in BACKBONES and type(encoder) is not BACKBONES[options.backbone]:
        encoder = BACKBONES[options.backbone]()
    if options.width is None:
        return encoder
    if not hasattr(encoder, "width"):
        raise InputError("a pretrained backbone has no --width to set")
    require_range("width", options.width, 1)
    return encoder.clone(width=options.width)
