"""Images into a folder for each label. Nothing of the user's is changed, and nothing escapes."""

import hashlib
import itertools
import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from filelock import FileLock

from fsl_jax.data.dataset import canonical
from fsl_jax.data.images.opening import ImageFile, content_digest, opened
from fsl_jax.data.sources.trees import SORTING_RECORD
from fsl_jax.errors import InputError
from fsl_jax.system.files import PathLike, replacing_file, writing

REJECTED = "_rejected"
LONGEST_NAME = 100  # bytes
# What some file system forbids or treats specially, and undecodable bytes.
UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|\ud800-\udfff]|^[. ]|[. ]$')
DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


class Sorter:
    """A folder into which images are copied or linked, with a sub-folder for each label.

    Rejected images go into `_rejected`.

    Args:
        folder: It is made if need be. Of what it holds, only copies that an earlier sorting made
            are ever removed, when their image gets another label.
        classes: The labels. One that is no safe name for a folder gets a name that is.
        link: Make symbolic links, not copies. An image is copied anyway if it is in a zip, or if
            an earlier sorting copied it.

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
        # A line of JSON for each copy that was made or removed: its digest and its place.
        self._record, self._bytes_read = self._root / SORTING_RECORD, 0
        if self._record.is_symlink():
            raise InputError(f"{self._record} is a link, where the record of the copies belongs")
        self._lock = FileLock(self._root / f"{SORTING_RECORD}.lock")
        self._made, self._placed = defaultdict[str, set[Path]](set), set[Path]()
        self._namesakes: dict[Path, tuple[Iterator[str], dict[str, Path]]] = {}

    def add(self, image: PathLike | ImageFile, label: str | None) -> Path:
        """Put an image into its label's folder, unless it is there, and give its new path."""
        file = image if isinstance(image, ImageFile) else ImageFile.on_disk(image)
        with opened(file) as stream:
            content = stream.read()
        digest, folder = hashlib.sha256(content).hexdigest(), self.folders[label]
        with writing(folder), self._lock:
            self._read_record()
            source = file.path and file.path.resolve()  # before any link to it is removed
            earlier = sorted(self._made[digest] - self._placed)
            for dead in [place for place in earlier if place.is_symlink() and not place.exists()]:
                dead.unlink()  # its original has moved
                self._note(digest, dead, made=False)
                earlier.remove(dead)
            held = [place for place in earlier if _holds(place, digest)]
            # A link must not take the place of a copy, which may be the only one.
            link = self._link and all(place.is_symlink() for place in held)
            place = self._moved_by_hand(earlier, digest) or self._place_in(folder, file, digest)
            if place in held and place.is_symlink() and not link:
                place.unlink()
            if not place.exists():
                self._put(place, source if link else None, content)
                self._note(digest, place, made=True)
            self._placed.add(place)
            for stale in held:
                if stale.parent != place.parent and _is_spare(stale, place, source):
                    stale.unlink()
                    self._note(digest, stale, made=False)
        self.counts[self._labels[place.parent]] += 1
        return place

    def _moved_by_hand(self, earlier: list[Path], digest: str) -> Path | None:
        """A copy that the user has moved to another label's folder is a correction."""
        gone = [place.name for place in earlier if not place.exists()]
        places = (folder / name for name in gone for folder in self.folders.values())
        return next((p for p in places if p not in earlier and _holds(p, digest)), None)

    def _place_in(self, folder: Path, file: ImageFile, digest: str) -> Path:
        """One that is free, or holds the image. Each file of the same name is read only once."""
        own = PurePosixPath(file.path.name if file.path else file.name)
        suffix = own.suffix if re.fullmatch(r"\.\w{1,8}", own.suffix) else ""
        stem = safe_name(own.name.removesuffix(suffix))
        unseen = _numbered(stem, suffix)
        names, met = self._namesakes.setdefault(folder / (stem + suffix), (unseen, {}))
        while not (digest in met and _holds(met[digest], digest)):
            if not os.path.lexists(place := folder / next(names)):
                met[digest] = place
                break
            if place.is_file():
                met[content_digest(place)] = place
        return met[digest]

    def _put(self, place: Path, link_to: Path | None, content: bytes) -> None:
        place.parent.mkdir(exist_ok=True)
        if link_to:
            place.symlink_to(link_to)
        else:
            with replacing_file(place, drafts=self._root) as copy:
                copy.write(content)

    def _note(self, digest: str, place: Path, made: bool) -> None:
        with self._record.open("a", encoding="ascii") as record:
            record.write(json.dumps([digest, place.parent.name, place.name, made]) + "\n")

    def _read_record(self) -> None:
        """What is new in it, which another sorting may have written."""
        with self._record.open("a+b") as record:
            record.seek(self._bytes_read)
            lines, self._bytes_read = record.readlines(), record.tell()
        for line in lines:
            with suppress(ValueError, TypeError):  # a line that a kill cut short
                digest, folder, name, there = json.loads(line)
                place = self._root / folder / name
                if place.parent.resolve().parent == self._root.resolve():
                    (self._made[digest].add if there else self._made[digest].discard)(place)


def _is_spare(stale: Path, place: Path, source: Path | None) -> bool:
    """A copy is spare only if its image has a source elsewhere, and a real copy at `place`."""
    return stale.is_symlink() or not (stale.resolve() == source or place.is_symlink())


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


def _numbered(stem: str, suffix: str) -> Iterator[str]:
    return itertools.chain([stem + suffix], (f"{stem} ({n}){suffix}" for n in itertools.count(2)))
