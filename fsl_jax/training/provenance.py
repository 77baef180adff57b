"""Digests of what a model was trained with, by which `fsl-jax table` tells runs apart."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import optax

from fsl_jax.augment import Augmentation, augment
from fsl_jax.data.dataset import data_digest
from fsl_jax.episodes import Augment
from fsl_jax.evaluation.results import training_of
from fsl_jax.models.model import Model
from fsl_jax.system.files import digest_of
from fsl_jax.training.optimisers import for_method
from fsl_jax.training.planning import Plan
from fsl_jax.training.update import Optimiser


def provenance_of(
    plan: Plan, optimiser: Optimiser | None, augmentation: Augment | None, params: optax.Params
) -> dict[str, str]:
    """Entries of a model's `origin`. Runs that differ only in their seeds share them."""
    found = {"data_digest": data_digest(plan.dataset, "train")}
    if isinstance(init := plan.init, Model) and "seed" in init.origin:
        earlier = training_of(init.description, vars(init.preprocessing), init.origin)
        found["init_settings"] = earlier["settings"]
    if optimiser:
        rule = optax.with_extra_args_support(for_method(plan.method, optimiser))
        found["own_optimiser"] = _of_program(partial(_first_update, rule), params)
    if isinstance(augmentation, Augmentation):
        augmentation = partial(augment, augmentation=augmentation)
    if augmentation:
        image = jax.ShapeDtypeStruct(plan.preprocessing.shape, np.float32)
        found["own_augmentation"] = _of_program(augmentation, jax.random.key(0), image)
    return {name: digest for name, digest in found.items() if digest}


def _first_update(rule: optax.GradientTransformationExtraArgs, params: optax.Params) -> Any:
    value, state = optax.tree.sum(params), rule.init(params)
    return rule.update(params, state, params, value=value, grad=params, value_fn=optax.tree.sum)


def _of_program(function: Callable[..., Any], *arguments: Any) -> str:
    """Unlike a function's name, its program holds its constants, such as a learning rate."""
    program = jax.jit(lambda *given: function(*given)).lower(*arguments)
    return digest_of([program.as_text().encode()])[:16]
