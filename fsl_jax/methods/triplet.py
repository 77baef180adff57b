"""Triplet network: an anchor must be nearer to its own class than to another, by a margin."""

from jax import Array

from fsl_jax import mining
from fsl_jax.distances import unit_length
from fsl_jax.episodes import Episode
from fsl_jax.losses import mined_triplet_loss
from fsl_jax.methods.base import Metrics, accuracy
from fsl_jax.methods.pair_method import PairMethod
from fsl_jax.settings import setting


class Triplet(PairMethod):
    """Triplet network (Schroff et al., 2015): an anchor must be nearer to its own class.

    Args:
        margin: How much farther the negative should be than the positive.
        mining: `random`, `batch-all`, `batch-hard` or `semi-hard`; see `fsl_jax.mining`.
        normalise: Scale embeddings to unit length.
    """

    margin: float = setting(0.2, "how much farther the negative should be", least=0)
    mining: str = setting(
        "batch-all",
        "how triplets are chosen",
        choices=("random", "batch-all", "batch-hard", "semi-hard"),
    )
    normalise: bool = setting(True, "scale embeddings to unit length")

    def embed(self, images: Array, train: bool = False) -> Array:
        """The embeddings, (images, ...), of unit length if `normalise`."""
        vectors = super().embed(images, train)
        return unit_length(vectors) if self.normalise else vectors

    def objective(self, episode: Episode) -> tuple[Array, Metrics]:
        """The loss over the mined triplets, the accuracy, and the share of active triplets."""
        (features, labels), masks = episode.as_batch(), self.masks(episode)
        distances = self._distances(features)
        mined = self._mine(distances, labels, masks.images)
        every = mining.all_triplets(labels, mask=masks.images)
        scores = self.score(episode.support, episode.query, masks.shots)
        return mined_triplet_loss(distances, mined, margin=self.margin), {
            "accuracy": accuracy(scores, episode.labels, masks),
            "active_triplets": mining.active_share(distances, every, margin=self.margin),
        }

    def _mine(self, distances: Array, labels: Array, real: Array | None) -> Array:
        match self.mining:
            case "random":
                return mining.random_triplets(self.make_rng("mining"), labels, mask=real)
            case "batch-hard":
                return mining.hardest_triplets(distances, labels, mask=real)
            case "semi-hard":
                return mining.semi_hard_triplets(distances, labels, margin=self.margin, mask=real)
        return mining.all_triplets(labels, mask=real)
