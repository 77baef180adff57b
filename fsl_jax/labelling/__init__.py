"""Labelling a pile of images, the most useful first. Most names here are in `fsl_jax` too."""

from fsl_jax.jobs.check import Check
from fsl_jax.jobs.compare import compare_pairs
from fsl_jax.jobs.embed_images import embed_images
from fsl_jax.jobs.measure_classifier import measure
from fsl_jax.jobs.measure_inspector import measure_inspector
from fsl_jax.jobs.measure_pairs import verify
from fsl_jax.jobs.model_choice import choose_model
from fsl_jax.jobs.search import Match, search
from fsl_jax.jobs.sorter import Sorter
from fsl_jax.labelling.history import UndoHistory
from fsl_jax.labelling.pile import Entry, OutOfDateError, Pile
from fsl_jax.labelling.suggestions import suggest
from fsl_jax.models.loading import pending_download

__all__ = [
    "Check",
    "Entry",
    "Match",
    "OutOfDateError",
    "Pile",
    "Sorter",
    "UndoHistory",
    "choose_model",
    "compare_pairs",
    "embed_images",
    "measure",
    "measure_inspector",
    "pending_download",
    "search",
    "suggest",
    "verify",
]
