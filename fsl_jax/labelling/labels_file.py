"""The labels CSV of a pile, which is the truth about its answers. See docs/formats.md."""

import codecs
import csv
import io
import os
import secrets
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from fsl_jax.data.dataset import canonical
from fsl_jax.data.images.opening import ImageFile
from fsl_jax.data.sources import tables
from fsl_jax.data.sources.labels import MODEL, USER, Labelled, counts_as_example
from fsl_jax.data.sources.tables import FINGERPRINT, GUESS, LABELLED_BY, PAGE_SAVED, Row, Sheet
from fsl_jax.errors import InputError
from fsl_jax.naming import argument
from fsl_jax.system.files import PathLike, is_there, reading, write_atomically, writing
from fsl_jax.system.spreadsheets import as_text

CONFIDENCE = "confidence"
NEW_FILE = "path,label\n"
SETTLING_SECONDS = 0.05  # another program may be in the middle of its save


class Change(NamedTuple):
    """`lines` are the image's rows so far. A `label` of None takes its answer back."""

    lines: list[int]
    path: str
    label: str | None
    fingerprint: str = ""
    confidence: float | None = None  # only for a guess of the model's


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

    def whole_path(self, path: str) -> str:
        """The reverse of `path_to`."""
        return os.path.normpath(self.path.parent / path).replace(os.path.sep, "/")

    @property
    def stamp(self) -> str:
        """It names the version that we last wrote, or that an edit started from."""
        return tables.stamp_of(self._sheet)

    @property
    def is_new(self) -> bool:
        return not (self._content or b"").strip()

    def reload_if_changed(self) -> bool:
        """Read the file if it has changed, and say whether it had."""
        if (content := self._bytes()) == self._content:
            return False
        earlier = self._content
        while earlier is not None and earlier != content:
            time.sleep(SETTLING_SECONDS)
            earlier, content = content, self._bytes()
        file, is_new = ImageFile.in_memory(str(self.path), content), not content.strip()
        self._adopt(content, NEW_FILE if is_new and self.is_new else tables.read_text(file))
        return True

    def record(self, changes: Iterable[Change]) -> None:
        """Write a new version. If that fails, nothing has changed."""
        text = self._with(changes, (LABELLED_BY, FINGERPRINT), new_stamp())
        # Without the byte-order mark, Excel would garble accents and save them so.
        is_marked = (self._content or b"").startswith(codecs.BOM_UTF8) or not text.isascii()
        write_atomically(self.path, content := text.encode("utf-8-sig" if is_marked else "utf-8"))
        self._adopt(content, text)

    def as_changed(self, changes: Iterable[Change], stamp: str) -> str:
        """The text of a copy, which has columns for the model's guesses too."""
        return self._with(changes, (LABELLED_BY, FINGERPRINT, CONFIDENCE, GUESS), stamp)

    def _bytes(self) -> bytes:
        if not self.path.parent.is_dir() or (self._content and not self.path.exists()):
            raise InputError(
                f"{self.path} has been moved or deleted; put it back, or start the command again"
            )
        with reading(self.path):
            return self.path.read_bytes() if is_there(self.path) else b""

    def _adopt(self, content: bytes, text: str) -> None:
        sheet = tables.parse_sheet(str(self.path), text)
        if tables.columns_of(sheet, tables.PATHS, tables.LABELS)[1] is None:
            raise InputError(f"{self.path} needs a column named label")
        self.rows, self._sheet, self._content = list(tables.rows_of(sheet)), sheet, content

    def _with(self, changes: Iterable[Change], needed: Iterable[str], stamp: str) -> str:
        sheet = self._sheet
        path, label = tables.columns_of(sheet, tables.PATHS, tables.LABELS)
        above, headings = _header_with(sheet, [*needed, PAGE_SAVED])
        labelled, saved = headings.index(str(label)), headings.index(PAGE_SAVED)
        above[-1][saved] = f"page_saved_{stamp}"
        records = {line: list(cells) for line, cells in sheet.records[sheet.first :]}
        for cells in (records[row.line] for row in self.rows):
            cells += [""] * (len(headings) - len(cells))
            # A row keeps its last label here, so that a cleared cell is not "none of these".
            cells[saved] = cells[labelled].strip() or cells[saved]
        ours = {path, label, LABELLED_BY, FINGERPRINT, CONFIDENCE, GUESS, PAGE_SAVED}
        for number, change in enumerate(changes, 1):
            values = {path: as_text(change.path), **_marks(change)}
            values |= dict.fromkeys([str(label), PAGE_SAVED], as_text(change.label or ""))
            for line in change.lines or [-number]:
                cells = records.setdefault(line, [""] * len(headings))
                cells[: len(headings)] = map(values.get, headings, cells)  # type: ignore[assignment]
                notes = (
                    cell for name, cell in zip(headings, cells, strict=False) if name not in ours
                )
                if change.label is None and not any(notes):
                    del records[line]
        text, ending = io.StringIO(), "\r\n" if b"\r\n" in (self._content or b"") else "\n"
        writer = csv.writer(text, delimiter=sheet.separator, lineterminator=ending)
        writer.writerows([*above, *records.values()])
        return text.getvalue()


def new_stamp() -> str:
    return secrets.token_hex(4)


def answer_in(row: Row) -> str | None:
    """The user's label, which is "" for "none of these", or None."""
    counts = counts_as_example(Labelled(row.path, row.label, row.author, ""))
    return canonical(row.label) if counts else None


def _marks(change: Change) -> Mapping[str, str]:
    if change.confidence is not None:
        confidence = f"{min(change.confidence, 0.9999):.4f}"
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
