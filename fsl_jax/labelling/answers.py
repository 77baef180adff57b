"""Which image each row of the labels file is about, even after that image has moved."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache

from fsl_jax.data.images.opening import ImageFile, UnreadableImageError, content_digest
from fsl_jax.data.sources.locating import Locator
from fsl_jax.data.sources.tables import FINGERPRINT, Row
from fsl_jax.errors import InputError
from fsl_jax.labelling.labels_file import Change, LabelsFile, answer_in

DIGITS = 16


class Answers:
    """The user's labels by image number. Images outside the pool are numbered as they are met.

    Attributes:
        files: The pool's, and then the others.
        lost: The paths of answers whose image cannot be found. They stay in the file.
    """

    def __init__(self, file: LabelsFile, pool: Sequence[ImageFile]) -> None:
        self.file, self.files, self._pool = file, list(pool), len(pool)
        self.labels, self.lost = dict[int, str](), list[str]()
        self.paths = [file.path_to(each.name) for each in pool]
        self.numbers = {path: number for number, path in enumerate(self.paths)}
        self._lines: dict[int, list[int]] = {}
        self._found: dict[str, int | None] = {}
        self._fingerprint, self._is_read = cache(self._fingerprint_of), False

    def take_in(self) -> bool:
        """Whether the file had changed. The row of an image that has moved gets its new path."""
        if not self.file.take_in() and self._is_read:
            return False
        self._is_read = False  # a table that contradicts itself is refused until it is mended
        if moved := self._read():
            self.record({number: self.labels[number] for number in moved})
        self._is_read = True
        return True

    def record(self, labels: Mapping[int, str | None]) -> None:
        self.file.record(
            self._change(number, label)._replace(fingerprint=self._fingerprint(number))
            for number, label in labels.items()
        )
        self._read()

    def with_guesses(self, guesses: Mapping[int, tuple[str, float]]) -> str:
        """Each guess is a label and its confidence."""
        return self.file.with_guesses(
            self._change(number, label)._replace(guessed_at=confidence)
            for number, (label, confidence) in guesses.items()
        )

    def number_of(self, file: ImageFile) -> int:
        if (path := self.file.path_to(file.name)) not in self.numbers:
            self.numbers[path] = len(self.files)
            self.files.append(file)
            self.paths.append(path)
        return self.numbers[path]

    def _change(self, number: int, label: str | None) -> Change:
        return Change(self._lines.get(number, []), self.paths[number], label)

    def _read(self) -> list[int]:
        """It gives the answered images that were found by their fingerprint alone."""
        locator = Locator(self.file.path, self.file.rows)
        numbers = {row.line: self._number_at(row, locator) for row in self.file.rows}
        astray = [row for row in self.file.rows if not self._is_at(numbers[row.line], row)]
        moved = self._by_fingerprint(astray, numbers)
        claimed = set(moved.values())
        numbers |= {row.line: None for row in astray if numbers[row.line] in claimed} | moved

        labels, lines, lost = dict[int, str](), dict[int, list[int]](), []
        for row in self.file.rows:
            number, label = numbers[row.line], answer_in(row)
            if number is None:
                lost += [row.path] * (label is not None)
                continue
            lines.setdefault(number, []).append(row.line)
            if label is not None and labels.setdefault(number, label) != label:
                raise InputError(
                    f"{self.file.path} gives {row.path} a second label on line {row.line}"
                )
        self.labels, self._lines, self.lost = labels, lines, lost
        return [number for number in claimed if number in labels]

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
        return self.numbers.get(row.path, self._found.get(row.path))

    def _fingerprint_of(self, number: int) -> str:
        """The letter keeps a spreadsheet from reading it as a number."""
        with suppress(UnreadableImageError):
            return "h" + content_digest(self.files[number])[:DIGITS]
        return ""
