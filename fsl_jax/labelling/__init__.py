"""Labelling a user's images: a thin layer on models and heads."""

from fsl_jax.classify.check import Check
from fsl_jax.classify.embed import embed_images
from fsl_jax.classify.measure import measure
from fsl_jax.classify.measure_inspector import measure_inspector
from fsl_jax.classify.model_choice import choose_model
from fsl_jax.classify.verify import verify
from fsl_jax.labelling.pile import Entry, OutOfDateError, Pile
from fsl_jax.labelling.sorter import Sorter
from fsl_jax.labelling.suggestions import suggest
from fsl_jax.models.backbones import pending_download

__all__ = [
    "Check",
    "Entry",
    "OutOfDateError",
    "Pile",
    "Sorter",
    "choose_model",
    "embed_images",
    "measure",
    "measure_inspector",
    "pending_download",
    "suggest",
    "verify",
]
