"""ResNet-18 (He et al., 2016), with the layer names of timm's weights."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import unflatten_dict
from jax import Array

from fsl_jax.networks.imagenet import standardise
from fsl_jax.networks.pooling import max_pool
from fsl_jax.networks.summaries import summarise


class ResNet18(nn.Module):
    """The global average of the last maps. The pretrained batch statistics are never updated."""

    def __call__(self, images: Array, train: bool = False) -> Array:
        return self.layers(images)[-1]

    @nn.compact
    def layers(self, images: Array) -> list[Array]:
        """Two summaries of each of the last three stages, and then the usual feature."""
        conv = partial(nn.Conv, use_bias=False, dtype=images.dtype)
        norm = partial(nn.BatchNorm, use_running_average=True, dtype=images.dtype)
        x = conv(64, (7, 7), strides=2, padding=3, name="conv1")(standardise(images))
        x = nn.relu(norm(name="bn1")(x))
        x = max_pool(jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), window=3, stride=2)
        summaries = []
        for stage, block in np.ndindex(4, 2):
            name, filters = f"layer{stage + 1}.{block}.", 64 << stage
            stride = 2 if stage and not block else 1
            y = conv(filters, (3, 3), stride, padding=1, name=name + "conv1")(x)
            y = nn.relu(norm(name=name + "bn1")(y))
            y = conv(filters, (3, 3), padding=1, name=name + "conv2")(y)
            if stride == 2:
                x = conv(filters, (1, 1), stride, padding=0, name=name + "downsample.0")(x)
                x = norm(name=name + "downsample.1")(x)
            x = nn.relu(x + norm(name=name + "bn2")(y))
            if stage and block:
                summaries += summarise(x)
        return [*summaries, x.mean(axis=(1, 2))]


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
