"""ResNet-12 (Oreshkin et al., 2018), with the widths of Lee et al. (2019)."""

import flax.linen as nn
from jax import Array

from fsl_jax.kernels.plain import Maps
from fsl_jax.kernels.switch import chosen
from fsl_jax.networks.block import MOMENTUM, batch_inside, batch_outside, require_size

LEAK = 0.1


class ResNet12(nn.Module):
    """Four stages of 1, 2.5, 5 and 10 times `width`. 84×84 gives 5×5 maps."""

    width: int = 64

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        require_size(images, 16, "resnet12")
        maps = batch_inside(images)
        for factor in (1, 2.5, 5, 10):
            maps = Stage(int(self.width * factor))(maps, train)
        return batch_outside(maps)


class Stage(nn.Module):
    filters: int

    @nn.compact
    def __call__(self, maps: Maps, train: bool) -> Maps:
        def norm(maps: Maps) -> Maps:
            return nn.BatchNorm(not train, momentum=MOMENTUM, dtype=maps.dtype)(maps)

        shortcut = norm(nn.Dense(self.filters, use_bias=False, dtype=maps.dtype)(maps))
        for layer in range(3):
            shape = (3, 3, maps.shape[-1], self.filters)
            kernel = self.param(f"kernel_{layer}", nn.initializers.he_normal(), shape)
            maps = norm(chosen().convolve(maps, kernel, padding=1))
            maps = nn.leaky_relu(maps + shortcut if layer == 2 else maps, LEAK)
        return chosen().max_pool(maps)
