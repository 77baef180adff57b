"""The train step: sampling, augmentation and the update, shared among devices and compiled."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.sharding import Mesh, PartitionSpec

from fsl_jax.episodes import (
    MASK_STREAM,
    Augment,
    Episode,
    ImageBank,
    sample_mask,
    sample_with_classes,
)
from fsl_jax.methods.base import Method, Metrics
from fsl_jax.training import averaging
from fsl_jax.training.optimisers import make_optimiser
from fsl_jax.training.recipe import Recipe
from fsl_jax.training.sharding import AXIS, episode_mesh
from fsl_jax.training.update import Optimiser, TrainState, episode_keys, make_update, map_episodes

# By default XLA orders a CPU's work for concurrency, which keeps far more arrays alive at once.
LEAST_MEMORY = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}


def make_step(
    method: Method,
    recipe: Recipe,
    *,
    mesh: Mesh | None = None,
    updates: int = 1,
    optimiser: Optimiser | None = None,
    augmentation: Augment | None = None,
) -> Any:
    """The compiled train step `state, metrics = step(state, bank)`, which samples and updates.

    It donates `state`. What `recipe` leaves out takes its usual value, with no fitting to the data.
    With `average_weights`, the moving average is `state.variables["average"]`.

    Args:
        method: The method to train.
        recipe: The episodes, their augmentation and the optimiser.
        mesh: The devices that share the episodes. By default, as many as can share them evenly.
        updates: Updates that one call makes. Each metric has an entry for each of them.
        optimiser: Any of Optax's, in place of the recipe's with its clipping and schedule.
        augmentation: `(key, image) -> image`, in place of the recipe's distortions.
    """
    recipe = recipe.filled()
    mesh = mesh or episode_mesh(recipe.episodes_per_step)
    local_episodes = recipe.episodes_per_step // mesh.size
    update = make_update(method, optimiser or make_optimiser(recipe), axis_name=AXIS)

    def sample(bank: ImageBank, key: Array) -> tuple[Episode, Array]:
        episode, classes = sample_with_classes(
            jax.random.split(key, 3)[0],  # the loss draws from the other two
            bank,
            recipe.shape,
            orientations=recipe.orientations,
            group_share=recipe.group_share,
            augmentation=augmentation or recipe.augmentation,
        )
        return optax.tree.cast(episode, recipe.precision)._replace(labels=episode.labels), classes

    def mask_of(key: Array) -> Array:
        return sample_mask(jax.random.fold_in(key, MASK_STREAM), recipe.shape)

    def advance(state: TrainState, bank: ImageBank) -> tuple[TrainState, Metrics]:
        keys = episode_keys(state, local_episodes, AXIS)
        with jax.named_scope("sampling"):
            episodes, classes = map_episodes(partial(sample, bank), keys)
            masks = map_episodes(mask_of, keys) if recipe.shape.varies else None
        state, metrics = update(state, episodes, classes, masks)
        if recipe.average_weights:
            variables = averaging.updated(state.variables, recipe.average_weights, state.step)
            state = state._replace(variables=variables)
        return state, metrics

    def step(state: TrainState, bank: ImageBank) -> tuple[TrainState, Metrics]:
        if updates > 1:
            return jax.lax.scan(lambda state, _: advance(state, bank), state, length=updates)
        state, metrics = advance(state, bank)
        return state, jax.tree.map(jnp.atleast_1d, metrics)

    everywhere = PartitionSpec()
    sharded = jax.shard_map(
        step, mesh=mesh, in_specs=everywhere, out_specs=everywhere, check_vma=False
    )
    replicated = jax.NamedSharding(mesh, everywhere)
    return jax.jit(
        sharded,
        donate_argnums=0,
        in_shardings=replicated,
        out_shardings=replicated,
        compiler_options=LEAST_MEMORY,
    )
