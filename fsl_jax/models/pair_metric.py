"""A likeness of two images that discounts the ways in which one class's examples differ."""

import itertools
from dataclasses import dataclass

import numpy as np

from fsl_jax.calibration import Calibration, balanced, fit_calibration, roc_auc
from fsl_jax.errors import InputError
from fsl_jax.features import Features
from fsl_jax.heads.metric import Metric, gains_of, parts_of, unit, views_of
from fsl_jax.models.thresholds import MatchRule

FOLDS = 6  # of classes; every two folds are held out in turn
FEWEST_TO_WHITEN = 4  # classes, so that two can be held out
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
    same, different = trials[best]
    if same.mean() <= different.mean():
        raise InputError(
            "the support set's images are no closer to their own classes than to others, so they "
            'cannot show what "the same" means; check their labels, or add more'
        )
    slope_and_offset = fit_calibration(*balanced(same, different))
    # Even odds are steadier than the best cut, which a few pairs decide.
    calibration = Calibration(slope_and_offset.slope, slope_and_offset.offset, 0.5)
    metric = _whitened(features, labels, options[best], np.ones(len(labels), bool))
    return metric, MatchRule.across_classes(calibration, different, len(np.unique(labels)))


def _held_out_pairs(
    features: Features, labels: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The likeness of every pair within a class, and of every pair across two."""
    _, firsts, classes = np.unique(labels, return_index=True, return_inverse=True)
    folds = firsts.argsort().argsort()[classes] % FOLDS  # not by label, which the listing decides
    likeness = np.zeros((len(labels), len(labels)))
    for two in itertools.combinations(np.unique(folds), 2):
        held = np.isin(folds, two)
        directions = _whitened(features, labels, weights, ~held).directions(features[held])
        likeness[np.ix_(held, held)] = directions @ directions.T
    first, second = np.triu_indices(len(labels), 1)
    alike = labels[first] == labels[second]
    return likeness[first, second][alike], likeness[first, second][~alike]


def _whitened(
    features: Features, labels: np.ndarray, weights: np.ndarray, teaching: np.ndarray
) -> PairMetric:
    if len(np.unique(labels)) < FEWEST_TO_WHITEN:
        return PairMetric(Metric.around(features, weights), np.empty(0), np.empty(0))
    features, labels = features[teaching], labels[teaching]
    metric = Metric.around(features, weights)
    residuals = metric.directions(features)
    for label in np.unique(labels):
        residuals[labels == label] -= residuals[labels == label].mean(axis=0)
    # The axes of an SVD, found far faster from the products of the examples.
    energies, mixtures = np.linalg.eigh((residuals @ residuals.T).astype(float))
    energies, mixtures = energies[-residuals.shape[1] :], mixtures[:, -residuals.shape[1] :]
    floor = DAMPING * np.mean(energies) + 1e-12
    shrinkage = 1 - np.sqrt(floor / (np.maximum(energies, 0) + floor))
    return PairMetric(metric, unit(mixtures.T.astype(residuals.dtype) @ residuals), shrinkage)
