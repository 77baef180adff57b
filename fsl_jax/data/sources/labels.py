"""Every source of labels becomes these rows, and passes these checks."""

import os
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fsl_jax.data.dataset import canonical
from fsl_jax.data.images.opening import ImageFile, ImageSource
from fsl_jax.errors import FewShotWarning, InputError, counted, some_of

USER, MODEL = "user", "model"
ALL = "all"  # the split of data that has none
# How R, pandas, databases and spreadsheets write a missing value.
MISSING = {"NA", "<NA>", "N/A", "n/a", "NaN", "nan", "-nan", "NaT", "None", "NULL", "null", "\\N"}
MISSING |= {"#N/A", "#NA", "#REF!", "#VALUE!", "#NAME?", "#NULL!", "#DIV/0!", "#NUM!"}
SEVERAL = re.compile(r"""\[.*[,\s].*\]|\{\s*["']choices["'].*\}""")
SHORT = 2  # letters. In so short a name, case is meant: a and A, Co and CO.


class Labelled(NamedTuple):
    """One image with its label.

    Attributes:
        author: `USER` where a person surely gave it, as on the page or by naming a folder; `MODEL`
            for a guess; otherwise "". A user's empty label means "none of these".
        place: Where the label stands, for messages.
    """

    image: ImageSource
    label: str
    author: str
    place: str
    split: str = ALL


def counts_as_example(row: Labelled) -> bool:
    if row.author == USER:
        return True
    return row.author != MODEL and bool(row.label) and row.label not in MISSING


def checked(sources: Sequence[Sequence[Labelled]], name: str) -> list[Labelled]:
    """The rows that are examples, each image once. A later source corrects an earlier one."""
    kept: dict[object, Labelled] = {}
    for rows in sources:
        kept |= _each_image_once(row for row in rows if counts_as_example(row))
    _tell_left_out(
        [row for rows in sources for row in rows if not counts_as_example(row)], name, kept
    )
    spellings = _spellings(kept.values())
    return [row._replace(label=spellings[row.label]) for row in kept.values()]


def by_class(rows: Iterable[Labelled]) -> dict[str, list[ImageSource]]:
    classes: dict[str, list[ImageSource]] = {}
    for row in rows:
        classes.setdefault(row.label, []).append(row.image)
    return dict(sorted(classes.items()))


def loosely(label: str) -> str:
    """Without what slips in when one name is typed twice: case, width, spaces and a full stop.

    >>> loosely("Sun hat.") == loosely("sun" + chr(0x200B) + "hat"), loosely("a") == loosely("A")
    (True, False)
    """
    plain = re.sub(
        r"[\s\0\u200b-\u200f\u2060\ufeff]|(?<=\w)\.$", "", unicodedata.normalize("NFKC", label)
    )
    return plain.casefold() if len(plain) > SHORT else canonical(label)


def _each_image_once(rows: Iterable[Labelled]) -> dict[object, Labelled]:
    once: dict[object, Labelled] = {}
    for number, row in enumerate(rows):
        is_file = isinstance(row.image, ImageFile) and not row.image.name.startswith("<")
        path = os.path.abspath(row.image.name) if is_file else None  # type: ignore[union-attr]  # noqa: PTH100
        first = once.setdefault(path or (id(row.image), number), row)
        if canonical(first.label) != canonical(row.label):
            raise InputError(
                f"{row.image.name} is labelled as {first.label} {first.place}, "  # type: ignore[union-attr]
                f"and as {row.label} {row.place}"
            )
    return once


def _tell_left_out(rows: list[Labelled], name: str, kept: dict[object, Labelled]) -> None:
    causes = Counter(
        "only a model's guess"
        if row.author == MODEL
        else f"the missing label {row.label}"
        if row.label
        else "no label"
        for row in rows
    )
    told = some_of([f"{count} with {cause}" for cause, count in causes.items()])
    if rows and not kept:
        advice = "fill in the column label"
        if any(row.author == MODEL for row in rows):
            advice = "correct a label, or write user under labelled_by, to make a row an example"
        raise InputError(f"{name} has no row with a label ({told}); {advice}")
    if rows:
        warnings.warn(f"left out {counted(len(rows), 'row')} of {name}: {told}", FewShotWarning, 4)


def _spellings(rows: Iterable[Labelled]) -> dict[str, str]:
    """Each label's class. pandas writes 1 as 1.0, and macOS stores an accent apart."""
    firsts: dict[str, Labelled] = {}
    for row in rows:
        firsts.setdefault(row.label, row)
    spellings, met = {}, dict[str, Labelled]()
    for label, row in firsts.items():
        if row.author != USER and SEVERAL.fullmatch(label):
            raise InputError(f"the label {label} {row.place} is a list, and an image has one class")
        whole = re.sub(r"(?<=\d)\.0$", "", label)
        name = whole if whole.isdecimal() and whole in firsts else label
        first = met.setdefault(loosely(name), row._replace(label=name))
        if canonical(first.label) != canonical(name):
            raise InputError(
                f"{first.label} ({first.place}) and {label} ({row.place}) may be one class or two. "
                "Spell them alike if they are one, and less alike if they are two"
            )
        spellings[label] = first.label
    return spellings
