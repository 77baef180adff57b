"""An encoder's own way to score, as a head."""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np

from fsl_jax.batches import compiled_exactly, in_batches
from fsl_jax.episodes import to_float
from fsl_jax.features import PIXELS, VECTOR, Features
from fsl_jax.heads import Head, Prior, Verdict
from fsl_jax.heads.base import HeldOut, held_out_in_folds
from fsl_jax.methods import Method
from fsl_jax.methods.base import Variables
from fsl_jax.methods.functional import adapt, adapted_score
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.model import Model
from fsl_jax.system.memory import allowed_bytes, require_memory

SMALL_BYTES = 2**25  # up to this, one padded block is simplest, and compiles once
IMAGES_A_CALL = 32  # through an adapted encoder


class PaddedClasses(NamedTuple):
    """Classes padded to one size. `places` has each slot's example, or −1."""

    classes: np.ndarray
    support: np.ndarray
    places: np.ndarray


@dataclass(frozen=True, eq=False)
class OwnScoring(Head):
    """`Encoder.score`, on classes of any size. Strangers are told by `Encoder.likeness`."""

    compiled: ClassVar[bool] = False

    encoder: Encoder
    queries_a_call: int = 64

    def fit(self, features: np.ndarray, labels: np.ndarray, way: int) -> list[PaddedClasses]:
        """Classes of like size share a block, so that memory follows the number of examples."""
        rows = np.flatnonzero(labels >= 0)
        counts, row_bytes = np.bincount(labels[rows], minlength=way), features[0].nbytes
        # Masked episodes keep their size, and so compile once.
        rooms = counts if len(rows) == len(labels) else np.maximum(counts, len(labels) // way)
        sizes, method = np.zeros(way), self._method
        apart = method is None or method.scores_classes_apart
        if apart and way * rooms.max() * row_bytes > SMALL_BYTES:
            sizes = np.ceil(np.log2(rooms))
        order, starts = rows[np.argsort(labels[rows], kind="stable")], counts.cumsum() - counts
        blocks = []
        for size in np.unique(sizes):
            classes = np.flatnonzero(sizes == size)
            slots = np.arange(rooms[classes].max())[None]
            if (needed := len(classes) * slots.size * row_bytes) > SMALL_BYTES:
                what = f"{len(classes):,} classes of up to {slots.size:,} examples"
                require_memory(needed, what, "use fewer of the largest", allowed_bytes() // 4)
            real = slots < counts[classes, None]
            places = np.where(real, order[(starts[classes, None] + slots) * real], -1)
            support = features[places]
            support[~real] = 0
            blocks.append(PaddedClasses(classes, support, places))
        return blocks

    def score(self, state: list[PaddedClasses], query: Any) -> Any:
        """Raw scores."""
        return self._over_blocks(self.encoder.score, state, query)

    def likeness(self, state: list[PaddedClasses], query: Any) -> Any:
        """What the encoder's calibration is of."""
        return self._over_blocks(self.encoder.likeness, state, query)

    def judge(self, state: list[PaddedClasses], query: Any) -> Verdict:
        scores = self.score(state, query)
        return Verdict(scores, self.likeness(state, query) if self._has_own_likeness else scores)

    def fit_held_out(
        self, features: np.ndarray, labels: np.ndarray, way: int, most: int
    ) -> tuple[list[PaddedClasses], HeldOut]:
        """A fold is masked, which keeps the shapes and so spares a compilation."""
        state = self.fit(features, labels, way)

        def without(rows: np.ndarray) -> list[PaddedClasses]:
            gone = [np.where(np.isin(block.places, rows), -1, block.places) for block in state]
            return [block._replace(places=p) for block, p in zip(state, gone, strict=True)]

        return state, held_out_in_folds(self, without, features, labels, way, most)

    def prior(self, state: Any, features: Any, labels: np.ndarray) -> Prior:
        """The calibration from validation classes. Scores that it is not of are logits already."""
        if not (calibration := self.encoder.calibration).slope:
            return Prior(1.0, calibration)  # it has none, so only the examples can give one
        return Prior(1.0 if self._has_own_likeness else calibration.slope, calibration, True)

    @property
    def _method(self) -> Method | None:
        return self.encoder.method if isinstance(self.encoder, Model) else None

    @property
    def _has_own_likeness(self) -> bool:
        return self._method is not None and type(self._method).likeness is not Method.likeness

    def _over_blocks(self, function: Any, blocks: list[PaddedClasses], query: Any) -> Any:
        parts = [
            function(support, query, places >= 0, queries_a_call=self.queries_a_call)
            for _, support, places in blocks
        ]
        if len(parts) == 1:
            return parts[0]
        order = np.argsort(np.concatenate([block.classes for block in blocks]))
        return query.__array_namespace__().concat(parts, axis=1)[:, order]


class Adaptation(NamedTuple):
    """`weights` are the leaves of what the method's `adapt` gives, so that a file can hold them."""

    weights: list[np.ndarray]
    blocks: list[PaddedClasses]


@dataclass(frozen=True, eq=False)
class Adapting(Head):
    """The scoring of a method that changes its encoder on the examples' images."""

    reads: ClassVar[tuple[str, ...]] = (VECTOR, PIXELS)
    compiled: ClassVar[bool] = False

    encoder: Model

    def fit(self, features: Features, labels: np.ndarray, way: int) -> Adaptation:
        """It adapts once."""
        if self.encoder.method.needs_unmasked_support:
            features, labels = features[labels >= 0], labels[labels >= 0]
        arguments = self.encoder.method, self.encoder.variables, features.pixels, labels, way
        _require_room(self.encoder, features.pixels.shape, way)
        blocks = OwnScoring(self.encoder).fit(features.vector, labels, way)
        return Adaptation(jax.tree.leaves(_adapt(*arguments)), blocks)

    def score(self, state: Adaptation, query: Features) -> Any:
        """Raw scores under the adapted weights."""
        way = sum(len(block.classes) for block in state.blocks)
        weights = jax.tree.unflatten(_structure(self.encoder, way), state.weights)
        score = partial(_adapted_score, self.encoder.method, self.encoder.variables, weights)
        return in_batches([score], query.pixels, IMAGES_A_CALL)

    def judge(self, state: Adaptation, query: Features) -> Verdict:
        likeness = OwnScoring(self.encoder).likeness(state.blocks, query.vector)
        return Verdict(self.score(state, query), likeness)

    def prior(self, state: Any, features: Any, labels: np.ndarray) -> Prior:
        """Adapted scores are logits."""
        return Prior(1.0, self.encoder.calibration, settled=True)


def own_scoring(encoder: Encoder, queries_a_call: int = 64) -> Head:
    if isinstance(encoder, Model) and encoder.method.adapts_encoder:
        return Adapting(encoder)
    return OwnScoring(encoder, queries_a_call)


@lru_cache(maxsize=1)  # an evaluation adapts to the same shape again and again
def _require_room(model: Model, shape: tuple[int, ...], way: int) -> None:
    pixels, labels = jax.ShapeDtypeStruct(shape, np.uint8), np.zeros(shape[0], int)
    program = _adapt.lower(model.method, model.variables, pixels, labels, way).compile()
    if need := program.memory_analysis():
        what = f"adapting to {shape[0]:,} examples"
        require_memory(need.temp_size_in_bytes, what, "use fewer, or another head")


@lru_cache(maxsize=1)
def _structure(model: Model, way: int) -> Any:
    pixels = jax.ShapeDtypeStruct((way, *model.preprocessing.shape), np.uint8)
    shapes = _adapt.eval_shape(model.method, model.variables, pixels, np.arange(way), way)
    return jax.tree.structure(shapes)


@compiled_exactly(0, 4)
def _adapt(method: Method, variables: Variables, pixels: Any, labels: Any, way: int) -> Any:
    return adapt(method, variables, to_float(pixels), labels, way)


@compiled_exactly(0)
def _adapted_score(method: Method, variables: Variables, weights: Any, pixels: Any) -> jax.Array:
    return adapted_score(method, variables, weights, to_float(pixels))
