"""The JAX contenders. Both run the step that `fsl-jax train` runs."""

from collections.abc import Callable

import jax
import numpy as np

from benchmarks.cases import (
    CLIP,
    EMBEDDING,
    INNER_RATE,
    INNER_STEPS,
    LEARNING_RATE,
    MAML_FILTERS,
    Case,
)
from benchmarks.plain_jax import PlainConv4, PlainRelation
from fsl_jax.episodes import ImageBank
from fsl_jax.methods import MAML, Method, Prototypical, Relation, Siamese, Triplet
from fsl_jax.networks import Conv4, PooledConv4, ResNet12
from fsl_jax.system.memory import GrowthWatch, release_freed_memory
from fsl_jax.training import Recipe, TrainState, initial_state, make_step
from fsl_jax.training.loop import updates_per_call
from fsl_jax.training.sharding import episode_mesh, replicate, to_host


def make_method(name: str, plain: bool) -> Method:
    if name == "resnet12":
        return Prototypical(ResNet12(), embedding_size=EMBEDDING)
    if name == "maml":
        return MAML(PooledConv4(MAML_FILTERS), inner_steps=INNER_STEPS, inner_rate=INNER_RATE)
    encoder = PlainConv4() if plain else Conv4()
    if name == "relation":
        return (PlainRelation if plain else Relation)(encoder)
    if name == "siamese":
        return Siamese(encoder, embedding_size=EMBEDDING, mining="hard")
    return Triplet(encoder, embedding_size=EMBEDDING, mining="batch-all")


def traced_step(
    case: Case, implementation: str, episodes: int, precision: str
) -> tuple[jax.stages.Traced, TrainState, ImageBank]:
    """The step, and its first arguments."""
    method = make_method(case.method, plain=implementation == "jax-plain")
    recipe = Recipe(
        episodes_per_step=episodes,
        train_way=case.way,
        train_shot=case.shot,
        train_query=case.query,
        orientations=4,
        group_share=0.0,
        affine=0.0,
        shift=0.0,
        elastic=0.0,
        optimiser="adam",
        learning_rate=LEARNING_RATE,
        schedule="halving",
        weight_decay=0.0,
        clip=CLIP,
        precision=precision,
    )
    images, counts = case.images(), np.full(case.classes, case.per_class)
    bank = ImageBank(*jax.device_put((images.reshape(-1, *images.shape[2:]), counts, counts)))
    start = initial_state(method, recipe, images.shape[2:])
    state, bank = replicate((start, bank), episode_mesh(episodes))
    step = make_step(method, recipe, updates=updates_per_call(recipe))
    return step.trace(state, bank), state, bank


def prepare(case: Case, implementation: str, episodes: int, precision: str) -> Callable[[], int]:
    """A function that trains, waits for the result, and says how many episodes that was."""
    traced, state, bank = traced_step(case, implementation, episodes, precision)
    step = traced.lower().compile()
    release_freed_memory()
    memory = GrowthWatch()

    def advance() -> int:
        nonlocal state
        state, metrics = step(state, bank)
        losses = to_host(metrics)["loss"]
        memory.after_step()
        return len(losses) * episodes

    return advance


def device() -> tuple[str, int | None]:
    """Its name, and its peak memory if it has memory of its own."""
    first = jax.local_devices()[0]
    return first.device_kind, (first.memory_stats() or {}).get("peak_bytes_in_use")
