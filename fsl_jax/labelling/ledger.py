"""The labels CSV of a pile: the user's answers alone, each on disk before it counts."""

import itertools
import os
from collections.abc import Mapping
from pathlib import Path

from filelock import FileLock, Timeout

from fsl_jax.data import tables
from fsl_jax.data.dataset import canonical
from fsl_jax.data.images import ImageFile
from fsl_jax.errors import InputError
from fsl_jax.files import PathLike, write_atomically, writing
from fsl_jax.naming import argument
from fsl_jax.spreadsheets import as_csv

COLUMNS = ("path", "label", "labelled_by")
USER = "user"  # a user's row with no label means "none of these"


class Ledger:
    """Images go by `key`. Rows and columns that are not ours are carried along."""

    def __init__(self, path: PathLike) -> None:
        if Path(path).suffix.lower() != ".csv":
            raise InputError(f"{argument('labels')} must name a .csv file")
        self.path = Path(path).resolve()
        self._lock = FileLock(self.path.with_name(f".{self.path.name}.lock"), thread_local=False)
        self._rows: dict[str, dict[str, str]] = {}
        self.answered_files: dict[str, ImageFile] = {}  # as found when the table was opened
        with writing(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire(blocking=False)
            except Timeout as error:
                raise InputError(f"{path} is in use by another labelling page") from error
            try:
                self._read()
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        self._lock.release()

    def key(self, name: str) -> str:
        """The path from the table's folder, so that the two can move together."""
        place = Path(name).parent.resolve() / Path(name).name
        relative = Path(os.path.relpath(place, self.path.parent)).as_posix()
        return relative.encode(errors="backslashreplace").decode().strip()

    def answers(self) -> dict[str, str]:
        return {key: row["label"] for key, row in self._rows.items() if row[COLUMNS[2]] == USER}

    def record(self, answers: Mapping[str, str | None]) -> None:
        """None takes an answer back. If the write fails, nothing has changed."""
        rows = dict(self._rows)
        for key, label in answers.items():
            notes = {n: cell for n, cell in rows.pop(key, {}).items() if n not in COLUMNS and cell}
            if label is not None or notes:
                rows[key] = notes | _row(key, label or "", "" if label is None else USER)
        content = _content(rows)
        with writing(self.path):
            self._keep_foreign_version()
        write_atomically(self.path, content)
        self._rows = rows

    def _read(self) -> None:
        if not (self.path.exists() and self.path.stat().st_size):
            return
        locate = tables.Locator(self.path)
        for row in tables.read_rows(self.path):
            file = locate(row)
            missing = file.path is not None and not file.path.exists()
            key = row.path if missing else self.key(file.name)
            by = row.cells.get(tables.LABELLED_BY, "").lower()
            by = USER if row.label and by != tables.MODEL else by
            notes = {name: cell for name, cell in row.cells.items() if name not in tables.HEADINGS}
            entry = notes | _row(key, canonical(row.label), by)
            earlier = self._rows.get(key)
            if earlier and earlier[COLUMNS[2]] == USER:
                if by == USER and earlier["label"] != entry["label"]:
                    raise InputError(
                        f"{self.path} gives {row.path} a second label on line {row.line}"
                    )
                continue
            self._rows[key] = entry
            if by == USER:
                self.answered_files[key] = file

    def _keep_foreign_version(self) -> None:
        """A spreadsheet may have saved more than we can write back, such as a title."""
        found = self.path.read_bytes() if self.path.exists() else b""
        if found and found != _content(self._rows):
            names = (self.path.with_suffix(f".before-{n}.csv") for n in itertools.count(1))
            write_atomically(next(name for name in names if not name.exists()), found)


def _row(key: str, label: str, by: str) -> dict[str, str]:
    return dict(zip(COLUMNS, (key, label, by), strict=True))


def _content(rows: Mapping[str, Mapping[str, str]]) -> bytes:
    columns = list(dict.fromkeys(itertools.chain(COLUMNS, *rows.values())))
    cells = ([row.get(column, "") for column in columns] for row in rows.values())
    return as_csv([columns, *cells]).encode()
