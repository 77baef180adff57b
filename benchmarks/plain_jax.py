"""The networks as a first port to JAX would have them: stock Flax layers, concatenated pairs."""

import flax.linen as nn
from jax import Array, lax

from fsl_jax.methods import Relation
from fsl_jax.pairing import ShotMask, pair_per_class


class Block(nn.Module):
    padding: int
    pool: bool

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        x = nn.Conv(64, (3, 3), padding=self.padding, use_bias=False, dtype=x.dtype)(x)
        x = nn.relu(nn.BatchNorm(not train, dtype=x.dtype)(x))
        return nn.max_pool(x, (2, 2), (2, 2)) if self.pool else x


class PlainConv4(nn.Module):
    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        for padding, pool in [(0, True), (0, True), (1, False), (1, False)]:
            x = Block(padding, pool)(x, train)
        return x


class PlainHead(nn.Module):
    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        padding = int(x.shape[1] < 10)
        for _ in range(2):
            x = Block(padding, pool=True)(x, train)
        hidden = nn.relu(nn.Dense(8, dtype=x.dtype)(x.reshape(len(x), -1)))
        return nn.Dense(1)(hidden)


class PlainRelation(Relation):
    def setup(self) -> None:
        self.head = PlainHead()  # type: ignore[assignment]

    def _logits(self, support: Array, query: Array, mask: ShotMask | None, train: bool) -> Array:
        pairs = pair_per_class(support, query, mask=mask)
        return self.head(lax.collapse(pairs, 0, 2), train).reshape(pairs.shape[:2])  # type: ignore[arg-type]
