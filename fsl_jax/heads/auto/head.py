"""The regression, with the examples and the names that it needs in order to read features."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fsl_jax.heads.auto import regression
from fsl_jax.heads.auto.distances import in_metric, part_distances
from fsl_jax.heads.auto.regression import Settings, Verdict

NAME_SCALE = 100.0  # from the cosine between an image and a name to a logit


@dataclass(frozen=True, eq=False)
class Auto:
    """It needs two examples that differ. `names` has each class's name as a unit vector."""

    examples: np.ndarray
    labels: np.ndarray
    way: int
    sizes: tuple[int, ...]
    names: np.ndarray | None = None
    settings: Settings = Settings()  # noqa: RUF009 (it is immutable)

    @cached_property
    def fit(self) -> regression.Fit:
        distances = part_distances(self.examples, self.examples, self.sizes)
        named = by_names(self.examples, self.names)
        return regression.fit(distances, self.labels, self.way, named, self.settings)

    def verdict(self, features: Any) -> Verdict:
        distances = part_distances(features, self.examples, self.sizes)
        return regression.judge(self.fit, distances, by_names(features, self.names))

    def vectors(self, features: np.ndarray) -> np.ndarray:
        return in_metric(features, self.examples.mean(axis=0), self.sizes, self.fit.metric)


def name_cosines(features: Any, names: np.ndarray) -> Any:
    return features[:, -names.shape[1] :] @ names.T


def by_names(features: Any, names: np.ndarray | None) -> Any:
    """Each class's chance, by its name alone."""
    if names is None:
        return None
    xp, logits = features.__array_namespace__(), NAME_SCALE * name_cosines(features, names)
    odds = xp.exp(logits - xp.max(logits, axis=1, keepdims=True))
    return odds / xp.sum(odds, axis=1, keepdims=True)
