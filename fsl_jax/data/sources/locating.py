"""From the path in a table's row to the one file that it means.

One rule finds all of a table's files, so that no namesake stands in for a missing one.
"""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property, partial
from pathlib import Path, PureWindowsPath
from typing import NoReturn
from urllib.parse import unquote

from fsl_jax.data.dataset import canonical
from fsl_jax.data.images.opening import ImageFile, has_image_suffix
from fsl_jax.data.sources.folders import SPLIT_FOLDERS
from fsl_jax.data.sources.tables import FINGERPRINT, Row
from fsl_jax.data.sources.trees import Parts, read_tree
from fsl_jax.errors import InputError
from fsl_jax.system.files import reading

MOST_SEARCHED = 200_000  # files under a table's folder, which may be a whole home folder
# Label Studio serves a file under one of these, and numbers an upload.
SERVED = re.compile(r".*/data/(upload/(\d+/)?([0-9a-f]{8}-)?|local-files/?\?d=(?=.))")

Rule = Callable[[Row], ImageFile | None]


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

    def rule_for(self, rows: Sequence[Row], table: str, beside: Parts = ()) -> Rule:
        """The nearest that finds any: from the table's folder `beside`, below it, or anywhere."""
        rules = [
            partial(self.find, table=table, beside=beside, under=u) for u in (None, beside, ())
        ]
        rule = next((rule for rule in rules if any(map(rule, rows))), rules[0])
        if rule is not rules[0]:
            _refuse_stand_ins(rows, rule, table)
        return rule

    def find(
        self, row: Row, table: str, beside: Parts = (), under: Parts | None = None
    ) -> ImageFile | None:
        """The path starts from the folder `beside`, or from any folder `under` that one."""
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

        whole = PureWindowsPath(os.path.normpath("/".join([*beside, *path.parts]))).parts
        from_beside: list[Callable[[Parts], bool]] = [
            lambda parts: parts == whole,
            lambda parts: _all_loose(parts[:-1]) == _all_loose(whole[:-1]),
        ]
        from_below = [lambda parts: parts[: len(under or ())] == under and fits(parts)]
        for closeness in from_beside if under is None else from_below:
            close = [(parts[-1].rpartition(".")[0], f) for parts, f in files if closeness(parts)]
            exact = [file for stem, file in close if stem == given[-1]]
            found = sorted(exact or (file for _, file in close), key=lambda file: file.name)
            if len(found) > 1:
                raise InputError(
                    f"{row.path}, on line {row.line} of {table}, could be {found[0].name} or "
                    f"{found[1].name}; give more of its path"
                )
            if found:
                return found[0]
        return None


class Locator:
    """A table's images: from its folder, or else from the working folder, or else anywhere below.

    Whole paths, and the rows that the labelling page wrote, each go by a rule of their own.
    """

    def __init__(self, table: Path, rows: Sequence[Row]) -> None:
        self._table, self._find, self._index_of = table, find_file(), cache(_images_in)
        self._rule_of = cache(lambda kind: self._rule_for([r for r in rows if _kind(r) == kind]))

    def __call__(self, row: Row) -> ImageFile:
        place = self._table.parent / row.path.replace("\\", "/")
        return self.find(row) or missing_file(place, row, str(self._table))

    def find(self, row: Row) -> ImageFile | None:
        return self._rule_of(_kind(row))(row)

    def _rule_for(self, rows: Sequence[Row]) -> Rule:
        for start in (self._table.parent, Path()):
            if any(map(rule := partial(self._starting_from, start), rows)):
                return rule
        return self._index.rule_for(rows, str(self._table))

    def _starting_from(self, start: Path, row: Row) -> ImageFile | None:
        place = start / row.path.replace("\\", "/")
        with reading(f"{row.path}, on line {row.line} of {self._table}"):
            for file in map(self._find, dict.fromkeys([start / row.path, place])):
                if file.path is None or (file.path.exists() and not file.path.is_dir()):
                    return file
            return self._index_of(place.parent).find(
                row._replace(path=place.name), str(self._table)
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


def missing_file(place: Path, row: Row, table: str) -> ImageFile:
    """Reading it names the row, and skipping unreadable files skips it."""

    def fail() -> NoReturn:
        raise FileNotFoundError(f"line {row.line} of {table} names it, but there is no such file")

    return ImageFile(str(place), fail, place)


def _refuse_stand_ins(rows: Sequence[Row], rule: Rule, table: str) -> None:
    """If most paths start from one folder, a file in another may be a mere namesake."""
    starts = defaultdict[Parts, list[tuple[Row, ImageFile]]](list)
    for row in rows:
        if (file := rule(row)) and not any(_kind(row)) and not SERVED.match(row.path):
            above = Path(file.name).parts[: -len(PureWindowsPath(row.path).parts)]
            explained = {_loose(row.label), *SPLIT_FOLDERS}
            starts[tuple(p for p in above if _loose(p) not in explained)].append((row, file))
    usual, *others = sorted(starts.values(), key=len, reverse=True) or [[]]
    if others and len(usual) > 2 * sum(map(len, others)):
        row, file = others[0][0]
        raise InputError(
            f"{row.path}, on line {row.line} of {table}, is not beside most of the table's images. "
            f"If it means {file.name}, write each path from the table's folder"
        )


def _images_in(folder: Path) -> Index:
    files = (file for each in _folders_like(folder) for file in each.glob("*"))
    return Index(((f.name,), ImageFile.on_disk(f)) for f in files if has_image_suffix(f.name))


def _folders_like(folder: Path) -> list[Path]:
    """Itself, or else those that differ from it only in case or in the form of accents."""
    if folder.is_dir() or not folder.name:
        return [folder]
    inner = (each for above in _folders_like(folder.parent) for each in above.glob("*/"))
    return [each for each in inner if _all_loose((each.name,)) == _all_loose((folder.name,))]


def _kind(row: Row) -> tuple[bool, bool]:
    return bool(row.cells.get(FINGERPRINT)), bool(PureWindowsPath(row.path).anchor)


def _loose(name: str) -> str:
    """A spreadsheet drops the zeros in front of an id."""
    return name.lstrip("0") if name.isdecimal() else canonical(name).casefold().strip()


def _all_loose(parts: Parts) -> Parts:
    return tuple(canonical(part).casefold().strip() for part in parts)
