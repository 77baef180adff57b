"""Ridge regression to one-hot labels, in closed form."""

from dataclasses import dataclass

import jax.numpy as jnp

from fsl_jax.heads.algebra import absence, balancing_weights, dot, memberships, unit_rows
from fsl_jax.heads.base import Labels, Rows
from fsl_jax.heads.linear import Layer, LinearHead, solve_regularised
from fsl_jax.settings import setting


@dataclass(frozen=True)
class Ridge(LinearHead):
    """Ridge regression on centred unit-length features, each class weighing the same.

    It is the inner solver of R2D2 (Bertinetto et al., 2019), and differentiable in `penalty` too.

    Args:
        penalty: The L2 penalty, as a share of the examples' mean squared norm.
    """

    penalty: float = setting(0.3, "the penalty, as a share of the mean squared norm", least=1e-6)

    def fit(self, features: Rows, labels: Labels, way: int) -> Layer:
        """The linear classifier, from (examples, ...) features and (examples,) labels."""
        vectors, members = unit_rows(features), memberships(labels, way)
        weights = balancing_weights(members)
        centre, usual = (dot(weights, rows) / weights.sum() for rows in (vectors, members))
        roots = jnp.sqrt(weights)[:, None]
        inputs, targets = roots * (vectors - centre[None]), roots * (members - usual[None])
        penalty = self.penalty * jnp.sum(inputs**2) / weights.sum() + 1e-9
        if len(inputs) <= inputs.shape[1]:
            solution = dot(inputs.T, solve_regularised(dot(inputs, inputs.T), penalty, targets))
        else:
            solution = solve_regularised(dot(inputs.T, inputs), penalty, dot(inputs.T, targets))
        return Layer(centre, solution, usual + absence(members))
