"""Filling what a recipe leaves open, to suit the method, the data and the first weights."""

from collections.abc import Mapping
from dataclasses import replace

from fsl_jax.data.dataset import Dataset
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.methods import Method
from fsl_jax.models.backbones import name_of_network
from fsl_jax.training.frozen_layers import uses_frozen_maps
from fsl_jax.training.named_recipes import UNDISTORTED
from fsl_jax.training.recipe import Recipe


def suited_recipe(
    asked: Recipe,
    usual: Recipe,
    method: Method,
    training_sizes: Mapping[str, int],
    preprocessing: Preprocessing,
    dataset: Dataset,
    *,
    fine_tuning: bool,
) -> Recipe:
    """Each step changes `usual`, and what is `asked` wins over all of them."""
    usual = replace(usual.filled(), **method.recipe_hints)
    if asked.filled(usual).optimiser == "sgd":  # the papers' values; its steps follow the gradient
        usual = replace(usual, learning_rate=0.05, weight_decay=5e-4, clip=5.0)

    if asked.adapter_rank:
        usual = _for_adapters(usual)
    if dataset.impostors:
        usual = replace(usual, train_shot=1)
    if dataset.impostors or dataset.from_pairs:
        usual = replace(usual, chosen_on="pairs")

    smallest = min(training_sizes.values())
    shot = max(1, min(usual.train_shot, smallest - 1))
    query = max(1, min(usual.train_query, smallest - (asked.train_shot or shot)))
    way = max(2, min(usual.train_way, len(training_sizes)))
    usual = replace(usual, train_way=way, train_shot=shot, train_query=query)

    if not dataset.turnable:
        usual = replace(usual, orientations=1, group_share=0.0)
    if not preprocessing.finds_ink:
        is_writing = dataset.preprocessing.colour == "strokes"
        usual = replace(usual, flip=not is_writing, shift=0.125, elastic=0.0, jitter=0.3)
    if asked.adapter_rank:
        usual = replace(usual, orientations=1)
    elif uses_frozen_maps(method):
        usual = _for_frozen_maps(usual)
    elif fine_tuning and name_of_network(method.encoder):
        usual = _for_large_backbone(usual, frozen=method.freeze_backbone)
    elif fine_tuning:
        usual = replace(usual, learning_rate=usual.learning_rate / 5)
    return asked.filled(usual)


def _for_adapters(usual: Recipe) -> Recipe:
    return replace(
        usual,
        steps=240,
        episodes_per_step=2,
        train_way=10,
        optimiser="adam",
        learning_rate=1e-3,
        weight_decay=0.0,
        validations=3,
    )


def _for_frozen_maps(usual: Recipe) -> Recipe:
    """New layers learn from nothing. With no distortion, each image's maps are computed once."""
    steps, rate = max(1, usual.steps // 4), usual.learning_rate / 3
    return UNDISTORTED.filled(
        replace(usual, steps=steps, learning_rate=rate, orientations=1, validations=2)
    )


def _for_large_backbone(usual: Recipe, *, frozen: bool) -> Recipe:
    """Few, small and gentle steps keep what the weights know."""
    return replace(
        usual,
        steps=max(1, usual.steps // 10),
        episodes_per_step=1,
        train_way=min(usual.train_way, 5),
        optimiser="adam",
        learning_rate=1e-4 if frozen else 1e-5,
        weight_decay=0.0,
        validations=2,
    )
