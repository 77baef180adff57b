"""The images of a folder or a zip, as a tree that is the same for both."""

import os
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from fsl_jax.data.images.opening import (
    ImageFile,
    UnreadableImageError,
    has_image_suffix,
    is_image,
    opened,
    suffix_of,
)
from fsl_jax.data.images.reader import STRICT, Complaints, Reader
from fsl_jax.errors import FewShotWarning, InputError, counted, some_of
from fsl_jax.system.files import PathLike, is_there, reading

MAX_UNPACKED_BYTES = 256 * 2**30  # ImageNet is about 150 GB
MAX_MEMBER_BYTES = 2 * 2**30
PACKINGS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
LITTER = ("__MACOSX", "__pycache__", "@eaDir", "lost+found", "System Volume Information")
HIDDEN_LITTER = (".ipynb_checkpoints", ".git", ".Trash", ".thumb", ".@__thumb", ".AppleDouble")
SORTING_RECORD = ".fsl-jax-sorted"  # in a folder that a `Sorter` has filled
# Pictures that Pillow cannot read. Of a camera's RAW file it would read the thumbnail.
UNSUPPORTED = {
    *(".jxl", ".svg", ".svgz", ".hif", ".exr", ".hdr", ".dcm", ".xcf", ".3fr", ".arw", ".cr2"),
    *(".cr3", ".crw", ".dng", ".erf", ".iiq", ".kdc", ".mrw", ".nef", ".nrw", ".orf", ".pef"),
    *(".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"),
    *(".eps", ".wmf", ".emf"),
}
# Any other file that is not text may be a picture, in a format that we do not know.
NO_PICTURES = {
    *(".db", ".zip", ".gz", ".tar", ".npz", ".npy", ".parquet", ".pkl", ".pickle", ".pt", ".pth"),
    *(".safetensors", ".onnx", ".xlsx", ".xls", ".ods", ".docx", ".csv", ".tsv", ".txt", ".ini"),
}


Parts = tuple[str, ...]


class Folder:
    def __init__(self, name: str) -> None:
        self.name = name
        self.images: list[ImageFile] = []
        self.folders: dict[str, Folder] = {}
        self.passed_over: list[str] = []
        self.others: list[ImageFile] = []  # tables and the like
        self.holds_guesses = False

    def descend(self, parts: Iterable[str]) -> "Folder":
        folder = self
        for part in parts:
            folder = folder.folders.setdefault(part, Folder(f"{folder.name}/{part}"))
        return folder

    def add(self, file: ImageFile) -> None:
        if is_unsupported(file.name):
            self.passed_over.append(file.name)
        elif is_image(file):
            self.images.append(file)
        else:
            self.others.append(file)
            self.passed_over += [file.name] * _may_be_a_picture(file)

    def all_images(self) -> list[ImageFile]:
        """In an order that the directory listing does not affect."""
        images = sorted(self.images, key=lambda file: file.name)
        for name in sorted(self.folders):
            images += self.folders[name].all_images()
        return images

    def walk(self, above: Parts = ()) -> Iterator[tuple[Parts, "Folder"]]:
        """Each folder, with the names that lead to it. No system's separator is in them."""
        yield above, self
        for name in sorted(self.folders):
            yield from self.folders[name].walk((*above, name))

    def all_passed_over(self) -> list[str]:
        nested = (name for folder in self.folders.values() for name in folder.all_passed_over())
        return sorted({*self.passed_over, *nested})


def base_name(file: ImageFile) -> str:
    return file.path.name if file.path else file.name.rpartition("/")[2]


def _may_be_a_picture(file: ImageFile) -> bool:
    if suffix_of(file.name) not in NO_PICTURES:
        with suppress(UnreadableImageError), opened(file) as stream:
            start = stream.read(1024)
            return b"\0" in start or b"<svg" in start or start.startswith((b"%P", b"\xff\n"))
    return False


def is_unsupported(name: str) -> bool:
    return suffix_of(name) in UNSUPPORTED


def is_tree(path: Path) -> bool:
    """Whether it is a folder, a zip or a folder inside one."""
    with reading(path):
        in_a_zip = any(p.suffix.lower() == ".zip" and p.is_file() for p in path.parents)
        return path.is_dir() or path.suffix.lower() == ".zip" or in_a_zip


