"""Soft k-means."""

from dataclasses import dataclass

import jax
from jax import Array

from fsl_jax.distances import unit_length
from fsl_jax.heads.algebra import absence, dot
from fsl_jax.heads.base import Rows, Scores
from fsl_jax.heads.transductive import TransductiveHead, UnitSupport, centred_together
from fsl_jax.settings import setting


@dataclass(frozen=True)
class SoftKMeans(TransductiveHead):
    """Soft k-means (Ren et al., 2018): the queries join the class means. It is transductive.

    Args:
        scale: The factor on the cosines before the softmax.
        steps: Times that the means are moved.
    """

    scale: float = setting(10.0, "factor on the cosines", least=0)
    steps: int = setting(5, "times that the means are moved", least=0)

    def score(self, state: UnitSupport, query: Rows) -> Scores:
        """`scale` times the cosines to the final means, (queries, way)."""
        support, queries = centred_together(state, query)
        known = dot(state.members.T, support)

        def logits(sums: Array) -> Array:
            return self.scale * dot(queries, unit_length(sums).T) + absence(state.members)[None]

        def step(sums: Array, _: None) -> tuple[Array, None]:
            return known + dot(jax.nn.softmax(logits(sums)).T, queries), None

        return logits(jax.lax.scan(step, known, length=self.steps)[0])
