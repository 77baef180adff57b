"""R2D2 (Bertinetto et al., 2019): ridge regression inside the episode, differentiated through."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from fsl_jax.heads import Ridge
from fsl_jax.methods.base import Scores
from fsl_jax.methods.with_head import FittedMethod, with_labels
from fsl_jax.pairing import ShotMask, without_absent

FIRST_PENALTY, FIRST_GAIN = 0.5, 12.0


class R2D2(FittedMethod):
    """R2D2 (Bertinetto et al., 2019): the `ridge` head, with a learned penalty and output scale.

    The penalty weighs against each class's mean error, so one model serves any shot.
    """

    @nn.compact
    def score(
        self, support: Array, query: Array, mask: ShotMask | None = None, train: bool = False
    ) -> Scores:
        """The regression's estimates of one-hot labels, scaled into logits, (queries, way)."""
        penalty = FIRST_PENALTY * jnp.exp(self.param("log_penalty", nn.initializers.zeros, ()))
        gain = FIRST_GAIN * jnp.exp(self.param("log_gain", nn.initializers.zeros, ()))
        vectors, labels = with_labels(support, mask)
        way = len(support) if mask is None else mask.any(axis=1).sum(dtype=jnp.float32)
        shot = jnp.sum(labels >= 0, dtype=jnp.float32) / way
        head = Ridge(penalty * shot)  # type: ignore[arg-type]
        predictions = head.score(head.fit(vectors, labels, len(support)), query)
        return gain * without_absent(predictions, mask, 0)  # −inf would make the gain's slope NaN
