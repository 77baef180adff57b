"""Labelling a user's images: a thin layer on models and heads."""

from typing import TYPE_CHECKING

from fsl_jax.system.lazy import on_first_use

if TYPE_CHECKING:
    from fsl_jax.jobs.check import Check
    from fsl_jax.jobs.compare import compare_pairs
    from fsl_jax.jobs.embed import embed_images
    from fsl_jax.jobs.measure import measure
    from fsl_jax.jobs.measure_inspector import measure_inspector
    from fsl_jax.jobs.model_choice import choose_model
    from fsl_jax.jobs.search import Match, search
    from fsl_jax.jobs.verify import verify
    from fsl_jax.labelling.pile import Entry, OutOfDateError, Pile
    from fsl_jax.labelling.sorter import Sorter
    from fsl_jax.labelling.suggestions import suggest
    from fsl_jax.models.backbones import pending_download

__all__ = [
    "Check",
    "Entry",
    "Match",
    "OutOfDateError",
    "Pile",
    "Sorter",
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
_HOMES = {
    "Check": "jobs.check",
    "compare_pairs": "jobs.compare",
    "embed_images": "jobs.embed",
    "measure": "jobs.measure",
    "measure_inspector": "jobs.measure_inspector",
    "choose_model": "jobs.model_choice",
    "Match": "jobs.search",
    "search": "jobs.search",
    "verify": "jobs.verify",
    "Entry": "labelling.pile",
    "OutOfDateError": "labelling.pile",
    "Pile": "labelling.pile",
    "Sorter": "labelling.sorter",
    "suggest": "labelling.suggestions",
    "pending_download": "models.backbones",
}
__getattr__ = on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
