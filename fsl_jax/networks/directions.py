"""Fixed features for handwriting, where a few dozen writers are too few to learn better ones."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from fsl_jax.networks.block import MOMENTUM, require_size

CELL, DIRECTIONS, AROUND = 8, 8, 5
EDGE_BLUR, CELL_BLUR = 0.65, 3.1  # deviations, in pixels


class Directions(nn.Module):
    """Fixed histograms of edge directions, for handwriting, as (images, rows, columns, 200).

    For each cell of 8 pixels, it gives how much edge runs in each of 8 directions in the 5×5 cells
    around it.

    Its maps are standardised. It has no weights, so a method learns only how to mix them.
    """

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        require_size(images, CELL, "directions")
        grey, (height, width) = images.mean(axis=3, dtype=jnp.float32), images.shape[1:3]
        down = _blur(height, EDGE_BLUR, slope=True) @ grey @ _blur(width, EDGE_BLUR).T
        across = _blur(height, EDGE_BLUR) @ grey @ _blur(width, EDGE_BLUR, slope=True).T
        squared = down**2 + across**2 + 1e-9
        # Of twice the angle, since an edge runs both ways.
        cosine, sine = (across**2 - down**2) / squared, 2 * across * down / squared
        rows, columns = (_blur(side, CELL_BLUR)[CELL // 2 :: CELL] for side in (height, width))
        cells = []
        for angle in np.linspace(0, 2 * np.pi, DIRECTIONS, endpoint=False, dtype=np.float32):
            agreement = nn.relu(cosine * np.cos(angle) + sine * np.sin(angle))
            cells.append(jnp.sqrt(rows @ (jnp.sqrt(squared) * agreement**3) @ columns.T + 1e-5))
        margin = (AROUND // 2, AROUND // 2)
        padded = jnp.pad(jnp.stack(cells, axis=3), [(0, 0), margin, margin, (0, 0)])
        places = np.ndindex(AROUND, AROUND)
        near = [padded[:, y : y + len(rows), x : x + len(columns)] for y, x in places]
        norm = nn.BatchNorm(not train, momentum=MOMENTUM, use_bias=False, use_scale=False)
        return norm(jnp.concatenate(near, axis=3))


def _blur(size: int, deviation: float, slope: bool = False) -> np.ndarray:
    """A Gaussian filter of one axis as a matrix, or the `slope` of its result."""
    offsets = np.arange(size)[None] - np.arange(size)[:, None]
    weights = np.exp(-((offsets / deviation) ** 2) / 2)
    weights /= weights.sum(axis=1, keepdims=True)
    return (np.gradient(weights, axis=0) if slope else weights).astype(np.float32)
