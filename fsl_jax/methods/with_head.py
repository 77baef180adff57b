"""Methods that fit the whole support set, so that a class's score depends on the other classes."""

import jax
import jax.numpy as jnp
from jax import Array

from fsl_jax.distances import cosine_similarity
from fsl_jax.methods.base import DistanceMethod, Scores
from fsl_jax.pairing import ShotMask, pool_shots


class FittedMethod(DistanceMethod):
    """Its scores rank the classes, but cannot say whether two images are the same."""

    def likeness(self, support: Array, query: Array, mask: ShotMask | None = None) -> Scores:
        """The cosine to each class's mean."""
        return cosine_similarity(query, pool_shots(support, mask=mask))


def with_labels(support: Array, mask: ShotMask | None = None) -> tuple[Array, Array]:
    """The support set along one axis, as heads take it. Padding is labelled −1."""
    labels = jnp.indices(support.shape[:2])[0]
    labels = labels if mask is None else jnp.where(mask, labels, -1)
    return jax.lax.collapse(support, 0, 2), labels.ravel()
