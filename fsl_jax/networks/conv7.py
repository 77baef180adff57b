"""A deeper Conv-4 that spends its work on small maps, where depth is cheap."""

import flax.linen as nn
from jax import Array

from fsl_jax.networks.block import Block, require_size


class Conv7(nn.Module):
    """A network of seven convolution blocks, four of them in residual pairs, that gives maps.

    28×28 pixels give (images, 4, 4, `width`).
    """

    width: int = 64

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        require_size(images, 16, "conv7")
        maps = Block(32, padding=1, pool=True)(images, train)
        maps = Block(self.width, padding=0, pool=True)(maps, train)
        maps = self._residual(maps, train)
        maps = Block(self.width, padding=0)(maps, train)
        return self._residual(maps, train)

    def _residual(self, maps: Array, train: bool) -> Array:
        return maps + Block(self.width)(Block(self.width)(maps, train), train)
