"""The named recipes. Their times and results are in docs/results.md.

They live here, not in `experiments/`, because a researcher's own package of that name would
hide ours from `fsl-jax train`.
"""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

from fsl_jax.data.dataset import Dataset
from fsl_jax.methods import METHODS, Matching, Method, Prototypical, Relation, Siamese, Triplet
from fsl_jax.networks import Conv7
from fsl_jax.training.recipe import Recipe


class Plan(NamedTuple):
    method: Method
    recipe: Recipe
    drawing_size: int = 28


QUICK = Recipe()
FULL = Recipe(steps=5000, validations=10)
# Sung et al.'s schedule. The task's shape replaces the training shape.
PAPER = Recipe(
    steps=1_000_000,
    episodes_per_step=1,
    orientations=4,
    group_share=0.0,
    affine=0.0,
    shift=0.0,
    elastic=0.0,
    optimiser="adam",
    learning_rate=1e-3,
    schedule="halving",
    weight_decay=0.0,
    validations=200,
)
PAPER_QUERIES = {(5, 1): 19, (5, 5): 15, (20, 1): 10, (20, 5): 5}

PLANS = {
    ("relation", "full"): Plan(
        Relation(Conv7(96), hidden=64, cosine_weight=0.03),
        dataclasses.replace(FULL, steps=11_000),
        drawing_size=32,
    ),
    ("siamese", "full"): Plan(Siamese(Conv7(), criterion="verification"), FULL, drawing_size=32),
    ("triplet", "full"): Plan(Triplet(Conv7()), FULL, drawing_size=32),
    ("prototypical", "full"): Plan(Prototypical(Conv7(), distance="cosine"), FULL, drawing_size=32),
    ("matching", "full"): Plan(Matching(Conv7()), FULL, drawing_size=32),
    ("relation", "paper"): Plan(Relation(joint_norm=False, shot_pooling="sum"), PAPER),
}
RECIPES = {"quick": QUICK, "full": FULL, "paper": PAPER}


def named_plan(method: str, recipe: str) -> Plan:
    """A method with no plan of its own gets its defaults, and the common recipe of that name."""
    return PLANS.get((method, recipe)) or Plan(METHODS[method](), RECIPES[recipe])


def adapt(recipe: Recipe, dataset: Dataset, sizes: Mapping[str, int], drawings: bool) -> Recipe:
    """A recipe made for Omniglot, fitted to training classes of these `sizes`."""
    smallest = min(sizes.values())
    shot = max(1, min(recipe.train_shot, smallest - 1))
    recipe = dataclasses.replace(
        recipe,
        train_way=min(recipe.train_way, len(sizes)),
        train_shot=shot,
        train_query=max(1, min(recipe.train_query, smallest - shot)),
    )
    if not dataset.turnable:
        recipe = dataclasses.replace(recipe, orientations=1, group_share=0.0)
    if not drawings and recipe.affine:
        recipe = dataclasses.replace(recipe, flip=True, shift=0.125, elastic=0.0)
    return recipe


def for_fine_tuning(recipe: Recipe, *, large: bool, frozen: bool) -> Recipe:
    """Gentler steps keep what the weights know. A `large` backbone gets fewer, smaller episodes."""
    if not large:
        return dataclasses.replace(recipe, learning_rate=recipe.learning_rate / 5)
    return dataclasses.replace(
        recipe,
        steps=max(1, recipe.steps // 10),
        episodes_per_step=1,
        train_way=min(recipe.train_way, 5),
        optimiser="adam",
        learning_rate=1e-4 if frozen else 1e-5,
        weight_decay=0.0,
        validations=2,
    )
