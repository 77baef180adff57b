"""What an encoder gives, and a head reads."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

VECTOR, LAYERS, MAPS, PIXELS, BORDER = "vector", "layers", "maps", "pixels", "border"


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Features:
    """An encoder's outputs, with a row for each image. Those that were not asked for are empty.

    It is a pytree, and indexing it takes the same rows of every array.

    Attributes:
        vector: What `embed` gives: (images, length), or (images, height, width, channels) if the
            method compares maps.
        layers: (images, length) arrays that summarise the inner layers of a backbone.
        maps: Feature maps as (images, height, width, channels), the deepest last. An encoder
            gives them in float16.
        pixels: The prepared images themselves, for a head that adapts the encoder.
        border: The colours at 24 places along each of an image's four edges, as (images, 4, 24, 3).
            A classifier adds it to the encoder's features.

    >>> features = Features(vector=np.eye(3), layers=(np.ones((3, 2)),))
    >>> features.names, len(features[1:]), features.only(["vector"]).layers
    (('vector', 'layers'), 2, ())
    """

    vector: Any = None
    layers: tuple[Any, ...] = ()
    maps: tuple[Any, ...] = ()
    pixels: Any = None
    border: Any = None

    def __len__(self) -> int:
        arrays = jax.tree.leaves(self)
        return len(arrays[0]) if arrays else 0

    def __getitem__(self, rows: Any) -> "Features":
        return jax.tree.map(lambda array: array[rows], self)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the features that are not empty."""
        names = (field.name for field in dataclasses.fields(self))
        return tuple(name for name in names if jax.tree.leaves(getattr(self, name)))

    def only(self, names: Collection[str]) -> "Features":
        """A copy with only the named features."""
        return Features(**{name: getattr(self, name) for name in names})


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class PendingMaps:
    """Stands in for feature maps, which are large, until a head asks for some rows of them."""

    images: np.ndarray
    compute: Callable[[np.ndarray], tuple[Any, ...]] = dataclasses.field(metadata={"static": True})


def with_maps(features: Features) -> Features:
    """The same features, with any pending maps computed."""
    if isinstance(pending := features.maps, PendingMaps):
        return dataclasses.replace(features, maps=pending.compute(pending.images))
    return features


def with_maps_by_reference(features: Features) -> Features:
    """The same features, of which rows can be selected without a copy of their maps."""
    if not (maps := features.maps):
        return features
    pending: Any = PendingMaps(np.arange(len(features)), lambda rows: tuple(m[rows] for m in maps))
    return dataclasses.replace(features, maps=pending)


def concatenated(parts: Sequence[Any]) -> Any:
    """The rows of several pytrees of one structure, as NumPy arrays."""
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


def bytes_of(tree: Any) -> int:
    """It takes shapes in place of arrays too."""
    arrays = [leaf for leaf in jax.tree.leaves(tree) if hasattr(leaf, "shape")]
    return sum(int(np.prod(array.shape, dtype=object)) * array.dtype.itemsize for array in arrays)
