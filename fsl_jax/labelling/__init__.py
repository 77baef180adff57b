"""Labelling a user's images: a thin layer on models and heads."""

from typing import TYPE_CHECKING

from fsl_jax.system.lazy import on_first_use

if TYPE_CHECKING:
    from fsl_jax.classify.check import Check
    from fsl_jax.classify.compare import compare_pairs
    from fsl_jax.classify.embed import embed_images
    from fsl_jax.classify.measure import measure
    from fsl_jax.classify.measure_inspector import measure_inspector
    from fsl_jax.classify.model_choice import choose_model
    from fsl_jax.classify.search import Match, search
    from fsl_jax.classify.verify import verify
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
    "Check": "classify.check",
    "compare_pairs": "classify.compare",
    "embed_images": "classify.embed",
    "measure": "classify.measure",
    "measure_inspector": "classify.measure_inspector",
    "choose_model": "classify.model_choice",
    "Match": "classify.search",
    "search": "classify.search",
    "verify": "classify.verify",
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
