"""Images into a folder for each label. Nothing of the user's is changed, and nothing escapes."""

import hashlib
import itertools
import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from fsl_jax.data.dataset import canonical
from fsl_jax.data.images.opening import ImageFile, content_digest, opened
from fsl_jax.errors import InputError
from fsl_jax.system.files import PathLike, replacing_file, writing

REJECTED = "_rejected"
RECORD = ".fsl-jax-sorted"  # a line of JSON for each copy that was made: its digest and its place
LONGEST_NAME = 100  # bytes
# What some file system forbids or treats specially, and undecodable bytes.
UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|\ud800-\udfff]|^[. ]|[. ]$')
DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


class Sorter:
    """Copies or links images into `folder`/label, and rejected ones into `folder`/_rejected.

    Args:
        folder: It is made if need be. Of what it holds, only copies that an earlier sorting made
            are ever removed, when their image gets another label.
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
        self._labels = {place: label for label, place in self.folders.items()}
        self._made, self._placed = self._read_record(), set[Path]()

    def add(self, image: PathLike | ImageFile, label: str | None) -> Path:
        """Where the image now is. One that is there already is not added again."""
        file = image if isinstance(image, ImageFile) else ImageFile.on_disk(image)
        with opened(file) as stream:
            content = stream.read()
        digest, folder = hashlib.sha256(content).hexdigest(), self.folders[label]
        with writing(folder):
            earlier = [place for place in self._made[digest] if place not in self._placed]
            place = self._moved_by_hand(earlier, digest) or self._put(folder, file, content, digest)
            self._placed.add(place)
            for stale in earlier:
                if stale.parent != place.parent and _holds(stale, digest):
                    stale.unlink()
                    self._note(digest, stale, made=False)
        self.counts[self._labels[place.parent]] += 1
        return place

    def _moved_by_hand(self, earlier: list[Path], digest: str) -> Path | None:
        """A copy that the user has moved to another label's folder is a correction."""
        gone = [place.name for place in earlier if not place.exists()]
        places = (folder / name for name in gone for folder in self.folders.values())
        return next((p for p in places if p not in earlier and _holds(p, digest)), None)

    def _put(self, folder: Path, file: ImageFile, content: bytes, digest: str) -> Path:
        folder.mkdir(exist_ok=True)
        own = PurePosixPath(file.path.name if file.path else file.name)
        suffix = own.suffix if re.fullmatch(r"\.\w{1,8}", own.suffix) else ""
        names = _numbered(safe_name(own.name.removesuffix(suffix)), suffix)
        places = (folder / name for name in names)
        place = next(p for p in places if not os.path.lexists(p) or _holds(p, digest))
        if not place.exists():
            if self._link and file.path:
                place.symlink_to(file.path.resolve())
            else:
                with replacing_file(place, drafts=self._root) as copy:
                    copy.write(content)
            self._note(digest, place, made=True)
        return place

    def _note(self, digest: str, place: Path, made: bool) -> None:
        with (self._root / RECORD).open("a", encoding="ascii") as record:
            record.write(json.dumps([digest, place.parent.name, place.name, made]) + "\n")

    def _read_record(self) -> dict[str, list[Path]]:
        record, made = self._root / RECORD, dict[tuple[str, Path], bool]()
        if record.is_symlink():
            raise InputError(f"{record} is a link, where the record of the copies belongs")
        for line in record.read_bytes().splitlines() if record.exists() else ():
            with suppress(ValueError, TypeError):  # a line that a kill cut short
                digest, folder, name, there = json.loads(line)
                place = self._root / folder / name
                if place.parent.resolve().parent == self._root.resolve():
                    made[digest, place] = there
        places = defaultdict(list)
        for digest, place in filter(made.get, made):
            places[digest].append(place)
        return places


def _holds(place: Path, digest: str) -> bool:
    return place.is_file() and content_digest(place) == digest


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
