"""From a plan to a compiled step, decoded images and first weights. Nothing is written here."""

import dataclasses
from typing import Any, NamedTuple

import jax

from fsl_jax.data.image_set import ImageSet
from fsl_jax.episodes import Augment
from fsl_jax.files import digest_of
from fsl_jax.methods.description import describe
from fsl_jax.models.seen import unseen_classes
from fsl_jax.training import checks, loop
from fsl_jax.training.inheriting import inherit
from fsl_jax.training.planning import Plan
from fsl_jax.training.step import make_step
from fsl_jax.training.update import Optimiser, TrainState, fresh_state


class Prepared(NamedTuple):
    """`settings` are what a run must share with the one that it resumes."""

    splits: dict[str, list[str]]
    images: dict[str, ImageSet]
    step: Any
    start: TrainState
    settings: dict[str, Any]


def prepare(
    plan: Plan,
    splits: dict[str, list[str]],
    optimiser: Optimiser | None,
    augmentation: Augment | None,
    evaluation_seed: int,
    test: bool,
) -> Prepared:
    method, dataset, recipe, task, preprocessing, init, seed, split_seed = plan
    if init and test:
        splits = splits | {"test": unseen_classes(init, dataset, splits["test"])}
    updates = loop.updates_per_call(recipe)
    step = make_step(
        method, recipe, updates=updates, optimiser=optimiser, augmentation=augmentation
    )
    state_arguments = method, recipe, preprocessing.shape, optimiser, seed

    def compiled_for(sizes: checks.Sizes) -> Any:
        checks.require_all_episodes(sizes, recipe, task)
        shapes = fresh_state.eval_shape(*state_arguments)
        return checks.compile_within_memory(step, shapes, recipe, sizes, preprocessing.shape)

    used = {split: names for split, names in splits.items() if test or split != "test"}
    listed = {split: dataset.sizes_of(names) for split, names in used.items()}
    compiled = compiled_for(listed)
    images = {split: dataset.read(names, preprocessing) for split, names in used.items()}
    if (found := {split: images[split].sizes for split in images}) != listed:
        compiled = compiled_for(found)  # unreadable files were skipped
    start = jax.device_get(fresh_state(*state_arguments))
    if init:
        start = start._replace(variables=inherit(method, start.variables, init, preprocessing))
    settings = {
        "method": describe(method),
        "recipe": dataclasses.asdict(recipe),
        "task": dataclasses.asdict(task),
        "seed": seed,
        "split_seed": split_seed,
        "evaluation_seed": evaluation_seed,
        "preprocessing": dataclasses.asdict(preprocessing),
        "data": {split: _digest([s.images, s.counts]) for split, s in images.items()},
        "init": _digest(jax.tree.leaves(init.variables)) if init else None,
        # Code cannot be compared, but the shape of its state and its name can.
        "own_optimiser": optimiser and _digest([str(jax.tree.structure(start)).encode()]),
        "own_augmentation": getattr(augmentation, "__name__", "unnamed") if augmentation else None,
    }
    return Prepared(splits, images, compiled, start, settings)


def _digest(parts: list[Any]) -> str:
    return digest_of(parts)[:16]
