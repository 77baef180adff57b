"""The labels CSV of a pile, which is the truth about its answers. See docs/formats.md."""

import codecs
import csv
import io
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from fsl_jax.data.dataset import canonical
from fsl_jax.data.sources import tables
from fsl_jax.data.sources.labels import MODEL, USER, Labelled, counts_as_example
from fsl_jax.data.sources.tables import FINGERPRINT, GUESS, LABELLED_BY, Row, Sheet
from fsl_jax.errors import InputError
from fsl_jax.naming import argument
from fsl_jax.system.files import PathLike, is_there, reading, write_atomically, writing
from fsl_jax.system.spreadsheets import as_text

CONFIDENCE = "confidence"
NEW_FILE = "path,label\n"


class Change(NamedTuple):
    """`lines` are the image's rows so far. A `label` of None takes its answer back."""

    lines: list[int]
    path: str
    label: str | None
    fingerprint: str = ""
    guessed_at: float | None = None


class LabelsFile:
    """It changes only its own cells. A title, the separator and other columns stay as they are."""

    def __init__(self, path: PathLike) -> None:
        if Path(path).suffix.lower() != ".csv":
            raise InputError(f"{argument('labels')} must name a .csv file")
        self.path, self.rows = Path(path).resolve(), list[Row]()
        self._lock = FileLock(self.beside("lock"), thread_local=False)
        self._content: bytes | None = None
        with writing(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire(blocking=False)
            except Timeout as error:
                raise InputError(f"{path} is in use by another labelling page") from error

    def close(self) -> None:
        self._lock.release()

    def beside(self, suffix: str) -> Path:
        return self.path.with_name(f".{self.path.name}.{suffix}")

    def path_to(self, name: str) -> str:
        """From the table's folder, so that the two can move together; but not across drives."""
        place = os.path.join(os.path.realpath(os.path.dirname(name)), os.path.basename(name))  # noqa: PTH118, PTH119, PTH120
        with suppress(ValueError):
            place = os.path.relpath(place, self.path.parent)
        return place.replace(os.path.sep, "/").encode(errors="backslashreplace").decode().strip()

    def take_in(self) -> bool:
        """Read the file if it has changed, and say whether it had."""
        if not self.path.parent.is_dir() or (self._content and not self.path.exists()):
            raise InputError(
                f"{self.path} has been moved or deleted; put it back, or start the command again"
            )
        with reading(self.path):
            content = self.path.read_bytes() if is_there(self.path) else b""
        if content == self._content:
            return False
        is_new = not (self._content or content.strip())
        self._adopt(content, NEW_FILE if is_new else tables.read_text(self.path))
        return True

    def record(self, changes: Iterable[Change]) -> None:
        """If the write fails, nothing has changed."""
        text, known = self._with(changes, (LABELLED_BY, FINGERPRINT)), self._content or b""
        content = text.encode("utf-8-sig" if known.startswith(codecs.BOM_UTF8) else "utf-8")
        write_atomically(self.path, content)
        self._adopt(content, text)

    def with_guesses(self, guesses: Iterable[Change]) -> str:
        """The whole table, with the model's labels too."""
        return self._with(guesses, (LABELLED_BY, CONFIDENCE, GUESS))

    def _adopt(self, content: bytes, text: str) -> None:
        sheet = tables.parse_sheet(str(self.path), text)
        if tables.columns_of(sheet, tables.PATHS, tables.LABELS)[1] is None:
            raise InputError(f"{self.path} needs a column named label")
        self.rows, self._sheet, self._content = list(tables.rows_of(sheet)), sheet, content

    def _with(self, changes: Iterable[Change], needed: Iterable[str]) -> str:
        sheet = self._sheet
        path, label = tables.columns_of(sheet, tables.PATHS, tables.LABELS)
        above, headings = _header_with(sheet, needed)
        records = {line: list(cells) for line, cells in sheet.records[sheet.first :]}
        ours = {path, label, LABELLED_BY, FINGERPRINT, CONFIDENCE, GUESS}
        for number, change in enumerate(changes, 1):
            values = {path: as_text(change.path), str(label): as_text(change.label or "")}
            values |= _marks(change)
            for line in change.lines or [-number]:
                cells = records.setdefault(line, [])
                cells += [""] * (len(headings) - len(cells))
                cells[: len(headings)] = map(values.get, headings, cells)  # type: ignore[assignment]
                notes = (
                    cell for name, cell in zip(headings, cells, strict=False) if name not in ours
                )
                if change.label is None and not any(notes):
                    del records[line]
        text, ending = io.StringIO(), "\r\n" if b"\r\n" in (self._content or b"") else "\n"
        writer = csv.writer(text, delimiter=sheet.separator, lineterminator=ending)
        writer.writerows(above)
        writer.writerows(c + [""] * (len(headings) - len(c)) if c else c for c in records.values())
        return text.getvalue()


def answer_in(row: Row) -> str | None:
    """The user's label, which is "" for "none of these", or None."""
    counts = counts_as_example(Labelled(row.path, row.label, row.author, ""))
    return canonical(row.label) if counts else None


def _marks(change: Change) -> Mapping[str, str]:
    if change.guessed_at is not None:
        confidence = f"{min(change.guessed_at, 0.9999):.4f}"
        return {LABELLED_BY: MODEL, CONFIDENCE: confidence, GUESS: as_text(change.label or "")}
    return {LABELLED_BY: "" if change.label is None else USER, FINGERPRINT: change.fingerprint}


def _header_with(sheet: Sheet, needed: Iterable[str]) -> tuple[list[list[str]], list[str]]:
    """The records down to the header, which gains the columns that it lacks, and its headings."""
    above = [list(cells) for _, cells in sheet.records[: sheet.first]]
    if not above or list(map(tables.heading, above[-1])) != sheet.headings:
        above.append(list(sheet.headings))
    added = [name for name in needed if name not in sheet.headings]
    above[-1] += [name.replace(LABELLED_BY, "labelled_by") for name in added]
    return above, [*sheet.headings, *added]
