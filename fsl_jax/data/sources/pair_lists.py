"""A CSV that lists pairs of images, and says which show the same class."""

from pathlib import Path
from typing import NamedTuple

from fsl_jax.data.images.reading import ImageFile
from fsl_jax.data.sources.locating import Locator
from fsl_jax.data.sources.tables import read_rows
from fsl_jax.errors import InputError

# The headings of the two images, without case, spaces or underscores.
SIDES = {
    "a": "b",
    "first": "second",
    "left": "right",
    **{f"{noun}1": f"{noun}2" for noun in ("path", "file", "image", "img")},
    **{f"{noun}a": f"{noun}b" for noun in ("path", "file", "image")},
}
VERDICTS = ("same", "issame", "match")  # not `label`: sets differ on what its 1 means
ANSWERS = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "same"), True),
    **dict.fromkeys(("0", "0.0", "false", "no", "different"), False),
}


class Pair(NamedTuple):
    a: ImageFile
    b: ImageFile
    same: bool


def read_pairs(table: Path) -> list[Pair]:
    locate, pairs = Locator(table), []
    for row in read_rows(table, tuple(SIDES), VERDICTS):
        second = next(other for side, other in SIDES.items() if side in row.cells)
        if not row.cells.get(second):
            raise InputError(f"line {row.line} of {table} needs a second image, under {second}")
        if row.label.lower() not in ANSWERS:
            raise InputError(
                f"line {row.line} of {table} needs 1 or 0 under same, not {row.label or 'nothing'}"
            )
        other = row._replace(path=row.cells[second])
        pairs.append(Pair(locate(row), locate(other), ANSWERS[row.label.lower()]))
    return pairs
