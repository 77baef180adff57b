"""From the path in a table's row to the one file that it means."""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from fsl_jax.data.dataset import canonical
from fsl_jax.data.images.opening import ImageFile, has_image_suffix
from fsl_jax.data.sources.tables import Row
from fsl_jax.data.sources.trees import Parts, read_tree
from fsl_jax.errors import InputError
from fsl_jax.system.files import reading

MOST_SEARCHED = 200_000  # files under a table's folder, which may be a whole home folder
# Label Studio serves a file under one of these, and numbers an upload.
SERVED = re.compile(r".*/data/(upload/(\d+/)?([0-9a-f]{8}-)?|local-files/?\?d=(?=.))")


def find_file() -> Callable[[Path], ImageFile]:
    """A function from a path, which may lead into a zip, to its file. Each zip is listed once."""
    members = cache(lambda archive: {Path(f.name): f for f in read_tree(archive).all_images()})

    def find(place: Path) -> ImageFile:
        archive = None if place.exists() else next((p for p in place.parents if p.is_file()), None)
        return (archive and members(archive).get(place)) or ImageFile.on_disk(place)

    return find


class Index:
    """Files by their place in a tree, whatever the case, the accents' form or a missing suffix."""

    def __init__(self, files: Iterable[tuple[Parts, ImageFile]]) -> None:
        self._by_name = defaultdict[str, list[tuple[Parts, ImageFile]]](list)
        for parts, file in files:
            for name in {_loose(parts[-1]), _loose(parts[-1].rpartition(".")[0])}:
                self._by_name[name].append((parts, file))

    def find(self, row: Row, table: str, beside: Parts = ()) -> ImageFile | None:
        """`beside` is the table's own folder. The closest kind of match decides."""
        served = SERVED.match(row.path)
        text = unquote(row.path[served.end() :]) if served else row.path
        path = PureWindowsPath(text)  # it takes either slash
        given = tuple(part for part in path.parts[bool(path.anchor) :] if part != "..")
        if not given:
            return None
        is_whole = bool(path.anchor or served or "://" in text)
        files, folders = self._by_name.get(_loose(given[-1]), []), _all_loose(given[:-1])

        def fits(parts: Parts) -> bool:
            own = _all_loose(parts[:-1])
            shared = min(len(own), len(folders)) if is_whole else len(folders)
            return not shared or own[-shared:] == folders[-shared:]

        for closeness in (
            lambda parts: parts == (*beside, *given),
            lambda parts: _all_loose(parts[:-1]) == (*_all_loose(beside), *folders),
            lambda parts: parts[: len(beside)] == beside and fits(parts),
            fits,
        ):
            found = sorted((f for parts, f in files if closeness(parts)), key=lambda f: f.name)
            if len(found) > 1:
                raise InputError(
                    f"{row.path}, on line {row.line} of {table}, could be {found[0].name} or "
                    f"{found[1].name}; give more of its path"
                )
            if found:
                return found[0]
        return None


class Locator:
    """A row's image: beside the table, from the working folder, or else anywhere below."""

    def __init__(self, table: Path) -> None:
        self._table, self._find = table, find_file()

    def __call__(self, row: Row) -> ImageFile:
        """If there is none, reading the file that it gives says so."""
        if file := self.exactly(row) or self._index.find(row, str(self._table)):
            return file
        return ImageFile.on_disk(self._table.parent / row.path.replace("\\", "/"))

    def exactly(self, row: Row) -> ImageFile | None:
        spellings = dict.fromkeys([row.path, row.path.replace("\\", "/")])
        places = [folder / text for folder in (self._table.parent, Path()) for text in spellings]
        with reading(f"{row.path}, on line {row.line} of {self._table}"):
            files = map(self._find, places)
            return next(
                (f for f in files if f.path is None or (f.path.exists() and not f.path.is_dir())),
                None,
            )

    @cached_property
    def _index(self) -> Index:
        def files() -> Iterator[Path]:
            for folder, inner, names in os.walk(self._table.parent):
                inner[:] = [name for name in inner if not name.startswith(".")]
                yield from (Path(folder, name) for name in names)

        images = (p for p in itertools.islice(files(), MOST_SEARCHED) if has_image_suffix(p.name))
        return Index(
            (p.relative_to(self._table.parent).parts, ImageFile.on_disk(p)) for p in images
        )


def _loose(name: str) -> str:
    """A spreadsheet drops the zeros in front of an id."""
    return name.lstrip("0") if name.isdecimal() else canonical(name).casefold()


def _all_loose(parts: Parts) -> Parts:
    return tuple(canonical(part).casefold() for part in parts)
