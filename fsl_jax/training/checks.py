"""What a run refuses, before it has touched anything."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jax.extend.core import Jaxpr, jaxprs_in_params

from fsl_jax.data.dataset import Dataset, require_episodes
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.episodes import EpisodeShape, ImageBank
from fsl_jax.errors import InputError, counted
from fsl_jax.features import bytes_of
from fsl_jax.methods import Method
from fsl_jax.models.encoder import Encoder
from fsl_jax.naming import argument
from fsl_jax.networks.summaries import Layered
from fsl_jax.system.memory import require_memory
from fsl_jax.training.frozen_layers import uses_frozen_maps
from fsl_jax.training.recipe import Recipe
from fsl_jax.training.sharding import episode_mesh
from fsl_jax.training.update import TrainState

Sizes = Mapping[str, Mapping[str, int]]  # by split, then by class
HOST_STATES = 3  # the first, the best, and the one that is being saved


def require_apart(out: Path, dataset: Dataset) -> None:
    data = Path(dataset.name)
    if dataset.sources and data.is_dir() and out.resolve().is_relative_to(data.resolve()):
        raise InputError(
            f"{out} lies inside the data, where the run would become a class; "
            f"choose another {argument('out')}"
        )


def require_sound(
    method: Method,
    recipe: Recipe,
    dataset: Dataset,
    preprocessing: Preprocessing,
    init: Encoder | None,
) -> None:
    """Of settings that are each in range, and do not go together."""
    rank, turns = argument("adapter_rank"), argument("orientations")
    height, width, _ = preprocessing.shape
    adapters, turned = bool(recipe.adapter_rank), recipe.orientations > 1
    for is_unsound, message in [
        (
            adapters and not (init and isinstance(method.encoder, Layered)),
            f"{rank} needs a pretrained backbone, such as {argument('backbone', 'dinov2-small')}",
        ),
        (
            adapters and method.freeze_backbone,
            f"{rank} freezes all but its adapters already; leave out {argument('freeze_backbone')}",
        ),
        (
            adapters and method.adapts_encoder,
            f"{rank} does not go with a method that adapts the whole encoder in each episode",
        ),
        (
            turned and (adapters or uses_frozen_maps(method)),
            f"a frozen backbone embeds each image only once, so {turns} must be 1",
        ),
        (
            height != width and (turned or dataset.turnable or method.turned_views > 2),
            f"this recipe turns images, so {argument('image_size')} must be square",
        ),
        (
            bool(dataset.impostors) and recipe.train_shot > 1,
            f"each impostor stands alone in its episode, so {argument('train_shot')} must be 1",
        ),
        (
            recipe.shape.varies and bool(dataset.impostors),
            f"episodes with impostors have one shape; leave out {argument('min_train_way')}",
        ),
    ]:
        if is_unsound:
            raise InputError(message)


def require_all_episodes(sizes: Sizes, recipe: Recipe, task: EpisodeShape) -> None:
    if "test" in sizes:
        require_episodes(sizes["test"], task.way, task.shot, task.query, split="test")
    way = 2 if "test" in sizes else task.way
    require_episodes(sizes["val"], way, task.shot, task.query, split="validation")
    shape = recipe.train_way, recipe.train_shot, recipe.train_query
    require_episodes(sizes["train"], *shape, split="training", prefix="train_")


def compile_within_memory(
    step: Any,
    state: TrainState,
    bank: ImageBank,
    recipe: Recipe,
    images: int,
    on_host: int,
) -> Any:
    """The compiled step, if it fits beside the run's `images`, which take `on_host` bytes.

    Nothing is allocated: `state` and the bank's images are only shapes.
    """
    devices = episode_mesh(recipe.episodes_per_step).local_devices

    def require(on_device: int, what: str, advice: str) -> None:
        if own_memory := (devices[0].memory_stats() or {}).get("bytes_limit"):
            require_memory(on_device, f"on each device, {what}", advice, own_memory)
            require_memory(on_host, what, advice)
        else:  # CPU devices each take their copy from the host's memory
            require_memory(on_host + len(devices) * on_device, what, advice)

    what = f"{images:,} images, with a copy on {counted(len(devices), 'device')},"
    require(bytes_of(bank), what, f"lower {argument('image_size')}, or use fewer images")
    on_host += HOST_STATES * bytes_of(state)
    levers = map(argument, ("episodes_per_step", "train_way", "image_size", "width"))
    advice = f"lower {' or '.join(levers)}"
    traced = step.trace(state, bank)
    # This floor spares the compiler a hopeless program, which takes long or aborts it.
    require(max(bytes_of((state, bank)), _largest(traced.jaxpr.jaxpr)), "a train step", advice)
    compiled = traced.lower().compile()
    if need := compiled.memory_analysis():
        require(need.argument_size_in_bytes + need.temp_size_in_bytes, "a train step", advice)
    return compiled


def _largest(program: Jaxpr) -> int:
    """The bytes of its largest array."""
    sizes = [0]
    for equation in program.eqns:
        sizes += [bytes_of(result.aval) for result in equation.outvars]
        sizes += map(_largest, jaxprs_in_params(equation.params))
    return max(sizes)
