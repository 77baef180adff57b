"""Label propagation."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fsl_jax.heads.algebra import absence, dot
from fsl_jax.heads.base import Prior, Rows, Scores, Verdict
from fsl_jax.heads.transductive import TransductiveHead, UnitSupport, centred_together
from fsl_jax.settings import setting

ROWS_AT_ONCE = 512  # of the matrix of cosines, which is never held whole


@dataclass(frozen=True)
class Graph(TransductiveHead):
    """Label propagation over a graph of near images (Zhou et al., 2004). It is transductive.

    Args:
        neighbours: Links from each image. A link weighs the cube of its cosine.
        spread: The share of an image's label that comes from its neighbours.
        steps: Times that the labels are passed on.
        fallback: The weight of the class means, which decide where no label arrives.
    """

    neighbours: int = setting(8, "links from each image", least=1)
    spread: float = setting(0.7, "share that comes from the neighbours", least=0, most=0.9)
    steps: int = setting(40, "times that the labels are passed on", least=1)
    fallback: float = setting(1e-4, "weight of the class means", least=0)

    def score(self, state: UnitSupport, query: Rows) -> Scores:
        """The amount of each label that reaches each query, (queries, way)."""
        return self.judge(state, query).ranking

    def prior(self, state: UnitSupport, features: Rows, labels: np.ndarray) -> Prior:
        """The calibration that takes a label's share of all that arrives as its probability."""
        return super().prior(state, features, labels)._replace(temperature=1.0)

    def judge(self, state: UnitSupport, query: Rows) -> Verdict:
        """Scores from the ratios of the amounts, which do not depend on the number of queries."""
        support, queries = centred_together(state, query)
        present = state.members.sum(axis=1, keepdims=True)
        others, weights = self._links(jnp.concatenate([present * support, queries]))
        degrees = weights.sum(axis=1).at[others].add(weights) + 1e-9
        weights = (weights * jax.lax.rsqrt(degrees[:, None] * degrees[others]))[:, :, None]
        sources = state.members / jnp.maximum(state.members.sum(axis=0, keepdims=True), 1)
        seeds = jnp.pad(sources, [(0, len(queries)), (0, 0)])

        def step(labels: Array, _: None) -> tuple[Array, None]:
            gathered = jnp.sum(weights * labels[others], axis=1)
            both_ways = gathered.at[others].add(weights * labels[:, None])
            return seeds + self.spread * both_ways, None

        arrived = jax.lax.scan(step, seeds, length=self.steps)[0][len(support) :]
        to_means = dot(queries, dot(support.T, sources))
        missing = absence(state.members)[None]
        amounts = arrived + self.fallback * to_means + missing
        return Verdict(jnp.log(arrived + self.fallback) + missing, to_means + missing, amounts)

    def _links(self, vectors: Array) -> tuple[Array, Array]:
        def of_image(number: Array) -> tuple[Array, Array]:
            cosines = jnp.maximum(dot(vectors, vectors[number]), 0).at[number].set(0)
            nearest, others = jax.lax.top_k(cosines, min(self.neighbours, len(vectors)))
            return others, nearest**3

        return jax.lax.map(of_image, jnp.arange(len(vectors)), batch_size=ROWS_AT_ONCE)
