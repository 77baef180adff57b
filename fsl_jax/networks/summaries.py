"""What a head may read of a pretrained backbone's inner maps."""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from fsl_jax.distances import unit_length
from fsl_jax.features import Features

FOCUS = 0.25  # the deviation of the weighting, as a share of the side
LARGE_MAPS = 12  # places a side


class Layered(nn.Module):
    """A network whose inner layers can be read too."""

    BEST_BATCH: ClassVar[int] = 4  # on a CPU
    ADAPTED: ClassVar[tuple[str, ...]]  # the ends of the names of the layers that take adapters

    def __call__(self, images: Array, train: bool = False) -> Array:
        return self.features(images).vector

    def features(self, images: Array) -> Features:
        """Its `vector`, `layers` and `maps`."""
        raise NotImplementedError

    def below(self, images: Array) -> Array:
        """The activations of its lower layers, which adapters leave as they are."""
        raise NotImplementedError

    def above(self, activations: Array, height: int) -> Features:
        """The `vector` and the deepest maps, from what `below` gave for images of this height."""
        raise NotImplementedError

    @nn.nowrap
    def thinned(self, key: Array, activations: Array) -> Array:
        """With some left out at random, if the vector can do without them."""
        return activations


def with_summaries(vector: Array, maps: list[Array]) -> Features:
    layers = tuple(summary for each in maps for summary in summarise(each))
    return Features(vector, layers, tuple(maps))


def deepest_maps(features: Features) -> Array:
    """Large maps are averaged in twos, since a method compares every pair of images."""
    maps = features.maps[-1]
    return nn.avg_pool(maps, (2, 2), (2, 2)) if min(maps.shape[1:3]) >= LARGE_MAPS else maps


def summarise(maps: Float[Array, "n h w c"]) -> list[Float[Array, "n c"]]:
    """What the middle of the picture shows, where a subject usually is, and the whole's texture."""
    maps = maps.astype(jnp.float32)
    rows, columns = (_bell(size) for size in maps.shape[1:3])
    middle = jnp.sum(maps * np.outer(rows, columns)[None, :, :, None], axis=(1, 2))
    deviations = maps - maps.mean(axis=(1, 2), keepdims=True)
    variance = jnp.mean(deviations * deviations, axis=(1, 2))
    # The floor keeps a silent channel's logarithm from drowning the others.
    floor = 0.01 * variance.mean(axis=1, keepdims=True) + 1e-12
    return [unit_length(middle), jnp.log(variance + floor) / 2]


def _bell(size: int) -> np.ndarray:
    places = (np.arange(size, dtype=np.float32) + 0.5) / size - 0.5
    return np.exp(-((places / FOCUS) ** 2) / 2)
