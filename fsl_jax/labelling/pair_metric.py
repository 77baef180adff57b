"""A likeness of two images that discounts the ways in which one class's examples differ."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fsl_jax.calibration import Calibration, fit_calibration, roc_auc
from fsl_jax.heads.auto.distances import in_metric, spread_gains, views_of

FOLDS = 4
DAMPING = 1.0  # of the mean variance within classes, added to that of every direction
HEAD_START = 0.01  # of the first view, in ROC AUC


@dataclass(frozen=True, eq=False)
class PairMetric:
    centre: np.ndarray
    sizes: Sequence[int]
    metric: np.ndarray
    directions: np.ndarray
    shrinkage: np.ndarray

    def likeness(self, features: np.ndarray) -> np.ndarray:
        """(images, images): cosines, once the spread within classes is whitened."""
        vectors = in_metric(features, self.centre, self.sizes, self.metric)
        vectors = vectors - (vectors @ self.directions.T * self.shrinkage) @ self.directions
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12
        return vectors @ vectors.T


def fit_pairs(
    features: np.ndarray, labels: np.ndarray, sizes: Sequence[int]
) -> tuple[PairMetric, Calibration]:
    """The layers and the threshold are chosen on classes that the whitening has not seen."""
    metrics = views_of(len(sizes)) * spread_gains(features, sizes)[None]
    trials = [_held_out_pairs(features, labels, sizes, metric) for metric in metrics]
    merits = np.array([roc_auc(*trial) for trial in trials])
    merits[0] += HEAD_START
    best = int(merits.argmax())
    slope_and_offset = fit_calibration(*trials[best])
    # Even odds are steadier than the best cut, which a few pairs decide.
    calibration = Calibration(slope_and_offset.slope, slope_and_offset.offset, 0.5)
    everyone = np.ones(len(labels), bool)
    return _whitened(features, labels, sizes, metrics[best], everyone), calibration


def balanced(same: np.ndarray, different: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As many scores of each kind, evenly spaced in rank, and which are of the same class."""
    ranks = (np.arange(count := min(len(same), len(different))) + 0.5) / count
    scores = np.concatenate([np.quantile(same, ranks), np.quantile(different, ranks)])
    return scores, np.repeat([True, False], count)


def _held_out_pairs(
    features: np.ndarray, labels: np.ndarray, sizes: Sequence[int], metric: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    classes = np.unique(labels, return_inverse=True)[1]
    folds = classes % max(1, min(FOLDS, (classes.max() + 1) // 2))
    same, different = [], []
    for fold in np.unique(folds):
        held = folds == fold
        likeness = _whitened(features, labels, sizes, metric, ~held).likeness(features[held])
        first, second = np.triu_indices(held.sum(), 1)
        alike = labels[held][first] == labels[held][second]
        same.append(likeness[first, second][alike])
        different.append(likeness[first, second][~alike])
    return balanced(np.concatenate(same), np.concatenate(different))


def _whitened(
    features: np.ndarray,
    labels: np.ndarray,
    sizes: Sequence[int],
    metric: np.ndarray,
    teaching: np.ndarray,
) -> PairMetric:
    """With under four classes none can be held out, so nothing is whitened."""
    if len(np.unique(labels)) < 4:
        nothing = np.empty((0, np.dot(sizes, metric > 0)), np.float32)
        return PairMetric(features.mean(axis=0), sizes, metric, nothing, np.empty(0))
    features, labels = features[teaching], labels[teaching]
    centre = features.mean(axis=0)
    residuals = in_metric(features, centre, sizes, metric)
    for label in np.unique(labels):
        residuals[labels == label] -= residuals[labels == label].mean(axis=0)
    _, strengths, directions = np.linalg.svd(residuals, full_matrices=False)
    floor = DAMPING * np.mean(strengths**2) + 1e-12
    shrinkage = 1 - np.sqrt(floor / (strengths**2 + floor))
    return PairMetric(centre, sizes, metric, directions, shrinkage)
