"""Scoring by the names of the classes."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fsl_jax.calibration import Calibration, scipy_special_for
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
        return scipy_special_for(query).softmax(self.temperature * self.score(None, query), axis=1)

    def fit_held_out(self, features: Any, labels: Any, way: int, most: int) -> tuple[None, HeldOut]:
        """No example takes part, so none is held out."""
        nothing = np.empty((0, way))
        return None, HeldOut(np.empty(0, int), Verdict(nothing, nothing))

    def prior(self, state: None, features: Any, labels: Any) -> Prior:
        """What the backbone was trained to."""
        return Prior(self.temperature, self.scale, settled=True)
