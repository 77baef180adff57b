"""A small residual network for photos, which two cores can train."""

import flax.linen as nn
from jax import Array

from fsl_jax.networks.block import Block, require_size


class ResNet7(nn.Module):
    """A small residual network for photos, which gives (images, 4·width).

    It has three pooling blocks and two residual pairs, whose maps are averaged.
    """

    width: int = 64

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        require_size(images, 16, "resnet7")
        maps = Block(self.width, pool=True)(images, train)
        for filters in (2 * self.width, 4 * self.width):
            maps = Block(filters, pool=True)(maps, train)
            maps += Block(filters)(Block(filters)(maps, train), train)
        return maps.mean(axis=(1, 2))
