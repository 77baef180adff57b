"""The input that networks pretrained on photos expect."""

import jax.numpy as jnp
from jax import Array

MEAN = (0.485, 0.456, 0.406)
DEVIATION = (0.229, 0.224, 0.225)


def standardise(
    images: Array, mean: tuple[float, ...] = MEAN, deviation: tuple[float, ...] = DEVIATION
) -> Array:
    """From [0, 1]. A grey image becomes three equal channels."""
    shift, scale = jnp.array([mean, deviation], images.dtype)[:, None, None, None]
    return (images - shift) / scale
