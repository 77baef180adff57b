"""What a head is, and the one way to run any of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from fsl_jax.batches import compiled_exactly, in_batches
from fsl_jax.calibration import Calibration
from fsl_jax.features import VECTOR, Features, concatenated
from fsl_jax.settings import check_settings

Rows = Float[Array, "n *feature"]
Labels = Int[Array, " n"]
Scores = Float[Array, "queries way"]

FOLDS = 10
QUERIES_A_CALL, UNCOMPILED_QUERIES_A_CALL = 64, 256
# In units of the gap between examples' scores for their own class and for the others.
USUAL_TEMPERATURE, USUAL_SLOPE, USUAL_MIDDLE = 9.0, 8.0, 0.35


class Verdict(NamedTuple):
    """A head's full output for a batch of queries. Each array is (queries, way).

    Attributes:
        scores: Higher for closer. Their softmax, once tempered, is the confidence.
        likeness: It falls far from a class's examples, so it can tell a stranger.
        ranking: What orders the classes, if the scores do not.
    """

    scores: Any
    likeness: Any
    ranking: Any = None


class HeldOut(NamedTuple):
    """The examples in `rows`, each judged by a fit that it had no part in."""

    rows: np.ndarray
    verdict: Verdict


class Prior(NamedTuple):
    """The calibration that a head starts from, before any example is held out.

    Attributes:
        temperature: The factor from scores to logits.
        scale: The map from a likeness to the chance of "the same class".
        settled: Whether the scale rests on more evidence than a support set can give.
        part_weights: How much each of the layers, and then the vector, says of what is alike.
            Transductive refinement measures by it. By default the vector alone counts.
    """

    temperature: float
    scale: Calibration
    settled: bool = False
    part_weights: np.ndarray | None = None


@dataclass(frozen=True)
class Head:
    """The base class of heads, which `fit` a support set's features and then `score` queries.

    If it is `compiled`, both are pure functions that work under `jit` (with `way` static), `vmap`
    and, where the head is smooth, `grad`. Otherwise they take NumPy arrays of any shapes.

    A classifier calibrates a head through `judge`, `fit_held_out` and `prior`, whose defaults
    follow from `fit` and `score`.

    Attributes:
        reads: The names of the `Features` that it needs. A head that reads only `vector` is given
            that array, and any other is given `Features`.
        compiled: Whether `fit` and `score` are traced by JAX. If not, they get NumPy arrays.
        transductive: Whether the queries affect one another. It then gets all of them in one call.

    >>> import jax.numpy as jnp
    >>> from fsl_jax.heads import Ridge
    >>> head, support = Ridge(), jnp.array([[1.0, 0.0], [0.9, 0.1], [0.0, 1.0]])
    >>> state = head.fit(support, jnp.array([0, 0, 1]), way=2)
    >>> head.score(state, jnp.array([[0.2, 0.8]])).argmax(axis=1).tolist()
    [1]
    """

    reads: ClassVar[tuple[str, ...]] = (VECTOR,)
    compiled: ClassVar[bool] = True
    transductive: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_settings(self)

    def fit(self, features: Any, labels: Any, way: int) -> Any:
        """The fitted state: a pytree of all that `score` needs to know about the support set.

        Args:
            features: (examples, ...), of any shape after the first axis.
            labels: (examples,), each class from 0 to `way` − 1. Classes may differ in size.
                An example labelled −1 takes no part.
            way: The number of classes.
        """
        raise NotImplementedError

    def score(self, state: Any, query: Any) -> Any:
        """The scores of (queries, ...) features, as (queries, way) and higher for closer.

        A class with no examples gets −inf.
        """
        raise NotImplementedError

    def judge(self, state: Any, query: Any) -> Verdict:
        """The scores, and the likeness that decides on rejection. By default they are equal."""
        scores = self.score(state, query)
        return Verdict(scores, scores)

    def fit_held_out(
        self, features: Any, labels: np.ndarray, way: int, most: int
    ) -> tuple[Any, HeldOut]:
        """The fitted state, and held-out answers for calibration.

        The answers are for the examples whose class has another, or for `most` of them.

        By default, folds are left out in turn. Each takes examples from every class at once.
        """

        def without(rows: np.ndarray) -> Any:
            return state_without(self, features, labels, way, rows)

        held_out = held_out_in_folds(self, without, features, labels, way, most)
        return state_of(self, features, labels, way), held_out

    def prior(self, state: Any, features: Any, labels: np.ndarray) -> Prior:
        """The calibration to start from. By default, the examples' own scores set its scale."""
        some = np.flatnonzero(labels >= 0)[:: max(1, len(labels) // UNCOMPILED_QUERIES_A_CALL)]
        scores, likeness, _ = verdict_of(self, state, features[some])
        own = np.arange(scores.shape[1])[None] == labels[some, None]

        def floor_and_gap(values: np.ndarray) -> tuple[float, float]:
            others = values[~own & np.isfinite(values)]
            floor = float(others.mean()) if others.size else 0.0
            return floor, max(float(values[own].mean()) - floor, 1e-6)

        floor, gap = floor_and_gap(likeness)
        scale = Calibration(USUAL_SLOPE / gap, -USUAL_SLOPE * (floor / gap + USUAL_MIDDLE))
        return Prior(USUAL_TEMPERATURE / floor_and_gap(scores)[1], scale)


def input_of(head: Head, features: Features) -> Any:
    return features.vector if head.reads == (VECTOR,) else features.only(head.reads)


def state_of(head: Head, features: Any, labels: np.ndarray, way: int) -> Any:
    return (_compiled_fit if head.compiled else type(head).fit)(head, features, labels, way)


def state_without(head: Head, features: Any, labels: np.ndarray, way: int, rows: np.ndarray) -> Any:
    """The head's state, had the examples in `rows` not been there."""
    kept = np.setdiff1d(np.arange(len(labels)), rows)
    return state_of(head, features[kept], labels[kept], way)


def held_out_in_folds(
    head: Head,
    without: Callable[[np.ndarray], Any],
    features: Any,
    labels: np.ndarray,
    way: int,
    most: int,
) -> HeldOut:
    """Up to `most` examples, each judged by the state that `without` gives for its fold."""
    testable = with_classmates(labels)
    folds = ranks_in_class(labels[testable]) % FOLDS
    rows, verdicts = list[int](), [Verdict(np.empty((0, way)), np.empty((0, way)))]
    for fold in np.unique(folds):
        if len(left := testable[folds == fold][: most - len(rows)]):
            verdicts.append(verdict_of(head, without(left), features[left])._replace(ranking=None))
            rows += left.tolist()
    order = np.argsort(rows)
    scores, likeness, _ = concatenated(verdicts)
    return HeldOut(np.array(rows, int)[order], Verdict(scores[order], likeness[order]))


def with_classmates(labels: np.ndarray) -> np.ndarray:
    """The rows of the examples that can be held out, since their class has another.

    >>> with_classmates(np.array([1, 0, 1, -1, -1])).tolist()
    [0, 2]
    """
    return np.flatnonzero((labels >= 0) & (np.bincount(labels + 1)[labels + 1] > 1))


def verdict_of(head: Head, state: Any, query: Any) -> Verdict:
    """In batches, so that neither memory nor compilation grows with the queries."""
    judge, size = partial(head.judge, state), UNCOMPILED_QUERIES_A_CALL
    if head.compiled:
        with jax.ensure_compile_time_eval():  # so that an export holds it as constants
            judge, size = partial(_compiled_judge, head, jax.device_put(state)), QUERIES_A_CALL
    size = len(query) if head.transductive else size
    return in_batches([judge], query, size, padded=head.compiled)


def ranks_in_class(labels: np.ndarray) -> np.ndarray:
    """0 for the first example of each class, 1 for the second, and so on.

    >>> ranks_in_class(np.array([1, 0, 1, 1])).tolist()
    [0, 0, 1, 2]
    """
    order, ranks = np.argsort(labels, kind="stable"), np.empty(len(labels), int)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return ranks


def evenly_by_class(labels: np.ndarray, most: int) -> np.ndarray:
    """Up to `most` rows: each class's first example, then each one's second, and so on."""
    return np.sort(np.argsort(ranks_in_class(labels), kind="stable")[:most])


@compiled_exactly(0, 3)
def _compiled_fit(head: Head, features: Any, labels: Array, way: int) -> Any:
    return head.fit(features, labels, way)


@compiled_exactly(0)
def _compiled_judge(head: Head, state: Any, query: Any) -> Verdict:
    return head.judge(state, query)
