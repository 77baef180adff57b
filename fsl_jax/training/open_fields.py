"""Filling the fields that a `Recipe` leaves open, to suit the method, the data and `init`."""

from collections.abc import Mapping
from dataclasses import replace

from fsl_jax.data.dataset import Dataset
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.methods import Method
from fsl_jax.networks.summaries import Layered
from fsl_jax.training.frozen_layers import uses_frozen_maps
from fsl_jax.training.recipe import DEFAULTS, Recipe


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
    """`usual`, changed by each table of defaults.toml that applies, and then by what is `asked`."""
    usual = replace(usual.filled(), **method.recipe_hints)
    adapters, photos = bool(asked.adapter_rank), not preprocessing.finds_ink
    frozen_maps = uses_frozen_maps(method) and not adapters
    tunes_weights = fine_tuning and not (adapters or frozen_maps)
    large_backbone = tunes_weights and isinstance(method.encoder, Layered)
    situations = {
        "sgd": asked.filled(usual).optimiser == "sgd",
        "adapters": adapters,
        "impostors": bool(dataset.impostors),
        "listed-pairs": dataset.from_pairs,
        "unturnable": not dataset.turnable,
        "photos": photos,
        "photos-of-writing": photos and dataset.preprocessing.colour == "strokes",
        "frozen-maps": frozen_maps,
        "large-backbone": large_backbone,
        "frozen-large-backbone": large_backbone and method.freeze_backbone,
    }
    for situation, holds in situations.items():
        if holds:
            usual = replace(usual, **DEFAULTS[situation])

    if frozen_maps:  # only the new layers learn
        usual = replace(
            usual, steps=max(1, usual.steps // 4), learning_rate=usual.learning_rate / 3
        )
    elif large_backbone:
        usual = replace(usual, steps=max(1, usual.steps // 10), train_way=min(usual.train_way, 5))
    elif tunes_weights:
        usual = replace(usual, learning_rate=usual.learning_rate / 5)

    smallest = min(training_sizes.values())
    shot = max(1, min(usual.train_shot, smallest - 1))
    query = max(1, min(usual.train_query, smallest - (asked.train_shot or shot)))
    way = max(2, min(usual.train_way, len(training_sizes)))
    return asked.filled(replace(usual, train_way=way, train_shot=shot, train_query=query))
