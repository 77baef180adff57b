"""The names of a pile's classes, and what else a page remembers beside the labels file."""

import json
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from fsl_jax.data.dataset import canonical
from fsl_jax.data.sources.labels import loosely
from fsl_jax.errors import InputError
from fsl_jax.jobs.prediction import NONE
from fsl_jax.naming import NONE_OF_THESE
from fsl_jax.system.files import write_atomically

LONGEST_LABEL = 200
RESERVED = {loosely("none of these"), loosely(NONE_OF_THESE)}


def as_label(typed: str) -> str:
    if len(typed) > LONGEST_LABEL or any(unicodedata.category(c) in ("Cc", "Cs") for c in typed):
        raise InputError(f"a label is one line of at most {LONGEST_LABEL} characters")
    return canonical(typed).strip()


def is_reserved(name: str) -> bool:
    return loosely(name) in RESERVED


def meant_by(typed: str, classes: Collection[str]) -> str:
    """The class that a typed name stands for, which is a new one only if none is too like it.

    >>> [meant_by(name, ["hat"]) for name in ("Hat", "None of these", "cap")]
    ['hat', '', 'cap']
    """
    if is_reserved(name := as_label(typed)):
        return NONE
    return next((each for each in classes if loosely(each) == loosely(name)), name)


def require_new_names(before: Collection[str], after: Collection[str]) -> None:
    for name in set(after) - set(before):
        meant = meant_by(name, set(after) - {name})
        if meant == NONE:
            raise InputError(f"{name} is an answer of its own, so no class can have that name")
        if meant != name:
            raise InputError(f"there is a class {meant} already, which is too like {name}")


class Memory:
    """Each class's place, and so its key, and the skipped images. Losing it loses no answer.

    Attributes:
        places: The classes in order. One that has gone leaves a None, so that the others stay.
        skipped: Paths, as the labels file would have them.
    """

    def __init__(self, path: Path) -> None:
        self._path, self.places, self.skipped = path, list[str | None](), set[str]()
        with suppress(OSError, ValueError, TypeError, KeyError):
            stored = json.loads(path.read_bytes())
            self.places, self.skipped = list(stored["places"]), set(stored["skipped"])

    def arrange(self, classes: Iterable[str]) -> None:
        """A new class takes a place just left, as in a renaming, or else the first free one."""
        present, places = dict.fromkeys(classes), list(self.places)
        left = [n for n, name in enumerate(places) if name is not None and name not in present]
        free = left + [n for n, name in enumerate(places) if name is None]
        for place in left:
            places[place] = None
        for name in (name for name in present if name not in self.places):
            if free:
                places[free.pop(0)] = name
            else:
                places.append(name)
        if places != self.places:
            self.places = places
            self._save()

    def skip(self, skipped: Mapping[str, bool]) -> None:
        self.skipped = {path for path in {*self.skipped, *skipped} if skipped.get(path, True)}
        self._save()

    def _save(self) -> None:
        with suppress(InputError):  # the answer itself is saved, and must not seem to have failed
            stored = {"places": self.places, "skipped": sorted(self.skipped)}
            write_atomically(self._path, json.dumps(stored).encode())
