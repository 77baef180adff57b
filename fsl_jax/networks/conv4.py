"""Conv-4, in the two forms that the papers use."""

import flax.linen as nn
from jax import Array

from fsl_jax.networks.block import Block, require_size


class Conv4(nn.Module):
    """Conv-4 as in the Relation Network, from images to maps, (images, rows, columns, `width`).

    28×28 pixels give 5×5 maps, and 84×84 give 19×19.
    """

    width: int = 64

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        require_size(images, 10, "conv4")
        maps = images
        for padding, pool in [(0, True), (0, True), (1, False), (1, False)]:
            maps = Block(self.width, padding, pool)(maps, train)
        return maps


class PooledConv4(nn.Module):
    """Conv-4 as in Matching and Prototypical Networks, from images to (images, length).

    All four blocks pool, so 28×28 pixels give a vector of `width`.
    """

    width: int = 64

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        require_size(images, 16, "conv4-pooled")
        maps = images
        for _ in range(4):
            maps = Block(self.width, pool=True)(maps, train)
        return maps.reshape(len(images), -1)
