"""Transductive information maximisation."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from fsl_jax.heads.algebra import absence, class_means, dot
from fsl_jax.heads.base import Rows, Scores
from fsl_jax.heads.transductive import TransductiveHead, UnitSupport, centred_together
from fsl_jax.settings import setting


@dataclass(frozen=True)
class TIM(TransductiveHead):
    """Transductive information maximisation (Boudiaf et al., 2020).

    It moves the class means so that each query is certain and the classes are evenly used, and so
    does harm when the queries' classes are uneven.

    Args:
        scale: The factor on minus half the squared distances.
        steps: Steps of Adam.
        learning_rate: The learning rate of Adam.
        support_weight: The weight of the examples' cross-entropy, against 1 for the balance.
        certainty_weight: The weight of the queries' entropy.
        full_pool: Queries a class. Fewer cannot use the classes evenly, so they move the means only
            part of the way, and a lone query does not move them.
    """

    scale: float = setting(15.0, "factor on minus half the squared distances", least=0)
    steps: int = setting(100, "steps of Adam", least=0)
    learning_rate: float = setting(1e-3, "the learning rate of Adam", least=0)
    support_weight: float = setting(0.1, "weight of the examples' cross-entropy", least=0)
    certainty_weight: float = setting(0.1, "weight of the queries' entropy", least=0)
    full_pool: int = setting(4, "queries a class that move the means all the way", least=0)

    def score(self, state: UnitSupport, query: Rows) -> Scores:
        """The logits under the final means, (queries, way)."""
        support, queries = centred_together(state, query)
        vectors, members = jnp.concatenate([support, queries]), state.members
        optimiser = optax.adam(self.learning_rate, eps_root=1e-16)

        def logits(means: Array) -> Array:
            closeness = dot(vectors, means.T) - jnp.sum(means**2, axis=1)[None] / 2
            return self.scale * closeness + absence(members)[None]

        def loss(means: Array) -> Array:
            known, asked = jnp.split(jax.nn.softmax(logits(means)), [len(support)])
            mistakes = -jnp.sum(members * _log(known)) / members.sum()
            doubt, balance = _entropy(asked).mean(), _entropy(asked.mean(axis=0))
            return self.support_weight * mistakes + self.certainty_weight * doubt - balance

        def step(carried: tuple[Any, Any], _: None) -> tuple[tuple[Any, Any], None]:
            means, moments = carried
            changes, moments = optimiser.update(jax.grad(loss)(means), moments)
            return (means + changes, moments), None

        start = class_means(support, members)
        (means, _), _ = jax.lax.scan(step, (start, optimiser.init(start)), length=self.steps)
        if self.full_pool:
            way = jnp.sum(members.sum(axis=0) > 0, dtype=jnp.float32)
            share = jnp.minimum(1, (len(queries) - 1) / (self.full_pool * way))
            means = start + share * (means - start)
        return logits(means)[len(support) :]


def _log(chances: Array) -> Array:
    return jnp.log(chances + 1e-12)


def _entropy(chances: Array) -> Array:
    return -jnp.sum(chances * _log(chances), axis=-1)
