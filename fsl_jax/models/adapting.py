"""A method that adapts its encoder, on the features of `embed_all`, which hold the pixels."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from fsl_jax.memory import require_memory
from fsl_jax.methods.functional import adapt, adapted_score
from fsl_jax.models.model import Model

_adapt = jax.jit(adapt, static_argnums=(0, 4))
_adapted_score = jax.jit(adapted_score, static_argnums=0)


def adapted_scorer(
    model: Model, features: np.ndarray, labels: np.ndarray, way: int
) -> Callable[[Any], jax.Array]:
    """It adapts once. The function that it gives takes queries' features to raw scores."""
    method, variables, shape = model.method, model.variables, model.preprocessing.shape

    def images_in(features: Any) -> Any:
        return features[:, : math.prod(shape)].reshape(-1, *shape)

    arguments = method, variables, images_in(features), labels, way
    if need := _adapt.lower(*arguments).compile().memory_analysis():
        what = f"adapting to {len(labels):,} examples"
        require_memory(need.temp_size_in_bytes, what, "use fewer, or another head")
    score = partial(_adapted_score, method, variables, _adapt(*arguments))
    return lambda query: score(images_in(query))
