"""Linear discriminant analysis."""

from dataclasses import dataclass

import jax.numpy as jnp

from fsl_jax.heads.algebra import absence, class_means, dot, memberships, unit_rows
from fsl_jax.heads.base import Labels, Rows
from fsl_jax.heads.linear import Layer, LinearHead, solve_regularised
from fsl_jax.settings import setting


@dataclass(frozen=True)
class LDA(LinearHead):
    """Linear discriminant analysis on unit-length features, with a shrunken shared covariance.

    With one shot there is no spread to measure, and this is the Euclidean distance to the means.

    Args:
        shrinkage: How far the covariance is moved towards a sphere of the same trace.
    """

    shrinkage: float = setting(
        0.8, "shrinkage of the covariance towards a sphere", least=1e-3, most=1
    )

    def fit(self, features: Rows, labels: Labels, way: int) -> Layer:
        """The linear classifier, from (examples, ...) features and (examples,) labels."""
        vectors, members = unit_rows(features), memberships(labels, way)
        present, size = members.sum(axis=1), vectors.shape[1]
        centre = dot(present, vectors) / present.sum()
        vectors -= centre[None]
        means = class_means(vectors, members)
        spread = present[:, None] * (vectors - dot(members, means)) / jnp.sqrt(present.sum())
        trace = jnp.sum(spread**2)
        sphere = self.shrinkage * jnp.where(trace > 1e-9, trace, 1) / size
        spread *= (1 - self.shrinkage) ** 0.5  # now the covariance is spreadᵀ·spread + sphere·I
        if len(spread) <= size:  # Woodbury's identity
            within = solve_regularised(dot(spread, spread.T), sphere, dot(spread, means.T))
            weights = (means.T - dot(spread.T, within)) / sphere
        else:
            weights = solve_regularised(dot(spread.T, spread), sphere, means.T)
        return Layer(centre, weights, absence(members) - jnp.sum(means.T * weights, axis=0) / 2)
