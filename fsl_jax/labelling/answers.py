"""The answers in the labels file, each tied to its image even after that image has moved."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache

from fsl_jax.data.images.opening import ImageFile, UnreadableImageError, content_digest
from fsl_jax.data.sources.locating import Locator, find_file
from fsl_jax.data.sources.tables import FINGERPRINT, Row
from fsl_jax.errors import InputError
from fsl_jax.labelling.edits import with_edit
from fsl_jax.labelling.labels_file import Change, LabelsFile, answer_in, new_stamp
from fsl_jax.labelling.versions import Versions, after_moves, changes

DIGITS = 16


class Answers:
    """The user's labels by image number. Images outside the pool are numbered as they are met.

    Attributes:
        files: The pool's, and then the others.
        away: The images that a row names and that cannot be found, each with the row's fingerprint.
    """

    def __init__(self, file: LabelsFile, pool: Sequence[ImageFile]) -> None:
        self.file, self.files, self._pool = file, list(pool), len(pool)
        self.labels, self.away = dict[int, str](), dict[int, str]()
        self.paths = [file.path_to(each.name) for each in pool]
        self.numbers = {path: number for number, path in enumerate(self.paths)}
        self._versions = Versions(file.beside("versions"), afresh=file.is_new)
        self._lines: dict[int, list[int]] = {}
        self._found: dict[str, int | None] = {}
        self._fingerprint, self._is_read = cache(self._fingerprint_of), False

    @property
    def lost(self) -> list[str]:
        return [self.paths[number] for number in self.labels if number in self.away]

    def merge_outside_edit(self, classes: Collection[str]) -> list[str] | None:
        """Merge an edit of the file, and give what its maker should know. None if there was none.

        `classes` are those that have examples outside the file.
        """
        if not self.file.reload_if_changed() and self._is_read:
            return None
        self._is_read = False  # a table that cannot be merged is tried again until it is mended
        moved = self._read()
        stamp, edited = self.file.stamp, self._by_path()
        start, latest = self._versions.start_of(stamp, edited), self._versions.latest
        is_stamped = bool(stamp) and start is not None
        if self._versions.is_empty:  # the file is met for the first time, so it is the truth
            start = latest = edited
        moves = {old: self.paths[number] for old, number in moved.items()}
        labels, edit, notices = with_edit(
            after_moves(start or {}, moves),
            edited,
            after_moves(latest, moves),
            is_stamped=is_stamped,
            classes=classes,
            file=self.file.path.name,
        )
        rewritten = {self._number_named(p): label for p, label in changes(edited, labels).items()}
        if rewritten or moved:
            self._write({number: self.labels[number] for number in moved.values()} | rewritten)
        # A spreadsheet that stays open saves under the old stamp again, starting from this edit.
        self._versions.add((stamp, edit), (self.file.stamp, self._by_path()))
        self._is_read = True
        return notices

    def record(self, labels: Mapping[int, str | None]) -> None:
        self._write(labels)
        self._versions.add((self.file.stamp, self._by_path()))

    def exported(self, guesses: Mapping[int, tuple[str, float]]) -> str:
        """The table with whole paths, and with these guesses: each a label and its confidence."""
        rows = {number: self._change(number, self.labels.get(number)) for number in self._lines}
        for number, (label, confidence) in guesses.items():
            path, lines = self.paths[number], self._lines.get(number, [])
            rows[number] = Change(lines, path, label, confidence=confidence)
        # The copy may be edited, and come back in the file's place.
        self._versions.add((stamp := new_stamp(), self._by_path()))
        whole = (row._replace(path=self.file.whole_path(row.path)) for row in rows.values())
        return self.file.as_changed(whole, stamp)

    def number_of(self, file: ImageFile) -> int:
        return self._number(self.file.path_to(file.name), file)

    def _number(self, path: str, file: ImageFile) -> int:
        if path not in self.numbers:
            self.numbers[path] = len(self.files)
            self.files.append(file)
            self.paths.append(path)
        return self.numbers[path]

    def _number_away(self, path: str, fingerprint: str = "") -> int:
        number = self._number(path, ImageFile.on_disk(self.file.whole_path(path)))
        self.away.setdefault(number, fingerprint)
        return number

    def _number_named(self, path: str) -> int:
        """For a path of our own writing."""
        if path in self.numbers:
            return self.numbers[path]
        file = find_file()(self.file.path.parent / path)
        is_away = file.path and not file.path.is_file()
        return self._number_away(path) if is_away else self._number(path, file)

    def _by_path(self) -> dict[str, str]:
        return {self.paths[number]: label for number, label in self.labels.items()}

    def _change(self, number: int, label: str | None) -> Change:
        fingerprint = self.away[number] if number in self.away else self._fingerprint(number)
        return Change(self._lines.get(number, []), self.paths[number], label, fingerprint)

    def _write(self, labels: Mapping[int, str | None]) -> None:
        self.file.record(self._change(number, label) for number, label in labels.items())
        self._read()

    def _read(self) -> dict[str, int]:
        """It gives the answered images that only their fingerprint found, by their old paths."""
        locator = Locator(self.file.path, self.file.rows)
        numbers = {row.line: self._number_at(row, locator) for row in self.file.rows}
        astray = [row for row in self.file.rows if not self._is_at(numbers[row.line], row)]
        moved = self._by_fingerprint(astray, numbers)
        claimed = set(moved.values())

        labels, lines = dict[int, str](), dict[int, list[int]]()
        for row in self.file.rows:
            number, label = moved.get(row.line, numbers[row.line]), answer_in(row)
            is_replaced = number in claimed and row.line not in moved  # by another row's image
            if number is None or is_replaced:
                path = row.path + " (replaced)" * is_replaced
                number = self._number_away(path, row.cells.get(FINGERPRINT, ""))
            lines.setdefault(number, []).append(row.line)
            if label is not None and labels.setdefault(number, label) != label:
                raise InputError(
                    f"{self.file.path} gives {row.path} a second label on line {row.line}; "
                    "remove one of its rows"
                )
        self.labels, self._lines = labels, lines
        return {row.path: moved[row.line] for row in astray if moved.get(row.line) in labels}

    def _is_at(self, number: int | None, row: Row) -> bool:
        stated = row.cells.get(FINGERPRINT)
        return number is not None and (not stated or self._fingerprint(number) in (stated, ""))

    def _by_fingerprint(
        self, astray: list[Row], numbers: Mapping[int, int | None]
    ) -> dict[int, int]:
        """Each row's line, and its image. A row whose image was only retouched has none here."""
        if not any(row.cells.get(FINGERPRINT) for row in astray):
            return {}
        lines, free = {row.line for row in astray}, dict[str, list[int]]()
        held = {number for line, number in numbers.items() if line not in lines}
        for number in sorted(set(range(self._pool)) - held):
            free.setdefault(self._fingerprint(number) or "unread", []).append(number)
        pairs = ((row.line, free.get(row.cells.get(FINGERPRINT, ""))) for row in astray)
        return {line: candidates.pop(0) for line, candidates in pairs if candidates}

    def _number_at(self, row: Row, locator: Locator) -> int | None:
        if row.path not in self.numbers and row.path not in self._found:
            self._found[row.path] = None
            with suppress(InputError):  # it could be several files, so it names none
                if file := locator.find(row):
                    self._found[row.path] = self.number_of(file)
        number = self.numbers.get(row.path, self._found.get(row.path))
        return None if number in self.away else number

    def _fingerprint_of(self, number: int) -> str:
        """The letter keeps a spreadsheet from reading it as a number."""
        with suppress(UnreadableImageError):
            return "h" + content_digest(self.files[number])[:DIGITS]
        return ""
