"""Features as parts, which are the inner layers and then the vector, and how much each counts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fsl_jax.features import Features

# How much each of a backbone's summaries counts in a view. The columns are the middle and the
# texture at three depths, and then the usual feature.
VIEWS = (
    (0, 1, 1, 0, 1, 0, 1),  # a little of everything
    (0, 0, 0, 0, 0, 0, 1),  # the usual feature alone
    (0, 0, 0, 0, 1, 0, 1),  # the last layer
    (1, 1, 1, 1, 1, 1, 1),
    (0, 1, 0, 1, 0, 1, 1),  # textures
    (1, 0, 1, 0, 1, 0, 0),  # the middle of the picture
)


class Metric(NamedTuple):
    """Directions from a centre, whose cosines say what is alike. Each part has a weight."""

    centres: list[np.ndarray]
    weights: np.ndarray

    @classmethod
    def around(cls, features: Features, weights: np.ndarray | None = None) -> "Metric":
        """Without `weights`, the vector alone counts."""
        weights = np.ones(1) if weights is None else weights
        return cls([part.mean(axis=0) for part in parts_of(features)[-len(weights) :]], weights)

    def directions(self, features: Features) -> np.ndarray:
        parts = parts_of(features)[-len(self.weights) :]
        weighted = [
            (part - centre) * np.float32(weight**0.5)
            for part, centre, weight in zip(parts, self.centres, self.weights, strict=True)
            if weight
        ]
        return unit(np.concatenate(weighted, axis=1))


def parts_of(features: Features) -> list[Any]:
    vector = features.vector
    if features.layers and vector.ndim > 2:  # a backbone's maps, in which a subject may be anywhere
        vector = vector.mean(axis=(1, 2))
    return [*features.layers, vector.reshape(len(features), -1)]


def views_of(parts: int, views: Sequence[Sequence[int]] = VIEWS) -> np.ndarray:
    """A row of the parts' weights for each view. Each backbone's layers repeat the columns."""
    (backbones, others), table = divmod(parts - 1, len(views[0]) - 1), np.array(views)
    table = np.hstack([np.tile(table[:, :-1], backbones), backbones * table[:, -1:]])
    table = np.ones((1, parts)) if others or not backbones else table
    return table / table.sum(axis=1, keepdims=True)


def gains_of(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Factors on squared distances that give each part of these images a variance of 1."""
    return 1 / np.maximum([part.var(axis=0).sum(dtype=float) for part in parts], 1e-9)


def unit(rows: Any) -> Any:
    """`distances.unit_length`, for a NumPy array too."""
    xp = rows.__array_namespace__()
    return rows / xp.sqrt(xp.sum(rows * rows, axis=-1, keepdims=True) + 1e-24)
