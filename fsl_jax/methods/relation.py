"""Relation Network (Sung et al., 2018): a second network learns to compare feature maps."""

import jax
import jax.numpy as jnp
from jax import Array

from fsl_jax.distances import cosine_similarity
from fsl_jax.episodes import Episode
from fsl_jax.heads.algebra import flat
from fsl_jax.losses import mse_loss
from fsl_jax.methods.base import Masks, Method, Metrics, Scores, accuracy, classification
from fsl_jax.networks import RelationModule
from fsl_jax.pairing import ShotMask, never_empty, pool_shots
from fsl_jax.settings import setting

COSINE_SCALE = 16.0


class Relation(Method):
    """Relation Network (Sung et al., 2018): r = sigmoid(g(concat(f(support), f(query)))).

    Args:
        criterion: `mse` on r, as in the paper, or `softmax` over its logits.
        pairing: Pair a query with the pooled shots of each `class`, or with each `sample`.
        shot_pooling: `mean`, or the paper's `sum`, which ties a model to one shot count.
        hidden: Units of the dense layer of g.
        cosine_weight: The weight of an extra cosine loss on the maps of f.
    """

    criterion: str = setting("mse", "the loss", choices=("mse", "softmax"))
    pairing: str = setting(
        "class", "pair a query with each class, or with each example", choices=("class", "sample")
    )
    shot_pooling: str = setting(
        "mean",
        "how shots are pooled; sum ties a model to one number of shots",
        choices=("mean", "sum"),
    )
    hidden: int = setting(8, "units of the relation module's dense layer", least=1)
    cosine_weight: float = setting(
        0.0, "weight of an extra cosine loss on the encoder's maps", least=0
    )

    def setup(self) -> None:
        self.head = RelationModule(self.hidden)

    @property
    def reads_maps(self) -> bool:
        return True

    @property
    def scores_classes_apart(self) -> bool:
        return self.shot_pooling == "mean"  # a sum ties each class to the largest

    def score(
        self, support: Array, query: Array, mask: ShotMask | None = None, train: bool = False
    ) -> Scores:
        """The logits of the relation scores r, (queries, way)."""
        return self._by_class(self._logits(support, query, mask, train), mask)

    def objective(self, episode: Episode) -> tuple[Array, Metrics]:
        """The loss that `criterion` names, and the accuracy."""
        masks = self.masks(episode)
        logits = self._logits(episode.support, episode.query, masks.shots, train=True)
        scores = self._by_class(logits, masks.shots)
        if self.criterion == "mse":
            loss = mse_loss(jax.nn.sigmoid(logits), episode.labels, mask=self._real_pairs(masks))
        else:
            loss, _ = classification(scores, episode.labels, masks)
        if self.cosine_weight:
            loss += self.cosine_weight * _cosine_loss(episode, masks)
        return loss, {"accuracy": accuracy(scores, episode.labels, masks)}

    def _real_pairs(self, masks: Masks) -> Array | None:
        if masks.shots is None or masks.queries is None:
            return None
        pairs = masks.queries[:, None, None] & masks.shots[None]
        return pairs if self.pairing == "sample" else pairs.any(axis=2)

    def _logits(self, support: Array, query: Array, mask: ShotMask | None, train: bool) -> Array:
        if self.pairing == "sample":
            logits = self.head(jax.lax.collapse(support, 0, 2), query, train)
            return logits.reshape(len(query), *support.shape[:2])
        if train and mask is not None:  # an absent class's zeros would skew the batch norm
            mask = never_empty(mask)
        # A sum counts every class as full, so that uneven shots favour none.
        weight = support.shape[1] if self.shot_pooling == "sum" else 1
        return self.head(weight * pool_shots(support, mask=mask), query, train)

    def _by_class(self, logits: Array, mask: ShotMask | None) -> Scores:
        if self.pairing == "class":
            return logits
        return pool_shots(jnp.moveaxis(logits, 0, -1), mask=mask).T


def _cosine_loss(episode: Episode, masks: Masks) -> Array:
    """Trains the encoder directly, while the relation module is still learning to compare."""
    means, query = flat(pool_shots(episode.support, mask=masks.shots)), flat(episode.query)
    present = None if masks.shots is None else masks.shots.any(axis=1, keepdims=True)
    centre = means.mean(axis=0, keepdims=True, where=present)
    cosines = cosine_similarity(query - centre, means - centre)
    return classification(COSINE_SCALE * cosines, episode.labels, masks)[0]
