"""Labelling a user's images: a thin layer on models and heads."""

from fsl_jax.labelling.checking import Check
from fsl_jax.labelling.choosing import choose_model
from fsl_jax.labelling.embedding import embed_images
from fsl_jax.labelling.measuring import measure
from fsl_jax.labelling.pile import Pile
from fsl_jax.labelling.sorting import Sorter
from fsl_jax.labelling.suggesting import suggest
from fsl_jax.labelling.verifying import verify

__all__ = [
    "Check",
    "Pile",
    "Sorter",
    "choose_model",
    "embed_images",
    "measure",
    "suggest",
    "verify",
]
