"""Giving a model one scale for a set of images that have more than 8 bits."""

import dataclasses
from collections.abc import Iterable

from fsl_jax.data.images.opening import ImageSource
from fsl_jax.data.images.preprocessing import with_levels_of
from fsl_jax.models.encoder import Encoder


def scaled_to(model: Encoder, images: Iterable[ImageSource]) -> Encoder:
    """If nothing changes it is the same object, which keeps whatever it has compiled."""
    if (preprocessing := with_levels_of(model.preprocessing, images)) == model.preprocessing:
        return model
    return dataclasses.replace(model, preprocessing=preprocessing)  # type: ignore[type-var]
