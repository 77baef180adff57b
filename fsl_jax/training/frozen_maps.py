"""Training on the maps of a frozen backbone, which are computed once."""

import flax.linen as nn
import jax
import numpy as np
from jax import Array

from fsl_jax.augment import Augmentation
from fsl_jax.data.image_set import ImageSet, in_parts, take
from fsl_jax.features import MAPS, Features
from fsl_jax.methods import Method
from fsl_jax.methods.base import Variables
from fsl_jax.models.encoder import Encoder, feature_shapes
from fsl_jax.networks.summaries import Layered, deepest_maps
from fsl_jax.training.recipe import Recipe


class Given(nn.Module):
    """In the backbone's place: what it is given are the maps already."""

    def __call__(self, maps: Array, train: bool = False) -> Array:
        return maps


def uses_frozen_maps(method: Method) -> bool:
    return method.freeze_backbone and method.reads_maps and isinstance(method.encoder, Layered)


def is_undistorted(recipe: Recipe) -> bool:
    """Otherwise each step sees new images, and the backbone must run in it."""
    return recipe.orientations == 1 and recipe.augmentation == Augmentation()


def unscaled(key: Array, maps: Array) -> Array:
    """In the place of an augmentation. Sampling has taken the maps for bytes."""
    return 255 * maps


def maps_shape(backbone: Encoder) -> tuple[int, ...]:
    return jax.eval_shape(deepest_maps, feature_shapes(backbone, [MAPS])).shape[1:]


def maps_of(backbone: Encoder, images: ImageSet) -> np.ndarray:
    def of_part(rows: np.ndarray) -> np.ndarray:
        deepest = backbone.features(take(images, rows), [MAPS]).maps[-1].astype(np.float32)
        return np.asarray(deepest_maps(Features(maps=(deepest,))), np.float16)

    return np.concatenate(
        [of_part(rows) for rows in in_parts(images, np.arange(len(images.images)))]
    )


def with_backbone(variables: Variables, backbone: Encoder) -> Variables:
    """The trained layers, and the frozen weights that training left out."""
    frozen = {
        kind: tree["encoder"] for kind, tree in backbone.variables.items() if "encoder" in tree
    }
    return variables | {kind: {**variables[kind], "encoder": tree} for kind, tree in frozen.items()}
