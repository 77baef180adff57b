"""Turns, mirrors and random distortions of one image, on the device."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, Shaped

__all__ = ["Augmentation", "augment", "orient"]

ELASTIC_KNOTS = 4
ROUNDING = 1e-3


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Augmentation:
    """The settings of the random distortions that `augment` applies to a training image.

    Each entry of the affine matrix moves by up to `affine`. `shift` and `elastic` are the largest
    displacements, as shares of the image's side. `flip` mirrors half of the images. A random `crop`
    cuts away up to that share of the side. `jitter` is the largest relative change to brightness,
    contrast and saturation.

    With no `affine`, `elastic` or `crop`, a shift is by whole pixels, and the image stays sharp.

    It is a pytree whose settings may be traced, so one `vmap` can sweep over them:

    >>> def shifted(shift):
    ...     return augment(jax.random.key(0), jnp.ones((8, 8, 3)), Augmentation(shift=shift))
    >>> jax.eval_shape(jax.vmap(shifted), jnp.array([0.0, 0.1])).shape
    (2, 8, 8, 3)
    """

    affine: float = 0.0
    shift: float = 0.0
    elastic: float = 0.0
    flip: bool = False
    crop: float = 0.0
    jitter: float = 0.0


def orient(image: Shaped[Array, "s s c"], orientation: Int[Array, ""]) -> Shaped[Array, "s s c"]:
    """A square image, (side, side, channels), turned or mirrored.

    Orientations 0 to 3 are quarter turns anticlockwise, and 4 to 7 are their mirror images.
    """
    image = jnp.where(orientation % 2 == 1, jnp.rot90(image), image)
    image = jnp.where(orientation % 4 >= 2, image[::-1, ::-1], image)
    return jnp.where(orientation >= 4, image[:, ::-1], image)


def augment(
    key: PRNGKeyArray, image: Float[Array, "h w c"], augmentation: Augmentation
) -> Float[Array, "h w c"]:
    """A randomly distorted and recoloured copy of one image, (height, width, channels).

    It is resampled bilinearly, and its edges are extended.
    """
    if any(may_be_on(value) for name, value in vars(augmentation).items() if name != "jitter"):
        image = _resampled(key, image, augmentation)
    if may_be_on(augmentation.jitter):
        image = _recoloured(jax.random.fold_in(key, 2), image, augmentation.jitter)
    return image


def may_be_on(setting: float | Array) -> bool:
    """Work is skipped only for a setting that is known to be zero, which a traced one is not."""
    return isinstance(setting, jax.core.Tracer) or bool(setting)


def _recoloured(key: PRNGKeyArray, image: Array, jitter: float) -> Array:
    brightness, contrast, saturation = 1 + jitter * jax.random.uniform(key, (3,), minval=-1)
    grey = image.mean(axis=2, keepdims=True)
    changed = grey + saturation * (image - grey)
    changed = brightness * (grey.mean() + contrast * (changed - grey.mean()))
    # Clipping would erase an image on another scale, such as a standardised one.
    is_in_range = jnp.abs(image - 0.5).max() <= 0.5 + ROUNDING
    return jnp.where(is_in_range, jnp.clip(changed, 0, 1), changed)


def _resampled(key: PRNGKeyArray, image: Array, augmentation: Augmentation) -> Array:
    size = np.array(image.shape[:2], np.float32)[:, None, None]
    noise = jax.random.uniform(key, (7 + 2 * ELASTIC_KNOTS**2,), minval=-1)
    linear, shift, flip, knots = jnp.split(noise, [4, 6, 7])
    matrix = jnp.eye(2) + augmentation.affine * linear.reshape(2, 2)
    if may_be_on(augmentation.flip):
        mirrored = jnp.logical_and(augmentation.flip, flip < 0)
        matrix = matrix.at[1].multiply(jnp.where(mirrored, -1.0, 1.0))
    grid = np.indices(image.shape[:2], np.float32) - (size - 1) / 2
    along_rows, along_columns = matrix[:, 0, None, None], matrix[:, 1, None, None]
    source = along_rows * grid[:1] + along_columns * grid[1:]
    offset = augmentation.shift * size * shift[:, None, None]
    # Between pixels an image blurs, and the images of the test are sharp.
    is_warped = jnp.any(jnp.array([augmentation.affine, augmentation.elastic, augmentation.crop]))
    offset = jnp.where(is_warped, offset, jnp.round(offset))
    if may_be_on(augmentation.crop):
        amount, place = jnp.split(jax.random.uniform(jax.random.fold_in(key, 1), (3,)), [1])
        cut = augmentation.crop * amount[0]
        source = (1 - cut) * source + cut * (size - 1) * (place[:, None, None] - 0.5)
    source += (size - 1) / 2 + offset
    if may_be_on(augmentation.elastic):
        knots = augmentation.elastic * size * knots.reshape(2, ELASTIC_KNOTS, ELASTIC_KNOTS)
        source += jax.image.resize(knots, source.shape, "cubic")

    def resample(channel: Array) -> Array:
        return jax.scipy.ndimage.map_coordinates(channel, list(source), order=1, mode="nearest")

    return jax.vmap(resample, in_axes=2, out_axes=2)(image)
