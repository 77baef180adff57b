"""A trained method, with all that is needed to use it."""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array

from fsl_jax.calibration import Calibration
from fsl_jax.data.preprocessing import Preprocessing
from fsl_jax.distances import unit_length
from fsl_jax.episodes import to_float
from fsl_jax.errors import InputError
from fsl_jax.kernels.switch import in_this_form
from fsl_jax.methods import Method, embed, initialise, score
from fsl_jax.methods.base import Variables
from fsl_jax.methods.functional import likeness

# Both keep a batch's temporaries near the size of a CPU's cache.
PIXELS_A_BATCH = 64 * 28 * 28
PAIR_VALUES_A_BATCH = 2**24
MOST_COPIES = 8  # of the weights, one for each device that embeds


@dataclass(frozen=True, eq=False)
class Model:
    """A method with its weights. `load_model` and `train` give one.

    Attributes:
        method: The encoder, and the way that it scores.
        variables: Its weights and batch statistics.
        preprocessing: How an image is prepared for it.
        calibration: From a raw score to the chance of "the same class".
        seen_classes: The classes that it was trained or chosen on.
        origin: How it was made.
    """

    method: Method
    variables: Variables = field(repr=False)
    preprocessing: Preprocessing
    calibration: Calibration = field(default_factory=Calibration)
    seen_classes: tuple[str, ...] = field(default=(), repr=False)
    origin: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "variables", jax.device_put(self.variables))

    @property
    def is_pretrained(self) -> bool:
        """Whether it is one of the photo backbones, as published."""
        return "pretrained" in self.origin

    def embed(self, images: np.ndarray, *, batch: int | None = None) -> np.ndarray:
        """Features of uint8 NHWC `images` from `preprocessing.apply`, `batch` at a time.

        The last batch is padded, so that a new number of them needs no new compilation.
        """
        return _on_devices(self, _embed, images, batch)

    def score(
        self,
        support: np.ndarray,
        query: np.ndarray,
        mask: np.ndarray | None = None,
        *,
        queries_a_call: int = 64,
    ) -> np.ndarray:
        """The method's own raw scores, (queries, way), higher for closer.

        Args:
            support: Features as (way, shot, ...).
            query: Features as (queries, ...).
            mask: (way, shot), true for the real shots of uneven classes.
            queries_a_call: Queries are scored in padded batches of at most this many.
        """
        return scores_by(score, self, support, query, mask, queries_a_call)

    @cached_property
    def _copies(self) -> dict[Any, Variables]:
        return {}


