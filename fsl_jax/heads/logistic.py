"""Multinomial logistic regression."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from fsl_jax.heads.algebra import absence, balancing_weights, dot, memberships, unit_rows
from fsl_jax.heads.base import Labels, Rows
from fsl_jax.heads.linear import Layer, LinearHead
from fsl_jax.settings import setting

Point = tuple[Array, Array]  # weights and bias


@dataclass(frozen=True)
class Logistic(LinearHead):
    """Logistic regression on centred unit-length features, each class weighing the same.

    Args:
        penalty: The L2 penalty, against the summed loss: scikit-learn's 1 / C.
        steps: Steps of Nesterov's method. A fixed number keeps the fit differentiable.
    """

    penalty: float = setting(0.01, "factor on half the squared weights", least=1e-6)
    steps: int = setting(200, "steps of the solver", least=1)

    def fit(self, features: Rows, labels: Labels, way: int) -> Layer:
        """The linear classifier, from (examples, ...) features and (examples,) labels.

        Step sizes come from a bound on the curvature, so there is nothing to tune.
        """
        vectors, members = unit_rows(features), memberships(labels, way)
        shares, missing = balancing_weights(members), absence(members)
        centre = dot(shares, vectors) / shares.sum()
        inputs = vectors - centre[None]
        scaled = jnp.sqrt(shares)[:, None] * inputs
        gram = dot(scaled, scaled.T) if len(scaled) <= scaled.shape[1] else dot(scaled.T, scaled)
        curvature = jnp.sqrt(jnp.sum(gram**2) + 1e-12) / 2 + self.penalty
        slowest = jnp.sqrt(self.penalty / curvature)
        momentum = (1 - slowest) / (1 + slowest)

        def step(points: tuple[Point, Point], _: None) -> tuple[tuple[Point, Point], None]:
            weights, bias = jax.tree.map(lambda now, old: now + momentum * (now - old), *points)
            chances = jax.nn.softmax(dot(inputs, weights) + (bias + missing)[None])
            errors = shares[:, None] * (chances - members)
            weights -= (dot(inputs.T, errors) + self.penalty * weights) / curvature
            bias -= errors.sum(axis=0) / (shares.sum() / 2)
            return ((weights, bias), points[0]), None

        start = jnp.zeros((inputs.shape[1], way)), jnp.zeros(way)
        ((weights, bias), _), _ = jax.lax.scan(step, (start, start), length=self.steps)
        return Layer(centre, weights, bias + missing)
