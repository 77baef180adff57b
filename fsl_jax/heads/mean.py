"""The nearest class mean."""

from dataclasses import dataclass

import jax.numpy as jnp

from fsl_jax.distances import unit_length
from fsl_jax.heads.algebra import absence, class_means, memberships, unit_rows
from fsl_jax.heads.base import Labels, Rows
from fsl_jax.heads.linear import Layer, LinearHead


@dataclass(frozen=True)
class Mean(LinearHead):
    """The nearest class mean: a score is the cosine to the mean of a class's unit features."""

    def fit(self, features: Rows, labels: Labels, way: int) -> Layer:
        """The direction of each class's mean, from (examples, ...) features."""
        vectors, members = unit_rows(features), memberships(labels, way)
        directions = unit_length(class_means(vectors, members))
        return Layer(jnp.zeros(vectors.shape[1]), directions.T, absence(members))
