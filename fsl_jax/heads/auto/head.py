"""The head itself: which layers and which penalty it regresses with."""

import itertools
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import softmax

from fsl_jax.calibration import Calibration, fit_temperature
from fsl_jax.errors import InputError
from fsl_jax.features import LAYERS, VECTOR, Features
from fsl_jax.heads.auto import regression
from fsl_jax.heads.auto.regression import Solution, Solved, kernel_of, squared_distances
from fsl_jax.heads.base import (
    Head,
    HeldOut,
    Prior,
    Verdict,
    evenly_by_class,
    ranks_in_class,
    with_classmates,
)
from fsl_jax.heads.metric import VIEWS, gains_of, parts_of, unit, views_of
from fsl_jax.heads.names import ClassNames

SHOTS_TO_CHOOSE_ON = 10  # of each class, where the examples are too many to try every candidate on


class Candidate(NamedTuple):
    """`factors` weigh each part's squared distance. `share` is its weight in the mixture."""

    factors: np.ndarray
    penalty: float
    name_weight: float
    share: float = 1.0


class Mixture(NamedTuple):
    """`anchors` are the examples' parts, measured from `origins`."""

    origins: list[np.ndarray]
    anchors: list[np.ndarray]
    candidates: list[Candidate]
    solutions: list[Solution]
    size_bias: np.ndarray


@dataclass(frozen=True, eq=False)
class Auto(Head):
    """The default head for photos: kernel ridge regression on a backbone's vector and layers.

    It weighs several mixes of the layers by their leave-one-out likelihood, and needs two examples
    that differ. `experiments.photos` chooses the first four settings.

    Args:
        sharpness: γ of the kernel exp(−γ·d²), on features of variance 1.
        inner_share: The weight of a backbone's inner layers, until examples can be left out.
        temperature: The factor from scores to logits, until examples can be left out.
        name_weights: The candidates for how far class names are believed.
        names: What the class names say. The regression then corrects that.
        lone_name_weight: The least that names weigh, when a class has nothing else.
        views: The candidate mixes of layers.
        penalties: The candidate penalties.
        head_start: The prior log odds of the first candidate of each kind.
        trust: The weight of the leave-one-out evidence, whose terms are not independent.
        most_mixed: The most candidates that answer together.
        least_share: The least weight with which a candidate takes part.
        size_bias: What a class's score lacks with one example, against one with very many.
        scale: The map from a likeness to a score, until examples can be left out.
        most_compared: Of more examples than this, a sample chooses one candidate for them all.
        most_anchors: Of more examples than this, so many span the regression that all of them fit.
    """

    reads: ClassVar[tuple[str, ...]] = (VECTOR, LAYERS)
    compiled: ClassVar[bool] = False

    sharpness: float = 0.1
    inner_share: float = 0.35
    temperature: float = 15.0
    name_weights: tuple[float, ...] = (0.4, 0.0)
    names: ClassNames | None = None
    lone_name_weight: float = 0.6
    views: tuple[tuple[int, ...], ...] = VIEWS
    penalties: tuple[float, ...] = (0.02, 0.2)
    head_start: float = 2.0
    trust: float = 0.5
    most_mixed: int = 4
    least_share: float = 0.02
    size_bias: float = 0.4
    scale: Calibration = Calibration(5.7, -0.7)  # noqa: RUF009 (it is immutable)
    most_compared: int = 600
    most_anchors: int = 2000

    def fit(self, features: Features, labels: np.ndarray, way: int) -> Mixture:
        """The solved regressions that do best on the examples, each with its weight."""
        return self.fit_held_out(features, labels, way, 0)[0]

    def score(self, state: Mixture, query: Features) -> Any:
        """The regression's estimates of the one-hot labels, (queries, way)."""
        return self.judge(state, query).scores

    def judge(self, state: Mixture, query: Features) -> Verdict:
        """The scores, and as the likeness the scores less the regression's own variance."""
        parts = _unit_parts(query)[-len(state.origins) :]
        distances = [
            squared_distances(part - origin[None], anchors) if len(anchors) else None
            for part, origin, anchors in zip(parts, state.origins, state.anchors, strict=True)
        ]
        scores, doubt = -state.size_bias[None], 0.0
        for candidate, solution in zip(state.candidates, state.solutions, strict=True):
            kernel = kernel_of(distances, candidate.factors)
            scores = scores + candidate.share * (kernel @ solution.weights)
            doubt = doubt + candidate.share * solution.doubt(kernel)
            if self.names:
                scores += candidate.share * candidate.name_weight * self.names.chances(query.vector)
        return Verdict(scores, scores - doubt)

    def fit_held_out(
        self, features: Features, labels: np.ndarray, way: int, most: int
    ) -> tuple[Mixture, HeldOut]:
        """The fitted state, and every example's leave-one-out answer, in closed form."""
        if not len(present := np.flatnonzero(labels >= 0)):
            raise InputError("the head auto needs an example whose label is not −1")
        if len(present) < len(labels):
            state, held_out = self.fit_held_out(features[present], labels[present], way, most)
            return state, held_out._replace(rows=present[held_out.rows])
        counts, parts = np.bincount(labels, minlength=way), _unit_parts(features)
        origins, bias = [part.mean(axis=0) for part in parts], self._size_bias(counts)
        named = self.names.chances(features.vector) if self.names else None

        sample = _whole_classes(labels, self.most_compared)
        centred = [part[sample] - origin for part, origin in zip(parts, origins, strict=True)]
        tried = self._tried(centred, labels[sample], counts, bias, _rows(named, sample))
        anchors = evenly_by_class(labels, self.most_anchors)
        if len(sample) < len(labels):
            tried = [(tried[0][0]._replace(share=1.0), tried[0][1])]
        used = np.any([candidate.factors for candidate, _ in tried], axis=0)
        spanning = [parts[n][anchors if used[n] else []] - origins[n] for n in range(len(parts))]
        if len(sample) < len(labels):
            ((best, _),) = tried
            targets = _targets(labels, way, best.name_weight, named)
            tried = [(best, _solved_for_all(best, parts, origins, spanning, anchors, targets))]

        rows = with_classmates(labels)
        scores = sum(-each.share * solved.errors[rows] for each, solved in tried) - bias
        scores[np.arange(len(rows)), labels[rows]] += 1
        doubts = sum(each.share * np.float32(solved.doubts[rows, None]) for each, solved in tried)
        candidates, solutions = [each for each, _ in tried], [s.solution for _, s in tried]
        state = Mixture(origins, spanning, candidates, solutions, bias)
        return state, HeldOut(rows, Verdict(scores, scores - doubts))

    def prior(self, state: Mixture, features: Features, labels: np.ndarray) -> Prior:
        """The temperature and scale that did best on photo sets, and the layers' mean weights."""
        weights = np.sum([each.share * each.factors for each in state.candidates], axis=0)
        return Prior(self.temperature, self.scale, part_weights=weights)

    def _size_bias(self, counts: np.ndarray) -> np.ndarray:
        """A class with more examples draws more answers, which says nothing about the queries."""
        known = (counts > 0) | bool(self.names)
        usual = max(1, np.median(counts[known]))
        bias = self.size_bias * (usual**-0.5 - np.maximum(counts, 1) ** -0.5)
        return np.where(known, bias, np.inf).astype(np.float32)

    def _tried(
        self,
        parts: list[np.ndarray],
        labels: np.ndarray,
        counts: np.ndarray,
        bias: np.ndarray,
        named: np.ndarray | None,
    ) -> list[tuple[Candidate, Solved]]:
        """The best candidates with their shares, best first."""
        distances, way = [squared_distances(part, part).astype(float) for part in parts], len(bias)
        testable = with_classmates(labels)
        name_weights = self.name_weights if self.names else (0.0,)
        if self.names and not counts.all():  # a class with no image has only its name
            name_weights = (max(self.lone_name_weight, name_weights[0]),)
        metrics = self.sharpness * self._views(len(parts)) * gains_of(parts)[None]
        options = itertools.product(*map(enumerate, (metrics, self.penalties, name_weights)))

        best: list[tuple[float, Candidate, Solved]] = []
        for option in itertools.islice(
            options, None if len(testable) and np.isfinite(bias).sum() > 1 else 1
        ):
            places, values = zip(*option, strict=True)
            candidate = Candidate(*values)
            targets = _targets(labels, way, candidate.name_weight, named)
            kernel = kernel_of(distances, candidate.factors)
            solved = regression.solve(kernel, targets, candidate.penalty)
            scores = (_targets(labels, way) - solved.errors - bias)[testable]
            evidence = fit_temperature(scores, labels[testable], self.temperature)[1]
            merit = self.trust * evidence - self.head_start * np.count_nonzero(places)
            best = sorted([*best, (merit, candidate, solved)], key=lambda each: -each[0])
            del best[self.most_mixed :]

        shares = softmax([merit for merit, _, _ in best])
        shares = shares[shares >= self.least_share]
        kept = zip((shares / shares.sum()).tolist(), best, strict=False)
        return [(candidate._replace(share=share), solved) for share, (_, candidate, solved) in kept]

    def _views(self, parts: int) -> np.ndarray:
        """Inner layers can mislead, so the view that comes first leans on the usual feature."""
        views = views_of(parts, self.views)
        if len(views) == 1:
            return views
        inner = views[0, :-1] / views[0, :-1].sum()
        return np.vstack([np.append(self.inner_share * inner, 1 - self.inner_share), views])


