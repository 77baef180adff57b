"""A support set in any of its forms, as images by class name."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from fsl_jax.data import tables
from fsl_jax.data.dataset import canonical
from fsl_jax.data.folders import classes_in, listed
from fsl_jax.data.images import ImageFile, Images, ImageSource
from fsl_jax.data.layouts import described_splits
from fsl_jax.data.trees import read_tree
from fsl_jax.errors import InputError
from fsl_jax.files import PathLike, reading

Support = PathLike | Sequence[PathLike] | Mapping[str, Images]


def find_support(
    support: Support, skip_unreadable: bool = False, keep_empty: bool = False
) -> dict[str, list[ImageSource]]:
    """Of several folders and tables, a later one's label for a file corrects an earlier one's."""
    if isinstance(support, Mapping):
        return {name: list(listed(images, skip_unreadable)) for name, images in support.items()}
    spellings: dict[str, str] = {}
    labelled: dict[object, tuple[str, ImageSource]] = {}
    places = _places(support)
    for place in places:
        found = _classes_at(place, skip_unreadable, keep_empty)
        if len(places) == 1:
            return {name: list(files) for name, files in found.items()}
        for name, files in found.items():
            name = spellings.setdefault(canonical(name), name)
            labelled |= {_identity(file): (name, file) for file in files}
    classes: dict[str, list[ImageSource]] = {name: [] for name in sorted(spellings.values())}
    for name, file in labelled.values():
        classes[name].append(file)
    return {name: files for name, files in classes.items() if files or keep_empty}


def _identity(image: ImageSource) -> object:
    return os.path.abspath(image.name) if isinstance(image, ImageFile) else id(image)  # noqa: PTH100


def saved_classifier(support: Support) -> Path | None:
    places = [] if isinstance(support, Mapping) else _places(support)
    saved = [place for place in places if place.suffix.lower() == ".safetensors"]
    if len(saved) > 1:
        raise InputError(f"{saved[0]} and {saved[1]} are both saved classifiers; give one")
    return saved[0] if saved else None


def _classes_at(
    place: Path, skip_unreadable: bool, keep_empty: bool
) -> Mapping[str, Sequence[ImageSource]]:
    with reading(place):
        if place.suffix.lower() in tables.SUFFIXES and not place.is_dir():
            return tables.read_classes(place)
    root = read_tree(place, skip_unreadable)
    if (splits := described_splits(root)) is None:
        return classes_in(root, keep_empty)
    if len(splits) > 1:
        raise InputError(f"{place} holds splits, not classes; name one split's folder or table")
    return next(iter(splits.values()))


def _places(support: PathLike | Sequence[PathLike]) -> list[Path]:
    return [Path(support)] if isinstance(support, str | os.PathLike) else list(map(Path, support))
