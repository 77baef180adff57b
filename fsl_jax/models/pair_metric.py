"""A likeness of two images that discounts the ways in which one class's examples differ."""

from dataclasses import dataclass

import numpy as np

from fsl_jax.calibration import Calibration, balanced, fit_calibration, roc_auc
from fsl_jax.cut import Cut
from fsl_jax.features import Features
from fsl_jax.heads.metric import Metric, gains_of, parts_of, unit, views_of
from fsl_jax.models.thresholds import MatchRule

FOLDS = 4
DAMPING = 1.0  # of the mean variance within classes, added to that of every direction
HEAD_START = 0.01  # of the first view, in ROC AUC


@dataclass(frozen=True, eq=False)
class PairMetric:
    metric: Metric
    axes: np.ndarray
    shrinkage: np.ndarray

    def directions(self, features: Features) -> np.ndarray:
        """Their cosines are the likeness, once the spread within classes is whitened."""
        vectors = self.metric.directions(features)
        if len(self.axes):
            vectors = vectors - (vectors @ self.axes.T * self.shrinkage) @ self.axes
        return unit(vectors)


def fit_pairs(features: Features, labels: np.ndarray) -> tuple[PairMetric, MatchRule]:
    """The layers and the threshold are chosen on classes that the whitening has not seen."""
    parts = parts_of(features)
    options = views_of(len(parts)) * gains_of(parts)[None]
    trials = [_held_out_pairs(features, labels, weights) for weights in options]
    merits = np.array([roc_auc(*balanced(*trial)) for trial in trials])
    merits[0] += HEAD_START
    best = int(merits.argmax())
    slope_and_offset = fit_calibration(*balanced(*trials[best]))
    # Even odds are steadier than the best cut, which a few pairs decide.
    calibration = Calibration(slope_and_offset.slope, slope_and_offset.offset, 0.5)
    metric = _whitened(features, labels, options[best], np.ones(len(labels), bool))
    return metric, MatchRule(calibration, Cut(trials[best][1]))


def _held_out_pairs(
    features: Features, labels: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    classes = np.unique(labels, return_inverse=True)[1]
    folds = classes % max(1, min(FOLDS, (classes.max() + 1) // 2))
    same, different = [], []
    for fold in np.unique(folds):
        held = folds == fold
        directions = _whitened(features, labels, weights, ~held).directions(features[held])
        likeness = directions @ directions.T
        first, second = np.triu_indices(held.sum(), 1)
        alike = labels[held][first] == labels[held][second]
        same.append(likeness[first, second][alike])
        different.append(likeness[first, second][~alike])
    return np.concatenate(same), np.concatenate(different)


def _whitened(
    features: Features, labels: np.ndarray, weights: np.ndarray, teaching: np.ndarray
) -> PairMetric:
    """With under four classes none can be held out, so nothing is whitened."""
    if len(np.unique(labels)) < 4:
        return PairMetric(Metric.around(features, weights), np.empty(0), np.empty(0))
    features, labels = features[teaching], labels[teaching]
    metric = Metric.around(features, weights)
    residuals = metric.directions(features)
    for label in np.unique(labels):
        residuals[labels == label] -= residuals[labels == label].mean(axis=0)
    _, strengths, axes = np.linalg.svd(residuals, full_matrices=False)
    floor = DAMPING * np.mean(strengths**2) + 1e-12
    shrinkage = 1 - np.sqrt(floor / (strengths**2 + floor))
    return PairMetric(metric, axes, shrinkage)
