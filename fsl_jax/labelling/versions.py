"""The answers in each version of a labels file, so that an edit of an old version can be merged."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fsl_jax.system.files import PRIVATE

ByPath = Mapping[str, str]  # each answered image's label


class Merge(NamedTuple):
    """The answers after an edit.

    Attributes:
        put_back: Paths whose answer changed after the edit began, and which the edit left alone.
        contested: Paths that the edit changed too, to something else.
    """

    labels: dict[str, str]
    put_back: list[str]
    contested: list[str]


def merged(start: ByPath, edited: ByPath, latest: ByPath, edit_wins: bool = False) -> Merge:
    """`latest`, with the changes that lead from `start` to `edited`.

    >>> merged({"a": "cat"}, {"a": "dog"}, {"a": "cat", "b": "owl"})
    Merge(labels={'a': 'dog', 'b': 'owl'}, put_back=['b'], contested=[])
    """
    edits, since = changes(start, edited), changes(start, latest)
    differing = [path for path in since if edited.get(path) != latest.get(path)]
    contested = [path for path in differing if path in edits]
    taken = {path: label for path, label in edits.items() if edit_wins or path not in contested}
    put_back = [path for path in differing if path not in edits]
    return Merge(_after([latest, taken]), put_back, contested)


def changes(before: ByPath, after: ByPath) -> dict[str, str | None]:
    """The new label of each path that has one, and None for each that has lost its label."""
    paths = {**before, **after}
    return {path: after.get(path) for path in paths if after.get(path) != before.get(path)}


def after_moves(labels: ByPath, moves: Mapping[str, str]) -> dict[str, str]:
    """Under the images' new paths. A version that has a new path already is left as it is.

    >>> after_moves({"a": "cat", "b": "dog"}, {"a": "z"})
    {'z': 'cat', 'b': 'dog'}
    """
    free = {old: new for old, new in moves.items() if new not in labels}
    return {free.get(path, path): label for path, label in labels.items()}


class Versions:
    """A log with a line for each version: its stamp, and how it differs from the line before.

    Losing the log loses no answer, since the labels file holds them all.

    Attributes:
        latest: The answers of the last line.
    """

    def __init__(self, path: Path, afresh: bool) -> None:
        self._path, self._lines = path, list[tuple[str, Mapping[str, str | None]]]()
        with suppress(OSError):
            if afresh:
                path.unlink()
            for line in path.read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # a crash may have cut it short
                    stamp, changed = json.loads(line)
                    self._lines.append((stamp, dict(changed)))
        self.latest = _after(changed for _, changed in self._lines)

    @property
    def is_empty(self) -> bool:
        return not self._lines

    def start_of(self, stamp: str, edited: ByPath) -> ByPath | None:
        """The answers that an edit under this stamp began from, or None if it is unknown.

        Several saves may share a stamp, from one open sheet or from several copies. A row that is
        as the page wrote it may come from another copy, so it does not undo an earlier save.
        """
        ends = [end for end, (each, _) in enumerate(self._lines, 1) if each == stamp]
        if not ends:
            return None
        first, last = (_after(step for _, step in self._lines[:end]) for end in (ends[0], ends[-1]))
        if not stamp or ends[-1] == len(self._lines):  # the page has not saved since
            return last
        untouched = {p: old for p, old in changes(last, first).items() if old == edited.get(p)}
        return _after([last, untouched])

    def add(self, *versions: tuple[str, ByPath]) -> None:
        text = ""
        for stamp, labels in versions:
            changed, self.latest = changes(self.latest, labels), dict(labels)
            if changed or self.is_empty or stamp != self._lines[-1][0]:
                self._lines.append((stamp, changed))
                text += "\n" + json.dumps([stamp, changed])
        with suppress(OSError):  # the answer itself is saved, and must not seem to have failed
            self._path.touch(PRIVATE)
            with self._path.open("a") as log:
                log.write(text)


def _after(steps: Iterable[Mapping[str, str | None]]) -> dict[str, str]:
    labels = {path: label for step in steps for path, label in step.items()}
    return {path: label for path, label in labels.items() if label is not None}
