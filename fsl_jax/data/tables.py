"""A CSV of paths and labels, as spreadsheets save it."""

import csv
import io
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from fsl_jax.data.dataset import canonical
from fsl_jax.data.folders import Classes
from fsl_jax.data.images import ImageFile, has_image_suffix, opened
from fsl_jax.data.trees import read_tree
from fsl_jax.errors import FewShotWarning, InputError
from fsl_jax.files import reading
from fsl_jax.spreadsheets import unescaped

SUFFIXES = (".csv", ".tsv", ".txt")
MAX_BYTES = 256 * 2**20
SEPARATORS = ",;\t|"
# Headings, without case, spaces or underscores. Of several, the earlier one wins.
PATHS = ("path", "filepath", "imagepath", "filename", "file", "image", "imagefile", "imagename")
LABELS = ("label", "class", "classname", "category")
LABELLED_BY, MODEL = "labelledby", "model"
HEADINGS = (*PATHS, *LABELS, LABELLED_BY)
ROWS_ABOVE_THE_HEADER = 30


class Row(NamedTuple):
    """`cells` has every column, by its heading without case, spaces or underscores."""

    line: int
    path: str
    label: str
    cells: dict[str, str]


def read_classes(table: Path) -> Classes:
    """Rows with no label are left out, and so are those that the table says a model labelled."""
    classes: Classes = {}
    earlier: dict[str, Row] = {}
    rows, locate = read_rows(table), Locator(table)
    used = [row for row in rows if row.label and row.cells.get(LABELLED_BY, "").lower() != MODEL]
    for row in used:
        file, label = locate(row), canonical(row.label)
        first = earlier.setdefault(file.name, row)
        if canonical(first.label) != label:
            raise InputError(
                f"{table} labels {row.path} as {first.label} on line {first.line}, and as "
                f"{row.label} on line {row.line}"
            )
        if first is row:
            classes.setdefault(label, []).append(file)
    if not classes:
        raise InputError(f"{table} has no row with a label")
    if left := len(rows) - len(used):
        message = f"{left} row(s) of {table} are left out, having no label or only a model's"
        warnings.warn(message, FewShotWarning, 2)
    spellings: dict[str, str] = {}
    for label in classes:
        if (other := spellings.setdefault(_loosely(label), label)) != label:
            message = f"{table} has both {other} and {label}, which are taken as two classes"
            warnings.warn(message, FewShotWarning, 2)
    return dict(sorted(classes.items()))


def _loosely(label: str) -> str:
    """Without what slips in when one name is typed twice: case, width, spaces and a full stop."""
    return re.sub(r"[\s\0]|\.$", "", unicodedata.normalize("NFKC", label)).casefold()


def read_rows(
    table: Path | ImageFile, keys: Sequence[str] = PATHS, values: Sequence[str] = LABELS
) -> list[Row]:
    """`keys` and `values` are the headings that may give a row its `path` and its `label`."""
    name = table.name if isinstance(table, ImageFile) else str(table)
    try:
        return list(_rows(name, read_text(table), keys, values))
    except csv.Error as error:
        raise InputError(f"cannot read {name} as CSV: {error}") from error


def read_text(source: Path | ImageFile) -> str:
    file = source if isinstance(source, ImageFile) else ImageFile.on_disk(source)
    with opened(file) as stream:
        content = stream.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{file.name} is past the limit of {MAX_BYTES >> 20} MiB")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f'{file.name} is not UTF-8; save it as "CSV UTF-8"') from error


def _rows(table: str, text: str, keys: Sequence[str], values: Sequence[str]) -> Iterator[Row]:
    separator, skipped, headings = _layout(table, text, keys, values)
    path, label = (next(name for name in names if name in headings) for names in (keys, values))
    for name in (path, label):
        if headings.count(name) > 1:
            raise InputError(f"{table} has two columns named {name}")
    for number, (line, cells) in enumerate(_records(text, separator)):
        if number < skipped or not any(cells) or list(map(_heading, cells)) == headings:
            continue
        if any(cells[len(headings) :]):
            raise InputError(
                f"line {line} of {table} has more cells than the header; put a path or a label "
                f"that holds {separator!r} in double quotes"
            )
        named = dict(zip(headings, map(unescaped, cells), strict=False))
        if named.get(path):
            yield Row(line, named[path], named.get(label, ""), named)
        elif named.get(label):
            raise InputError(f"line {line} of {table} has a {values[0]} but no {keys[0]}")


def _layout(
    table: str, text: str, keys: Sequence[str], values: Sequence[str]
) -> tuple[str, int, list[str]]:
    """The separator, the records up to the header's, and the headings."""
    starts = {
        separator: [cells for _, cells in _records(text[: 2**16], separator)][
            :ROWS_ABOVE_THE_HEADER
        ]
        for separator in SEPARATORS
    }
    for separator, records in starts.items():
        for number, cells in enumerate(records):
            headings = list(map(_heading, cells))
            if set(headings) & set(keys) and set(headings) & set(values):
                return separator, number + 1, headings
    for separator, records in starts.items():
        first = next((cells for cells in records if any(cells)), [])
        if keys == PATHS and len(first) == 2 and has_image_suffix(first[0]):
            return separator, 0, [PATHS[0], LABELS[0]]
    raise InputError(
        f"{table} needs a header with a column named {keys[0]} and one named {values[0]}"
    )


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)


def _heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).lower()


def find_file() -> Callable[[Path], ImageFile]:
    """A function from a path, which may lead into a zip, to its file. Each zip is listed once."""
    members = cache(lambda archive: {file.name: file for file in read_tree(archive).all_images()})

    def find(place: Path) -> ImageFile:
        archive = next((above for above in place.parents if above.is_file()), None)
        return (archive and members(archive).get(str(place))) or ImageFile.on_disk(place)

    return find


class Locator:
    """A row's image: beside the table, or else from the working folder."""

    def __init__(self, table: Path) -> None:
        self._table, self._find = table, find_file()

    def __call__(self, row: Row) -> ImageFile:
        spellings = dict.fromkeys([row.path, row.path.replace("\\", "/")])
        places = [folder / text for folder in (self._table.parent, Path()) for text in spellings]
        with reading(f"{row.path}, on line {row.line} of {self._table}"):
            for file in map(self._find, places):
                if file.path is None or file.path.exists():
                    return file
        return ImageFile.on_disk(places[len(spellings) - 1])  # reading it says that it is missing
