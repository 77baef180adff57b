"""From a plan to a compiled step, decoded images and first weights. No run is written here."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from fsl_jax.data.dataset import split_classes
from fsl_jax.data.image_set import ImageSet, in_parts, take
from fsl_jax.data.on_disk import is_too_large, read_once, read_through_disk
from fsl_jax.episodes import Augment, HostImages, ImageBank
from fsl_jax.evaluation.results import OWN_CODE
from fsl_jax.features import bytes_of
from fsl_jax.methods.base import Variables
from fsl_jax.methods.description import describe
from fsl_jax.models.seen_classes import unseen_classes
from fsl_jax.system.files import digest_of
from fsl_jax.training import averaging, checks, loop
from fsl_jax.training.fine_tuning import inherit
from fsl_jax.training.frozen_layers import FrozenLayers, uses_frozen_maps
from fsl_jax.training.planning import Plan
from fsl_jax.training.provenance import provenance_of
from fsl_jax.training.step import make_step
from fsl_jax.training.update import Optimiser, TrainState, fresh_state


class Prepared(NamedTuple):
    """`settings` are what a run must share with the one that it resumes.

    In `splits` and `images`, impostors follow all the other classes. `whole` gives a model's
    variables from those that the step trains. `provenance` is from `provenance_of`.
    """

    splits: dict[str, list[str]]
    images: dict[str, ImageSet]
    bank: ImageBank
    step: Any
    start: TrainState
    settings: dict[str, Any]
    whole: Callable[[Variables], Variables]
    provenance: dict[str, str]


def prepare_run(
    plan: Plan,
    optimiser: Optimiser | None,
    augmentation: Augment | None,
    evaluation_seed: int,
    test: bool,
) -> Prepared:
    method, dataset, recipe, task, preprocessing, init, seed, split_seed = plan
    splits = splits_of(plan, test)
    used = {split: names for split, names in splits.items() if test or split != "test"}
    listed = {split: dataset.sizes_of(names) for split, names in used.items()}
    impostors, frozen = dataset.impostors or {}, None
    stepped, distort, shape = method, augmentation, tuple[int, ...](preprocessing.shape)
    stored_image = jax.ShapeDtypeStruct(shape, np.uint8)
    if init and (recipe.adapter_rank or uses_frozen_maps(method)):
        backbone = dataclasses.replace(init, preprocessing=preprocessing)  # type: ignore[type-var]
        frozen = FrozenLayers.of(backbone, recipe, sum(listed["train"].values()), augmentation)
        stepped, distort, shape = method.clone(encoder=frozen.rest), frozen.one_view, frozen.shape
        stored_image = jax.ShapeDtypeStruct((frozen.views, *shape), np.float16)
    updates = loop.updates_per_call(recipe)
    step = make_step(stepped, recipe, updates=updates, optimiser=optimiser, augmentation=distort)
    state_arguments = stepped, recipe, shape, optimiser, seed

    def compiled_for(sizes: checks.Sizes) -> Any:
        counts = {split: sum(each.values()) for split, each in sizes.items()}
        stored = jax.ShapeDtypeStruct((counts["train"], *stored_image.shape), stored_image.dtype)
        bank = _bank(on_disk or stored, sizes["train"], impostors)
        total = sum(counts.values())
        on_host = 0 if on_disk else total * bytes_of(stored_image)
        state = fresh_state.eval_shape(*state_arguments)
        return checks.compile_within_memory(step, state, bank, recipe, total, on_host)

    images: dict[str, ImageSet] = {}
    read, on_disk = partial(read_once, dataset), None
    if is_too_large(dataset, list(itertools.chain(*used.values())), preprocessing):
        read = partial(read_through_disk, dataset)
        if not frozen:
            on_disk = HostImages(lambda rows: take(images["train"], rows), shape)
    compiled = compiled_for(listed)
    images |= {split: read(names, preprocessing) for split, names in used.items()}
    if (found := {split: images[split].sizes for split in images}) != listed:
        genuine = {split: _genuine(sizes, impostors) for split, sizes in found.items()}
        checks.require_all_episodes(genuine, recipe, task)  # unreadable files were skipped
        compiled = compiled_for(found)
    taught = images["train"]
    stored = frozen.activations(taught, seed) if frozen else on_disk or taught.images
    bank = _bank(stored, taught.sizes, impostors)
    start = jax.device_get(fresh_state(*state_arguments))
    if init:
        fresh = averaging.for_use(start.variables)
        variables = inherit(method, fresh, init, with_network=not frozen)
        variables = frozen.filled(variables) if frozen else variables
        variables = averaging.started(variables) if recipe.average_weights else variables
        start = start._replace(variables=variables)
    provenance = provenance_of(plan, optimiser, augmentation, start.variables["params"])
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
        # Under other libraries, only the shape of its state and its name say which code it is.
        "own_optimiser": optimiser and _digest([str(jax.tree.structure(start)).encode()]),
        "own_augmentation": getattr(augmentation, "__name__", "unnamed") if augmentation else None,
        "own_programs": {name: provenance[name] for name in OWN_CODE if name in provenance},
    }
    whole: Any = frozen.whole if frozen else dict
    return Prepared(splits, images, bank, compiled, start, settings, whole, provenance)


def splits_of(plan: Plan, test: bool) -> dict[str, list[str]]:
    """Each split's classes and then their impostors, once it is known that the episodes fit."""
    dataset = plan.dataset
    splits = split_classes(dataset, plan.task.way, plan.split_seed)
    if plan.init and test:
        splits = splits | {"test": unseen_classes(plan.init, dataset, splits["test"])}
    used = {split: names for split, names in splits.items() if test or split != "test"}
    sizes = {split: dataset.sizes_of(names) for split, names in used.items()}
    checks.require_all_episodes(sizes, plan.recipe, plan.task)
    return {split: dataset.with_impostors(names) for split, names in splits.items()}


def _genuine(sizes: Mapping[str, int], impostors: Mapping[str, str]) -> dict[str, int]:
    """The sizes of the classes that imitate no other."""
    imitations = set(impostors.values())
    return {name: size for name, size in sizes.items() if name not in imitations}


def _bank(stored: Any, sizes: Mapping[str, int], impostors: Mapping[str, str]) -> ImageBank:
    """The bank of classes with these `sizes`. `stored` is their images, or only their shape."""
    genuine = _genuine(sizes, impostors)
    classes = ImageSet(stored, tuple(genuine), np.array([*genuine.values()]))
    imitations = np.array([sizes.get(impostors.get(name, ""), 0) for name in genuine])
    parts: list[Any] = [classes.counts, classes.groups, imitations if imitations.any() else None]
    return ImageBank(stored, *parts)


def _digest_of_images(images: ImageSet) -> str:
    parts = (take(images, rows) for rows in in_parts(images, np.arange(len(images.images))))
    return _digest(itertools.chain(parts, [images.counts]))


def _digest(parts: Iterable[Any]) -> str:
    return digest_of(parts)[:16]
