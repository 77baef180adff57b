"""ResNet-12 (Oreshkin et al., 2018), with the widths of Lee et al. (2019)."""

from collections.abc import Sequence
from functools import partial

import flax.linen as nn
from jax import Array

from fsl_jax.kernels.plain import MOST_COLOURS, Maps, Moments, Weights
from fsl_jax.kernels.switch import chosen
from fsl_jax.networks.block import Norm, require_size

LEAK = 0.1


class ResNet12(nn.Module):
    """ResNet-12, with four stages of 1, 2.5, 5 and 10 times `width`, that gives maps.

    84×84 pixels give (images, 5, 5, 10·width).
    """

    width: int = 64

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        require_size(images, 16, "resnet12")
        maps = images
        for number, factor in enumerate((1, 2.5, 5, 10)):
            maps = Stage(int(self.width * factor), name=f"Stage_{number}")(maps, train)
        return maps


class PooledResNet12(ResNet12):
    """ResNet-12 with global average pooling, as papers use it. It gives (images, 10·width)."""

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
    """Layer 0 is the shortcut. In training, only the convolutions' results are kept."""
    kernels = chosen()
    sparing = (lambda function: function) if running else kernels.recomputed

    def normalised(
        layer: int, weights: Sequence[Weights], maps: Maps, leak: float = 1.0
    ) -> tuple[Maps, Moments]:
        _, scale, bias = weights[layer]
        return kernels.batch_norm(maps, scale, bias, running[layer] if running else None, leak)

    def first(weights: Sequence[Weights], inputs: Maps) -> Maps:
        return kernels.convolve(inputs, weights[1].kernel, padding=1)

    def after(layer: int, weights: Sequence[Weights], maps: Maps) -> tuple[Maps, Moments]:
        maps, seen = normalised(layer, weights, maps, LEAK)
        return kernels.convolve(maps, weights[layer + 1].kernel, 1), seen

    def last(weights: Sequence[Weights], both: tuple[Maps, Maps]) -> tuple[Maps, Moments, Moments]:
        shortcut, of_shortcut = normalised(
            0, weights, kernels.pointwise(both[0], weights[0].kernel)
        )
        maps, seen = normalised(3, weights, both[1])
        # The activation only rises, so it may follow the pooling, on a quarter of the values.
        return nn.leaky_relu(kernels.max_pool(maps + shortcut), LEAK), of_shortcut, seen

    if inputs.shape[-1] <= MOST_COLOURS:  # the first maps cost little to compute, and much to keep
        maps, of_first = sparing(lambda w, pixels: after(1, w, first(w, pixels)))(weights, inputs)
    else:
        maps, of_first = sparing(partial(after, 1))(weights, sparing(first)(weights, inputs))
    maps, of_second = sparing(partial(after, 2))(weights, maps)
    maps, of_shortcut, of_third = sparing(last)(weights, (inputs, maps))
    return maps, [of_shortcut, of_first, of_second, of_third]
