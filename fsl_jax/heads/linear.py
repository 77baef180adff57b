"""The state and the scoring of every head that ends in one linear layer."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Float

from fsl_jax.heads.algebra import dot, flat
from fsl_jax.heads.base import Head, Rows, Scores


class Layer(NamedTuple):
    centre: Float[Array, " d"]
    weights: Float[Array, "d way"]
    bias: Float[Array, " way"]


@dataclass(frozen=True)
class LinearHead(Head):
    def score(self, state: Layer, query: Rows) -> Scores:
        """(unit(query) − centre) @ weights + bias."""
        rows = flat(query)  # scaled after the product, where there are fewer values
        products = dot(rows, state.weights) / jnp.sqrt(jnp.sum(rows * rows, 1)[:, None] + 1e-12)
        return products + (state.bias - dot(state.centre, state.weights))[None]


def solve_regularised(matrix: Array, penalty: Array, right: Array) -> Array:
    """(matrix + penalty·I)⁻¹ @ right, for a symmetric matrix."""
    matrix += penalty * jnp.eye(len(matrix))

    def solve(_: object, right: Array) -> Array:
        # Batched LAPACK waits for idle cores, which is for ever if each core is a busy device.
        one_by_one = sequential_vmap(jnp.linalg.solve)
        return lax.platform_dependent(matrix, right, cpu=one_by_one, default=jnp.linalg.solve)

    return lax.custom_linear_solve(partial(dot, matrix), right, solve, symmetric=True)
