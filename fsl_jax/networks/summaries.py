"""What a head may read of a pretrained backbone's inner maps."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from fsl_jax.distances import unit_length

FOCUS = 0.25  # the deviation of the weighting, as a share of the side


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
