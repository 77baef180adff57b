"""What the Siamese and Triplet networks share: one measure of how alike two images are."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from fsl_jax.distances import cosine_similarity, pairwise_euclidean, unit_length
from fsl_jax.errors import InputError
from fsl_jax.methods.base import DistanceMethod, Method, Scores
from fsl_jax.naming import argument
from fsl_jax.pairing import ShotMask, pool_shots
from fsl_jax.patches import match_maps
from fsl_jax.settings import setting


class PairMethod(DistanceMethod):
    """A method that learns from the pairs of an episode's images.

    Args:
        compares: One of the `vectors` for each image, or its `patches`, by `match_maps`.
    """

    compares: str = setting(
        "vectors",
        "compare two images by one vector each, or patch by patch",
        choices=("vectors", "patches"),
    )

    @property
    def reads_maps(self) -> bool:
        return self.compares == "patches"

    @property
    def scores_classes_apart(self) -> bool:
        return True

    @property
    def remedies(self) -> list[str]:
        return [f"easier {argument('mining')}", f"a smaller {argument('margin')}"]

    @nn.compact
    def embed(self, images: Array, train: bool = False) -> Array:
        """One vector for each image, or one of unit length for each of its patches."""
        if not self.reads_maps:
            return super().embed(images, train)
        maps = Method.embed(self, images, train).astype(jnp.float32)
        if maps.ndim != 4:
            raise InputError(
                "this backbone gives a vector, which has no patches; "
                f"change {argument('backbone')}, or use {argument('compares', 'vectors')}"
            )
        return unit_length(nn.Dense(self.embedding_size, name="patches")(maps))

    def score(
        self, support: Array, query: Array, mask: ShotMask | None = None, train: bool = False
    ) -> Scores:
        """−d to the class mean, or by patches the mean similarity to the class's shots."""
        if not self.reads_maps:
            return -pairwise_euclidean(query, pool_shots(support, mask=mask))
        each = match_maps(jax.lax.collapse(support, 0, 2), query)
        return pool_shots(each.reshape(*support.shape[:2], -1), mask=mask).T

    def _similarities(self, features: Array) -> Array:
        if self.reads_maps:
            return match_maps(features, features)
        return cosine_similarity(features, features)

    def _distances(self, features: Array) -> Array:
        if self.reads_maps:
            return jnp.sqrt(jnp.maximum(2 - 2 * self._similarities(features), 1e-6))
        return pairwise_euclidean(features, features)
