"""Prototypical Networks (Snell et al., 2017): a softmax over squared distances to class means."""

import flax.linen as nn
from jax import Array

from fsl_jax.distances import pairwise_squared_euclidean, unit_length
from fsl_jax.methods.base import DistanceMethod, Method, Scores
from fsl_jax.methods.baseline import Baseline
from fsl_jax.pairing import ShotMask, pool_shots
from fsl_jax.settings import setting

# Each trains well from fresh weights, so that `scale` can stay 1 whichever is chosen.
GAINS = {"euclidean": 0.1, "cosine": 16.0}


class Prototypical(DistanceMethod):
    """Prototypical Networks (Snell et al., 2017): a softmax over distances to class means.

    Args:
        distance: `euclidean` or `cosine`.
        scale: A factor on the scores before the softmax.
    """

    distance: str = setting(
        "euclidean", "the distance to a class mean", choices=("euclidean", "cosine")
    )
    scale: float = setting(1.0, "factor on the scores before the softmax", least=1e-6)

    @property
    def scores_classes_apart(self) -> bool:
        return True

    @nn.nowrap
    def starting_from(self, earlier: Method) -> Method:
        """The method with the cosine distance if `earlier` is a Baseline, as in Meta-Baseline."""
        if isinstance(earlier, Baseline):
            return self.clone(distance="cosine")
        return super().starting_from(earlier)

    def embed(self, images: Array, train: bool = False) -> Array:
        """The embeddings, (images, length), of unit length with the cosine distance."""
        vectors = super().embed(images, train)
        return unit_length(vectors) if self.distance == "cosine" else vectors

    def score(
        self, support: Array, query: Array, mask: ShotMask | None = None, train: bool = False
    ) -> Scores:
        """The logits, (queries, way): −0.1·scale·d² to the class mean, or 16·scale·cos."""
        means, gain = pool_shots(support, mask=mask), self.scale * GAINS[self.distance]
        if self.distance == "cosine":
            return gain * query @ unit_length(means).T
        return -gain * pairwise_squared_euclidean(query, means)
