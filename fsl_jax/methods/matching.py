"""Matching Networks (Vinyals et al., 2016): cosine attention over the support images."""

import jax
import jax.numpy as jnp
from jax import Array

from fsl_jax.distances import cosine_similarity
from fsl_jax.methods.base import DistanceMethod, Scores
from fsl_jax.pairing import ShotMask, never_empty
from fsl_jax.settings import setting


class Matching(DistanceMethod):
    """Matching Networks (Vinyals et al., 2016): cosine attention over the support images.

    The paper sums over shots. The mean is the same for even classes, and fair to uneven ones.

    Args:
        scale: A factor on the cosines before the softmax.
    """

    scale: float = setting(16.0, "factor on the cosines before the softmax", least=1e-6)

    @property
    def scores_classes_apart(self) -> bool:
        return True

    def score(
        self, support: Array, query: Array, mask: ShotMask | None = None, train: bool = False
    ) -> Scores:
        """The logits log mean exp(scale·cos), (queries, way), whose softmax is the attention."""
        mask = jnp.ones(support.shape[:2], bool) if mask is None else never_empty(mask)
        cosines = cosine_similarity(query, jax.lax.collapse(support, 0, 2))
        logits = self.scale * cosines.reshape(len(query), *mask.shape)
        shots = mask.sum(axis=1, dtype=jnp.float32)
        return jax.nn.logsumexp(logits, axis=2, where=mask[None]) - jnp.log(shots)[None]
