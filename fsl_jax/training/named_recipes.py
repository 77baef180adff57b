"""The recipes that go by name. Their times and results are in docs/results.md.

They live here, not in `experiments/`, because a researcher's own package of that name would
hide ours from `fsl-jax train`.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from fsl_jax.episodes import EpisodeShape
from fsl_jax.errors import InputError
from fsl_jax.methods import (
    FEAT,
    MAML,
    R2D2,
    Baseline,
    Matching,
    Method,
    Prototypical,
    Relation,
    Siamese,
    Triplet,
)
from fsl_jax.naming import argument
from fsl_jax.networks import Conv7, Directions, PooledConv4, ResNet7
from fsl_jax.training.recipe import Recipe


class Named(NamedTuple):
    """`usual` may still be fitted to the data, and `fixed` is kept whatever the data.

    `fine_tunes` is the method whose run of the same recipe this one is meant to start from.
    `on_photos` are the arguments of `plan` that stand in there, unless a network is named.
    """

    method: Method
    usual: Recipe
    fixed: Recipe = Recipe()
    drawing_size: int = 28
    fine_tunes: str | None = None
    on_photos: Mapping[str, Any] = {}


FULL = Recipe(steps=5000, validations=10)
# Sung et al.'s schedule, which distorts neither drawings nor photos.
PAPER = Recipe(
    steps=1_000_000,
    episodes_per_step=1,
    orientations=4,
    group_share=0.0,
    optimiser="adam",
    learning_rate=1e-3,
    schedule="halving",
    weight_decay=0.0,
    validations=200,
)
UNDISTORTED = Recipe(affine=0.0, shift=0.0, elastic=0.0, flip=False, crop=0.0, jitter=0.0)
PAPER_QUERIES = {(5, 1): 19, (5, 5): 15, (20, 1): 10, (20, 5): 5}

# The rows of the CIFAR-FS table.
CIFAR = Recipe(steps=9000, episodes_per_step=1, train_way=32, train_shot=2)
MILD_CIFAR = replace(CIFAR, affine=0.05, train_way=20, train_shot=3, validations=4)
CIFAR_RATE = Recipe(learning_rate=4e-3)
MILD_FIXED = replace(CIFAR_RATE, jitter=0.2)

VERIFICATION = Recipe(
    steps=600,
    episodes_per_step=4,
    train_way=2,
    train_query=3,
    affine=0.04,
    shift=0.02,
    elastic=0.01,
    optimiser="adam",
    learning_rate=3e-3,
    weight_decay=0.0,
    validations=4,
    chosen_on="pairs",
)
LEARNING_MAML = MAML(
    PooledConv4(64),
    inner_steps=2,
    inner_rate=0.5,
    encoder_share=0.02,
    learned_rates=True,
    shared_statistics=True,
    centred_steps=True,
)
BY_PATCHES: dict[str, Any] = {
    "encoder": Directions(),
    "compares": "patches",
    "embedding_size": 96,
}
ADAPTED = {"backbone": "dinov2-small", "adapter_rank": 8, "compares": "vectors"}

RECIPES = {
    "quick": (Recipe(), Recipe()),
    "full": (FULL, Recipe()),
    "paper": (PAPER, UNDISTORTED),
    "cifar": (CIFAR, CIFAR_RATE),
    "verification": (VERIFICATION, Recipe()),
}
SPECIAL: dict[tuple[type, str], Named] = {
    (type(method), "full"): Named(method, FULL, drawing_size=32)
    for method in (
        Siamese(Conv7(), criterion="verification"),
        Triplet(Conv7()),
        Prototypical(Conv7(), distance="cosine"),
        Matching(Conv7()),
        Baseline(ResNet7()),
        R2D2(ResNet7()),
        FEAT(ResNet7()),
    )
}
SPECIAL |= {
    (MAML, "quick"): Named(LEARNING_MAML, Recipe()),
    (MAML, "full"): Named(LEARNING_MAML, FULL),
    (Siamese, "verification"): Named(
        Siamese(criterion="verification", **BY_PATCHES),
        VERIFICATION,
        on_photos=ADAPTED | {"criterion": "supervised-contrastive"},
    ),
    (Triplet, "verification"): Named(Triplet(**BY_PATCHES), VERIFICATION, on_photos=ADAPTED),
    (Relation, "full"): Named(
        Relation(Conv7(96), hidden=64, cosine_weight=0.03),
        replace(FULL, steps=11_000),
        drawing_size=32,
    ),
    (Relation, "paper"): Named(Relation(joint_norm=False, shot_pooling="sum"), PAPER, UNDISTORTED),
    (Relation, "cifar"): Named(
        Relation(criterion="softmax", hidden=64, cosine_weight=1.0, mirrored_views=True),
        replace(MILD_CIFAR, steps=11_000),
        MILD_FIXED,
    ),
    (Prototypical, "cifar"): Named(
        Prototypical(PooledConv4(), distance="cosine", mirrored_views=True), CIFAR, CIFAR_RATE
    ),
    (MAML, "cifar"): Named(
        MAML(inner_rate=0.3, encoder_share=0.01, freeze_statistics=True, mirrored_views=True),
        replace(MILD_CIFAR, steps=200, weight_decay=0.0, validations=1),
        # Trained on fewer shots, its features grow until the steps on five overshoot.
        replace(MILD_FIXED, learning_rate=1e-4, train_shot=5),
        fine_tunes="prototypical",
    ),
    (Baseline, "cifar"): Named(
        Baseline(ResNet7(), mirrored_views=True),
        replace(
            MILD_CIFAR,
            steps=6000,
            train_way=64,
            train_shot=1,
            train_query=1,
            weight_decay=0.2,
            validations=5,
        ),
        MILD_FIXED,
    ),
    (R2D2, "cifar"): Named(
        R2D2(ResNet7(), mirrored_views=True),
        replace(MILD_CIFAR, steps=300, train_query=3, validations=1),
        replace(MILD_FIXED, learning_rate=3e-4),
        fine_tunes="baseline",
    ),
}


def named(kind: type[Method], recipe: str) -> Named:
    """A method with no entry of its own gets its defaults, and the common recipe of that name."""
    if recipe not in RECIPES:
        raise InputError(f"{argument('recipe')} must be one of {', '.join(RECIPES)}, not {recipe}")
    return SPECIAL.get((kind, recipe)) or Named(kind(), *RECIPES[recipe])


def shaped_like(recipe: Recipe, task: EpisodeShape) -> Recipe:
    """The paper trains on episodes of the task's own shape."""
    queries = PAPER_QUERIES.get((task.way, task.shot), task.query)
    return replace(recipe, train_way=task.way, train_shot=task.shot, train_query=queries)
