"""Few-shot image classification on JAX, Flax and Optax."""

from typing import TYPE_CHECKING

from fsl_jax.errors import DivergedError, FewShotWarning, InputError
from fsl_jax.system.lazy import on_first_use

if TYPE_CHECKING:
    from fsl_jax.data.dataset import Dataset
    from fsl_jax.data.image_set import ImageSet
    from fsl_jax.data.images.preprocessing import Preprocessing
    from fsl_jax.data.open_dataset import open_dataset
    from fsl_jax.features import Features
    from fsl_jax.jobs.classifier import Classifier
    from fsl_jax.jobs.compare import compare
    from fsl_jax.jobs.inspector import Inspection, Inspector
    from fsl_jax.jobs.onnx_classifier import OnnxClassifier
    from fsl_jax.jobs.prediction import Prediction
    from fsl_jax.jobs.rejection import Rejection
    from fsl_jax.models.backbones import Backbone
    from fsl_jax.models.encoder import Encoder
    from fsl_jax.models.file import load_model, save_model
    from fsl_jax.models.model import Model

__version__ = "0.1.0"
__all__ = [
    "Backbone",
    "Classifier",
    "Dataset",
    "DivergedError",
    "Encoder",
    "Features",
    "FewShotWarning",
    "ImageSet",
    "InputError",
    "Inspection",
    "Inspector",
    "Model",
    "OnnxClassifier",
    "Prediction",
    "Preprocessing",
    "Rejection",
    "compare",
    "load_model",
    "open_dataset",
    "save_model",
]

# Imported on first use, so that `fsl-jax --help` does not wait for JAX.
_HOMES = {
    "Backbone": "models.backbones",
    "Encoder": "models.encoder",
    "Features": "features",
    "Rejection": "jobs.rejection",
    "Classifier": "jobs.classifier",
    "Dataset": "data.dataset",
    "ImageSet": "data.image_set",
    "Inspection": "jobs.inspector",
    "Inspector": "jobs.inspector",
    "Model": "models.model",
    "Prediction": "jobs.prediction",
    "OnnxClassifier": "jobs.onnx_classifier",
    "Preprocessing": "data.images.preprocessing",
    "compare": "jobs.compare",
    "load_model": "models.file",
    "open_dataset": "data.open_dataset",
    "save_model": "models.file",
}
_MODULES = (
    *("augment", "distances", "episodes", "evaluation", "heads", "kernels", "labelling"),
    *("losses", "methods", "mining", "networks", "pairing", "patches", "settings", "training"),
)

__getattr__ = on_first_use(__name__, _HOMES | dict.fromkeys(_MODULES, ""))


def __dir__() -> list[str]:
    return [*__all__, *_MODULES, "__version__"]
