"""From an image's feature maps to its anomaly and its heat map. Python calls it; export traces it.

`python -m experiments.parts` measures these settings.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from fsl_jax.batches import compiled_exactly
from fsl_jax.data.images.preprocessing import bilinear_matrix
from fsl_jax.distances import unit_length
from fsl_jax.models.scales import AtScales
from fsl_jax.patches import distance_to_bank

ODDEST = 3  # patches, whose mean is an image's anomaly
BANK_BLOCK = 4096
# A wide, faint defect has no odd patch, but its patches are odd on average. The mean is weighted
# by nearness, as a share of the side, and by the cosine, so that it stops at the defect's edge.
REACH, SOFTNESS, GAIN = 0.25, 0.25, 1.1


class Blocks(NamedTuple):
    """One layer's patches of good examples, padded to blocks of one size."""

    patches: Float[Array, "blocks size d"]
    mask: Bool[Array, "blocks size"]


class Mixing(NamedTuple):
    """The `shares` of the layers in a patch's oddness, and whether the heat map `spreads` it."""

    shares: tuple[float, ...]
    spreads: bool

    @classmethod
    def of(cls, model: AtScales) -> "Mixing":
        """Spreading takes a coarse scale, whose patches are few enough to compare in pairs."""
        return cls(model.shares, spreads=len(model.scales) > 1)


def blocks_of(parts: Sequence[np.ndarray]) -> Blocks:
    """A block for each part."""
    size = max(map(len, parts))
    padded = np.stack([np.pad(part, [(0, size - len(part)), (0, 0)]) for part in parts])
    mask = np.arange(size)[None] < np.array(list(map(len, parts)))[:, None]
    return Blocks(unit_length(jax.device_put(padded)), jax.device_put(mask))


def even_blocks(patches: np.ndarray) -> Blocks:
    return blocks_of(np.array_split(patches, math.ceil(len(patches) / BANK_BLOCK)))


@jax.jit
def distances_by_block(
    maps: Sequence[Float[Array, "h w d"]], bank: Sequence[Blocks]
) -> list[Float[Array, "blocks h w"]]:
    """For each layer, how unlike each of one image's patches is to each block."""

    def of_layer(layer: Array, blocks: Blocks) -> Array:
        patches = unit_length(layer.reshape(-1, layer.shape[-1]))
        found = jax.lax.map(lambda block: distance_to_bank(patches, *block), blocks)
        return found.reshape(-1, *layer.shape[:2])

    return list(map(of_layer, maps, bank))


@compiled_exactly(0)
def anomaly_of(mixing: Mixing, distances: Sequence[Float[Array, "h w"]]) -> Float[Array, ""]:
    """From each layer's distance to the nearest good patch."""
    oddness = _mixed(mixing, distances).ravel()
    return jnp.maximum(jax.lax.top_k(oddness, min(ODDEST, len(oddness)))[0].mean(), 0)


@compiled_exactly(0)
def heat_of(
    mixing: Mixing, distances: Sequence[Float[Array, "h w"]], deepest: Float[Array, "h w d"]
) -> Float[Array, "h w"]:
    """Each patch's oddness, or `GAIN` times the mean of like patches near it, if that is more.

    The `deepest` maps say which patches are alike.
    """
    oddness = _mixed(mixing, distances)
    if not mixing.spreads:
        return oddness
    grid = deepest.shape[:2]
    patches = unit_length(deepest.reshape(math.prod(grid), -1))
    places = np.indices(grid, np.float32).reshape(2, -1).T / math.prod(grid) ** 0.5
    apart = np.sum((places[:, None] - places[None]) ** 2, axis=2) / (2 * REACH**2)
    weights = jax.nn.softmax(patches @ patches.T / SOFTNESS - apart, axis=1)
    around = (weights @ _resized(oddness, grid).reshape(-1, 1)).reshape(grid)
    return jnp.maximum(oddness, GAIN * _resized(around, oddness.shape))


@compiled_exactly(0)
def anomaly_and_heat(
    mixing: Mixing, maps: Sequence[Float[Array, "h w d"]], bank: Sequence[Blocks]
) -> tuple[Array, Array]:
    nearest = [layer.min(axis=0) for layer in distances_by_block(maps, bank)]
    return anomaly_of(mixing, nearest), heat_of(mixing, nearest, maps[-1])


def _mixed(mixing: Mixing, distances: Sequence[Array]) -> Array:
    layers = zip(mixing.shares, distances, strict=True)
    return sum(share * _resized(layer, distances[0].shape) for share, layer in layers)  # type: ignore[return-value]


def _resized(values: Array, shape: Sequence[int]) -> Array:
    if values.shape == tuple(shape):
        return values
    rows, columns = map(bilinear_matrix, values.shape, shape)
    return rows.T @ values @ columns
