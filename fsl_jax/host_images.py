"""Images that stay on the host's disk, in the place of an `ImageBank`'s array."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np
from jax import Array


@jax.tree_util.register_static
@dataclass(frozen=True)
class HostImages:
    """The compiled step draws its indices as ever, and calls back for those images alone."""

    take: Callable[[np.ndarray], np.ndarray]
    image_shape: tuple[int, ...]

    def __getitem__(self, indices: Array) -> Array:
        taken = jax.ShapeDtypeStruct((*indices.shape, *self.image_shape), np.uint8)
        return jax.pure_callback(
            lambda rows: self.take(np.asarray(rows)), taken, indices, vmap_method="expand_dims"
        )
