"""Whether two images show the same class."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fsl_jax.calibration import best_threshold
from fsl_jax.classify.classifier import Classifier
from fsl_jax.classify.embedding import embed_whole
from fsl_jax.classify.examples import NONE, Examples
from fsl_jax.classify.model_choice import as_model
from fsl_jax.classify.pair_metric import balanced, fit_pairs
from fsl_jax.data.images.drawings import SAMPLED, are_photos
from fsl_jax.data.images.reading import ImageSource, readable, settled
from fsl_jax.data.sources.support import Support
from fsl_jax.errors import InputError
from fsl_jax.features import Features
from fsl_jax.heads.base import evenly_by_class
from fsl_jax.heads.metric import parts_of, unit
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.model import Model
from fsl_jax.settings import require_range
from fsl_jax.system.files import PathLike

FEWEST_PAIRS = 6  # of each kind
MOST_EXAMPLES = 400
PAIRS_AT_ONCE = 64

PairScorer = Callable[[Features, Features], np.ndarray]  # of the same rows of both


class Comparison(NamedTuple):
    """What `compare` says.

    Attributes:
        same: Whether `score` reaches `threshold`. It is None where no threshold applies.
        score: With a fitted threshold, the chance of "the same class". Otherwise it is a similarity
            from 0 to 1, which only ranks pairs.
        threshold: The least score that counts as the same, or None.
    """

    same: bool | None
    score: float
    threshold: float | None


def compare(
    a: ImageSource,
    b: ImageSource,
    model: Encoder | PathLike = "auto",
    *,
    support: Support | Classifier | None = None,
    threshold: float | None = None,
    cache: bool = True,
) -> Comparison:
    """Whether two images show the same class. Their order does not matter.

    A trained model has a threshold from its validation classes. A pretrained backbone cannot know
    what "the same" means to you, so it gives a verdict only with `support` or `threshold`.

    Args:
        a: An image.
        b: Another.
        model: An encoder or its name. `auto` chooses by the images.
        support: Labelled images of the same kind, as for `Classifier.from_examples`, or a
            classifier, whose model is then used. They show what "the same" means, and need not
            hold the classes of `a` and `b`.
        threshold: The least score that counts as the same, in place of the fitted one.
        cache: Keep the features of files on disk, and use those that are there.
    """
    if threshold is not None:
        require_range("threshold", threshold, 0, 1)
    images = [settled(a), settled(b)]
    if support is not None and not isinstance(support, Classifier):
        support = Classifier.from_examples(support, model, cache=cache)
    judge = as_model(model, images) if support is None else support
    scores, fitted = score_pairs(judge, images, np.array([[0, 1]]), cache)
    score, cut = float(scores[0]), fitted if threshold is None else threshold
    return Comparison(None if cut is None else score >= cut, score, cut)


def score_pairs(
    judge: Encoder | Classifier, images: Sequence[ImageSource], pairs: np.ndarray, cache: bool
) -> tuple[np.ndarray, float | None]:
    """The score for each row of two indices, and the threshold if one applies."""
    model = judge.model if isinstance(judge, Classifier) else judge
    scorer: PairScorer = _similarities
    threshold = None
    if isinstance(judge, Classifier):
        scorer, threshold = _refitted(model, judge.examples)
    elif _has_threshold_for(model, images):
        scorer, threshold = partial(_chances, model), model.calibration.threshold
    features = embed_whole(model, images, cache=cache).features
    blocks = np.array_split(pairs, -(-len(pairs) // PAIRS_AT_ONCE))
    return np.concatenate([scorer(*(features[side] for side in b.T)) for b in blocks]), threshold


def _has_threshold_for(model: Encoder, images: Sequence[ImageSource]) -> bool:
    for_drawings = model.preprocessing.colour == "ink"
    return isinstance(model, Model) and not (
        for_drawings and are_photos(readable(images[:SAMPLED]))
    )


def _refitted(model: Encoder, examples: Examples) -> tuple[PairScorer, float]:
    rows = examples.distinct
    rows = rows[np.array(examples.outcomes)[examples.labels[rows]] != NONE]
    examples = examples[rows[evenly_by_class(examples.labels[rows], MOST_EXAMPLES)]]
    first, second = np.triu_indices(len(examples), 1)
    same, features = examples.labels[first] == examples.labels[second], examples.images.features
    if min(same.sum(), (~same).sum()) < FEWEST_PAIRS:
        raise InputError(
            f"a threshold takes {FEWEST_PAIRS} pairs within classes and as many across them, and "
            f"the support set has {same.sum()} and {(~same).sum()}; 2 classes of 3 images would do"
        )
    if isinstance(model, Model):
        likeness = model.likeness(features.vector[:, None], features.vector)
        chances = model.calibration.chance((likeness + likeness.T) / 2)[first, second]
        cut = best_threshold(*balanced(chances[same], chances[~same]))
        return partial(_chances, model), min(cut, 1.0)
    metric, calibration = fit_pairs(features, examples.labels)

    def chances_of(first: Features, second: Features) -> np.ndarray:
        return calibration.chance(np.sum(metric.directions(first) * metric.directions(second), 1))

    return chances_of, calibration.threshold


def _chances(model: Encoder, first: Features, second: Features) -> np.ndarray:
    both = np.stack([first.vector, second.vector], axis=1)
    likeness = np.array([model.likeness(two[:, None], two, queries_a_call=2) for two in both])
    return model.calibration.chance((likeness[:, 0, 1] + likeness[:, 1, 0]) / 2)


def _similarities(first: Features, second: Features) -> np.ndarray:
    """The cosine, moved to lie from 0 to 1."""
    one, other = (unit(parts_of(side)[-1]) for side in (first, second))
    return np.clip((1 + np.sum(one * other, axis=1, dtype=float)) / 2, 0, 1)
