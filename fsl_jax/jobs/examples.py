"""An embedded support set."""

import dataclasses
import itertools
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import numpy as np

from fsl_jax.data.dataset import canonical
from fsl_jax.data.images.opening import ImageSource
from fsl_jax.errors import InputError
from fsl_jax.features import LAYERS, Features, concatenated, with_maps_by_reference
from fsl_jax.heads.base import Head, evenly_by_class
from fsl_jax.heads.fitted import Fitted, fit
from fsl_jax.heads.parts import Parts
from fsl_jax.heads.scenes import Scenes
from fsl_jax.jobs import copies
from fsl_jax.jobs.embedder import Embedded, Embedder, objects
from fsl_jax.jobs.prediction import NONE

MOST_PAIRED = 400  # examples that a similarity is fitted to


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Examples:
    """Labelled images. Each field but `outcomes` has a row for each, so rows can be selected.

    Attributes:
        outcomes: The classes, and `NONE` if it has examples.
        labels: Indices into `outcomes`.
        saved_pictures: A saved classifier has no sketches to find copies by, so copies among its
            examples share a number here. Any other example has `NO_DIGEST`.
    """

    outcomes: tuple[str, ...] = field(metadata={"static": True})
    labels: np.ndarray
    images: Embedded
    saved_pictures: np.ndarray

    @classmethod
    def of(cls, outcomes: Sequence[str], labels: np.ndarray, images: Embedded) -> "Examples":
        return cls(tuple(outcomes), labels, images, np.full(len(labels), copies.NO_DIGEST))

    @classmethod
    def read(
        cls, embedder: Embedder, images: Mapping[str, Sequence[ImageSource]], names: Collection[str]
    ) -> "Examples":
        """From images by class name, with the named features."""
        _require_distinct(list(images))
        labels = np.arange(len(images)).repeat([len(each) for each in images.values()])
        if not (sources := list(itertools.chain(*images.values()))):
            checksums = np.empty((0, copies.CHECKSUMS), np.int32)
            nothing = without_images(Features(np.empty((0, 0))), labels, checksums)
            return cls.of(list(images), labels, nothing)
        found = embedder.whole(sources, names)
        return cls.of(list(images), labels[found.positions], found)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Any) -> "Examples":
        return jax.tree.map(lambda array: array[rows], self)

    @property
    def features(self) -> Features:
        return self.images.features

    @property
    def have_images(self) -> bool:
        return all(source is not None for source in self.images.sources)

    def has(self, names: Collection[str]) -> bool:
        """Not every network has layers, so a head does without them."""
        return not len(self) or set(names) <= {LAYERS, *self.features.names}

    def with_features(self, embedder: Embedder, names: Collection[str]) -> "Examples":
        """Embedded again, if they lack any of the named features."""
        if self.has(names):
            return self
        if not self.have_images:
            raise InputError(
                "this head is fitted on the examples' images, which a saved classifier does not "
                "hold; make the classifier again from the images"
            )
        found = embedder.whole(self.images.sources.tolist(), {*names, *self.features.names})
        return dataclasses.replace(self, images=found)

    def given_again_in(self, other: "Examples") -> np.ndarray:
        """Which examples `other` repeats: files by their paths, and others by their pixels."""
        paths = {os.path.abspath(name) for name in other.images.paths}  # noqa: PTH100
        by_path = np.array([os.path.abspath(name) in paths for name in self.images.paths], bool)  # noqa: PTH100
        nameless = np.array([name.startswith("<") for name in self.images.paths], bool)
        return np.where(nameless, other.answers_for(self.images.digests).any(axis=1), by_path)

    def rows_of_image(
        self, embedder: Embedder, source: ImageSource, taken: np.ndarray
    ) -> np.ndarray:
        """Which examples are this image: by its path if they know it, and else by its picture."""
        path = getattr(source, "name", "<image>")
        is_file = not path.startswith("<")
        if is_file and (by_path := self.images.paths == path).any():
            return by_path
        if not (found := self.images.copies_in(embedder.whole([source]))).any():
            raise InputError(f"{path} is not among the examples")
        if is_file and not self[found].have_images and len(set(self.labels[found])) == 1:
            # The file was one of these saved copies, so it stands for one that is not `taken`.
            return found & ((found & ~taken).cumsum() == 1)
        return found

    def updated_by(self, new: "Examples", replaced: np.ndarray) -> "Examples":
        """With `new` in place of the `replaced` rows. A class that both have keeps its place."""
        places = {canonical(name): label for label, name in enumerate(self.outcomes)}
        outcomes = (*self.outcomes, *(n for n in new.outcomes if canonical(n) not in places))
        places = {canonical(name): label for label, name in enumerate(outcomes)}
        labels = np.array([places[canonical(name)] for name in new.outcomes], int)[new.labels]
        saved = dict(zip(self.images.digests.tolist(), self.saved_pictures.tolist(), strict=True))
        saved[copies.NO_DIGEST] = copies.NO_DIGEST
        pictures = np.array([saved.get(d, copies.NO_DIGEST) for d in new.images.digests], int)
        kept = dataclasses.replace(self[~replaced], outcomes=outcomes)
        images = new.images.only(kept.features.names) if len(kept) else new.images
        added = Examples(outcomes, labels, images, pictures)
        return concatenated([part for part in (kept, added) if len(part)] or [kept])

    def without_outcomes(self, labels: Sequence[int]) -> "Examples":
        left, kept = self[~np.isin(self.labels, labels)], np.arange(len(self.outcomes))
        kept = np.setdiff1d(kept, labels)
        outcomes = tuple(self.outcomes[label] for label in kept)
        return dataclasses.replace(
            left, outcomes=outcomes, labels=np.searchsorted(kept, left.labels)
        )

    def answers_for(self, digests: np.ndarray) -> np.ndarray:
        """(images, outcomes): true where an image with that digest is an example of the outcome."""
        labels = np.array([self._label_by_digest.get(each, -1) for each in digests.tolist()], int)
        return labels[:, None] == np.arange(len(self.outcomes))[None]

    def for_pairs(self) -> tuple[Features, np.ndarray]:
        """The features and labels that show what "the same" means: a sample of the classes'."""
        rows = self.distinct[np.array(self.outcomes)[self.labels[self.distinct]] != NONE]
        rows = rows[evenly_by_class(self.labels[rows], MOST_PAIRED)]
        return self.features[rows], self.labels[rows]

    def fitted_by(self, head: Head, most_trials: int | None = None) -> Fitted:
        """The head, fitted and calibrated on these examples."""
        way, rows, features = len(self.outcomes), self.distinct, self.features
        if isinstance(head, Parts | Scenes):  # a user's head expects arrays
            features = with_maps_by_reference(features)
        return fit(head, features, self.labels, way, rows, most_trials, self.groups)

    @cached_property
    def first_copies(self) -> np.ndarray:
        """For each example, the row of the first that looks like the same picture."""
        return copies.first_copies(self.images.sketches, self.images.digests, self.saved_pictures)

    @cached_property
    def distinct(self) -> np.ndarray:
        """The rows, in an order that the listing does not affect. Equal pixels count once."""
        order = np.argsort(self.images.digests, kind="stable")
        digests = self.images.digests[order]
        pictures = np.where(digests == copies.NO_DIGEST, -1 - order, digests)
        pairs = np.stack([self.labels[order], pictures], axis=1)
        return order[np.sort(np.unique(pairs, axis=0, return_index=True)[1])]

    @cached_property
    def groups(self) -> np.ndarray:
        """For each row in `distinct`, a number that it shares with those held out beside it."""
        pictures = self.first_copies[self.distinct]
        return copies.held_out_together(pictures * len(self.outcomes) + self.labels[self.distinct])

    @cached_property
    def _label_by_digest(self) -> dict[int, int]:
        """A picture that is in two classes has none."""
        pairs = np.unique(np.stack([self.images.digests, self.labels], axis=1), axis=0)
        _, firsts, counts = np.unique(pairs[:, 0], return_index=True, return_counts=True)
        return {d: n for d, n in pairs[firsts[counts == 1]].tolist() if d != copies.NO_DIGEST}


def without_images(features: Features, digests: np.ndarray, checksums: np.ndarray) -> Embedded:
    """Images as a saved classifier holds them: with no path, no source and a blank sketch."""
    numbers = np.arange(len(digests))
    names, sources = objects([f"<example {n}>" for n in numbers]), objects([None] * len(numbers))
    blanks = np.zeros((len(numbers), *copies.SKETCH_SHAPE), np.uint8)
    return Embedded(numbers, names, sources, features, blanks, digests, checksums)


def _require_distinct(classes: Sequence[str]) -> None:
    if not all(isinstance(name, str) for name in classes):
        raise InputError("class names must be strings")
    for first, second in itertools.pairwise(sorted(map(canonical, classes))):
        if first == second:
            raise InputError(f"there is already a class named {first}")
