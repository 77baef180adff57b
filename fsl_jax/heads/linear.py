"""The state and the scoring of every head that ends in one linear layer."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from fsl_jax.heads.base import Features, Head, Scores, dot, flat


class Layer(NamedTuple):
    centre: Float[Array, " d"]
    weights: Float[Array, "d way"]
    bias: Float[Array, " way"]


@dataclass(frozen=True)
class LinearHead(Head):
    def score(self, state: Layer, query: Features) -> Scores:
        """(unit(query) − centre) @ weights + bias."""
        rows = flat(query)  # scaled after the product, where there are fewer values
        products = dot(rows, state.weights) / jnp.sqrt(jnp.sum(rows * rows, 1)[:, None] + 1e-12)
        return products + (state.bias - dot(state.centre, state.weights))[None]


def solve_regularised(matrix: Array, penalty: Array, right: Array) -> Array:
    """(matrix + penalty·I)⁻¹ @ right."""
    return jnp.linalg.solve(matrix + penalty * jnp.eye(len(matrix)), right)
