"""A CSV that lists pairs of images, and says which show the same class."""

import warnings
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fsl_jax.data.images.opening import ImageFile, ImageSource
from fsl_jax.data.sources.locating import Locator
from fsl_jax.data.sources.tables import (
    SUFFIXES,
    NoSuchColumnsError,
    Row,
    parse_sheet,
    read_rows,
    read_text,
)
from fsl_jax.errors import FewShotWarning, InputError, counted

# The headings of the two images, without case, spaces or underscores.
SIDES = {
    "a": "b",
    "first": "second",
    "left": "right",
    **{f"{noun}1": f"{noun}2" for noun in ("path", "file", "image", "img")},
    **{f"{noun}a": f"{noun}b" for noun in ("path", "file", "image")},
}
VERDICTS = ("same", "issame", "match")  # not `label`: sets differ on what its 1 means
IMPOSTORS = ", impostors"
ANSWERS = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "same"), True),
    **dict.fromkeys(("0", "0.0", "false", "no", "different"), False),
}


class Pair(NamedTuple):
    a: ImageFile
    b: ImageFile
    same: bool | None


def read_pairs(table: Path, *, answered: bool = True) -> list[Pair]:
    """Unless they are to be `answered`, a column `same` is not read."""
    rows = read_rows(table, tuple(SIDES), VERDICTS if answered else tuple(SIDES.values()))
    sides, verdicts = list[Row](), list[bool | None]()
    for row in rows:
        second = next(other for side, other in SIDES.items() if side in row.cells)
        if not row.cells.get(second):
            raise InputError(f"line {row.line} of {table} needs a second image, under {second}")
        if answered and row.label.lower() not in ANSWERS:
            raise InputError(
                f"line {row.line} of {table} needs 1 or 0 under same, not {row.label or 'nothing'}"
            )
        verdicts.append(ANSWERS[row.label.lower()] if answered else None)
        sides += [row, row._replace(path=row.cells[second])]
    if not rows:
        raise InputError(f"{table} lists no pair")
    locate = Locator(table, sides)
    known = {path: locate(row) for path, row in {r.path: r for r in reversed(sides)}.items()}
    files = [known[row.path] for row in sides]
    return list(map(Pair, files[::2], files[1::2], verdicts))


def lists_pairs(path: Path) -> bool:
    if path.suffix.lower() in SUFFIXES and path.is_file():
        with suppress(NoSuchColumnsError):
            sheet = parse_sheet(str(path), read_text(path), tuple(SIDES), tuple(SIDES.values()))
            return any({*sides} <= {*sheet.headings} for sides in SIDES.items())
    return False


def classes_of_pairs(
    pairs: list[Pair], table: str
) -> tuple[dict[str, list[ImageSource]], dict[str, str]]:
    """Images by class, and each class's impostors, as `Dataset` has them.

    A chain of same pairs is a class, named after its first image. An image that is in no same pair
    is an impostor of the class that it is most often set against.
    """
    files = dict(sorted({file.name: file for pair in pairs for file in pair[:2]}.items()))
    number = {name: n for n, name in enumerate(files)}
    ends = np.array([[number[pair.a.name], number[pair.b.name]] for pair in pairs])
    same, names = np.array([pair.same for pair in pairs]), list(files)
    labels = _chains(len(files), ends[same])
    if len(torn := ends[~same][np.equal(*labels[ends[~same].T])]):
        first, second = (names[end] for end in torn[0])
        raise InputError(f"{table} says that {first} and {second} differ, but same pairs join them")
    labels = _joined_by_folder(labels, names, ends[~same])

    alone, classes = np.bincount(labels)[labels] == 1, defaultdict[str, list[ImageSource]](list)
    class_names = [names[first] for first in np.unique(labels, return_index=True)[1]]
    rivals = defaultdict[int, Counter[int]](Counter)
    for one, other in [*ends[~same], *ends[~same, ::-1]]:
        if alone[one] and not alone[other]:
            rivals[one][labels[other]] += 1
    for row, file in enumerate(files.values()):
        if not alone[row]:
            classes[class_names[labels[row]]].append(file)
        elif row in rivals:
            classes[class_names[rivals[row].most_common(1)[0][0]] + IMPOSTORS].append(file)
    if not classes:
        raise InputError(f"{table} has no pair of the same class to learn from")
    if unused := alone.sum() - len(rivals):
        message = f"left out {counted(unused, 'image')} that no pair links to any class"
        warnings.warn(message, FewShotWarning, 4)
    return dict(classes), {
        name: name + IMPOSTORS for name in classes if name + IMPOSTORS in classes
    }


def _chains(count: int, links: np.ndarray) -> np.ndarray:
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(links)), tuple(links.T)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def _joined_by_folder(labels: np.ndarray, names: list[str], different: np.ndarray) -> np.ndarray:
    """Two chains may be one person, who must not straddle a split.

    Folders say so, unless the list itself parts two images that they would join.
    """
    rows = np.flatnonzero(np.bincount(labels)[labels] > 1)
    folders = np.unique([str(Path(names[row]).parent) for row in rows], return_inverse=True)[1]
    links = np.stack([labels[rows], len(labels) + folders], axis=1)
    joined = np.unique(_chains(2 * len(labels), links)[labels], return_inverse=True)[1]
    is_refuted = np.equal(*joined[different.T]).any() or len(np.unique(joined[rows])) < 2
    return labels if is_refuted else joined
