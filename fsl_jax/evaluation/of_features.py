"""Accuracy on vectors that were computed elsewhere."""

from typing import Any

import numpy as np

from fsl_jax.data.image_set import ImageSet
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.episodes import EpisodeShape
from fsl_jax.errors import InputError
from fsl_jax.evaluation.accuracy import evaluate
from fsl_jax.evaluation.statistics import Evaluation
from fsl_jax.heads import Head
from fsl_jax.models.encoder import Encoder


def evaluate_features(
    features: Any,
    labels: Any,
    shape: EpisodeShape,
    *,
    episodes: int = 1000,
    seed: int = 0,
    transductive: bool = False,
    head: str | Head = "auto",
) -> Evaluation:
    """The few-shot accuracy of a table of vectors. Other arguments are as in `evaluate`.

    With the `labels` of an `ImageSet`, it draws the episodes that `evaluate` draws from that set.

    Args:
        features: (images, length), a vector for each image.
        labels: (images,), each row's class, as numbers or as text. The rows may come in any order.

    >>> features = np.eye(3).repeat(4, axis=0) + np.linspace(0, 0.1, 12)[:, None]
    >>> labels = list("aaaabbbbcccc")
    >>> evaluate_features(features, labels, EpisodeShape(3, 1, 2), episodes=5).accuracy
    1.0
    """
    try:
        features, labels = np.asarray(features, np.float32), np.asarray(labels)
        names, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    except (TypeError, ValueError) as error:
        raise InputError(f"features must be numbers, and labels of one type: {error}") from error
    if features.ndim != 2 or labels.shape != features.shape[:1] or features.shape[1] < 2:
        raise InputError(
            "features must have a row of two numbers or more for each of the labels, and their "
            f"shapes are {features.shape} and {labels.shape}"
        )
    if not np.isfinite(features).all() or (labels != labels).any():
        raise InputError("the features or the labels hold NaN or an infinity")

    # A vector's number, as four bytes, stands for its image. So equal rows count as copies.
    vectors, numbers = np.unique(features, axis=0, return_inverse=True)
    pixels = numbers[np.argsort(classes, kind="stable")].astype(np.uint32).view(np.uint8)
    images = ImageSet(pixels.reshape(-1, 1, 1, 4), tuple(map(str, names)), counts)

    def looked_up(batch: np.ndarray) -> np.ndarray:
        rows = batch.reshape(len(batch), -1)[:, :4].copy().view(np.uint32)[:, 0]
        return vectors[rows % len(vectors)]  # an encoder is first tried on noise

    model = Encoder.from_function(looked_up, Preprocessing())
    return evaluate(
        model, images, shape, episodes=episodes, seed=seed, transductive=transductive, head=head
    )
