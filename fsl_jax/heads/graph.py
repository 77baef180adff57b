"""Label propagation."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from fsl_jax.heads.base import Features, Scores, absence, dot
from fsl_jax.heads.transductive import Support, TransductiveHead, centred_together
from fsl_jax.settings import setting

ROWS_AT_ONCE = 512  # of the matrix of cosines, which is never held whole
STEPS = 40
FALLBACK = 1e-4  # the weight of the class means, which decide where no label arrives


@dataclass(frozen=True)
class Graph(TransductiveHead):
    """Labels spread along links between near images (Zhou et al., 2004). Transductive.

    Args:
        neighbours: Links from each image. A link weighs the cube of its cosine.
        spread: The share of an image's label that comes from its neighbours.
    """

    neighbours: int = setting(8, "links from each image", least=1)
    spread: float = setting(0.7, "share that comes from the neighbours", least=0, most=0.9)

    def score(self, state: Support, query: Features) -> Scores:
        """How much of each label reaches each query."""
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

        arrived = jax.lax.scan(step, seeds, length=STEPS)[0][len(support) :]
        to_means = dot(queries, dot(support.T, sources))
        return arrived + FALLBACK * to_means + absence(state.members)[None]

    def _links(self, vectors: Array) -> tuple[Array, Array]:
        def of_image(number: Array) -> tuple[Array, Array]:
            cosines = jnp.maximum(dot(vectors, vectors[number]), 0).at[number].set(0)
            nearest, others = jax.lax.top_k(cosines, min(self.neighbours, len(vectors)))
            return others, nearest**3

        return jax.lax.map(of_image, jnp.arange(len(vectors)), batch_size=ROWS_AT_ONCE)
