"""ResNet-12 (Oreshkin et al., 2018), with the widths of Lee et al. (2019)."""

from collections.abc import Sequence

import flax.linen as nn
from jax import Array

from fsl_jax.kernels.plain import Maps, Moments, Weights
from fsl_jax.kernels.switch import chosen
from fsl_jax.networks.block import Norm, require_size

LEAK = 0.1


class ResNet12(nn.Module):
    """Four stages of 1, 2.5, 5 and 10 times `width`. 84×84 gives 5×5 maps."""

    width: int = 64

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        require_size(images, 16, "resnet12")
        maps = images
        for number, factor in enumerate((1, 2.5, 5, 10)):
            maps = Stage(int(self.width * factor), name=f"Stage_{number}")(maps, train)
        return maps


class PooledResNet12(ResNet12):
    """ResNet-12 as papers use it: the mean of its maps, a vector of 10 × `width`."""

    def __call__(self, images: Array, train: bool = False) -> Array:
        return super().__call__(images, train).mean(axis=(1, 2))


class Stage(nn.Module):
    filters: int

    @nn.compact
    def __call__(self, maps: Maps, train: bool) -> Maps:
        inputs = maps.shape[-1], self.filters, self.filters
        kernels = [Matrix(name="Dense_0")(inputs[0], self.filters)]
        for layer, channels in enumerate(inputs):
            shape = (3, 3, channels, self.filters)
            kernels.append(self.param(f"kernel_{layer}", nn.initializers.he_normal(), shape))
        norms = [Norm(name=f"BatchNorm_{layer}")(self.filters) for layer in range(4)]
        weights = [Weights(k, n.scale, n.bias) for k, n in zip(kernels, norms, strict=True)]
        maps, seen = _stage(weights, maps, None if train else [norm.running for norm in norms])
        for norm, moments in zip(norms, seen, strict=True) if train else ():
            norm.follow(moments)
        return maps


class Matrix(nn.Module):
    @nn.compact
    def __call__(self, inputs: int, outputs: int) -> Array:
        return self.param("kernel", nn.initializers.lecun_normal(), (inputs, outputs))


def _stage(
    weights: Sequence[Weights], inputs: Maps, running: Sequence[Moments] | None
) -> tuple[Maps, list[Moments]]:
    """Layer 0 is the shortcut."""
    kernels, seen = chosen(), []

    def normalised(layer: int, maps: Maps, leak: float) -> Maps:
        _, scale, bias = weights[layer]
        maps, moments = kernels.batch_norm(maps, scale, bias, running and running[layer], leak)
        seen.append(moments)
        return maps

    shortcut, maps = normalised(0, kernels.pointwise(inputs, weights[0].kernel), leak=1.0), inputs
    for layer, leak in [(1, LEAK), (2, LEAK), (3, 1.0)]:
        maps = normalised(layer, kernels.convolve(maps, weights[layer].kernel, 1), leak)
    # The activation only rises, so it may follow the pooling, on a quarter of the values.
    return nn.leaky_relu(kernels.max_pool(maps + shortcut), LEAK), seen
