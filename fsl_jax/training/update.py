"""One update of the weights, from any batch of episodes and with any Optax optimiser."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.sharding import PartitionSpec

from fsl_jax.episodes import Episode
from fsl_jax.methods import Method, initialise, loss
from fsl_jax.methods.base import Metrics, Variables
from fsl_jax.training import averaging
from fsl_jax.training.optimisers import for_method, make_optimiser
from fsl_jax.training.recipe import Recipe
from fsl_jax.training.sharding import episode_mesh

Optimiser: TypeAlias = optax.GradientTransformation


class TrainState(NamedTuple):
    """The training state: the count of updates, the variables and the optimiser's state.

    Randomness is `seed` folded with `step`, so a run is the same however it is interrupted.
    """

    step: Array
    seed: Array
    variables: Variables
    optimiser: optax.OptState


def initial_state(
    method: Method,
    recipe: Recipe,
    image_shape: tuple[int, ...],
    seed: int = 0,
    *,
    optimiser: Optimiser | None = None,
) -> TrainState:
    """A fresh `TrainState`, on the devices where the train step will keep it.

    Args:
        method: The method to train.
        recipe: Gives the optimiser, and the number of devices.
        image_shape: Height, width and channels of one image.
        seed: The seed of the weights, and of every random choice in training.
        optimiser: Stands in for the recipe's. Give the same one to `make_update` or `make_step`.
    """
    recipe = recipe.filled()
    everywhere = jax.NamedSharding(episode_mesh(recipe.episodes_per_step), PartitionSpec())
    return jax.device_put(fresh_state(method, recipe, image_shape, optimiser, seed), everywhere)


@partial(jax.jit, static_argnums=(0, 1, 2, 3))
def fresh_state(
    method: Method,
    recipe: Recipe,
    image_shape: tuple[int, ...],
    optimiser: Optimiser | None,
    seed: int,
) -> TrainState:
    variables = initialise(method, jax.random.key(seed), image_shape)
    moments = for_method(method, optimiser or make_optimiser(recipe)).init(variables["params"])
    if recipe.average_weights:
        variables = averaging.started(variables)
    return TrainState(jnp.zeros((), jnp.int32), jnp.asarray(seed, jnp.int32), variables, moments)


def make_update(
    method: Method, optimiser: Optimiser, *, axis_name: str | None = None
) -> Callable[..., tuple[TrainState, Metrics]]:
    """One weight update, as `state, metrics = update(state, batch, classes=None, mask=None)`.

    `batch` is one `Episode` of images, or several stacked along a first axis, whose gradients are
    averaged. `classes` numbers each episode's classes in the whole data set, as
    `sample_with_classes` does; only an objective that calls `dataset_classes` needs it. `mask`
    is each episode's from `sample_mask`, where the way or the shots vary. It is ready for `jit`.

    Args:
        method: The method to train.
        optimiser: Any of Optax's. One that asks for `value`, `grad` or `value_fn` gets them.
        axis_name: Under `shard_map` or `pmap`, the axis that the batch is shared along.
    """
    rule = optax.with_extra_args_support(for_method(method, optimiser))

    def across_devices(tree: Any) -> Any:
        return jax.lax.pmean(tree, axis_name) if axis_name else tree

    def update(
        state: TrainState, batch: Episode, classes: Array | None = None, mask: Array | None = None
    ) -> tuple[TrainState, Metrics]:
        if batch.labels.ndim == 1:
            batch, classes, mask = jax.tree.map(lambda part: part[None], (batch, classes, mask))
        keys = episode_keys(state, len(batch.labels), axis_name)

        def mean_loss(params: optax.Params) -> tuple[Array, tuple[Metrics, Variables]]:
            of_episode = partial(loss, method, {**state.variables, "params": params})
            each = map_episodes(of_episode, batch, keys, classes, mask)
            return jax.tree.map(lambda values: values.mean(axis=0), each)

        params = state.variables["params"]
        local = jax.value_and_grad(mean_loss, has_aux=True)(params)
        (value, (metrics, batch_stats)), gradients = across_devices(local)
        with jax.named_scope("optimiser"):
            changes, moments = rule.update(
                gradients,
                state.optimiser,
                params,
                value=value,
                grad=gradients,
                value_fn=lambda params: across_devices(mean_loss(params)[0]),
            )
            params = optax.apply_updates(params, changes)
        variables = {**state.variables, "params": params, "batch_stats": batch_stats}
        metrics = {"loss": value, **metrics, "gradient_norm": optax.tree.norm(gradients)}
        return TrainState(state.step + 1, state.seed, variables, moments), metrics

    return update


def episode_keys(state: TrainState, count: int, axis_name: str | None) -> Array:
    """A key for each of this device's episodes, by its number among those of all devices."""
    key = jax.random.fold_in(jax.random.key(state.seed), state.step)
    first = jax.lax.axis_index(axis_name) * count if axis_name else 0
    return jax.vmap(partial(jax.random.fold_in, key))(first + jnp.arange(count))


def map_episodes(function: Callable[..., Any], *stacked: Any) -> Any:
    if len(jax.tree.leaves(stacked)[0]) > 1:
        return jax.vmap(function)(*stacked)
    # A mapped axis of one would still cost transposes.
    result = function(*jax.tree.map(lambda part: part[0], stacked))
    return jax.tree.map(lambda part: jnp.asarray(part)[None], result)
