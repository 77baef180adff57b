"""An embedded support set."""

import dataclasses
import itertools
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fsl_jax.data.dataset import canonical
from fsl_jax.data.images.reading import ImageSource
from fsl_jax.errors import InputError
from fsl_jax.features import LAYERS, Features, concatenated
from fsl_jax.jobs import copies
from fsl_jax.jobs.embedding import Embedded, Progress, embed_whole, objects, unwatched
from fsl_jax.models.encoder import Encoder

NONE = ""  # the label of examples that are none of the classes


@dataclass(frozen=True, eq=False)
class Examples:
    """Each of `labels` is an index into `outcomes`: the classes, and `NONE` if it has examples.

    `stored_copies` stands in for the sketches that a saved classifier lacks.
    """

    outcomes: tuple[str, ...]
    labels: np.ndarray
    images: Embedded
    stored_copies: np.ndarray | None = None

    @classmethod
    def without_images(
        cls,
        outcomes: Sequence[str],
        labels: np.ndarray,
        features: Features,
        digests: np.ndarray,
        first_copies: np.ndarray,
    ) -> "Examples":
        """As a saved classifier holds them."""
        numbers = np.arange(len(labels))
        names, sources = objects([f"<example {n}>" for n in numbers]), objects([None] * len(labels))
        blanks = np.zeros((len(labels), *copies.SKETCH), np.uint8)
        images = Embedded(numbers, names, sources, features, blanks, digests)
        return cls(tuple(outcomes), labels, images, first_copies)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> "Examples":
        return Examples(self.outcomes, self.labels[rows], self.images[rows])

    def joined(self, other: "Examples") -> "Examples":
        """A class that both have keeps its name and its place here."""
        places = {canonical(name): label for label, name in enumerate(self.outcomes)}
        added = [name for name in other.outcomes if canonical(name) not in places]
        places |= {canonical(name): label for label, name in enumerate(added, len(places))}
        renumbered = np.array([places[canonical(name)] for name in other.outcomes], int)
        labels = np.concatenate([self.labels, renumbered[other.labels]])
        images = self.images if len(self) else other.images
        if len(self) and len(other):
            features = other.images.features.only(images.features.names)
            images = concatenated([images, dataclasses.replace(other.images, features=features)])
        return Examples((*self.outcomes, *added), labels, images)

    def without_outcome(self, label: int) -> "Examples":
        left = self[self.labels != label]
        outcomes = self.outcomes[:label] + self.outcomes[label + 1 :]
        return Examples(outcomes, left.labels - (left.labels > label), left.images)

    def given_again_in(self, other: "Examples") -> np.ndarray:
        """A file goes by its path, as with several `--support`s, and any other by its picture."""
        paths = {os.path.abspath(name) for name in other.images.names}  # noqa: PTH100
        by_path = np.array([os.path.abspath(name) in paths for name in self.images.names], bool)  # noqa: PTH100
        nameless = np.array([name.startswith("<") for name in self.images.names], bool)
        return np.where(
            nameless, np.isin(self.images.digests, list(other.label_by_digest)), by_path
        )

    def without_emptied(self, labels: np.ndarray) -> "Examples":
        """Without those of these outcomes that have no example left."""
        examples = self
        for label in np.setdiff1d(labels, self.labels)[::-1].tolist():
            examples = examples.without_outcome(label)
        return examples

    def has(self, names: Collection[str]) -> bool:
        """Not every network has layers, so a head does without them."""
        return not len(self) or set(names) <= {LAYERS, *self.images.features.names}

    @cached_property
    def first_copies(self) -> np.ndarray:
        if self.stored_copies is not None:
            return self.stored_copies
        return copies.first_copies(self.images.sketches, self.images.digests)

    @cached_property
    def distinct(self) -> np.ndarray:
        """A row for each picture of each class, in an order that the listing does not affect."""
        order = np.argsort(self.images.digests, kind="stable")
        pairs = np.stack([self.labels, self.first_copies], axis=1)[order]
        return order[np.sort(np.unique(pairs, axis=0, return_index=True)[1])]

    @cached_property
    def label_by_digest(self) -> dict[int, int]:
        """A picture that is in two classes has none."""
        pairs = np.unique(np.stack([self.images.digests, self.labels], axis=1), axis=0)
        _, firsts, counts = np.unique(pairs[:, 0], return_index=True, return_counts=True)
        return {d: n for d, n in pairs[firsts[counts == 1]].tolist() if d != copies.NO_DIGEST}


def no_examples(outcomes: Sequence[str] = ()) -> Examples:
    nothing = np.empty(0, int)
    return Examples.without_images(outcomes, nothing, Features(np.empty((0, 0))), nothing, nothing)


def embed_examples(
    model: Encoder,
    images: Mapping[str, Sequence[ImageSource]],
    names: Collection[str],
    skip_unreadable: bool = False,
    cache: bool = True,
    progress: Progress = unwatched,
) -> Examples:
    require_distinct(list(images))
    if not (sources := list(itertools.chain(*images.values()))):
        return no_examples(list(images))
    labels = np.arange(len(images)).repeat([len(each) for each in images.values()])
    found = embed_whole(model, sources, skip_unreadable, cache, progress, names)
    return Examples(tuple(images), labels[found.positions], found)


def embedded_again(
    model: Encoder, examples: Examples, names: Collection[str], cache: bool
) -> Examples:
    """With the features that a head reads, if they lack any."""
    if examples.has(names):
        return examples
    if any(source is None for source in examples.images.sources):
        raise InputError(
            "this head is fitted on the examples' images, which a saved classifier does not hold; "
            "make the classifier again from the images"
        )
    names = {*names, *examples.images.features.names}
    found = embed_whole(model, examples.images.sources.tolist(), cache=cache, names=names)
    return dataclasses.replace(examples, images=found)


def require_distinct(classes: Sequence[str]) -> None:
    if not all(isinstance(name, str) for name in classes):
        raise InputError("class names must be strings")
    for first, second in itertools.pairwise(sorted(map(canonical, classes))):
        if first == second:
            raise InputError(f"there is already a class named {first}")
