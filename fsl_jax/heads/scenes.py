"""A head made of two heads: it compares whole pictures, and parts where the query is a scene."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fsl_jax.batches import where_rows
from fsl_jax.features import BORDER, LAYERS, VECTOR, Features, with_maps
from fsl_jax.heads.auto.regression import squared_distances
from fsl_jax.heads.base import Head, HeldOut, Prior, Verdict, input_of, verdict_of
from fsl_jax.heads.fitted import Fitted, fit, fitted_and_held_out
from fsl_jax.heads.metric import parts_of, unit
from fsl_jax.heads.parts import Parts

SHADES = 12  # a pixel within so many of the ground's colour shows the ground
BUSY = 0.5  # a scene's border shows less than this much of the ground that the examples' shows
# Times the usual squared distance between two examples. Synthetic scenes lie past the first, and
# validation classes of plankton and signatures, which are on a plain ground, within the second.
FAR_IF_BUSY, FAR_IF_PLAIN = 1.0, 3.0
SCENES_AT_ONCE = 64


class SceneState(NamedTuple):
    """Both heads, fitted, and what tells a scene: its squared distance to the examples' `vectors`.

    A scene lies past `busy_limit` if its border is busy, and past `plain_limit` otherwise.
    """

    whole: Fitted
    parts: Fitted
    vectors: np.ndarray
    busy_limit: float
    plain_limit: float


@dataclass(frozen=True, eq=False)
class Scenes(Head):
    """For examples on a plain ground, such as catalogue pictures. It chooses for each query alone.

    Its scores are in the units of `whole`, so one calibration and one cut serve both heads.

    Args:
        whole: The head for a query that is like the examples.
        plain_border: The share of an example's border that usually shows the ground.
        parts: The head for a scene. Only scenes need their maps computed.
    """

    compiled: ClassVar[bool] = False

    whole: Head
    plain_border: float
    parts: Head = Parts()  # noqa: RUF009 (it is immutable)

    @property
    def reads(self) -> tuple[str, ...]:  # type: ignore[override]
        """What either head reads, and what tells a scene."""
        return (*self.whole.reads, *self.parts.reads, VECTOR, LAYERS, BORDER)

    def fit(self, features: Features, labels: np.ndarray, way: int) -> SceneState:
        """Both heads, each with its own calibration."""
        return self.fit_held_out(features, labels, way, len(labels))[0]

    def score(self, state: SceneState, query: Features) -> Any:
        """The scores of the head that suits each query."""
        return self.judge(state, query).scores

    def judge(self, state: SceneState, query: Features) -> Verdict:
        """The verdict of the head that suits each query."""
        usual = verdict_of(self.whole, state.whole.state, input_of(self.whole, query))
        usual = usual._replace(ranking=usual.scores) if usual.ranking is None else usual
        by_parts = partial(_by_parts, state)
        return where_rows(self.are_scenes(state, query), by_parts, query, usual, SCENES_AT_ONCE)

    def fit_held_out(
        self, features: Features, labels: np.ndarray, way: int, most: int
    ) -> tuple[SceneState, HeldOut]:
        """No example is a scene, so only `whole` holds any out."""
        whole, held_out = fitted_and_held_out(self.whole, features, labels, way, most)
        parts = fit(self.parts, features, labels, way, most_trials=0)
        vectors = unit(parts_of(features)[-1][labels >= 0])
        usual = float(
            np.median(squared_distances(vectors, vectors)[np.triu_indices(len(vectors), 1)])
        )
        return SceneState(
            whole, parts, vectors, FAR_IF_BUSY * usual, FAR_IF_PLAIN * usual
        ), held_out

    def prior(self, state: SceneState, features: Features, labels: np.ndarray) -> Prior:
        """The prior of the head for whole pictures."""
        return self.whole.prior(state.whole.state, input_of(self.whole, features), labels)

    def are_scenes(self, state: SceneState, query: Features) -> Any:
        """Whether each query is far from most examples. A few scenes among those change nothing."""
        borders = query.border
        by_corner = _plain_shares(borders[:, None], _corners(borders)[:, :, None, None])
        plain = by_corner.max(axis=1) >= BUSY * self.plain_border
        limits = state.busy_limit + (state.plain_limit - state.busy_limit) * plain.astype(
            np.float32
        )
        distances = squared_distances(unit(parts_of(query)[-1]), state.vectors)
        return (distances > limits[:, None]).astype(np.float32).mean(axis=1) > 0.5


def borders_of(sketches: Any) -> Any:
    """The feature `border` of tiny pictures: their top, bottom, left and right."""
    sides = sketches[:, 0], sketches[:, -1], sketches[:, :, 0], sketches[:, :, -1]
    return sketches.__array_namespace__().stack(sides, axis=1).astype(np.float32)


def plain_border_of(examples: Features) -> float:
    """The share of an example's border that usually shows the ground, their usual corner colour."""
    ground = np.median(_corners(examples.border), axis=(0, 1))
    return float(np.median(_plain_shares(examples.border, ground)))


def _corners(borders: Any) -> Any:
    return borders[:, :2, :: borders.shape[2] - 1].reshape(len(borders), 4, -1)


def _plain_shares(borders: Any, ground: Any) -> Any:
    return (abs(borders - ground).max(axis=-1) <= SHADES).astype(np.float32).mean(axis=(-2, -1))


def _by_parts(state: SceneState, scenes: Features) -> Verdict:
    """The verdict of `parts`, in the units of `whole`."""
    whole, parts = state.whole, state.parts
    logits, likeness, ranking = parts.verdict(with_maps(scenes))
    log_odds = parts.scale.slope * likeness + parts.scale.offset
    likeness = (log_odds - whole.scale.offset) / max(whole.scale.slope, 1e-6)
    return Verdict(logits / whole.temperature, likeness, ranking)