def _unit_parts(features: Features) -> list[Any]:
    *layers, vector = parts_of(features)
    return [*layers, unit(vector)]


def _rows(array: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if array is None else array[rows]


def _targets(
    labels: np.ndarray, way: int, name_weight: float = 0.0, named: np.ndarray | None = None
) -> np.ndarray:
    """One-hot labels, less what the names already say."""
    targets = np.eye(way, dtype=np.float32)[labels]
    return targets if named is None else targets - name_weight * named


def _whole_classes(labels: np.ndarray, most: int) -> np.ndarray:
    """Up to `most` rows. Of many classes it takes only some, so that each keeps several."""
    classes, firsts = np.unique(labels, return_index=True)
    rounds = ranks_in_class(labels) // max(SHOTS_TO_CHOOSE_ON, most // len(classes))
    return np.sort(np.lexsort((firsts[np.searchsorted(classes, labels)], rounds))[:most])


def _solved_for_all(
    candidate: Candidate,
    parts: list[np.ndarray],
    origins: list[np.ndarray],
    spanning: list[np.ndarray],
    anchors: np.ndarray,
    targets: np.ndarray,
) -> Solved:
    def kernel_to_anchors(rows: np.ndarray) -> np.ndarray:
        distances = [
            squared_distances(part[rows] - origin, others) if len(others) else None
            for part, origin, others in zip(parts, origins, spanning, strict=True)
        ]
        return kernel_of(distances, candidate.factors)

    if len(anchors) == len(targets):
        return regression.solve(kernel_to_anchors(anchors), targets, candidate.penalty)
    return regression.solve_through_anchors(kernel_to_anchors, anchors, targets, candidate.penalty)
