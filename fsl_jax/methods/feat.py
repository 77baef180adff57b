"""FEAT (Ye et al., 2020): self-attention adapts the class means to one another."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from fsl_jax.distances import pairwise_cosine, unit_length
from fsl_jax.episodes import Episode
from fsl_jax.losses import cross_entropy_loss
from fsl_jax.methods.base import Metrics, Scores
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
        """16·cos to each adapted mean."""
        means = self._attend(pool_shots(unit_length(support), mask=mask))
        return GAIN * (1 - pairwise_cosine(query, means))

    def objective(self, episode: Episode) -> tuple[Array, Metrics]:
        """Both losses, and the accuracy. The second needs as many queries of each class."""
        loss, metrics = super().objective(episode)
        (vectors, labels), way = episode.as_batch(), len(episode.support)
        if not self.balance or len(episode.query) % way:
            return loss, metrics
        order = jnp.argsort(labels)
        adapted = self._attend(vectors[order].reshape(way, -1, vectors.shape[1]))
        logits = GAIN * (1 - pairwise_cosine(jax.lax.collapse(adapted, 0, 2), adapted.mean(1)))
        return loss + self.balance * cross_entropy_loss(logits, labels[order]), metrics

    @nn.compact
    def _attend(self, sets: Array) -> Array:
        """Each vector of (..., members, length) attends to its set. At first it stays as it is."""
        vectors = unit_length(sets) * sets.shape[-1] ** 0.5
        zeros = nn.initializers.zeros
        attention = nn.MultiHeadDotProductAttention(1, out_kernel_init=zeros, name="attention")
        return vectors + ATTENTION_SHARE * attention(vectors)
