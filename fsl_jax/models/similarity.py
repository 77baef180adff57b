"""How alike two images are: the one score of pairs, references, search and nearest examples."""

from dataclasses import dataclass
from functools import partial

import jax
import numpy as np
from jax import Array

from fsl_jax.batches import compiled_exactly, in_batches
from fsl_jax.calibration import Calibration, balanced, best_threshold
from fsl_jax.errors import InputError, counted
from fsl_jax.features import Features
from fsl_jax.heads.metric import parts_of, unit
from fsl_jax.methods.base import Variables
from fsl_jax.models.encoder import PAIR_VALUES_A_BATCH, Encoder, Program
from fsl_jax.models.model import Model
from fsl_jax.models.pair_metric import PairMetric, fit_pairs
from fsl_jax.models.thresholds import MatchRule, Thresholds

FEWEST_PAIRS = 6  # of each kind, to fit a threshold on
PAIRS_A_CALL, FEW_A_CALL, MANY_A_CALL = 64, 16, 256


@dataclass(frozen=True, eq=False)
class Similarity:
    """A raw score of two images, which does not depend on their order, and what it means.

    Attributes:
        learned: The trained model whose own likeness is the score. Without one it is a cosine.
        thresholds: Without them nothing says what "the same" means, and a score only ranks.
        metric: What the cosine is taken under, if examples have taught that.
    """

    learned: Model | None = None
    thresholds: Thresholds | None = None
    metric: PairMetric | None = None

    @classmethod
    def of(cls, model: Encoder) -> "Similarity":
        """A trained model's own, or the cosine of a pretrained backbone's vectors."""
        if not isinstance(model, Model):
            return cls()
        return cls(model, model.thresholds or Thresholds((MatchRule(model.calibration),)))

    @classmethod
    def fitted_to(cls, model: Encoder, features: Features, labels: np.ndarray) -> "Similarity":
        """With its threshold, and for a backbone its metric, from labelled examples."""
        first, second = np.triu_indices(len(labels), 1)
        same = labels[first] == labels[second]
        if min(same.sum(), (~same).sum()) < FEWEST_PAIRS:
            raise InputError(
                f'to show what "the same" means, a support set needs {FEWEST_PAIRS} pairs within '
                f"classes and as many across them, and it has {same.sum()} and {(~same).sum()}; "
                "2 classes of 3 images would do"
            )
        if not isinstance(model, Model):
            metric, rule = fit_pairs(features, labels)
            return cls(None, Thresholds((rule,)), metric)
        raw, usual = cls(model).of_all(*[features.vector] * 2)[first, second], model.calibration
        best = best_threshold(*balanced(usual.chance(raw[same]), usual.chance(raw[~same])))
        calibration = Calibration(usual.slope, usual.offset, min(best, 1.0))
        rule = MatchRule.across_classes(calibration, raw[~same], len(np.unique(labels)))
        return cls(model, Thresholds((rule,)))

    def points(self, features: Features) -> np.ndarray:
        """A row for each image, with all that its scores depend on."""
        if self.learned:
            return features.vector
        return self.metric.directions(features) if self.metric else unit(parts_of(features)[-1])

    def of_all(self, few: np.ndarray, many: np.ndarray) -> np.ndarray:
        """The raw score of every pair of points from the two, as (few, many)."""
        if not self.learned:
            return few @ many.T
        score = partial(_both_ways, self.learned.program, self.learned.variables)
        rows = min(len(few), FEW_A_CALL)
        columns = int(np.clip(PAIR_VALUES_A_BATCH // (rows * few[0].size), 1, MANY_A_CALL))

        def of_rows(some: np.ndarray) -> np.ndarray:
            return in_batches([partial(score, some)], many, columns).T

        return in_batches([of_rows], few, rows)

    def of_pairs(self, points: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """The same raw score, for each row of two indices into `points`."""
        distinct, places = np.unique(np.sort(pairs, axis=1), axis=0, return_inverse=True)
        size = int(np.clip(PAIR_VALUES_A_BATCH // FEW_A_CALL // points[0].size, 1, PAIRS_A_CALL))

        def of_block(block: np.ndarray) -> Array | np.ndarray:
            first, second = points[block[:, :1]], points[block[:, 1:]]
            if self.learned:
                return _each_pair(self.learned.program, self.learned.variables, first, second)
            return np.sum(first * second, axis=(1, 2))

        return in_batches([of_block], distinct, size)[places.ravel()]

    def against(self, points: np.ndarray) -> np.ndarray:
        """The raw score of the first point against all the others, which are its references."""
        pairs = np.indices((len(points), len(points) - 1)).reshape(2, -1).T + np.array([0, 1])
        raw = self.of_pairs(points, pairs).reshape(len(points), -1)
        if self.thresholds and (usual := self.thresholds.usual_distance):
            return against_references(raw[:1], raw[1:], usual)
        return raw[:1].mean(axis=1)  # no threshold was fitted for several references

    def scores(self, raw: np.ndarray, references: int = 1) -> np.ndarray:
        """Raw scores as chances of "the same class"; or as cosines, moved to lie from 0 to 1."""
        if rule := self._rule(references):
            return rule.calibration.chance(raw)
        return np.clip((1 + raw.astype(float)) / 2, 0, 1)

    def threshold(self, false_accepts: float | None = None, references: int = 1) -> float | None:
        """The least of `scores` that counts as the same, or None if nothing says."""
        rule = self._rule(references)
        if rule is None and false_accepts is None:
            return None
        return (rule or MatchRule(Calibration())).threshold(false_accepts)

    def _rule(self, references: int) -> MatchRule | None:
        if self.thresholds is None:
            return None
        if rule := self.thresholds.rule_for(references if self.thresholds.usual_distance else 1):
            return rule
        raise InputError(
            "this model's validation classes were too small to set a threshold for more than "
            f"{counted(len(self.thresholds.by_references), 'reference')}; give no more than that"
        )


def against_references(likeness: np.ndarray, among: np.ndarray, usual: float) -> np.ndarray:
    """Each query's raw score, from its `likeness` to each reference and theirs `among` themselves.

    It is the distance to the nearer half of them, in units of their own distances, since one
    person's signatures vary far more than another's. `usual` counts as one more reference.
    """
    count, ceiling = len(among), np.diag(among).mean()
    if count == 1:
        return likeness[:, 0]
    own = ceiling - among[~np.eye(count, dtype=bool)].mean()
    nearer = np.sort(likeness, axis=1)[:, count // 2 :].mean(axis=1)
    return (nearer - ceiling) / max(((count - 1) * max(own, 0) + usual) / count, 1e-9)


@compiled_exactly(0)
def _both_ways(program: Program, variables: Variables, few: Array, many: Array) -> Array:
    """(many, few): the mean of the likeness with either image as the example."""
    likeness = partial(program.likeness, program.module, variables)
    return (likeness(few[:, None], many, None) + likeness(many[:, None], few, None).T) / 2


@compiled_exactly(0)
def _each_pair(program: Program, variables: Variables, first: Array, second: Array) -> Array:
    return jax.vmap(partial(_both_ways, program, variables))(first, second)[:, 0, 0]
