"""Encoders for tables, whose cells read the same images again and again."""

from collections.abc import Collection
from dataclasses import fields
from functools import cached_property

import numpy as np

from fsl_jax import Backbone, Encoder, Features, Model
from fsl_jax.features import LAYERS, VECTOR, concatenated


class Remembering(Encoder):
    """It embeds each image once, however many tasks and heads ask for it."""

    @cached_property
    def _known(self) -> dict[tuple[bytes, frozenset[str]], Features]:
        return {}

    def features(
        self,
        images: np.ndarray,
        names: Collection[str] = (VECTOR, LAYERS),
        *,
        batch: int | None = None,
    ) -> Features:
        keys = [(image.tobytes(), frozenset(names)) for image in images]
        if new := [row for row, key in enumerate(keys) if key not in self._known]:
            found = super().features(images[new], names, batch=batch)
            self._known.update((keys[row], found[n : n + 1]) for n, row in enumerate(new))
        return concatenated([self._known[key] for key in keys])


class RememberingModel(Remembering, Model):
    pass


class RememberingBackbone(Remembering, Backbone):
    pass


def remembering(model: Encoder) -> Encoder:
    kind = RememberingModel if isinstance(model, Model) else RememberingBackbone
    return kind(*(getattr(model, field.name) for field in fields(kind)))
