"""The recipes that go by name. Their times and results are in docs/results.md.

They live here, not in `experiments/`, because a researcher's own package of that name would
hide ours from `fsl-jax train`.
"""

from typing import NamedTuple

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
from fsl_jax.networks import Conv7, PooledConv4, ResNet7
from fsl_jax.training.recipe import Recipe, insist, preset, suggest


class Named(NamedTuple):
    """`fine_tunes` is the method whose run of the same recipe this one is meant to start from."""

    method: Method
    recipe: Recipe
    drawing_size: int = 28
    fine_tunes: str | None = None


QUICK = preset()
FULL = preset(steps=5000, validations=10)
# Sung et al.'s schedule, which distorts neither drawings nor photos.
PAPER = insist(
    preset(
        steps=1_000_000,
        episodes_per_step=1,
        orientations=4,
        group_share=0.0,
        optimiser="adam",
        learning_rate=1e-3,
        schedule="halving",
        weight_decay=0.0,
        validations=200,
    ),
    affine=0.0,
    shift=0.0,
    elastic=0.0,
    flip=False,
    crop=0.0,
    jitter=0.0,
)
PAPER_QUERIES = {(5, 1): 19, (5, 5): 15, (20, 1): 10, (20, 5): 5}

# The rows of the CIFAR-FS table.
CIFAR = insist(
    preset(steps=9000, episodes_per_step=1, train_way=32, train_shot=2), learning_rate=4e-3
)
MILD_CIFAR = insist(
    suggest(CIFAR, affine=0.05, train_way=20, train_shot=3, validations=4), jitter=0.2
)

RECIPES = {"quick": QUICK, "full": FULL, "paper": PAPER, "cifar": CIFAR}
SPECIAL: dict[tuple[type, str], Named] = {
    (Relation, "full"): Named(
        Relation(Conv7(96), hidden=64, cosine_weight=0.03), suggest(FULL, steps=11_000), 32
    ),
    (Siamese, "full"): Named(Siamese(Conv7(), criterion="verification"), FULL, 32),
    (Triplet, "full"): Named(Triplet(Conv7()), FULL, 32),
    (Prototypical, "full"): Named(Prototypical(Conv7(), distance="cosine"), FULL, 32),
    (Matching, "full"): Named(Matching(Conv7()), FULL, 32),
    (Baseline, "full"): Named(Baseline(ResNet7()), FULL, 32),
    (R2D2, "full"): Named(R2D2(ResNet7()), FULL, 32),
    (FEAT, "full"): Named(FEAT(ResNet7()), FULL, 32),
    (Relation, "paper"): Named(Relation(joint_norm=False, shot_pooling="sum"), PAPER),
    (Relation, "cifar"): Named(
        Relation(criterion="softmax", hidden=64, cosine_weight=1.0, mirrored_views=True),
        suggest(MILD_CIFAR, steps=11_000),
    ),
    (Prototypical, "cifar"): Named(
        Prototypical(PooledConv4(), distance="cosine", mirrored_views=True), CIFAR
    ),
    (MAML, "cifar"): Named(
        MAML(inner_rate=0.3, encoder_share=0.01, freeze_statistics=True, mirrored_views=True),
        # Trained on fewer shots, its features grow until the steps on five overshoot.
        insist(
            suggest(MILD_CIFAR, steps=200, weight_decay=0.0, validations=1),
            learning_rate=1e-4,
            train_shot=5,
        ),
        fine_tunes="prototypical",
    ),
    (Baseline, "cifar"): Named(
        Baseline(ResNet7(), mirrored_views=True),
        suggest(
            MILD_CIFAR,
            steps=6000,
            train_way=64,
            train_shot=1,
            train_query=1,
            weight_decay=0.2,
            validations=5,
        ),
    ),
    (R2D2, "cifar"): Named(
        R2D2(ResNet7(), mirrored_views=True),
        insist(suggest(MILD_CIFAR, steps=300, train_query=3, validations=1), learning_rate=3e-4),
        fine_tunes="baseline",
    ),
}


def named(kind: type[Method], recipe: str) -> Named:
    """A method with no entry of its own gets its defaults, and the common recipe of that name."""
    if recipe not in RECIPES:
        raise InputError(f"{argument('recipe')} must be one of {', '.join(RECIPES)}, not {recipe}")
    return SPECIAL.get((kind, recipe)) or Named(kind(), RECIPES[recipe])


def shaped_like(recipe: Recipe, task: EpisodeShape) -> Recipe:
    """The paper trains on episodes of the task's own shape."""
    queries = PAPER_QUERIES.get((task.way, task.shot), task.query)
    return suggest(recipe, train_way=task.way, train_shot=task.shot, train_query=queries)
