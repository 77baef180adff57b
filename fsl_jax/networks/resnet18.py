"""ResNet-18 (He et al., 2016), with the layer names of timm's weights."""

import itertools
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import unflatten_dict
from jax import Array, lax

from fsl_jax.features import Features
from fsl_jax.kernels import plain
from fsl_jax.kernels.plain import Maps
from fsl_jax.kernels.switch import chosen
from fsl_jax.networks.block import Norm
from fsl_jax.networks.imagenet import standardise
from fsl_jax.networks.pooling import overlapping_max_pool
from fsl_jax.networks.summaries import Layered, with_summaries


class ResNet18(Layered):
    """ResNet-18 (He et al., 2016), which gives the average of its last maps, (images, 512).

    Its pretrained batch statistics are never updated. `load_model("resnet18")` has its weights.
    """

    BEST_BATCH = 16
    ADAPTED = ("conv1", "conv2")

    @nn.compact
    def features(self, images: Array) -> Features:
        """The vector, and of each of the last three stages the maps and two summaries."""
        return self._through(range(4), self._stem(images))

    @nn.compact
    def below(self, images: Array) -> Array:
        """The maps that enter the last stage, (images, height, width, 256)."""
        return self._through(range(3), self._stem(images)).maps[-1]

    @nn.compact
    def above(self, activations: Array, height: int) -> Features:
        """The `Features` of the last stage, from the maps that `below` gives."""
        return self._through(range(3, 4), activations)

    def _stem(self, images: Array) -> Maps:
        stem = nn.Conv(64, (7, 7), 2, 3, use_bias=False, dtype=images.dtype, name="conv1")
        maps = self._norm("bn1", stem(standardise(images)))
        maps = jnp.pad(maps, [(0, 0), (1, 1), (1, 1), (0, 0)])  # zeros, which the ReLU gives too
        return nn.relu(overlapping_max_pool(maps, window=3, stride=2))

    def _through(self, stages: range, maps: Maps) -> Features:
        kept = []
        for stage, block in itertools.product(stages, range(2)):
            name, filters = f"layer{stage + 1}.{block}.", 64 << stage
            stride = 2 if stage and not block else 1
            inner = Convolution(filters, 3, stride, name=name + "conv1")(maps)
            inner = nn.relu(self._norm(name + "bn1", inner))
            inner = Convolution(filters, 3, 1, name=name + "conv2")(inner)
            if stride == 2:
                maps = Convolution(filters, 1, stride, name=name + "downsample.0")(maps)
                maps = self._norm(name + "downsample.1", maps)
            maps = nn.relu(maps + self._norm(name + "bn2", inner))
            if stage and block:
                kept.append(maps)
        return with_summaries(maps.mean(axis=(1, 2)), kept)

    def _norm(self, name: str, maps: Array) -> Array:
        norm = Norm(name=name)(maps.shape[-1])
        return plain.batch_norm(maps, norm.scale, norm.bias, norm.running)[0]


class Convolution(nn.Module):
    filters: int
    side: int
    stride: int

    @nn.compact
    def __call__(self, maps: Maps) -> Maps:
        shape = (self.side, self.side, maps.shape[-1], self.filters)
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape)
        if self.stride == 1:
            return chosen().convolve(maps, kernel, padding=1)
        if self.side == 1:
            steps = (1, self.stride, self.stride, 1)
            return chosen().pointwise(lax.slice(maps, (0,) * 4, maps.shape, steps), kernel[0, 0])
        return plain.convolve(maps, kernel, 1, self.stride)


def from_torch(weights: Mapping[str, np.ndarray]) -> dict[str, Any]:
    places = {
        "weight": ("params", "scale"),
        "bias": ("params", "bias"),
        "running_mean": ("batch_stats", "mean"),
        "running_var": ("batch_stats", "var"),
    }
    variables = {}
    for name, array in weights.items():
        layer, _, kind = name.rpartition(".")
        if array.ndim == 4:
            variables["params", layer, "kernel"] = array.transpose(2, 3, 1, 0)
        elif layer != "fc" and kind in places:
            variables[places[kind][0], layer, places[kind][1]] = array
    return unflatten_dict(variables)
