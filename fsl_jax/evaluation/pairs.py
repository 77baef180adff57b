"""Verification: same class or not, on balanced pairs."""

import numpy as np

from fsl_jax.calibration import roc_auc
from fsl_jax.data.image_set import ImageSet
from fsl_jax.episodes import EpisodeShape
from fsl_jax.evaluation.draws import draw_episodes
from fsl_jax.evaluation.scoring import episode_likeness
from fsl_jax.models.encoder import Encoder

PAIR_EPISODES, PAIR_WAY = 250, 20


def score_pairs(model: Encoder, images: ImageSet, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Raw scores of as many same-class as different-class pairs, and which are the same."""
    way = min(PAIR_WAY, len(images.names))
    draws = draw_episodes(images, EpisodeShape(way, 1, 1), PAIR_EPISODES, seed)
    scores = np.array(list(episode_likeness(model, images, draws, 1)))
    rows = np.arange(way)
    same, different = scores[:, rows, rows].ravel(), scores[:, rows, rows - 1].ravel()
    return np.concatenate([same, different]), np.repeat([True, False], len(same))


def verification(model: Encoder, scores: np.ndarray, same: np.ndarray) -> dict[str, float]:
    """ROC AUC, and the accuracy at the model's threshold, which came from validation classes."""
    threshold = model.calibration.threshold
    accuracy = float(np.mean((model.calibration.chance(scores) >= threshold) == same))
    return {"roc_auc": roc_auc(scores, same), "accuracy": accuracy, "threshold": threshold}
