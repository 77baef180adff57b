"""An embedded support set."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fsl_jax.data.dataset import canonical
from fsl_jax.data.images import ImageSource
from fsl_jax.errors import InputError
from fsl_jax.labelling.copies import first_copies
from fsl_jax.labelling.embedding import embed_whole
from fsl_jax.models.model import Model


@dataclass(frozen=True, eq=False)
class Examples:
    """One row for each example, class after class. `sketches` let a copy be recognised."""

    labels: np.ndarray
    paths: np.ndarray
    features: np.ndarray
    sketches: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: np.ndarray) -> "Examples":
        return Examples(*(part[chosen] for part in self._parts()))

    def joined(self, other: "Examples") -> "Examples":
        if not (len(self) and len(other)):
            return self if len(self) else other
        both = Examples(*map(np.concatenate, zip(self._parts(), other._parts(), strict=True)))
        return both[np.argsort(both.labels, kind="stable")]

    @cached_property
    def first_copies(self) -> np.ndarray:
        return first_copies(self.sketches)

    @cached_property
    def distinct(self) -> np.ndarray:
        """The rows that are not repeats within their class, which would flatter leave-one-out."""
        pairs = np.stack([self.labels, self.first_copies], axis=1)
        return np.sort(np.unique(pairs, axis=0, return_index=True)[1])

    def _parts(self) -> list[np.ndarray]:
        return [getattr(self, field.name) for field in dataclasses.fields(self)]


def no_examples() -> Examples:
    return Examples(
        np.empty(0, int), np.empty(0, object), np.empty((0, 0), np.float32), np.empty(0, np.uint8)
    )


def embed_examples(
    model: Model, by_label: Mapping[int, Sequence[ImageSource]], skip_unreadable: bool, cache: bool
) -> Examples:
    sources = list(itertools.chain(*by_label.values()))
    if not sources:
        return no_examples()
    owners = np.repeat(list(by_label), [len(images) for images in by_label.values()])
    found = embed_whole(model, sources, skip_unreadable, cache)
    examples = Examples(owners[found.positions], found.names, found.features, found.sketches)
    return examples[np.argsort(examples.labels, kind="stable")]


def require_distinct(classes: Sequence[str]) -> None:
    if not all(isinstance(name, str) for name in classes):
        raise InputError("class names must be strings")
    for first, second in itertools.pairwise(sorted(map(canonical, classes))):
        if first == second:
            raise InputError(f"there is already a class named {first}")
