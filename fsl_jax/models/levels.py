"""Giving a model one scale for a set of images that have more than 8 bits."""

import dataclasses
from collections.abc import Iterable, Sequence

from fsl_jax.data.images.opening import ImageSource, extremes_of, name_of, settled
from fsl_jax.data.images.preprocessing import with_levels_of
from fsl_jax.errors import InputError
from fsl_jax.models.encoder import Encoder


def scaled_to(model: Encoder, images: Iterable[ImageSource]) -> Encoder:
    """If nothing changes it is the same object, which keeps whatever it has compiled."""
    if (preprocessing := with_levels_of(model.preprocessing, images)) == model.preprocessing:
        return model
    return dataclasses.replace(model, preprocessing=preprocessing)  # type: ignore[type-var]


def scaled_for_more(model: Encoder, examples: Sequence[ImageSource]) -> Encoder:
    """The first such examples settle the scale, and later ones must lie within it."""
    if isinstance(levels := model.preprocessing.levels, tuple):
        for position, source in enumerate(map(settled, examples)):
            if (ends := extremes_of(source)) and not levels[0] <= sum(ends) / 2 <= levels[1]:
                raise InputError(
                    f"{name_of(source, position)} has values from {ends[0]:g} to {ends[1]:g}, and "
                    f"this classifier sees only {levels[0]:g} to {levels[1]:g}; make a new one "
                    "from all the examples"
                )
    return scaled_to(model, examples)
