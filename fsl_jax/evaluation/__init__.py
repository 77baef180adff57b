"""Accuracy on seeded episodes, with its intervals."""

from fsl_jax.evaluation.accuracy import evaluate, evaluate_dataset
from fsl_jax.evaluation.of_features import evaluate_features
from fsl_jax.evaluation.ranking import retrieval
from fsl_jax.evaluation.statistics import Evaluation

__all__ = ["Evaluation", "evaluate", "evaluate_dataset", "evaluate_features", "retrieval"]
