"""Siamese network: one encoder, trained on balanced pairs of the same and of different classes."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from fsl_jax.distances import pairwise_euclidean
from fsl_jax.episodes import Episode
from fsl_jax.losses import contrastive_loss, verification_loss
from fsl_jax.methods.base import DistanceMethod, Metrics, Scores, accuracy
from fsl_jax.mining import balanced_pairs
from fsl_jax.pairing import ShotMask, pool_shots
from fsl_jax.settings import setting
from fsl_jax.system.naming import argument

SHARPNESS = 16.0


class Siamese(DistanceMethod):
    """Siamese network, trained on as many same-class as different-class pairs.

    Args:
        criterion: `contrastive` (Hadsell et al., 2006), or `verification` by a learned head
            (Koch et al., 2015).
        margin: The distance that different classes should keep, for the contrastive loss.
        mining: `hard` takes each image's nearest images of other classes, and `random` any.
    """

    criterion: str = setting("contrastive", "the loss", choices=("contrastive", "verification"))
    margin: float = setting(2.0, "distance that different classes should keep", least=0)
    mining: str = setting("hard", "how different pairs are chosen", choices=("random", "hard"))

    def setup(self) -> None:
        # Negative weights make the head a weighted L1 distance from the first step.
        self.head = nn.Dense(
            1,
            kernel_init=lambda _, shape, dtype: jnp.full(shape, -SHARPNESS / shape[0], dtype),
            bias_init=nn.initializers.constant(SHARPNESS / 2),
        )

    @property
    def scores_classes_apart(self) -> bool:
        return True

    @property
    def remedies(self) -> list[str]:
        return [f"easier {argument('mining')}", f"a smaller {argument('margin')}"]

    def score(
        self, support: Array, query: Array, mask: ShotMask | None = None, train: bool = False
    ) -> Scores:
        """−d to the class mean, or the verification head's logit against it."""
        means = pool_shots(support, mask=mask)
        if self.criterion == "contrastive":
            return -pairwise_euclidean(query, means)
        return self._verify(query[:, None], means[None])

    def objective(self, episode: Episode) -> tuple[Array, Metrics]:
        """The loss over balanced pairs of the episode's images, and the accuracy."""
        vectors, labels = episode.as_batch()
        if self.mining == "hard":
            priority = -pairwise_euclidean(vectors, vectors)
        else:
            priority = jax.random.uniform(self.make_rng("mining"), (len(labels),) * 2)
        classmates = len(labels) // len(episode.support) - 1
        pairs = balanced_pairs(labels, jax.lax.stop_gradient(priority), partners=classmates)
        a, b = vectors[pairs.first], vectors[pairs.second]
        if self.criterion == "contrastive":
            loss = contrastive_loss(a, b, pairs.same, margin=self.margin, mask=pairs.mask)
        else:
            loss = verification_loss(self._verify(a, b), pairs.same, mask=pairs.mask)
        scores = self.score(episode.support, episode.query)
        return loss, {"accuracy": accuracy(scores, episode.labels)}

    def _verify(self, a: Array, b: Array) -> Array:
        return self.head(jnp.abs(a - b))[..., 0]
