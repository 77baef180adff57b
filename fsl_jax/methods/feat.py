"""FEAT (Ye et al., 2020): self-attention adapts the class means to one another."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from fsl_jax.distances import cosine_similarity, unit_length
from fsl_jax.episodes import Episode
from fsl_jax.methods.base import Masks, Metrics, Scores, classification
from fsl_jax.methods.with_head import FittedMethod
from fsl_jax.pairing import ShotMask, pool_shots
from fsl_jax.settings import setting

GAIN = 16.0
ATTENTION_SHARE = 0.1  # at full strength, its first large steps drown the features


class FEAT(FittedMethod):
    """FEAT (Ye et al., 2020): the cosine to class means that one attention layer has adapted.

    Args:
        balance: The weight of the paper's second loss. It adapts each class's images to one
            another, and asks that they stay nearest to their own class's centre.
    """

    balance: float = setting(0.1, "weight of the loss on images adapted by class", least=0)

    def score(
        self, support: Array, query: Array, mask: ShotMask | None = None, train: bool = False
    ) -> Scores:
        """16 times the cosine to each adapted class mean, (queries, way)."""
        present = None if mask is None else mask.any(axis=1)
        means = self._attend(pool_shots(unit_length(support), mask=mask), present)
        return GAIN * cosine_similarity(query, means)

    def objective(self, episode: Episode) -> tuple[Array, Metrics]:
        """The sum of both losses, and the accuracy. Each class needs equally many queries."""
        loss, metrics = super().objective(episode)
        (vectors, labels), way = episode.as_batch(), len(episode.support)
        if not self.balance or len(episode.query) % way:
            return loss, metrics
        order, images = jnp.argsort(labels), self.masks(episode).images
        real = None if images is None else images[order].reshape(way, -1)
        adapted = self._attend(vectors[order].reshape(way, -1, vectors.shape[1]), real)
        centres = pool_shots(adapted, mask=real)
        logits = GAIN * cosine_similarity(jax.lax.collapse(adapted, 0, 2), centres)
        masks = Masks() if real is None else Masks(shots=real, queries=real.ravel())
        return loss + self.balance * classification(logits, labels[order], masks)[0], metrics

    @nn.compact
    def _attend(self, sets: Array, real: Array | None) -> Array:
        """Each vector of (..., members, length) attends to the `real` members of its set.

        At first it stays as it is.
        """
        vectors = unit_length(sets) * sets.shape[-1] ** 0.5
        zeros = nn.initializers.zeros
        attention = nn.MultiHeadDotProductAttention(1, out_kernel_init=zeros, name="attention")
        mask = None if real is None else real[..., None, None, :]
        return vectors + ATTENTION_SHARE * attention(vectors, mask=mask)
