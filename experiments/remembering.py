"""A model for tables, whose cells read the same images again and again."""

from dataclasses import fields
from functools import cached_property

import numpy as np

from fsl_jax import Model


class Remembering(Model):
    """It embeds each image once, however many tasks and heads ask for it."""

    @classmethod
    def of(cls, model: Model) -> "Remembering":
        return cls(*(getattr(model, field.name) for field in fields(Model)))

    @cached_property
    def _known(self) -> dict[bytes, np.ndarray]:
        return {}

    def embed(self, images: np.ndarray, *, batch: int | None = None) -> np.ndarray:
        keys = [image.tobytes() for image in images]
        if new := [row for row, key in enumerate(keys) if key not in self._known]:
            features = super().embed(images[new], batch=batch)
            self._known.update(zip((keys[row] for row in new), features, strict=True))
        return np.stack([self._known[key] for key in keys])
