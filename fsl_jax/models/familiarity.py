"""Whether images resemble those that a backbone's calibration was fitted on."""

from pathlib import Path

import numpy as np
import safetensors.numpy

from fsl_jax.models.model import Model
from fsl_jax.models.pretrained import backbone_of

REFERENCES = Path(__file__).parent / "references"  # `experiments.backbone_pairs` writes them
FAMILIAR_SHARE = 0.98


def describe_features(features: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """Their mean and spread, and the oddness that few images of a class left out pass."""
    oddness = [
        _oddness(features[labels == label], _moments(features[labels != label]))
        for label in np.unique(labels)
    ]
    limit = np.quantile(np.concatenate(oddness), [FAMILIAR_SHARE])
    return _moments(features) | {"limit": limit.astype(np.float32)}


def is_familiar(model: Model, features: np.ndarray) -> np.ndarray:
    path = REFERENCES / f"{backbone_of(model.method.encoder)}.safetensors"
    reference = safetensors.numpy.load_file(path)
    return _oddness(features, reference) <= reference["limit"]


def _moments(features: np.ndarray) -> dict[str, np.ndarray]:
    return {"mean": features.mean(axis=0), "spread": features.std(axis=0) + 1e-6}


def _oddness(features: np.ndarray, moments: dict[str, np.ndarray]) -> np.ndarray:
    return np.mean(((features - moments["mean"]) / moments["spread"]) ** 2, axis=1)
