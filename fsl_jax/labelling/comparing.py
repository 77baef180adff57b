"""Whether two images show the same class."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fsl_jax.calibration import best_threshold
from fsl_jax.data.images import ImageSource, settled
from fsl_jax.data.support import Support
from fsl_jax.errors import FewShotWarning, InputError
from fsl_jax.files import PathLike
from fsl_jax.labelling.choosing import as_model
from fsl_jax.labelling.classifier import Classifier, answerer_of, caches
from fsl_jax.labelling.embedding import embed_whole
from fsl_jax.labelling.examples import Examples
from fsl_jax.labelling.judges import fitted_rows
from fsl_jax.labelling.pair_metric import balanced, fit_pairs
from fsl_jax.models.familiarity import is_familiar
from fsl_jax.models.head_choice import part_sizes, usual_features
from fsl_jax.models.model import Model, pair_scores
from fsl_jax.naming import argument
from fsl_jax.settings import require_range

FEWEST_PAIRS = 6  # of each kind
MOST_EXAMPLES = 400


class Comparison(NamedTuple):
    """`same` is whether `score`, the chance of "the same class", reaches `threshold`."""

    same: bool
    score: float
    threshold: float


def compare(
    a: ImageSource,
    b: ImageSource,
    model: Model | PathLike = "omniglot",
    *,
    support: Support | Classifier | None = None,
    threshold: float | None = None,
    cache: bool = True,
) -> Comparison:
    """Whether two images show the same class. Their order does not matter.

    Args:
        a: An image.
        b: Another.
        model: A model or its name. `auto` chooses by the images.
        support: Labelled images of the same kind, as for `Classifier.from_examples`, or a
            classifier, whose model is then used. They show what "the same" means, and need not
            hold the classes of `a` and `b`. Without them, a warning says when the images are
            unlike those that a backbone's threshold was fitted on.
        threshold: The least score that counts as the same, in place of the fitted one.
        cache: Keep the features of files on disk, and use those that are there.
    """
    if threshold is not None:
        require_range("threshold", threshold, 0, 1)
    images = [settled(a), settled(b)]
    if support is not None and not isinstance(support, Classifier):
        support = Classifier.from_examples(support, as_model(model, images), cache=cache)
    judge = as_model(model, images) if support is None else support
    scores, fitted = score_pairs(judge, images, np.array([[0, 1]]), cache)
    score, cut = float(scores[0]), fitted if threshold is None else threshold
    return Comparison(score >= cut, score, cut)


def score_pairs(
    judge: Model | Classifier, images: Sequence[ImageSource], pairs: np.ndarray, cache: bool
) -> tuple[np.ndarray, float]:
    """The chance of "the same" for each row of two indices, and the threshold."""
    if isinstance(judge, Classifier):
        answerer = answerer_of(judge)
        features = embed_whole(judge.model, images, False, caches(judge)).features
        features = answerer.as_stored(features)
        chances, threshold = _refitted(judge.model, answerer.examples)
    else:
        features = embed_whole(judge, images, False, cache).features
        _warn_if_unfamiliar(judge, features)
        chances, threshold = partial(_chances, judge), judge.calibration.threshold
    return np.array([chances(features[pair])[0, 1] for pair in pairs]), threshold


def _warn_if_unfamiliar(model: Model, features: np.ndarray) -> None:
    if model.is_pretrained and not is_familiar(model, features).all():
        message = (
            "the score and its threshold were fitted on tiny photos of broad classes, such as "
            "animals and vehicles. These images lie outside those, so the answer may well be "
            f"wrong; give {argument('support')}, with a few classes of images like these"
        )
        warnings.warn(message, FewShotWarning, 4)


def _refitted(model: Model, examples: Examples) -> tuple[Callable[[np.ndarray], Any], float]:
    if len(examples):
        examples = examples[fitted_rows(examples.labels, examples.distinct, MOST_EXAMPLES)]
    first, second = np.triu_indices(len(examples), 1)
    same = examples.labels[first] == examples.labels[second]
    if min(same.sum(), (~same).sum()) < FEWEST_PAIRS:
        raise InputError(
            f"a threshold takes {FEWEST_PAIRS} pairs within classes and as many across them, and "
            f"the support set has {same.sum()} and {(~same).sum()}; 2 classes of 3 images would do"
        )
    if model.is_pretrained:
        sizes = part_sizes(model, examples.features)
        metric, calibration = fit_pairs(examples.features, examples.labels, sizes)
        return lambda pair: calibration.chance(metric.likeness(pair)), calibration.threshold
    chances = _chances(model, examples.features)[first, second]
    cut = best_threshold(*balanced(chances[same], chances[~same]))
    return partial(_chances, model), min(cut, 1.0)


def _chances(model: Model, features: np.ndarray) -> np.ndarray:
    features = usual_features(model, features)
    scores = pair_scores(model, features, features)
    return model.calibration.chance((scores + scores.T) / 2)
