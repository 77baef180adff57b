"""Finding an example's parts anywhere in the query."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fsl_jax.batches import compiled_exactly
from fsl_jax.calibration import Calibration
from fsl_jax.distances import unit_length
from fsl_jax.errors import InputError
from fsl_jax.features import MAPS, Features, with_maps
from fsl_jax.heads.base import Head, HeldOut, Prior, held_out_in_folds
from fsl_jax.heads.metric import unit
from fsl_jax.patches import match_patches
from fsl_jax.settings import setting

MOST_FOR_AXES = 64  # examples


class PatchLayer(NamedTuple):
    """`patches` are (examples, places, axes): centred, projected and of unit length."""

    centre: np.ndarray
    projection: np.ndarray
    patches: np.ndarray


class Patches(NamedTuple):
    """`glimpses` are the few patches of each example that the shortlist goes by."""

    layers: list[PatchLayer]
    glimpses: np.ndarray
    members: np.ndarray


@dataclass(frozen=True)
class Parts(Head):
    """A head that matches patches of feature maps, to find an example within a larger scene.

    Each patch of an example takes its best match among the query's, and the best of those count.

    It finds a product on a crowded shelf. Where examples and queries share their backgrounds, those
    match too, and it does worse than the other heads.

    Args:
        axes: Patches are projected to this many principal axes, which are partly whitened.
        best: The matches that count.
        shortlist: The examples that are matched in full. A glimpse of each of them chooses these.
        glimpse: The patches of that glimpse.
        temperature: The factor from scores to logits, until examples can be held out.
    """

    reads: ClassVar[tuple[str, ...]] = (MAPS,)
    compiled: ClassVar[bool] = False

    axes: int = setting(128, "principal axes of the patches", least=1)
    best: int = setting(32, "matches that count", least=1)
    shortlist: int = setting(32, "examples that are matched in full", least=1)
    glimpse: int = setting(64, "patches that choose the shortlist", least=1)
    temperature: float = setting(60.0, "factor from scores to logits", least=0)

    def fit(self, features: Features, labels: np.ndarray, way: int) -> Patches:
        """The examples' patches, projected to their principal axes."""
        if not features.maps:
            raise InputError("the head parts needs feature maps, and this model gives only vectors")
        if (labels < 0).any():
            return self.fit(features[labels >= 0], labels[labels >= 0], way)
        sample = with_maps(features[:: -(-len(features) // MOST_FOR_AXES)]).maps
        layers = [self._empty_layer(maps, len(features)) for maps in sample]
        for number in range(len(features)):
            for layer, maps in zip(layers, _maps_of(features, number), strict=True):
                patches = maps.reshape(-1, maps.shape[-1])
                layer.patches[number] = unit((patches - layer.centre) @ layer.projection)
        glimpsed = layers[len(layers) // 2].patches
        # A patch like those of other examples, such as the ground, tells no class.
        common = (
            glimpsed[:: max(1, len(glimpsed) // 8), ::4]
            .astype(np.float32)
            .reshape(-1, glimpsed.shape[2])
        )
        rarest = [
            np.argsort(np.sort(each @ common.T, axis=1)[:, -max(1, len(common) // 32) :].mean(1))
            for each in map(np.float32, glimpsed)
        ]
        places = np.array(rarest)[:, : self.glimpse, None]
        members = np.arange(way)[None] == labels[:, None]
        return Patches(
            layers, np.take_along_axis(glimpsed, places, axis=1).astype(np.float32), members
        )

    def score(self, state: Patches, query: Features) -> Any:
        """The match of each class's best example, (queries, way), averaged over the layers."""
        xp = _maps_of(query, 0)[0].__array_namespace__()
        with jax.ensure_compile_time_eval():
            state = jax.device_put(state)
        rows = [_scores(self, state, _maps_of(query, number)) for number in range(len(query))]
        return xp.stack([xp.asarray(row) for row in rows])

    def fit_held_out(
        self, features: Features, labels: np.ndarray, way: int, most: int
    ) -> tuple[Patches, HeldOut]:
        """The fitted state, and held-out answers. Folds are masked, and not fitted again."""
        state, present = self.fit(features, labels, way), np.flatnonzero(labels >= 0)

        def without(rows: np.ndarray) -> Patches:
            return state._replace(members=state.members & ~np.isin(present, rows)[:, None])

        return state, held_out_in_folds(self, without, features, labels, way, most)

    def prior(self, state: Patches, features: Any, labels: np.ndarray) -> Prior:
        """A fixed calibration, since an example's perfect match with itself shows no scale."""
        return Prior(self.temperature, Calibration(20.0, -10.0))

    def _empty_layer(self, maps: np.ndarray, examples: int) -> PatchLayer:
        """With the axes of these maps, and room for the examples' patches."""
        sample = maps.astype(np.float32).reshape(-1, maps.shape[-1])
        centre = sample.mean(axis=0)
        variances, axes = np.linalg.eigh((sample - centre).T @ (sample - centre) / len(sample))
        variances = np.maximum(variances, 1e-6 * variances[-1] + 1e-12)
        projection = (axes / variances**0.25)[:, ::-1][:, : self.axes].astype(np.float32)
        shape = examples, len(sample) // len(maps), projection.shape[1]
        return PatchLayer(centre, projection, np.empty(shape, np.float16))


def matched_places(
    state: Patches, maps: tuple[np.ndarray, ...], example: int, best: int
) -> tuple[np.ndarray, np.ndarray]:
    """The column and row of an example's best matches: in the example, and in one query."""
    middle = len(maps) // 2
    layer, (height, width, _) = state.layers[middle], maps[middle].shape
    query = unit((maps[middle].reshape(height * width, -1) - layer.centre) @ layer.projection)
    cosines = layer.patches[example].astype(np.float32) @ query.T
    own = np.argsort(cosines.max(axis=1))[-best:]
    places = np.indices((height, width))[::-1].reshape(2, -1).T
    return places[own], places[cosines[own].argmax(axis=1)]


def _maps_of(features: Features, number: int) -> tuple[Any, ...]:
    """Pending maps are fetched one image at a time, so they are never all in memory twice."""
    return with_maps(features[number : number + 1])[0].maps


@compiled_exactly(0)
def _scores(head: Parts, state: Patches, maps: tuple[Array, ...]) -> Array:
    by_example = example_scores(head, state, maps)
    return jnp.where(state.members, by_example[:, None], -jnp.inf).max(axis=0)


@compiled_exactly(0)
def example_scores(head: Parts, state: Patches, maps: tuple[Array, ...]) -> Array:
    """How well each example is found in one query. A class scores as its best example does."""

    def projected(layer: PatchLayer, of_layer: Array) -> Array:
        patches = of_layer.reshape(-1, of_layer.shape[-1]).astype(jnp.float32)
        return unit_length((patches - layer.centre[None]) @ layer.projection)

    def matches(examples: Any, query: Array, best: int) -> Array:
        return jax.vmap(partial(match_patches, best=best), (0, None))(
            examples.astype(jnp.float32), query
        )

    queries = list(map(projected, state.layers, maps))
    present = state.members.any(axis=1)
    glimpsed = matches(state.glimpses, queries[len(queries) // 2], max(1, head.best // 2))
    glimpsed = jnp.where(present, glimpsed, -2.0)
    rough, rows = jax.lax.top_k(glimpsed, min(head.shortlist, len(glimpsed)))
    pairs = zip(state.layers, queries, strict=True)
    by_layer = [matches(layer.patches[rows], query, head.best) for layer, query in pairs]
    full = jnp.stack(by_layer).mean(axis=0)
    # The others keep their order, below all of the shortlist.
    return (glimpsed - rough[-1] + jnp.min(full)).at[rows].set(full)
