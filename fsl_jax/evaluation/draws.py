"""Seeded episodes, as indices."""

from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from fsl_jax.data.dataset import require_episodes
from fsl_jax.data.image_set import ImageSet, take
from fsl_jax.episodes import MASK_STREAM, EpisodeShape, sample_indices, sample_mask
from fsl_jax.naming import argument
from fsl_jax.settings import require_range
from fsl_jax.system.memory import require_memory

BYTES_AN_IMAGE = 128  # its index, its answer, and the temporaries of the statistics


class Draws(NamedTuple):
    """Episodes as (episodes, way, shot + query) image indices, with the turn of each.

    `masks` are (episodes, way, shot), and true for the support images that count.
    """

    indices: np.ndarray
    turns: np.ndarray
    masks: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        """(episodes, way × shot): each support image's class, or −1 if it does not count."""
        rows = np.arange(self.masks.shape[1])[None, :, None]
        return np.where(self.masks, rows, -1).reshape(len(self.masks), -1)


def require_drawable(shape: EpisodeShape, episodes: int, seed: int) -> None:
    require_range("episodes", episodes, 1)
    require_range("seed", seed, 0, 2**31 - 1)
    images = episodes * shape.way * (shape.shot + shape.query)
    what = f"the answers of {episodes:,} episodes of {images // episodes:,} images"
    require_memory(images * BYTES_AN_IMAGE, what, f"lower {argument('episodes')}")


def draw_episodes(images: ImageSet, shape: EpisodeShape, episodes: int, seed: int) -> Draws:
    require_episodes(images.sizes, shape.way, shape.shot, shape.query, split="evaluation")
    require_drawable(shape, episodes, seed)
    drawn = _draw(seed, images.counts, shape, images.orientations, episodes)
    indices, turns, masks = map(np.array, drawn)
    return Draws(indices, np.broadcast_to(turns[:, :, None], indices.shape), masks)


def turned(images: ImageSet, indices: np.ndarray, turns: np.ndarray) -> np.ndarray:
    pixels = take(images, indices)
    for turn in range(1, images.orientations):
        pixels[turns == turn] = np.rot90(pixels[turns == turn], turn, axes=(1, 2))
    return pixels


@partial(jax.jit, static_argnums=(2, 3, 4))
def _draw(seed: int, counts: Array, shape: EpisodeShape, orientations: int, episodes: int) -> Any:
    def draw(number: Array) -> tuple[Array, Array, Array]:
        key = jax.random.fold_in(jax.random.key(seed), number)
        mask = sample_mask(jax.random.fold_in(key, MASK_STREAM), shape)
        return *sample_indices(key, counts, counts, shape, orientations), mask

    return jax.lax.map(draw, jax.numpy.arange(episodes))
