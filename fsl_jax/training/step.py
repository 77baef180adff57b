"""The train step: sampling, augmentation, forward, backward and update, compiled as one."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.sharding import Mesh, PartitionSpec

from fsl_jax.episodes import ImageBank, sample_episode
from fsl_jax.methods.base import Method, Metrics, Variables, initialise
from fsl_jax.training.recipe import Recipe, make_optimiser
from fsl_jax.training.sharding import AXIS, episode_mesh


class TrainState(NamedTuple):
    """Randomness is `seed` folded with `step`, so a run is the same however it is interrupted."""

    step: Array
    seed: Array
    variables: Variables
    optimiser: optax.OptState


Step = Callable[[TrainState, ImageBank], tuple[TrainState, Metrics]]


def initial_state(
    method: Method, recipe: Recipe, image_shape: tuple[int, ...], seed: int = 0
) -> TrainState:
    """Fresh weights, placed as the step places its result, or it would compile a second time."""
    everywhere = jax.NamedSharding(episode_mesh(recipe.episodes_per_step), PartitionSpec())
    return jax.device_put(_fresh_state(method, recipe, image_shape, seed), everywhere)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _fresh_state(
    method: Method, recipe: Recipe, image_shape: tuple[int, ...], seed: int
) -> TrainState:
    variables = initialise(method, jax.random.key(seed), image_shape)
    optimiser = make_optimiser(recipe, method.freeze_backbone).init(variables["params"])
    return TrainState(jnp.zeros((), jnp.int32), jnp.asarray(seed, jnp.int32), variables, optimiser)


def make_step(
    method: Method, recipe: Recipe, *, mesh: Mesh | None = None, updates: int = 1
) -> Step:
    """`state, metrics = step(state, bank)`, which donates `state`.

    One call makes `updates` updates, and each metric has an entry for each of them.
    """
    mesh = mesh or episode_mesh(recipe.episodes_per_step)
    optimiser = make_optimiser(recipe, method.freeze_backbone)
    local_episodes = recipe.episodes_per_step // mesh.size

    def episode_loss(variables: Variables, bank: ImageBank, key: Array) -> tuple[Array, tuple]:
        sample_key, dropout_key, mining_key = jax.random.split(key, 3)
        episode = sample_episode(
            sample_key,
            bank,
            recipe.shape,
            orientations=recipe.orientations,
            group_share=recipe.group_share,
            augmentation=recipe.augmentation,
        )
        episode = optax.tree.cast(episode, recipe.precision)._replace(labels=episode.labels)
        rngs = {"dropout": dropout_key, "mining": mining_key}
        (loss, metrics), changed = method.apply(
            variables, episode, method="loss", rngs=rngs, mutable=["batch_stats"]
        )
        return loss, ({"loss": loss, **metrics}, changed["batch_stats"])

    def mean_loss(params: optax.Params, state: TrainState, bank: ImageBank) -> tuple[Array, tuple]:
        key = jax.random.fold_in(jax.random.key(state.seed), state.step)
        first = jax.lax.axis_index(AXIS) * local_episodes

        def numbered(number: Array) -> tuple[Array, tuple]:
            variables = {**state.variables, "params": params}
            return episode_loss(variables, bank, jax.random.fold_in(key, number))

        if local_episodes == 1:  # a mapped axis of one would still cost transposes
            return numbered(first)
        each = jax.vmap(numbered)(first + jnp.arange(local_episodes))
        return jax.tree.map(lambda values: values.mean(axis=0), each)

    def update(state: TrainState, bank: ImageBank) -> tuple[TrainState, Metrics]:
        params = state.variables["params"]
        local = jax.grad(mean_loss, has_aux=True)(params, state, bank)
        gradients, (metrics, batch_stats) = jax.lax.pmean(local, AXIS)
        metrics["gradient_norm"] = optax.tree.norm(gradients)
        changes, optimiser_state = optimiser.update(gradients, state.optimiser, params)
        params = optax.apply_updates(params, changes)
        variables = {**state.variables, "params": params, "batch_stats": batch_stats}
        return TrainState(state.step + 1, state.seed, variables, optimiser_state), metrics

    def step(state: TrainState, bank: ImageBank) -> tuple[TrainState, Metrics]:
        if updates > 1:
            return jax.lax.scan(lambda state, _: update(state, bank), state, length=updates)
        state, metrics = update(state, bank)
        return state, jax.tree.map(jnp.atleast_1d, metrics)

    everywhere = PartitionSpec()
    sharded = jax.shard_map(
        step, mesh=mesh, in_specs=everywhere, out_specs=everywhere, check_vma=False
    )
    replicated = jax.NamedSharding(mesh, everywhere)
    return jax.jit(sharded, donate_argnums=0, in_shardings=replicated, out_shardings=replicated)
