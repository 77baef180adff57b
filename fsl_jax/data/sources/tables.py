"""A table's rows, as spreadsheets and labelling tools save them."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fsl_jax.data.dataset import canonical
from fsl_jax.data.images.opening import ImageFile, has_image_suffix, opened
from fsl_jax.data.sources.labels import MODEL, USER
from fsl_jax.errors import InputError
from fsl_jax.system.spreadsheets import unescaped

SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl")
MAX_BYTES = 256 * 2**20
SEPARATORS = ",;\t|"
# Headings, without case, spaces or underscores. Of several, the earlier one wins.
PATHS = (
    "path",
    "filepath",
    "imagepath",
    "filename",
    "file",
    "image",
    "imagefile",
    "imagename",
    "img",
    "imageid",
    "id",
)
LABELS = ("label", "class", "classname", "category", "choice", "labels", "target", "species")
LABELLED_BY, GUESS, FINGERPRINT = "labelledby", "guess", "fingerprint"
# The label as the page saved it. The heading ends in a stamp, which names the file's version.
PAGE_SAVED = "pagesaved"
STAMPED = re.compile(PAGE_SAVED + "([0-9a-f]{8})")
ROWS_ABOVE_THE_HEADER = 30


class NoSuchColumnsError(InputError):
    """The table may be a sound one of something else."""


class Row(NamedTuple):
    """`cells` has every column, by its heading without case, spaces or underscores."""

    line: int
    path: str
    label: str
    cells: dict[str, str]

    @property
    def author(self) -> str:
        """A model's label that the user has changed is the user's, and a cleared one nobody's."""
        stated = self.cells.get(LABELLED_BY, "").lower()
        if self.cells.get(PAGE_SAVED) and not self.label:
            return ""
        if LABELLED_BY not in self.cells and {"score", "confidence"} <= self.cells.keys():
            return MODEL  # `predict` wrote no other mark at first
        if stated == MODEL and canonical(self.cells.get(GUESS, self.label)) != canonical(
            self.label
        ):
            return USER if self.label else ""
        return stated if stated in (USER, MODEL) else ""


class Sheet(NamedTuple):
    """A table as it was written: every record with its line, and where the header is."""

    name: str
    separator: str
    records: list[tuple[int, list[str]]]
    first: int  # the first record under the header
    headings: list[str]


def read_rows(table: Path, keys: Sequence[str], values: Sequence[str]) -> list[Row]:
    """`keys` and `values` are the headings that may give a row its `path` and its `label`."""
    return list(rows_of(parse_sheet(str(table), read_text(table), keys, values), keys, values))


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


def parse_sheet(
    name: str, text: str, keys: Sequence[str] = PATHS, values: Sequence[str] = LABELS
) -> Sheet:
    if not text.strip():
        raise NoSuchColumnsError(f"{name} is empty")
    if name.lower().endswith(".jsonl"):
        return of_objects(name, list(_objects(name, text)))
    try:
        separator, first, headings = _layout(name, text, keys, values)
    except NoSuchColumnsError:
        if _names_an_image(text[: 2**16]):
            list(_records(name, text, ","))  # a quote may have swallowed the header
        raise
    return Sheet(name, separator, list(_records(name, text, separator)), first, headings)


def of_objects(name: str, objects: Sequence[Any]) -> Sheet:
    """From JSON or Parquet."""
    if not all(isinstance(each, dict) for each in objects):
        raise NoSuchColumnsError(f"each line of {name} must be an object")
    columns = list(dict.fromkeys(column for each in objects for column in each))
    cells = [[as_cell(each.get(column)) for column in columns] for each in objects]
    return Sheet(name, ",", list(enumerate(cells, 1)), 0, list(map(heading, columns)))


def as_cell(value: Any) -> str:
    if isinstance(value, list) and len(value) < 2:
        return as_cell(value[0]) if value else ""
    return "" if value is None else str(value).strip()


def columns_of(sheet: Sheet, keys: Sequence[str], values: Sequence[str]) -> tuple[str, str | None]:
    """The headings of the path and of the label, which a one-hot table lacks."""
    path, label = (
        next((n for n in names if n in sheet.headings), None) for names in (keys, values)
    )
    if path is None or (label is None and not (values == LABELS and _is_one_hot(sheet, path))):
        raise _no_header(sheet.name, ", ".join(sheet.headings), keys, values)
    for name in (path, label):
        if name and sheet.headings.count(name) > 1:
            raise InputError(f"{sheet.name} has two columns named {name}")
    return path, label


def rows_of(
    sheet: Sheet, keys: Sequence[str] = PATHS, values: Sequence[str] = LABELS
) -> Iterator[Row]:
    (path, label), headings = columns_of(sheet, keys, values), sheet.headings
    for line, cells in _body(sheet):
        if any(cells[len(headings) :]):
            raise InputError(
                f"line {line} of {sheet.name} has more cells than the header; put a path or a "
                f"label that holds {sheet.separator!r} in double quotes"
            )
        named = dict(zip(headings, map(unescaped, cells), strict=False))
        value = named.get(label, "") if label else _hot_column(sheet, path, line, cells)
        if "\n" in value or "\r" in value:  # two stray quotes may have closed each other
            raise InputError(
                f"the label that ends on line {line} of {sheet.name} has a line break; look for a "
                "double quote above it that is not closed"
            )
        if named.get(path):
            yield Row(line, named[path], value, named)
        elif value:
            raise InputError(f"line {line} of {sheet.name} has a {values[0]} but no {keys[0]}")