def read_tree(path: PathLike, reader: Reader = STRICT) -> Folder:
    """`path` is a folder, a zip, or a folder inside a zip such as `data.zip/train`."""
    with reading(path), Complaints(reader) as complaints:
        path = Path(path)
        tree = _disk_tree(path, frozenset(), complaints) if path.is_dir() else _within_zip(path)
    warn_of_passed_over(tree.all_passed_over())
    return tree


def warn_of_passed_over(names: list[str]) -> None:
    if names:
        message = (
            f"left out {counted(len(names), 'file or folder', 'files or folders')}: "
            f"{some_of(names, 5)}. To use them, save pictures in a format such as PNG or JPEG, and "
            "drop the dot from a hidden folder's name"
        )
        warnings.warn(message, FewShotWarning, 3)


def open_zip(path: Path) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(path, metadata_encoding="utf-8")
    except UnicodeDecodeError as error:
        raise InputError(f"the names in {path} are not UTF-8; unpack it first") from error
    except (OSError, zipfile.BadZipFile, NotImplementedError) as error:
        raise InputError(f"{path} is neither a folder nor a sound zip: {error}") from error
    members = archive.infolist()
    if any(member.compress_type not in PACKINGS or member.flag_bits & 1 for member in members):
        raise InputError(
            f"{path} has a password, or a packing that Python cannot read, such as Deflate64; "
            "unpack it first"
        )
    sizes = [member.file_size for member in members]
    if sum(sizes) > MAX_UNPACKED_BYTES or max(sizes, default=0) > MAX_MEMBER_BYTES:
        raise InputError(
            f"{path} unpacks to {sum(sizes) / 2**30:.1f} GiB; the limits are "
            f"{MAX_UNPACKED_BYTES >> 30} GiB in all and {MAX_MEMBER_BYTES >> 30} GiB a file"
        )
    return archive


def _is_litter(name: str) -> bool:
    return name in LITTER or name.startswith(HIDDEN_LITTER)


def _disk_tree(path: Path, above: frozenset[Path], complaints: Complaints) -> Folder:
    folder, real = Folder(str(path)), path.resolve()
    if real in above:
        complaints.unreadable(UnreadableImageError(f"{path} is a link to a folder above it"))
        return folder
    try:
        names = [entry.name for entry in os.scandir(path) if not _is_litter(entry.name)]
    except OSError as error:
        complaints.unreadable(UnreadableImageError(f"cannot read {path}: {error.strerror}"))
        return folder
    folder.holds_guesses = SORTING_RECORD in names
    for name in names:
        place = path / name
        if name.startswith("."):
            if any(has_image_suffix(inner.name) for inner in place.glob("*")):
                folder.passed_over.append(str(place))
        elif os.path.isdir(place):  # noqa: PTH112 (Path's raises where a link cannot be followed)
            folder.folders[name] = _disk_tree(place, above | {real}, complaints)
        else:
            folder.add(ImageFile.on_disk(place))
    return folder


def _within_zip(path: Path) -> Folder:
    archive = next((place for place in [path, *path.parents] if place.is_file()), None)
    if archive is None:
        problem = "is not an ordinary file or folder" if is_there(path) else "does not exist"
        raise InputError(f"{path} {problem}")
    folder = _zip_tree(archive)
    for part in path.relative_to(archive).parts:
        if part not in folder.folders:
            raise InputError(f"{folder.name} has no folder {part}")
        folder = folder.folders[part]
    return folder


def _zip_tree(path: Path) -> Folder:
    root, archive = Folder(str(path)), open_zip(path)
    for member in archive.infolist():
        # Some Windows tools separate with backslashes.
        *parents, name = member.filename.replace("\\", "/").removeprefix("./").split("/")
        if name == SORTING_RECORD:
            root.descend(filter(None, parents)).holds_guesses = True
        if name.startswith(".") or any(map(_is_litter, [*parents, name])):
            continue
        parents = [part for part in parents if part]
        if hidden := [n for n, part in enumerate(parents) if part.startswith(".")]:
            if has_image_suffix(name):
                folder = root.descend(parents[: hidden[0]])
                folder.passed_over.append(f"{folder.name}/{parents[hidden[0]]}")
            continue
        folder = root.descend(parents)
        if name:
            folder.add(ImageFile(f"{folder.name}/{name}", partial(archive.open, member)))
    return root
