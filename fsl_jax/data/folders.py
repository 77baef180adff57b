"""What a tree of images means: loose images, classes, or splits of classes."""

import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from fsl_jax.data.images import ImageFile, Images, ImageSource, settled, several
from fsl_jax.data.trees import Folder, is_unsupported, read_tree, warn_of_passed_over
from fsl_jax.errors import FewShotWarning, InputError, some_of
from fsl_jax.files import PathLike, reading

SPLIT_FOLDERS = {
    "train": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "base": "train",
    "novel": "test",
}
CLASSES_OF_A_LONE_SPLIT = 5

Classes = dict[str, list[ImageFile]]


def listed(images: Images, skip_unreadable: bool = False) -> Iterator[ImageSource]:
    """One image or several, with each folder and zip replaced by its images."""
    for source in several(images):
        if isinstance(source, str | os.PathLike) and _holds_others(Path(source)):
            yield from find_images([source], skip_unreadable)
        else:
            yield settled(source)


def _holds_others(path: Path) -> bool:
    with reading(path):
        return path.is_dir() or path.suffix.lower() == ".zip" or is_unsupported(path.name)


def find_images(paths: Iterable[PathLike], skip_unreadable: bool = False) -> list[ImageFile]:
    """Named files as they come, and all the images of named folders and zips."""
    found, passed_over = [], []
    for path in map(Path, paths):
        with reading(path):
            single = path.exists() and not path.is_dir() and path.suffix.lower() != ".zip"
        if single and is_unsupported(path.name):
            passed_over.append(str(path))
        elif single:
            found.append(ImageFile.on_disk(path))
        elif images := read_tree(path, skip_unreadable).all_images():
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
        warnings.warn(f"not a split, so left out: {some_of(others)}", FewShotWarning, 2)
    return splits or {"all": root}


def find_classes(
    path: PathLike, skip_unreadable: bool = False, keep_empty: bool = False
) -> Classes:
    return classes_in(read_tree(path, skip_unreadable), keep_empty)


def classes_in(root: Folder, keep_empty: bool = False) -> Classes:
    splits = find_splits(root)
    if len(splits) > 1:
        example = next(iter(splits.values())).name
        raise InputError(f"{root.name} holds splits, not classes; name one, such as {example}")
    return classes_of(next(iter(splits.values())), keep_empty)


def classes_of(root: Folder, keep_empty: bool = False) -> Classes:
    """Each sub-folder is a class."""
    classes = {name: root.folders[name].all_images() for name in sorted(root.folders)}
    kept = {name: files for name, files in classes.items() if files or keep_empty}
    if not kept:
        raise InputError(f"{root.name} needs one sub-folder of images for each class")
    for message, names in {
        "empty class folders are left out": [name for name in classes if name not in kept],
        "images outside the class folders are left out": [file.name for file in root.images],
        "sub-folders are merged into their class": [n for n in classes if root.folders[n].folders],
    }.items():
        if names:
            warnings.warn(f"{message}: {some_of(sorted(names))}", FewShotWarning, 2)
    return kept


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
