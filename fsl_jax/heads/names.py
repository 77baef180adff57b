"""Scoring by the names of the classes."""

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fsl_jax.calibration import Calibration
from fsl_jax.heads.base import Head, HeldOut, Prior, Verdict
from fsl_jax.heads.metric import unit


@dataclass(frozen=True, eq=False)
class ClassNames(Head):
    """The cosine between an image and each class's name. It needs no example.

    Args:
        names: A unit vector for each class, from a backbone's text side.
        temperature: From a cosine to a logit.
        scale: From a cosine to a chance. The default is SigLIP's own.
    """

    compiled: ClassVar[bool] = False
    teachable: ClassVar[bool] = True

    names: np.ndarray
    temperature: float = 100.0
    scale: Calibration = Calibration(117.33, -12.93)  # noqa: RUF009 (it is immutable)

    def fit(self, features: Any, labels: Any, way: int) -> None:
        """There is nothing to fit."""

    def score(self, state: None, query: Any) -> Any:
        """The cosines."""
        return unit(query) @ self.names.T

    def chances(self, query: Any) -> Any:
        """Each class's chance by its name alone, of a NumPy or a JAX array."""
        xp, logits = query.__array_namespace__(), self.temperature * self.score(None, query)
        odds = xp.exp(logits - xp.max(logits, axis=1, keepdims=True))
        return odds / xp.sum(odds, axis=1, keepdims=True)

    def fit_held_out(self, features: Any, labels: Any, way: int, most: int) -> tuple[None, HeldOut]:
        """No example takes part, so none is held out."""
        nothing = np.empty((0, way))
        return None, HeldOut(np.empty(0, int), Verdict(nothing, nothing))

    def for_classes(self, classes: np.ndarray) -> "ClassNames":
        """With only their names."""
        return dataclasses.replace(self, names=self.names[classes])

    def prior(self, state: None, features: Any, labels: Any) -> Prior:
        """What the backbone was trained to."""
        return Prior(self.temperature, self.scale, settled=True)
