"""How alike two images are, and from where on they are the same."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fsl_jax.calibration import Calibration, best_threshold
from fsl_jax.data.images.drawings import SAMPLED, are_photos
from fsl_jax.data.images.reading import ImageSource, readable
from fsl_jax.data.sources.support import Support
from fsl_jax.errors import InputError
from fsl_jax.evaluation.pairs import thresholds_of
from fsl_jax.features import Features
from fsl_jax.heads.base import evenly_by_class
from fsl_jax.heads.metric import parts_of, unit
from fsl_jax.jobs.classifier import Classifier
from fsl_jax.jobs.examples import NONE, Examples
from fsl_jax.jobs.model_choice import as_model
from fsl_jax.jobs.pair_metric import PairMetric, fit_pairs
from fsl_jax.models.encoder import Encoder, pair_likeness
from fsl_jax.models.model import Model
from fsl_jax.naming import argument
from fsl_jax.settings import require_range
from fsl_jax.system.files import PathLike
from fsl_jax.verification import Operating, Thresholds, against_references, balanced

FEWEST_PAIRS = 6  # of each kind
MOST_EXAMPLES = 400
PAIRS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class Similarity:
    """A `learned` one is the model's own likeness, and any other a cosine, under any `metric`.

    With no `thresholds`, nothing says what "the same" means, and a score only ranks.
    """

    model: Encoder
    learned: bool
    thresholds: Thresholds | None = None
    metric: PairMetric | None = None

    def points(self, features: Features) -> np.ndarray:
        """All that it needs of each image."""
        if self.learned:
            return features.vector
        return self.metric.directions(features) if self.metric else unit(parts_of(features)[-1])

    def of_pairs(self, points: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """A raw score for each row of two indices. Their order does not matter."""
        if self.learned:
            return pair_likeness(self.model, points, pairs)
        blocks = np.array_split(pairs, -(-len(pairs) // PAIRS_AT_ONCE))
        return np.concatenate([np.sum(points[b[:, 0]] * points[b[:, 1]], axis=1) for b in blocks])

    def of_all(self, few: np.ndarray, many: np.ndarray) -> np.ndarray:
        """The same for every pair of points from the two, as (few, many)."""
        if not self.learned:
            return few @ many.T
        there = self.model.likeness(many[:, None], few, queries_a_call=len(few))
        back = self.model.likeness(few[:, None], many, queries_a_call=len(many))
        return (there + back.T) / 2

    def against(self, points: np.ndarray) -> tuple[np.ndarray, Operating | None]:
        """The raw score of the first point against all the others, and what it is measured by."""
        pairs = np.indices((len(points), len(points) - 1)).reshape(2, -1).T + np.array([0, 1])
        likeness = self.of_pairs(points, pairs).reshape(len(points), -1)
        if not (self.thresholds and self.thresholds.usual_distance):
            return likeness[:1].mean(axis=1), self.operating  # nothing is known but of pairs
        raw = against_references(likeness[:1], likeness[1:], self.thresholds.usual_distance)
        if operating := self.thresholds.operating(len(points) - 1):
            return raw, operating
        raise InputError(
            "this model's validation classes were too small to set a threshold for more than "
            f"{len(self.thresholds.by_references)} reference(s)"
        )

    @property
    def operating(self) -> Operating | None:
        """Of pairs."""
        return self.thresholds.by_references[0] if self.thresholds else None


def scores_of(raw: np.ndarray, operating: Operating | None) -> np.ndarray:
    """Chances; or a cosine, moved to lie from 0 to 1."""
    if operating:
        return operating.calibration.chance(raw)
    return np.clip((1 + raw.astype(float)) / 2, 0, 1)


def threshold_of(
    operating: Operating | None, threshold: float | None, false_accepts: float | None
) -> float | None:
    if threshold is not None:
        require_range("threshold", threshold, 0, 1)
        if false_accepts is not None:
            raise InputError(
                f"give {argument('threshold')} or {argument('false_accepts')}, not both"
            )
        return threshold
    if operating or false_accepts is not None:
        return (operating or Operating(Calibration())).threshold(false_accepts)
    return None


def similarity_for(
    images: Sequence[ImageSource],
    model: Encoder | PathLike,
    support: Support | Classifier | None,
    cache: bool,
) -> Similarity:
    if support is not None:
        if not isinstance(support, Classifier):
            support = Classifier.from_examples(support, model, cache=cache)
        return _refitted(support.model, support.examples)
    model = as_model(model, images)
    for_drawings = model.preprocessing.colour == "ink"
    if not isinstance(model, Model) or (for_drawings and are_photos(readable(images[:SAMPLED]))):
        return Similarity(model, learned=False)
    return Similarity(model, True, thresholds_of(model))


def _refitted(model: Encoder, examples: Examples) -> Similarity:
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
    if not isinstance(model, Model):
        metric, operating = fit_pairs(features, examples.labels)
        return Similarity(model, False, Thresholds((operating,)), metric)
    likeness, usual = model.likeness(features.vector[:, None], features.vector), model.calibration
    raw = ((likeness + likeness.T) / 2)[first, second]
    cut = min(best_threshold(*balanced(usual.chance(raw[same]), usual.chance(raw[~same]))), 1.0)
    operating = Operating.of(Calibration(usual.slope, usual.offset, cut), raw[~same])
    return Similarity(model, True, Thresholds((operating,)))
