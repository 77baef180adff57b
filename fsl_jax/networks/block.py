"""The block that the small networks are made of: 3×3 convolution, batch norm, ReLU."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from fsl_jax.errors import InputError
from fsl_jax.kernels.plain import Maps, Moments, Weights
from fsl_jax.kernels.switch import chosen
from fsl_jax.naming import argument

# Flax's default of 0.99 lags behind the weights in a short run.
MOMENTUM = 0.95


class Block(nn.Module):
    """With `partners`, the block sees each of `maps` concatenated with each partner, and pools."""

    filters: int = 64
    padding: int = 1
    pool: bool = False
    kernel_init: nn.initializers.Initializer = nn.initializers.lecun_normal()

    @nn.compact
    def __call__(self, maps: Maps, train: bool, partners: Maps | None = None) -> Maps:
        inputs = maps.shape[-1] * (1 if partners is None else 2)
        kernel = self.param("kernel", self.kernel_init, (3, 3, inputs, self.filters))
        norm = NormVariables(self, self.filters)
        weights, running = Weights(kernel, norm.scale, norm.bias), None if train else norm.running
        kernels = chosen()
        if partners is None:
            maps, seen = kernels.block(maps, weights, running, padding=self.padding, pool=self.pool)
        else:
            maps, seen = kernels.pair_block(maps, partners, weights, running, padding=self.padding)
        if train:
            norm.follow(seen)
        return maps


class NormVariables:
    """A batch norm's scale, bias and running statistics, kept in `owner` under Flax's names."""

    def __init__(self, owner: nn.Module, channels: int) -> None:
        self.scale = owner.param("scale", nn.initializers.ones, (channels,))
        self.bias = owner.param("bias", nn.initializers.zeros, (channels,))
        self._mean = owner.variable("batch_stats", "mean", jnp.zeros, channels)
        self._variance = owner.variable("batch_stats", "var", jnp.ones, channels)
        self._initialising = owner.is_initializing()
        self.running = Moments(self._mean.value, self._variance.value)

    def follow(self, seen: Moments) -> None:
        if not self._initialising:
            pairs = zip(self.running, seen, strict=True)
            moved = (MOMENTUM * old + (1 - MOMENTUM) * new for old, new in pairs)
            self._mean.value, self._variance.value = moved


class Norm(nn.Module):
    """The variables of a batch norm that is a layer of its own. The kernels apply them."""

    @nn.compact
    def __call__(self, channels: int) -> NormVariables:
        return NormVariables(self, channels)


def require_size(images: Array, smallest: int, network: str) -> None:
    if images.ndim != 4:
        raise InputError(f"{network} takes (batch, height, width, channels), not {images.shape}")
    if min(images.shape[1:3]) < smallest:
        raise InputError(
            f"{network} needs images of at least {smallest}×{smallest}, not "
            f"{images.shape[1]}×{images.shape[2]}; raise {argument('image_size')}"
        )
