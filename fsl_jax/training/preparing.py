"""From a plan to a compiled step, decoded images and first weights. Nothing is written here."""

import dataclasses
import itertools
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from fsl_jax.data.image_set import ImageSet, in_parts, take
from fsl_jax.data.on_disk import is_too_large, read_through_disk
from fsl_jax.episodes import Augment, ImageBank
from fsl_jax.files import digest_of
from fsl_jax.host_images import HostImages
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
    bank: ImageBank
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

    def compiled_for(sizes: checks.Sizes, on_disk: HostImages | None) -> Any:
        checks.require_all_episodes(sizes, recipe, task)
        shapes = fresh_state.eval_shape(*state_arguments)
        return checks.compile_within_memory(
            step, shapes, recipe, sizes, preprocessing.shape, on_disk
        )

    used = {split: names for split, names in splits.items() if test or split != "test"}
    listed = {split: dataset.sizes_of(names) for split, names in used.items()}
    images: dict[str, ImageSet] = {}
    read, on_disk = dataset.read, None
    if is_too_large(dataset, list(itertools.chain(*used.values())), preprocessing):
        read = partial(read_through_disk, dataset)
        on_disk = HostImages(lambda rows: take(images["train"], rows), preprocessing.shape)
    compiled = compiled_for(listed, on_disk)
    images |= {split: read(names, preprocessing) for split, names in used.items()}
    if (found := {split: images[split].sizes for split in images}) != listed:
        compiled = compiled_for(found, on_disk)  # unreadable files were skipped
    taught: Any = images["train"]
    bank = ImageBank(on_disk or taught.images, taught.counts, taught.groups)  # type: ignore[arg-type]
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
        "data": {split: _digest_of_images(each) for split, each in images.items()},
        "init": _digest(jax.tree.leaves(init.variables)) if init else None,
        # Code cannot be compared, but the shape of its state and its name can.
        "own_optimiser": optimiser and _digest([str(jax.tree.structure(start)).encode()]),
        "own_augmentation": getattr(augmentation, "__name__", "unnamed") if augmentation else None,
    }
    return Prepared(splits, images, bank, compiled, start, settings)


def _digest_of_images(images: ImageSet) -> str:
    parts = (take(images, rows) for rows in in_parts(images, np.arange(len(images.images))))
    return _digest(itertools.chain(parts, [images.counts]))


def _digest(parts: Iterable[Any]) -> str:
    return digest_of(parts)[:16]
