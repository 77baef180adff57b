"""A support set in any of its forms, as images by class name."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fsl_jax.data.images.opening import Images, ImageSource, settled
from fsl_jax.data.images.reader import STRICT, Reader
from fsl_jax.data.sources.folders import listed
from fsl_jax.data.sources.labels import USER, Labelled, by_class, checked
from fsl_jax.data.sources.layouts import labels_at
from fsl_jax.errors import FewShotWarning, InputError, some_of
from fsl_jax.system.files import PathLike

Support = PathLike | Sequence[PathLike] | Sequence[tuple[ImageSource, str]] | Mapping[str, Images]


def find_support(
    support: Support,
    reader: Reader = STRICT,
    keep_empty: bool = False,
    leaf_classes: bool = False,
) -> dict[str, list[ImageSource]]:
    """Of several folders and tables, a later one's label for a file corrects an earlier one's."""
    if path := saved_classifier(support):
        raise InputError(f"{path} is a saved classifier; open it with Classifier.load")
    if isinstance(support, Mapping):
        return {name: list(listed(images, reader)) for name, images in support.items()}
    if not (places := _places(support)):
        pairs: list[Any] = list(support)  # type: ignore[arg-type]
        rows = [Labelled(settled(image), str(name), USER, "in the list") for image, name in pairs]
        return by_class(checked([rows], "the support set"))
    sources = [labels_at(place, reader, leaf_classes) for place in places]
    for place, found in zip(places, sources, strict=True):
        if found.folders and len(found.folders) > 1:
            example = next(iter(found.folders.values())).name
            raise InputError(f"{place} holds splits, not classes; name one, such as {example}")
        if not (found.rows or (keep_empty and found.empty)):
            raise InputError(f"{place} needs one sub-folder of images for each class, or a table")
    classes = by_class(checked([found.rows for found in sources], some_of(list(map(str, places)))))
    empty = sorted({name for found in sources for name in found.empty} - classes.keys())
    if keep_empty:
        return dict(sorted((classes | {name: [] for name in empty}).items()))
    warn_of_empty(empty)
    return classes


def warn_of_empty(names: Sequence[str]) -> None:
    if names:
        message = f"empty class folders are left out: {some_of(list(names))}"
        warnings.warn(message, FewShotWarning, 3)


def saved_classifier(support: Support) -> Path | None:
    if exported := [place for place in _places(support) if place.suffix.lower() == ".onnx"]:
        raise InputError(
            f"{exported[0]} is an ONNX file, which only predict, inspect and serve can use"
        )
    saved = [place for place in _places(support) if place.suffix.lower() == ".safetensors"]
    if len(saved) > 1:
        raise InputError(f"{saved[0]} and {saved[1]} are both saved classifiers; give one")
    return saved[0] if saved else None


def _places(support: Support) -> list[Path]:
    """Nothing, for images that are given with their labels."""
    if isinstance(support, str | os.PathLike):
        return [Path(support)]
    if isinstance(support, Mapping) or any(isinstance(each, tuple | list) for each in support):
        return []
    return list(map(Path, support))  # type: ignore[arg-type]
