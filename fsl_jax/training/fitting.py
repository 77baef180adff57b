"""Fitting what a recipe leaves open to the data, and to the weights that training starts from."""

from collections.abc import Mapping

from fsl_jax.data.dataset import Dataset
from fsl_jax.data.preprocessing import Preprocessing
from fsl_jax.methods import MAML, Baseline, Method
from fsl_jax.models.model import Model
from fsl_jax.models.pretrained import backbone_of
from fsl_jax.training.recipe import Recipe, is_fitted, marked_fitted, suggest


def fit_recipe(
    recipe: Recipe,
    method: Method,
    dataset: Dataset,
    training_sizes: Mapping[str, int],
    preprocessing: Preprocessing,
    init: Model | None,
) -> Recipe:
    if is_fitted(recipe):
        return recipe
    if isinstance(method, MAML):  # its steps suit the way that they were trained for
        recipe = suggest(recipe, train_way=5, train_shot=2, train_query=5, episodes_per_step=4)
    if recipe.optimiser == "sgd":  # the papers' values; its steps follow the gradient's size
        recipe = suggest(recipe, learning_rate=0.05, weight_decay=5e-4, clip=5.0)
    recipe = _for_sizes(recipe, training_sizes)
    if not dataset.turnable:
        recipe = suggest(recipe, orientations=1, group_share=0.0)
    if preprocessing.colour != "ink":
        recipe = suggest(recipe, flip=True, shift=0.125, elastic=0.0, jitter=0.3)
    if init and backbone_of(method.encoder):
        recipe = _for_large_backbone(recipe, frozen=method.freeze_backbone)
    elif init:
        recipe = suggest(recipe, learning_rate=recipe.learning_rate / 5)
    return marked_fitted(recipe)


def fit_method(method: Method, recipe: Recipe, training_classes: int) -> Method:
    if isinstance(method, Baseline):
        return method.clone(classes=training_classes * recipe.orientations)
    return method


def _for_sizes(recipe: Recipe, sizes: Mapping[str, int]) -> Recipe:
    smallest = min(sizes.values())
    recipe = suggest(
        recipe,
        train_way=min(recipe.train_way, len(sizes)),
        train_shot=max(1, min(recipe.train_shot, smallest - 1)),
    )
    left = smallest - recipe.train_shot
    return suggest(recipe, train_query=max(1, min(recipe.train_query, left)))


def _for_large_backbone(recipe: Recipe, *, frozen: bool) -> Recipe:
    """Few, small and gentle steps keep what the weights know."""
    return suggest(
        recipe,
        steps=max(1, recipe.steps // 10),
        episodes_per_step=1,
        train_way=min(recipe.train_way, 5),
        optimiser="adam",
        learning_rate=1e-4 if frozen else 1e-5,
        weight_decay=0.0,
        validations=2,
    )
