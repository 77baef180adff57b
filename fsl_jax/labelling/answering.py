"""A fitted classifier's answers for features."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np

from fsl_jax.calibration import softmax
from fsl_jax.errors import InputError
from fsl_jax.heads import Head
from fsl_jax.heads.auto.pool import refine
from fsl_jax.heads.auto.regression import Settings, Verdict
from fsl_jax.labelling.embedding import IMAGES_A_CHUNK, Embedded, joined, require_room
from fsl_jax.labelling.examples import Examples
from fsl_jax.labelling.judges import Judge, judge_for
from fsl_jax.labelling.predictions import Prediction, as_predictions, rejection_cut
from fsl_jax.memory import require_memory
from fsl_jax.models.head_choice import head_settings, is_transductive, usual_features
from fsl_jax.models.model import Model, in_batches
from fsl_jax.settings import require_range


@dataclass(frozen=True)
class Request:
    top_k: int = 1
    reject_below: float = 0.0
    reject_unknown: float | None = None
    transductive: bool = False

    def __post_init__(self) -> None:
        require_range("top_k", self.top_k, 1)
        require_range("reject_below", self.reject_below, 0, 1)


@dataclass(frozen=True, eq=False)
class Answerer:
    """`head` is as `choose_head` gives it. `names` are the class names as features, if used."""

    model: Model
    classes: Sequence[str]
    examples: Examples
    head: str | Head
    names: np.ndarray | None = None
    settings: Settings | None = None

    @cached_property
    def judge(self) -> Judge:
        way, settings = len(self.classes), self.settings or head_settings(self.model)
        return judge_for(self.model, self.examples, way, self.head, self.names, settings)

    def require_possible(self, request: Request) -> None:
        """Before any query is read."""
        is_transductive(self.head, request.transductive)
        self._cut(request)

    def stream(
        self, chunks: Iterable[Embedded], request: Request
    ) -> Iterator[tuple[Embedded, list[Prediction]]]:
        """Each chunk as it comes; or, for a transductive request, all that came as one."""
        self.require_possible(request)
        if not is_transductive(self.head, request.transductive):
            yield from ((chunk, self.answer(chunk.features, request)) for chunk in chunks)
            return
        pool, failure = list[Embedded](), None
        try:
            for chunk in chunks:
                pool.append(chunk)
                require_room(self.model, int(chunk.positions[-1]) + 1)
        except (InputError, KeyboardInterrupt) as error:
            failure = error  # what was embedded is still labelled
        if pool:
            whole = joined(pool)
            yield whole, self.answer(whole.features, request)
        if failure:
            raise failure

    def answer(self, features: np.ndarray, request: Request) -> list[Prediction]:
        features = self.as_stored(features)
        starts = range(0, len(features), IMAGES_A_CHUNK)
        parts = [self.judge.verdict(features[start : start + IMAGES_A_CHUNK]) for start in starts]
        verdict = Verdict(*(np.concatenate(part, dtype=float) for part in zip(*parts, strict=True)))
        merits, chances = verdict.logits, softmax(verdict.logits)
        if isinstance(self.head, Head):
            merits = self._by_head(self.head, features)
        elif request.transductive and len(self.examples):
            known, asked = map(self.judge.vectors, (self.examples.features, features))
            merits = refine(known, self.examples.labels, asked, verdict.logits)
            chances = (chances + merits) / 2  # queries that taught one another are too sure
        ranks = np.argsort(-merits, axis=1, kind="stable")[:, : request.top_k]
        scores = self.judge.calibration.chance(verdict.closeness)
        accepted = np.take_along_axis(scores, ranks, axis=1)[:, 0] >= request.reject_below
        accepted &= verdict.closeness.max(axis=1) >= self._cut(request)
        return as_predictions(self.classes, ranks, scores, chances, accepted)

    def as_stored(self, features: Any) -> Any:
        """A backbone's classifier of version 1 holds only the last of the layers' features."""
        narrow = len(self.examples) and features.shape[1:] != self.examples.features.shape[1:]
        return usual_features(self.model, features) if narrow else features

    def nearest(self, features: np.ndarray, count: int) -> np.ndarray:
        """(queries, count): rows of the examples that are most like each query."""
        if not len(self.examples):
            return np.empty((len(features), 0), int)
        cosines = self.judge.vectors(self.as_stored(features)) @ self._example_vectors.T
        return np.argsort(-cosines, axis=1, kind="stable")[:, :count]

    @cached_property
    def state(self) -> Any:
        """Of a named head."""
        features, way = usual_features(self.model, self.examples.features), len(self.classes)
        needed = 6 * features.nbytes + 24 * len(features) * way
        require_memory(needed, f"a head for {len(features):,} examples", "use fewer")
        return _fit(self.head, features, self.examples.labels, way)

    @cached_property
    def _example_vectors(self) -> np.ndarray:
        return self.judge.vectors(self.examples.features)

    def _cut(self, request: Request) -> float:
        rate = request.reject_unknown
        return -np.inf if rate is None else rejection_cut(self.judge, rate)

    def _by_head(self, head: Head, features: np.ndarray) -> np.ndarray:
        score, features = partial(_score, head, self.state), usual_features(self.model, features)
        if head.transductive:  # all the queries, and only them
            return np.asarray(score(features))
        return in_batches([score], features, 64)


@partial(jax.jit, static_argnums=(0, 3))
def _fit(head: Head, features: jax.Array, labels: jax.Array, way: int) -> Any:
    return head.fit(features, labels, way)


@partial(jax.jit, static_argnums=0)
def _score(head: Head, state: Any, query: jax.Array) -> jax.Array:
    return head.score(state, query)
