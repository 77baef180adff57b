"""The small reference Siamese encoder."""

import flax.linen as nn
from jax import Array

from fsl_jax.networks.block import require_size
from fsl_jax.networks.pooling import overlapping_max_pool


class SmallSiamese(nn.Module):
    """A tiny network of one convolution and three dense layers, which gives (images, `width`).

    With a `width` of 2, the embeddings can be plotted as they are.
    """

    width: int = 2

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        require_size(images, 10, "small-siamese")
        dtype = images.dtype
        dropout = nn.Dropout(0.5, deterministic=not (train and self.has_rng("dropout")))
        x = nn.relu(nn.Conv(128, (5, 5), strides=3, padding=2, dtype=dtype)(images))
        x = dropout(overlapping_max_pool(x, window=4, stride=2)).reshape(len(images), -1)
        x = dropout(nn.relu(nn.Dense(512, dtype=dtype)(x)))
        x = nn.relu(nn.Dense(128, dtype=dtype)(x))
        return nn.Dense(self.width, dtype=dtype)(x)
