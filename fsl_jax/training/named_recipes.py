"""The recipes that go by name. Their times and results are in docs/results.md.

They live here, not in `experiments/`, because a researcher's own package of that name would
hide ours from `fsl-jax train`.
"""

from typing import NamedTuple

from fsl_jax.episodes import EpisodeShape
from fsl_jax.errors import InputError
from fsl_jax.methods import (
    FEAT,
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
from fsl_jax.networks import Conv7, ResNet7
from fsl_jax.training.recipe import Recipe, insist, preset, suggest


class Named(NamedTuple):
    method: Method
    recipe: Recipe
    drawing_size: int = 28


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

RECIPES = {"quick": QUICK, "full": FULL, "paper": PAPER}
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
