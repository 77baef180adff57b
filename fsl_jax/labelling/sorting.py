"""Images into a folder for each label. Nothing is moved or overwritten, and nothing escapes."""

import hashlib
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from fsl_jax.data.dataset import canonical
from fsl_jax.data.images import ImageFile, content_digest, opened
from fsl_jax.errors import InputError
from fsl_jax.files import PathLike, writing

REJECTED = "_rejected"
LONGEST_NAME = 100  # bytes
# What some file system forbids or treats specially, and undecodable bytes.
UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|\ud800-\udfff]|^[. ]|[. ]$')
DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


class Sorter:
    """Copies or links images into `folder`/label, and rejected ones into `folder`/_rejected.

    Args:
        folder: It is made if need be. What it holds already stays as it is.
        classes: The labels. One that is no safe name for a folder gets a name that is.
        link: Make symbolic links, not copies. An image in a zip is copied all the same.

    Attributes:
        folders: Each label's folder, and under None that of the rejected images.
        counts: The images added so far, by label.
    """

    def __init__(self, folder: PathLike, classes: Sequence[str], *, link: bool = False) -> None:
        self._root, self._link = Path(folder), link
        self.counts: Counter[str | None] = Counter()
        self.folders: dict[str | None, Path] = {None: self._root / REJECTED}
        used = {REJECTED}  # without case or accents' forms, which many systems ignore
        for label in sorted(classes, key=lambda label: (safe_name(label) != label, label)):
            names = _numbered(safe_name(label), "")
            name = next(name for name in names if canonical(name).casefold() not in used)
            used.add(canonical(name).casefold())
            self.folders[label] = self._root / name
        with writing(self._root):
            self._root.mkdir(parents=True, exist_ok=True)
        for place in self.folders.values():
            if place.is_symlink() or place.is_file():
                raise InputError(f"{place} is a link or a file, where a label's folder belongs")

    def add(self, image: PathLike | ImageFile, label: str | None) -> Path:
        """Where the image now is. One that is there already is not added again."""
        file = image if isinstance(image, ImageFile) else ImageFile.on_disk(image)
        own = PurePosixPath(file.path.name if file.path else file.name)
        with opened(file) as stream:
            content = stream.read()
        digest, folder = hashlib.sha256(content).hexdigest(), self.folders[label]
        with writing(folder):
            folder.mkdir(exist_ok=True)
            suffix = own.suffix if re.fullmatch(r"\.\w{1,8}", own.suffix) else ""
            for name in _numbered(safe_name(own.name.removesuffix(suffix)), suffix):
                try:
                    self._create(folder / name, file, content)
                except FileExistsError:
                    if not (folder / name).is_file() or content_digest(folder / name) != digest:
                        continue
                break
        self.counts[label] += 1
        return folder / name

    def _create(self, target: Path, file: ImageFile, content: bytes) -> None:
        if self._link and file.path:
            target.symlink_to(file.path.resolve())
            return
        stream = target.open("xb")  # it fails on anything that is there, a dangling link too
        try:
            with stream:
                stream.write(content)
        except BaseException:
            target.unlink()
            raise


def safe_name(name: str) -> str:
    """
    >>> [safe_name(name) for name in ("café 1", "../x", "", "NUL")]
    ['café 1', '_._x', '_', '_NUL']
    """
    short = name.encode(errors="replace")[:LONGEST_NAME].decode(errors="ignore")
    safe = UNSAFE.sub("_", short)
    return "_" + safe if not safe or DEVICES.fullmatch(safe) else safe


def _numbered(stem: str, suffix: str) -> "itertools.chain[str]":
    return itertools.chain([stem + suffix], (f"{stem} ({n}){suffix}" for n in itertools.count(2)))
