"""The Relation Network's learned comparison (Sung et al., 2018)."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from fsl_jax.errors import InputError
from fsl_jax.naming import argument
from fsl_jax.networks.block import Block

# Most pairs differ. Starting at even odds, the MSE loss first drives the hidden units dead.
INITIAL_LOGIT = -3.0


def _difference(key: Array, shape: tuple[int, ...]) -> Array:
    """Start as a filter of support − query, so that pairs are compared from the first step."""
    half = nn.initializers.lecun_normal()(key, (*shape[:2], shape[2] // 2, shape[3]))
    return jnp.concatenate([half, -half], axis=2)


class RelationModule(nn.Module):
    """The Relation Network's learned comparison, which gives a logit for each pair of maps.

    Support maps (m, height, width, channels) and query maps (n, height, width, channels) give
    (n, m). The pairs are never concatenated in memory.
    """

    hidden: int = 8
    filters: int = 64

    @nn.compact
    def __call__(
        self, support: Float[Array, "m h w c"], query: Float[Array, "n h w c"], train: bool = False
    ) -> Float[Array, "n m"]:
        if query.ndim != 4 or min(query.shape[1:3]) < 4:
            raise InputError(
                f"the backbone gives features of shape {query.shape[1:]}, but the relation module "
                "needs maps of shape (4, 4, channels) or larger; "
                f"change {argument('backbone')} or {argument('image_size')}"
            )
        padding = int(min(query.shape[1:3]) < 10)  # smaller maps would vanish unpadded
        first = Block(self.filters, padding, pool=True, kernel_init=_difference)
        maps = first(support, train, partners=query)
        maps = Block(self.filters, padding, pool=True)(maps, train)
        features = maps.reshape(len(query), len(support), -1)
        hidden = nn.relu(nn.Dense(self.hidden, dtype=features.dtype)(features))
        last = nn.Dense(1, bias_init=nn.initializers.constant(INITIAL_LOGIT))
        return last(hidden.astype(jnp.float32))[..., 0]
