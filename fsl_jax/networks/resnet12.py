"""ResNet-12 (Oreshkin et al., 2018), with the widths of Lee et al. (2019)."""

import math
from typing import Any

import flax.linen as nn
import jax
from jax import Array
from jax.ad_checkpoint import checkpoint_name

from fsl_jax.kernels.plain import Maps
from fsl_jax.kernels.switch import chosen
from fsl_jax.networks.block import Norm, batch_inside, batch_outside, require_size

LEAK = 0.1
KEPT = "convolved"  # the gradient keeps only these maps, and computes the cheap ones again
MOST_KEPT_VALUES = 2**24  # of one of them. A stage with larger maps keeps none.


class ResNet12(nn.Module):
    """Four stages of 1, 2.5, 5 and 10 times `width`. 84×84 gives 5×5 maps."""

    width: int = 64

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        require_size(images, 16, "resnet12")
        maps = batch_inside(images)
        for number, factor in enumerate((1, 2.5, 5, 10)):
            filters = int(self.width * factor)
            stage = _sparing(math.prod(maps.shape[:3]) * filters) if train else Stage
            maps = stage(filters, train, name=f"Stage_{number}")(maps)
        return batch_outside(maps)


class Stage(nn.Module):
    filters: int
    train: bool

    @nn.compact
    def __call__(self, maps: Maps) -> Maps:
        kernels = chosen()
        shortcut = Norm(name="BatchNorm_0")(
            Pointwise(self.filters, name="Dense_0")(maps), self.train
        )
        for layer in range(3):
            shape = (3, 3, maps.shape[-1], self.filters)
            kernel = self.param(f"kernel_{layer}", nn.initializers.he_normal(), shape)
            maps = kernels.convolve(maps, kernel, padding=1)
            if shape[2] > 3:  # that of the pixels is cheap too
                maps = checkpoint_name(maps, KEPT)
            maps = Norm(name=f"BatchNorm_{layer + 1}")(maps, self.train)
            # The activation only rises, so it may follow the pooling, on a quarter of the values.
            maps = kernels.max_pool(maps + shortcut) if layer == 2 else maps
            maps = nn.leaky_relu(maps, LEAK)
        return maps


class Pointwise(nn.Module):
    filters: int

    @nn.compact
    def __call__(self, maps: Maps) -> Maps:
        shape = (maps.shape[-1], self.filters)
        return chosen().pointwise(maps, self.param("kernel", nn.initializers.lecun_normal(), shape))


def _sparing(values: int) -> Any:
    names = [KEPT] if values <= MOST_KEPT_VALUES else []
    return nn.remat(Stage, policy=jax.checkpoint_policies.save_only_these_names(*names))
