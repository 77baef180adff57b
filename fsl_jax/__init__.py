"""Few-shot image classification on JAX, Flax and Optax."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fsl_jax.errors import DivergedError, FewShotWarning, InputError

if TYPE_CHECKING:
    from fsl_jax.classifier import Classifier, Prediction, compare
    from fsl_jax.data.preprocessing import Preprocessing
    from fsl_jax.data.sources import open_dataset
    from fsl_jax.model import Model
    from fsl_jax.model_file import load_model, save_model

__version__ = "0.1.0"
__all__ = [
    "Classifier",
    "DivergedError",
    "FewShotWarning",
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
    "Classifier": "classifier",
    "Model": "model",
    "Prediction": "classifier",
    "Preprocessing": "data.preprocessing",
    "compare": "classifier",
    "load_model": "model_file",
    "open_dataset": "data.sources",
    "save_model": "model_file",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