def heading(cell: str) -> str:
    return STAMPED.sub(PAGE_SAVED, _bare(cell))


def stamp_of(sheet: Sheet) -> str:
    """The version of the labels file that this table was made from, or "" if it does not say."""
    header = (cell for _, cells in sheet.records[: sheet.first][-1:] for cell in cells)
    return next((found[1] for cell in header if (found := STAMPED.fullmatch(_bare(cell)))), "")


def _bare(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).lower()


def _body(sheet: Sheet) -> Iterator[tuple[int, list[str]]]:
    """Without empty records, and without the header where two tables were joined."""
    for line, record in sheet.records[sheet.first :]:
        cells = [cell.strip() for cell in record]
        if any(cells) and not (
            heading(cells[0]) == sheet.headings[0] and list(map(heading, cells)) == sheet.headings
        ):
            yield line, cells


def _is_one_hot(sheet: Sheet, path: str) -> bool:
    """As Roboflow exports: a column of 0 and 1 for each class."""
    others = [n for n, name in enumerate(sheet.headings) if name and name != path]
    found = {cells[n] for _, cells in _body(sheet) for n in others if n < len(cells)}
    return sheet.first > 0 and len(others) > 1 and found <= {"0", "1", "0.0", "1.0", ""}


def _hot_column(sheet: Sheet, path: str, line: int, cells: list[str]) -> str:
    columns = zip(sheet.records[sheet.first - 1][1], sheet.headings, cells, strict=False)
    hot = [name.strip() for name, key, cell in columns if key not in (path, "") and cell[:1] == "1"]
    if len(hot) > 1:
        raise InputError(
            f"line {line} of {sheet.name} gives both {hot[0]} and {hot[1]}, "
            "and an image has one class"
        )
    return hot[0] if hot and hot[0] != "Unlabeled" else ""


def _layout(
    table: str, text: str, keys: Sequence[str], values: Sequence[str]
) -> tuple[str, int, list[str]]:
    """The separator, the number of records up to the header's, and the headings."""
    starts = [
        (separator, number, list(map(heading, cells)), cells)
        for separator in (*SEPARATORS, " ")
        for number, cells in enumerate(_reader(io.StringIO(text[: 2**16], newline=""), separator))
        if number < ROWS_ABOVE_THE_HEADER
    ]
    headers = [start for start in starts if set(start[2]) & set(keys) and len(start[2]) > 1]
    for separator, number, headings, _ in headers:
        if set(headings) & set(values) and (separator != " " or len(headings) == 2):
            return separator, number + 1, headings
    if keys == PATHS and not any(separator != " " for separator, *_ in headers):
        for separator, _, _, cells in starts:
            images = [_is_path(cell) for cell in cells if cell.strip()]
            if images in ([True, False], [False, True]):
                return (
                    separator,
                    _first_of_list(starts, separator),
                    [PATHS[0], LABELS[0]][:: 1 if images[0] else -1],
                )
    if headers:
        return headers[0][0], headers[0][1] + 1, headers[0][2]
    raise _no_header(table, text.strip().partition("\n")[0], keys, values)


def _no_header(
    table: str, found: str, keys: Sequence[str], values: Sequence[str]
) -> NoSuchColumnsError:
    one_hot = ", or else a column of 0s and 1s for each class" * (values == LABELS)
    return NoSuchColumnsError(
        f"{table} needs a header with a column named {keys[0]} and one named {values[0]}{one_hot}"
        f"; it has {found.strip()[:60]!r}"
    )


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _records(table: str, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Only a record of several lines is read strictly, since that forbids a space after a quote."""
    lines = [*io.StringIO(text, newline=""), ""]  # a quote on the last line runs over too
    reader, done = _reader(lines, separator), 0
    try:
        while done < len(lines) - 1:
            cells = next(reader)
            if reader.line_num > done + 1:
                next(_reader(lines[done : reader.line_num], separator, strict=True))
                inside = lines[done + 1 : reader.line_num]
                if any(separator in line and _names_an_image(line) for line in inside):
                    raise csv.Error  # a row lies in a cell, between two stray quotes
            yield (done := reader.line_num), cells
    except csv.Error as error:
        message = f"line {done + 1} of {table} opens a double quote that is not closed in its row"
        raise InputError(message) from error


def _names_an_image(text: str) -> bool:
    return any(map(has_image_suffix, re.findall(r"\w\.\w+", text)))


def _objects(table: str, text: str) -> Iterator[Any]:
    for number, line in enumerate(text.split("\n"), 1):
        try:
            yield json.loads(line.strip() or "{}")
        except json.JSONDecodeError as error:
            raise InputError(f"line {number} of {table} is not JSON: {error.msg}") from error


def _first_of_list(starts: list[tuple[str, int, list[str], list[str]]], separator: str) -> int:
    """With no header, the rows start at the first that names an image."""
    named = (n for each, n, _, cells in starts if each == separator and any(map(_is_path, cells)))
    return next(named)


def _is_path(cell: str) -> bool:
    return has_image_suffix(cell.strip())
