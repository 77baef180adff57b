"""A data set that is listed but not yet decoded, and its class-disjoint splits."""

import hashlib
import itertools
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from fsl_jax.data.image_set import ImageSet, read_classes
from fsl_jax.data.images.drawings import suggest_preprocessing
from fsl_jax.data.images.opening import (
    ImageSource,
    UnreadableImageError,
    content_digest,
    readable,
    settled,
)
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.data.images.reader import STRICT, Reader
from fsl_jax.data.impostors import require_together
from fsl_jax.errors import InputError, counted
from fsl_jax.naming import argument, either
from fsl_jax.system.files import digest_of

SHARES = {"test": 0.2, "val": 0.16}  # as in miniImageNet
DEFAULT_QUERIES = 15
SAMPLED_CLASSES = 16


@dataclass(frozen=True)
class Dataset:
    """A data set whose classes are listed, but not yet decoded. `open_dataset` gives one.

    Attributes:
        name: What results call it.
        sizes: The number of images, by class name.
        splits: Class names by `train`, `val` and `test`, or under the one split `all`.
        preprocessing: The one that suits its images.
        read: `read(names, preprocessing)` decodes those classes into an `ImageSet`.
        synthetic: Results on it say so.
        turnable: Whether a turned or mirrored image is of another class, as in Omniglot.
        sources: The images by class name, for any data but the built-in sets.
        impostors: For a class that has them, the name of its impostors in `sizes` and `sources`.
            They are in no split of their own, and go wherever their class goes.
        from_pairs: Whether its classes were inferred from a list of pairs.
        opened_with: The arguments of `open_dataset` that give it again.
    """

    name: str
    sizes: Mapping[str, int]
    splits: Mapping[str, Sequence[str]]
    preprocessing: Preprocessing
    read: Callable[[Sequence[str], Preprocessing], ImageSet]
    synthetic: bool = False
    turnable: bool = False
    sources: Mapping[str, Sequence[ImageSource]] = field(default_factory=dict, repr=False)
    impostors: Mapping[str, str] | None = field(default=None, repr=False)
    from_pairs: bool = False
    opened_with: Mapping[str, object] = field(default_factory=dict, repr=False)

    @classmethod
    def from_arrays(
        cls,
        images: Iterable[ImageSource],
        labels: Iterable[object],
        *,
        splits: Mapping[str, Iterable[object]] | None = None,
        preprocessing: Preprocessing | None = None,
        name: str = "arrays",
    ) -> "Dataset":
        """A data set from images in memory, in any order.

        Args:
            images: (n, height, width[, channels]) as uint8, uint16 or floats in [0, 1], or a list
                of images of any sizes.
            labels: Each image's class: numbers or names.
            splits: Labels by `train`, `val` and `test`. One that is missing is drawn by the seed.
            preprocessing: By default it is chosen from the images.
            name: What results call it.

        >>> Dataset.from_arrays(np.zeros((3, 28, 28), np.uint8), [7, 3, 7]).sizes
        {'3': 1, '7': 2}
        """
        rows, names = [settled(image) for image in images], as_names(labels)
        if len(rows) != len(names) or not rows:
            raise InputError(f"there are {len(rows)} images and {len(names)} labels")
        classes: dict[str, list[ImageSource]] = {label: [] for label in sorted(set(names))}
        for label, image in zip(names, rows, strict=True):
            classes[label].append(image)
        chosen = {split: as_names(members) for split, members in (splits or {}).items()}
        listed = [label for members in chosen.values() for label in members]
        if chosen.keys() - {"train", *SHARES}:
            raise InputError("splits must be named train, val and test")
        if len(set(listed) & classes.keys()) != len(listed):
            raise InputError("each label in splits must occur in labels, and in one split only")
        chosen.setdefault("train" if chosen else "all", [n for n in classes if n not in listed])
        by_split = {split: {n: classes[n] for n in members} for split, members in chosen.items()}
        return of_classes(name, by_split, preprocessing=preprocessing)

    def sizes_of(self, names: Sequence[str]) -> dict[str, int]:
        """The number of images of each of these classes."""
        return {name: self.sizes[name] for name in names}

    def with_impostors(self, names: Sequence[str]) -> list[str]:
        """The names of these classes, followed by the names of their impostors."""
        known = self.impostors or {}
        return [*names, *(known[name] for name in names if name in known)]


