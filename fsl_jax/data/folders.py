"""Finding the images of a folder or a zip, and their classes."""

import os
import warnings
import zipfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from fsl_jax.data.images import ImageFile, is_image
from fsl_jax.errors import FewShotWarning, InputError
from fsl_jax.files import PathLike

MAX_UNPACKED_BYTES = 256 * 2**30  # ImageNet is about 150 GB
MAX_MEMBER_BYTES = 2 * 2**30
SPLIT_FOLDERS = {
    "train": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
}

Classes = dict[str, list[ImageFile]]


class Folder:
    """A tree of images, the same whether it came from a disk or from a zip."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.images: list[ImageFile] = []
        self.folders: dict[str, Folder] = {}

    def descend(self, parts: Iterable[str]) -> "Folder":
        folder = self
        for part in parts:
            folder = folder.folders.setdefault(part, Folder(f"{folder.name}/{part}"))
        return folder

    def all_images(self) -> list[ImageFile]:
        """In an order that the directory listing does not affect."""
        nested = [self.folders[name].all_images() for name in sorted(self.folders)]
        return sorted(self.images, key=lambda file: file.name) + [
            f for part in nested for f in part
        ]


def read_tree(path: PathLike) -> Folder:
    """`path` is a folder, a zip, or a folder inside a zip such as `data.zip/train`."""
    path = Path(path)
    if path.is_dir():
        return _disk_tree(path, frozenset())
    archive = next((place for place in [path, *path.parents] if place.is_file()), None)
    if archive is None:
        raise InputError(f"{path} does not exist")
    folder = _zip_tree(archive)
    for part in path.relative_to(archive).parts:
        if part not in folder.folders:
            raise InputError(f"{folder.name} has no folder {part}")
        folder = folder.folders[part]
    return folder


def find_images(paths: Iterable[PathLike]) -> list[ImageFile]:
    """Named files as they come, and all the images of named folders and zips."""
    found = []
    for path in map(Path, paths):
        if path.is_file() and path.suffix.lower() != ".zip":
            found.append(ImageFile.on_disk(path))
        elif images := read_tree(path).all_images():
            found += images
        else:
            raise InputError(f"{path} holds no images")
    return found


def find_splits(path: PathLike) -> dict[str, Folder]:
    """The folders named train, val and test, or the one folder "all" where there are none."""
    root = read_tree(path)
    while len(root.folders) == 1 and not root.images and not _split_folders(root):
        (only,) = root.folders.values()
        if not only.folders:
            break
        root = only  # a wrapping folder
    splits = _split_folders(root)
    if splits and (
        others := sorted(f.name for f in root.folders.values() if f not in splits.values())
    ):
        warnings.warn(f"not a split, so left out: {', '.join(others)}", FewShotWarning, 2)
    return splits or {"all": root}


def find_classes(path: PathLike) -> Classes:
    splits = find_splits(path)
    if len(splits) > 1:
        example = next(iter(splits.values())).name
        raise InputError(f"{path} holds splits, not classes; name one, such as {example}")
    return classes_of(*splits.values())


def classes_of(root: Folder) -> Classes:
    """Each sub-folder is a class."""
    classes = {name: root.folders[name].all_images() for name in sorted(root.folders)}
    if not any(classes.values()):
        raise InputError(f"{root.name} needs one sub-folder of images for each class")
    for message, names in {
        "empty class folders are left out": [name for name in classes if not classes[name]],
        "images outside the class folders are left out": [file.name for file in root.images],
        "sub-folders are merged into their class": [n for n in classes if root.folders[n].folders],
    }.items():
        if names:
            more = f" and {len(names) - 10} more" if len(names) > 10 else ""
            warnings.warn(f"{message}: {', '.join(sorted(names)[:10])}{more}", FewShotWarning, 2)
    return {name: files for name, files in classes.items() if files}


def open_zip(path: Path) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(path, metadata_encoding="utf-8")
    except UnicodeDecodeError as error:
        raise InputError(f"the names in {path} are not UTF-8; unpack it first") from error
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is neither a folder nor a sound zip: {error}") from error
    sizes = [member.file_size for member in archive.infolist()]
    if sum(sizes) > MAX_UNPACKED_BYTES or max(sizes, default=0) > MAX_MEMBER_BYTES:
        raise InputError(
            f"{path} unpacks to {sum(sizes) / 2**30:.1f} GiB; the limits are "
            f"{MAX_UNPACKED_BYTES >> 30} GiB in all and {MAX_MEMBER_BYTES >> 30} GiB a file"
        )
    return archive


def _split_folders(root: Folder) -> dict[str, Folder]:
    """A folder named `train` with only images in it is a class of railway pictures."""
    named = {name.lower(): folder for name, folder in root.folders.items() if folder.folders}
    return {split: named[name] for name, split in SPLIT_FOLDERS.items() if name in named}


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "__pycache__", "@eaDir")


def _disk_tree(path: Path, above: frozenset[Path]) -> Folder:
    folder, real = Folder(str(path)), path.resolve()
    if real in above:
        raise InputError(f"{path} is a link to a folder above it")
    try:
        entries = [entry for entry in os.scandir(path) if not _is_litter(entry.name)]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    for entry in entries:
        if entry.is_dir():
            folder.folders[entry.name] = _disk_tree(path / entry.name, above | {real})
        elif is_image(file := ImageFile.on_disk(path / entry.name)):
            folder.images.append(file)
    return folder


def _zip_tree(path: Path) -> Folder:
    root, archive = Folder(str(path)), open_zip(path)
    for member in archive.infolist():
        # Some Windows tools separate with backslashes.
        *parents, name = member.filename.replace("\\", "/").removeprefix("./").split("/")
        if any(map(_is_litter, [*parents, name])):
            continue
        folder = root.descend(filter(None, parents))
        file = ImageFile(f"{folder.name}/{name}", partial(archive.open, member))
        if name and is_image(file):
            folder.images.append(file)
    return root
