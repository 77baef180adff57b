"""A trained method, with all that is needed to use it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict
from jax import Array

from fsl_jax.calibration import Calibration
from fsl_jax.data.preprocessing import Preprocessing
from fsl_jax.episodes import to_float
from fsl_jax.errors import InputError
from fsl_jax.methods.base import Method, Variables, initialise

# Both keep a batch's temporaries near the size of a CPU's cache.
PIXELS_A_BATCH = 64 * 28 * 28
PAIR_VALUES_A_BATCH = 2**24


@dataclass(frozen=True, eq=False)
class Model:
    """`origin` records how it was made, and `seen_classes` what it was trained or chosen on."""

    method: Method
    variables: Variables = field(repr=False)
    preprocessing: Preprocessing
    calibration: Calibration = field(default_factory=Calibration)
    seen_classes: tuple[str, ...] = field(default=(), repr=False)
    origin: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "variables", jax.device_put(self.variables))

    def embed(self, images: np.ndarray, *, batch: int | None = None) -> np.ndarray:
        """Features of preprocessed uint8 images. Any number of them takes one compilation."""
        batch = batch or max(2, PIXELS_A_BATCH // self.preprocessing.size**2)
        return _in_batches(partial(_embed, self.method, self.variables), images, batch)

    def score(
        self,
        support: np.ndarray,
        query: np.ndarray,
        mask: np.ndarray | None = None,
        *,
        queries_a_call: int = 64,
    ) -> np.ndarray:
        """Raw scores (queries, way) of embedded queries against (way, shot, ...) support."""
        calls = math.ceil(queries_a_call / max(1, PAIR_VALUES_A_BATCH // support.size))
        batch = math.ceil(queries_a_call / calls)
        score = partial(_score, self.method, self.variables, *jax.device_put((support, mask)))
        return _in_batches(score, query, batch)


def require_fit(method: Method, variables: Any, preprocessing: Preprocessing, source: str) -> None:
    fresh = jax.eval_shape(lambda: initialise(method, jax.random.key(0), preprocessing.shape))
    wanted, found = (
        {name: leaf.shape for name, leaf in flatten_dict(tree, sep="/").items()}
        for tree in (fresh, variables)
    )
    for name in sorted(wanted | found):
        if wanted.get(name) != found.get(name):
            raise InputError(
                f"{source} does not fit this network: {name} has shape {found.get(name)} there, "
                f"and {wanted.get(name)} here"
            )


@partial(jax.jit, static_argnums=0)
def _embed(method: Method, variables: Variables, images: Array) -> Any:
    return method.apply(variables, to_float(images), method="embed")


@partial(jax.jit, static_argnums=0)
def _score(method: Method, variables: Variables, support: Array, mask: Array, query: Array) -> Any:
    return method.apply(variables, support, query, mask, method="score")


def _in_batches(function: Callable[[np.ndarray], Array], rows: np.ndarray, size: int) -> np.ndarray:
    """The last batch is padded, so that every call has one shape."""
    results = None
    for start in range(0, len(rows), size):
        batch = rows[start : start + size]
        padded = np.pad(batch, [(0, size - len(batch))] + [(0, 0)] * (rows.ndim - 1))
        values = np.asarray(function(padded))
        if results is None:
            results = np.empty((len(rows), *values.shape[1:]), values.dtype)
        results[start : start + size] = values[: len(batch)]
    if results is None:
        raise ValueError("there is nothing to embed or score")
    return results