def of_classes(
    name: str,
    splits: Mapping[str, Mapping[str, Sequence[ImageSource]]],
    *,
    preprocessing: Preprocessing | None = None,
    reader: Reader = STRICT,
) -> Dataset:
    classes = {label: files for split in splits.values() for label, files in split.items()}

    def read(names: Sequence[str], preprocessing: Preprocessing) -> ImageSet:
        return read_classes({name: classes[name] for name in names}, preprocessing, reader)

    firsts = [files[0] for files in itertools.islice(classes.values(), SAMPLED_CLASSES)]
    return Dataset(
        name=name,
        sizes={label: len(files) for label, files in classes.items()},
        splits={split: list(names) for split, names in splits.items()},
        preprocessing=preprocessing or suggest_preprocessing(readable(firsts)),
        read=read,
        sources=classes,
    )


def as_names(labels: Iterable[object]) -> list[str]:
    values = np.asarray(labels if hasattr(labels, "shape") else list(labels))
    if values.ndim == 2 and values.shape[1] == 1:  # a column, as Keras gives
        values = values[:, 0]
    if values.ndim != 1:
        raise InputError(f"labels must be one number or name for each image, not {values.shape}")
    return [str(label) for label in values.tolist()]


def split_classes(dataset: Dataset, way: int, seed: int) -> dict[str, list[str]]:
    """The data's own splits. A missing one is taken from the training classes by `seed`."""
    splits = {split: sorted(names) for split, names in dataset.splits.items()}
    pool = splits.pop("all", None) or splits.pop("train", [])
    wanted = {s: max(way, round(SHARES[s] * len(pool))) for s in SHARES if s not in splits}
    if len(pool) < (needed := sum(wanted.values()) + (way if wanted else 2)):
        untrained = either(
            command="`fsl-jax predict` and `fsl-jax evaluate`", python="Classifier and evaluate"
        )
        raise InputError(
            f"{dataset.name} has {len(pool)} classes for training, and {way}-way episodes with "
            f"separate training, validation and test classes need {needed}. "
            f"Lower {argument('way')}, or use {untrained}, which need no training"
        )
    # A hash, unlike a random generator's stream, is the same in every library version.
    pool.sort(key=lambda name: hashlib.sha256(ascii((seed, canonical(name))).encode()).digest())
    for split, count in wanted.items():
        splits[split], pool = sorted(pool[:count]), pool[count:]
    splits = {"train": sorted(pool), "val": splits["val"], "test": splits["test"]}
    if dataset.impostors is None:
        require_together(splits)
    return splits


def data_digest(dataset: Dataset, split: str) -> str | None:
    """Of the names and files of the classes in `split`, or of all if the data has no such split.

    It is None for Omniglot and `glyphs`, which list no files.
    """
    if not dataset.sources:
        return None
    own = dataset.splits.get(split) or [*itertools.chain(*dataset.splits.values())]
    classes = [
        (canonical(name), class_digests(dataset, name)) for name in dataset.with_impostors(own)
    ]
    return digest_of(ascii(each).encode() for each in sorted(classes))[:16]


def class_digests(dataset: Dataset, name: str) -> list[str]:
    """Of the class's images, sorted."""
    digests = []
    for source in dataset.sources[name]:
        with suppress(UnreadableImageError):  # reading the class reports it
            digests.append(content_digest(source))
    return sorted(digests)


def unseen(names: Sequence[str], seen: Collection[str]) -> list[str]:
    known = set(map(canonical, seen))
    return [name for name in names if canonical(name) not in known]


def canonical(name: str) -> str:
    """macOS stores an accent apart from its letter, and other systems together with it."""
    return unicodedata.normalize("NFC", name)


def most_queries(sizes: Mapping[str, int], shot: int) -> int:
    """The usual number of queries, or as many as the smallest class allows."""
    return max(1, min(DEFAULT_QUERIES, min(sizes.values(), default=0) - shot))


def require_episodes(
    sizes: Mapping[str, int], way: int, shot: int, query: int, *, split: str, prefix: str = ""
) -> None:
    ways, shots, queries = (argument(prefix + name) for name in ("way", "shot", "query"))
    if len(sizes) < way:
        advice = "lower it" if len(sizes) > 1 else "an episode needs two"
        raise InputError(
            f"{ways} is {way}, but there are only {len(sizes)} {split} classes; {advice}"
        )
    name = min(sizes, key=sizes.__getitem__)
    if sizes[name] < shot + query:
        advice = f"lower {shots} or {queries}"
        if sizes[name] == 1:
            labelling = either(command="`fsl-jax predict`", python="Classifier")
            advice = f"add images, or use {labelling}, for which one a class is enough"
        raise InputError(
            f"{split} class {name} has {counted(sizes[name], 'image')}, but {shots} {shot} "
            f"and {queries} {query} need {shot + query}; {advice}"
        )
