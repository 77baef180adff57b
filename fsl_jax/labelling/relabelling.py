"""Guesses for a whole pool after each answer, at the cost of one new column of distances."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fsl_jax.calibration import softmax
from fsl_jax.heads.auto import regression
from fsl_jax.labelling.copies import first_copies
from fsl_jax.labelling.judges import FEWEST_FOR_A_SCORE, fitted_rows
from fsl_jax.labelling.suggesting import Coverage, doubts
from fsl_jax.memory import require_memory
from fsl_jax.models.head_choice import head_settings, part_sizes
from fsl_jax.models.model import Model

MOST_FITTED = 240  # the latest answers of each class. More would be felt as a wait.


class Guesses(NamedTuple):
    """`chances` are (images, way). They are `measured` once enough examples can be left out."""

    chances: np.ndarray
    measured: bool


class Relabeller:
    """The `auto` head for any model. The first `pool` rows are the pool, the rest only examples."""

    def __init__(self, model: Model, features: np.ndarray, sketches: np.ndarray, pool: int) -> None:
        rows, sizes = features.reshape(len(features), -1), part_sizes(model, features)
        needed = 8 * len(sizes) * len(rows) * MOST_FITTED + 2 * rows.nbytes
        require_memory(needed, f"relabelling {len(rows):,} images", "take fewer at once")
        parts = np.split(rows - rows.mean(axis=0), np.cumsum(sizes)[:-1], axis=1)
        self._parts = [np.ascontiguousarray(part) for part in parts]
        self._lengths = np.array([np.einsum("nd,nd->n", part, part) for part in self._parts])
        self._rows, self._sketches, self._pool = rows, sketches, pool
        self._coverage, self._settings = Coverage(model, features[:pool]), head_settings(model)
        self._distances: dict[int, np.ndarray] = {}
        self._likeness: dict[int, np.ndarray] = {}

    def guess(self, examples: Sequence[int], labels: Sequence[int], way: int) -> Guesses | None:
        """`examples` are rows, the latest first. None while there is nothing to tell apart."""
        rows, classes = np.array(examples, int), np.array(labels, int)
        kept = fitted_rows(classes, np.arange(len(rows)), MOST_FITTED)
        if way < 2:
            return None
        pairs = np.stack([classes[kept], first_copies(self._sketches[rows[kept]])], axis=1)
        kept = kept[np.unique(pairs, axis=0, return_index=True)[1]]
        rows, classes = rows[kept], classes[kept]
        distances = self._distances_from(rows.tolist())
        fitted = regression.fit(distances[:, :, rows], classes, way, None, self._settings)
        to_pool = distances[:, :, : self._pool].swapaxes(1, 2)
        logits = regression.judge(fitted, to_pool, closeness=False).logits
        return Guesses(softmax(logits), bool(fitted.testable.sum() >= FEWEST_FOR_A_SCORE))

    def most_useful(
        self, count: int, examples: Sequence[int], guesses: Guesses | None, taken: np.ndarray
    ) -> list[int]:
        if new := [row for row in examples if row not in self._likeness]:
            self._likeness |= zip(new, self._coverage.likeness(self._rows[new]), strict=True)
        covered = np.zeros(len(self._coverage.sample), np.float32)
        for row in examples:
            np.maximum(covered, self._likeness[row], out=covered)
        doubt = doubts(guesses.chances) if guesses else np.ones(self._pool)
        return self._coverage.choose(count, covered, doubt, taken)

    def _distances_from(self, rows: list[int]) -> np.ndarray:
        """(parts, rows, images), squared."""
        if new := [row for row in rows if row not in self._distances]:
            products = np.array([part[new] @ part.T for part in self._parts])
            squared = self._lengths[:, new, None] + self._lengths[:, None] - 2 * products
            self._distances |= {row: squared[:, n].clip(0) for n, row in enumerate(new)}
        self._distances = {row: self._distances[row] for row in rows}
        return np.stack(list(self._distances.values()), axis=1)
