"""Few-shot image classification on JAX, Flax and Optax."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fsl_jax.errors import DivergedError, FewShotWarning, InputError

if TYPE_CHECKING:
    from fsl_jax.data.dataset import Dataset
    from fsl_jax.data.image_set import ImageSet
    from fsl_jax.data.preprocessing import Preprocessing
    from fsl_jax.data.sources import open_dataset
    from fsl_jax.labelling.classifier import Classifier
    from fsl_jax.labelling.comparing import compare
    from fsl_jax.labelling.predictions import Prediction
    from fsl_jax.models.file import load_model, save_model
    from fsl_jax.models.model import Model

__version__ = "0.1.0"
__all__ = [
    "Classifier",
    "Dataset",
    "DivergedError",
    "FewShotWarning",
    "ImageSet",
    "InputError",
    "Model",
    "Prediction",
    "Preprocessing",
    "compare",
    "load_model",
    "open_dataset",
    "save_model",
]

# Imported on first use, so that `fsl-jax --help` does not wait for JAX.
_HOMES = {
    "Classifier": "labelling.classifier",
    "Dataset": "data.dataset",
    "ImageSet": "data.image_set",
    "Model": "models.model",
    "Prediction": "labelling.predictions",
    "Preprocessing": "data.preprocessing",
    "compare": "labelling.comparing",
    "load_model": "models.file",
    "open_dataset": "data.sources",
    "save_model": "models.file",
}
_MODULES = (
    *("augment", "distances", "episodes", "evaluation", "heads", "kernels", "labelling"),
    *("losses", "methods", "mining", "networks", "pairing", "settings", "training"),
)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, *_MODULES, "__version__"]