def scores_by(
    function: Callable[..., Array],
    model: Model,
    support: np.ndarray,
    query: np.ndarray,
    mask: np.ndarray | None = None,
    queries_a_call: int = 64,
) -> np.ndarray:
    """`Model.score`, with the pure `score` or `likeness`."""
    calls = math.ceil(queries_a_call / max(1, PAIR_VALUES_A_BATCH // support.size))
    on_device = jax.device_put((support, mask))
    scorer = partial(_score, function, model.method, model.variables, *on_device)
    return in_batches([scorer], query, math.ceil(queries_a_call / calls))


def pair_scores(model: Model, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(first, second): the raw score of each pair of features, which no third one affects."""
    return scores_by(likeness, model, second[:, None], first)


def embed_layers(model: Model, images: np.ndarray) -> np.ndarray:
    """A pretrained backbone's summaries side by side, the last being `embed`'s features."""
    return _on_devices(model, _embed_layers, images, None)


def embedding_devices(model: Model) -> list[Any]:
    """A backbone's batches go to every device. A small network's are not worth a compilation."""
    return jax.local_devices()[: MOST_COPIES if model.is_pretrained else 1]


def layers(method: Method, variables: Variables, images: Array) -> list[Array]:
    weights = {kind: tree["encoder"] for kind, tree in variables.items() if tree}
    outputs: Any = method.encoder.apply(weights, images, method="layers")
    return [*outputs[:-1], unit_length(outputs[-1])]


def fitted_variables(
    method: Method, variables: Any, preprocessing: Preprocessing, source: str
) -> Variables:
    """`variables` under the network's own keys, which a file holds as text, if all shapes fit."""
    fresh = jax.eval_shape(lambda: initialise(method, jax.random.key(0), preprocessing.shape))
    paths = {joined(path): path for path in flatten_dict(fresh)}
    arrays = {joined(path): leaf for path, leaf in flatten_dict(variables).items()}
    wanted = {joined(path): leaf.shape for path, leaf in flatten_dict(fresh).items()}
    found = {name: leaf.shape for name, leaf in arrays.items()}
    for name in sorted(wanted | found):
        if wanted.get(name) != found.get(name):
            raise InputError(
                f"{source} does not fit this network: {name} has shape {found.get(name)} there, "
                f"and {wanted.get(name)} here"
            )
    tree = unflatten_dict({paths[name]: leaf for name, leaf in arrays.items()})
    return {"params": {}, "batch_stats": {}, **tree}


def joined(path: tuple[Any, ...]) -> str:
    return "/".join(map(str, path))


@partial(jax.jit, static_argnums=0)
def _embed(method: Method, variables: Variables, images: Array) -> Array:
    return embed(method, variables, to_float(images))


@partial(jax.jit, static_argnums=0)
def _embed_layers(method: Method, variables: Variables, images: Array) -> Array:
    return jnp.concatenate(layers(method, variables, to_float(images)), axis=1)


@partial(jax.jit, static_argnums=(0, 1))
def _score(
    function: Any, method: Method, variables: Variables, support: Array, mask: Array, query: Array
) -> Array:
    return function(method, variables, support, query, mask)


def _on_devices(model: Model, function: Any, images: np.ndarray, batch: int | None) -> np.ndarray:
    if images.dtype.kind == "f" and images.size and (images.min() < 0 or images.max() <= 1):
        raise InputError(
            f"images must be uint8 from 0 to 255, as preprocessing.apply gives, not {images.dtype} "
            f"from {images.min():g} to {images.max():g}; fsl_jax.methods.embed takes floats"
        )
    if images.ndim != 4 or images.shape[3] > 4:
        raise InputError(f"images must be (count, height, width, channels), not {images.shape}")
    batch, weights = batch or _batch_for(model, len(images)), [model.variables]
    for device in embedding_devices(model)[1 : math.ceil(len(images) / batch)]:
        if device not in model._copies:
            model._copies[device] = jax.device_put(model.variables, device)
        weights.append(model._copies[device])
    return in_batches([partial(function, model.method, each) for each in weights], images, batch)


def _batch_for(model: Model, count: int) -> int:
    if not model.is_pretrained:
        views = model.method.turned_views * (1 + model.method.mirrored_views)
        return max(2, PIXELS_A_BATCH // (views * model.preprocessing.size**2))
    best = model.method.encoder.BEST_BATCH
    return best if count > best // 2 else 1  # padding would multiply the wait for a few photos


def in_batches(
    workers: Sequence[Callable[[np.ndarray], Array]], rows: np.ndarray, size: int
) -> np.ndarray:
    """The last batch is padded, so that every call has one shape."""
    if not len(rows):
        raise ValueError("there is nothing to embed or score")

    def run(worker: Callable[[np.ndarray], Array], start: int) -> np.ndarray:
        batch = rows[start : start + size]
        padded = np.pad(batch, [(0, size - len(batch))] + [(0, 0)] * (rows.ndim - 1))
        return np.asarray(worker(padded))[: len(batch)]

    starts = range(0, len(rows), size)
    if len(workers) == 1:
        return np.concatenate([run(workers[0], start) for start in starts])
    # A thread for each device: a CPU device computes in the thread that calls it.
    threads = [ThreadPoolExecutor(1) for _ in workers]
    try:
        turns = [(number % len(workers), start) for number, start in enumerate(starts)]
        jobs = [threads[n].submit(in_this_form(run), workers[n], start) for n, start in turns]
        return np.concatenate([job.result() for job in jobs])
    finally:
        for thread in threads:
            thread.shutdown(cancel_futures=True)
