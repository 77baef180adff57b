"""What a tree of images means: loose images, classes, or splits of classes."""

import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from fsl_jax.data.images.opening import ImageFile, Images, ImageSource, settled, several
from fsl_jax.data.images.reader import STRICT, Reader
from fsl_jax.data.sources.labels import ALL, USER, Labelled
from fsl_jax.data.sources.trees import (
    Folder,
    is_tree,
    is_unsupported,
    read_tree,
    warn_of_passed_over,
)
from fsl_jax.errors import FewShotWarning, InputError, some_of
from fsl_jax.naming import argument
from fsl_jax.system.files import PathLike, reading

SPLIT_FOLDERS = {
    "train": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "test": "test",
    "base": "train",
    "novel": "test",
}
CLASSES_OF_A_LONE_SPLIT = 5


def listed(images: Images, reader: Reader = STRICT) -> Iterator[ImageSource]:
    """One image or several, with each folder and zip replaced by its images."""
    for source in several(images):
        if isinstance(source, str | os.PathLike) and _holds_others(Path(source)):
            yield from find_images([source], reader)
        else:
            yield settled(source)


def _holds_others(path: Path) -> bool:
    return is_tree(path) or is_unsupported(path.name)


def find_images(paths: Iterable[PathLike], reader: Reader = STRICT) -> list[ImageFile]:
    """Named files as they come, and all the images of named folders and zips."""
    found, passed_over = [], []
    for path in map(Path, paths):
        with reading(path):
            single = path.exists() and not is_tree(path)
        if single and is_unsupported(path.name):
            passed_over.append(str(path))
        elif single:
            found.append(ImageFile.on_disk(path))
        elif images := read_tree(path, reader).all_images():
            found += images
        else:
            raise InputError(f"{path} holds no images")
    warn_of_passed_over(passed_over)
    if passed_over and not found:
        raise InputError(f"{passed_over[0]} is in a format that cannot be read")
    return found


def find_splits(root: Folder) -> dict[str, Folder]:
    """The folders named train, val and test, or the one folder "all" where there are none."""
    while len(root.folders) == 1 and not root.images and not _split_folders(root):
        (only,) = root.folders.values()
        if not only.folders:
            break
        root = only  # a wrapping folder
    splits = _split_folders(root)
    others = sorted(
        folder.name for folder in root.folders.values() if folder not in splits.values()
    )
    if splits and others:
        warnings.warn(
            f"left out folders beside train, val and test: {some_of(others)}", FewShotWarning, 2
        )
    return splits or {ALL: root}


def folder_labels(root: Folder, split: str = ALL, leaves: bool = False) -> list[Labelled]:
    """Each sub-folder is a class, or with `leaves` each innermost one."""
    rows, nested = [], set()
    for parts, folder in root.walk():
        if len(parts) > 1 and folder.images and not leaves:
            nested.add(parts[0])
        label = "/".join(parts if leaves else parts[:1])
        images = sorted(folder.images, key=lambda file: file.name) if parts else []
        rows += [
            Labelled(image, label, USER, f"by a folder of {root.name}", split) for image in images
        ]
    loose = sorted(file.name for file in root.images)
    choice = f"({argument('leaf_classes', True)} makes each innermost folder a class)"
    for message, names in {
        "images outside the class folders are left out": loose,
        f"sub-folders are merged into their class {choice}": sorted(nested),
    }.items():
        if names and rows:
            warnings.warn(f"{message}: {some_of(names)}", FewShotWarning, 2)
    return rows


def empty_classes(root: Folder) -> list[str]:
    return sorted(name for name, folder in root.folders.items() if not folder.all_images())


def _split_folders(root: Folder) -> dict[str, Folder]:
    """Beside `bus` and `car`, a folder named `train` is a class, even with sub-folders."""
    splits, classes = {}, 0
    for name, folder in sorted(root.folders.items()):
        if name.lower() not in SPLIT_FOLDERS:
            classes += bool(folder.all_images())
        elif folder.folders and 2 * len(folder.images) <= len(folder.all_images()):
            splits[SPLIT_FOLDERS[name.lower()]] = folder
    if len(splits) == 1 and classes:
        (lone,) = splits.values()
        if len(lone.folders) < max(CLASSES_OF_A_LONE_SPLIT, 3 * classes):
            return {}
    return {split: splits[split] for split in ("train", "val", "test") if split in splits}
