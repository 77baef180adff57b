"""Siamese network: one encoder, trained on pairs of the same and of different classes."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from fsl_jax import losses
from fsl_jax.distances import unit_length
from fsl_jax.episodes import Episode
from fsl_jax.errors import InputError
from fsl_jax.methods.base import Method, Metrics, Scores, accuracy
from fsl_jax.methods.pair_method import PairMethod
from fsl_jax.mining import balanced_pairs
from fsl_jax.naming import argument
from fsl_jax.pairing import ShotMask, pool_shots
from fsl_jax.settings import setting

SHARPNESS = 16.0
ON_MINED_PAIRS = ("contrastive", "verification")
ON_SIMILARITIES: dict[str, Callable[..., Array]] = {
    "supervised-contrastive": losses.supervised_contrastive_loss,
    "multi-similarity": losses.multi_similarity_loss,
}


class Siamese(PairMethod):
    """Siamese network, trained on pairs of the same class and of different ones.

    Args:
        criterion: On mined pairs, `contrastive` (Hadsell et al., 2006), or `verification` by a
            learned head (Koch et al., 2015). On unit vectors, `supervised-contrastive`,
            `multi-similarity` or `arcface`; see `fsl_jax.losses`.
        margin: The distance that different classes should keep, for the contrastive loss.
        mining: `hard` takes each image's nearest images of other classes, and `random` any.
        classes: For `arcface`, the training classes times their orientations. `train` fills it in.
    """

    criterion: str = setting(
        "contrastive", "the loss", choices=(*ON_MINED_PAIRS, *ON_SIMILARITIES, "arcface")
    )
    margin: float = setting(2.0, "distance that different classes should keep", least=0)
    mining: str = setting("hard", "how different pairs are chosen", choices=("random", "hard"))
    classes: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reads_maps and self.criterion == "arcface":
            raise InputError(f"arcface needs {argument('compares', 'vectors')}")

    def setup(self) -> None:
        # Negative weights make the head a weighted L1 distance from the first step.
        self.head = nn.Dense(
            1,
            kernel_init=lambda _, shape, dtype: jnp.full(shape, -SHARPNESS / shape[0], dtype),
            bias_init=nn.initializers.constant(SHARPNESS / 2),
        )

    @nn.nowrap
    def for_training_classes(self, count: int) -> Method:
        return self.clone(classes=count if self.criterion == "arcface" else 0)

    @nn.nowrap
    def passes_on(self, part: str, heir: Method) -> bool:
        """Whether `heir` takes the weights named `part`. ArcFace's centres are not passed on."""
        return part != "centres" and super().passes_on(part, heir)

    def embed(self, images: Array, train: bool = False) -> Array:
        """The embeddings, (images, ...), of unit length if the loss is on cosines."""
        features = super().embed(images, train)
        return features if self.criterion in ON_MINED_PAIRS else unit_length(features)

    def score(
        self, support: Array, query: Array, mask: ShotMask | None = None, train: bool = False
    ) -> Scores:
        """The scores, (queries, way). With the verification head, they are its logits."""
        if self.criterion == "verification" and not self.reads_maps:
            return self._verify(query[:, None], pool_shots(support, mask=mask)[None])
        return super().score(support, query, mask)

    def objective(self, episode: Episode) -> tuple[Array, Metrics]:
        """The loss that `criterion` names, and the accuracy."""
        masks = self.masks(episode)
        if self.criterion in ON_SIMILARITIES:
            features, labels = episode.as_batch()
            similarities = self._similarities(features)
            loss = ON_SIMILARITIES[self.criterion](similarities, labels, mask=masks.images)
        elif self.criterion == "arcface":
            loss = self._arcface(episode, masks.images)
        else:
            loss = self._on_pairs(episode, masks.images)
        scores = self.score(episode.support, episode.query, masks.shots)
        return loss, {"accuracy": accuracy(scores, episode.labels, masks)}

    def _on_pairs(self, episode: Episode, real: Array | None) -> Array:
        """As many of the same class as of different ones."""
        (features, labels), queries = episode.as_batch(), len(episode.query)
        distances, (rows, shot) = self._distances(features), episode.support.shape[:2]
        if self.mining == "hard":
            priority = -jax.lax.stop_gradient(distances)
        else:
            priority = jax.random.uniform(self.make_rng("mining"), distances.shape)
        way = rows if rows <= queries else rows - queries  # the other rows are impostors
        partners = max(1, shot - 1 + queries // way)
        pairs = balanced_pairs(labels, priority, partners=partners, mask=real)
        if self.reads_maps:  # one number stands for how their patches differ
            apart = distances[pairs.first, pairs.second, None]
            a, b = apart, jnp.zeros_like(apart)
        else:
            a, b = features[pairs.first], features[pairs.second]
        if self.criterion == "contrastive":
            return losses.contrastive_loss(a, b, pairs.same, margin=self.margin, mask=pairs.mask)
        return losses.verification_loss(self._verify(a, b), pairs.same, mask=pairs.mask)

    @nn.compact
    def _arcface(self, episode: Episode, real: Array | None) -> Array:
        if self.classes < 2:
            raise InputError("arcface needs `classes`: the training classes × their orientations")
        vectors, classes = episode.as_batch()[0], self.dataset_classes(episode)
        shape = (self.classes, vectors.shape[1])
        centres = self.param("centres", nn.initializers.normal(shape[1] ** -0.5), shape)
        known = classes >= 0 if real is None else real & (classes >= 0)
        return losses.arcface_loss(vectors, centres, classes, mask=known)

    def _verify(self, a: Array, b: Array) -> Array:
        return self.head(jnp.abs(a - b))[..., 0]
