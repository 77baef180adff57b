"""The labels in a folder or zip: from its tables, or else its packed files, or else its folders."""

import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fsl_jax.data.images.opening import ImageFile
from fsl_jax.data.images.reader import STRICT, Reader
from fsl_jax.data.sources import packed, tables
from fsl_jax.data.sources.folders import SPLIT_FOLDERS, empty_classes, find_splits, folder_labels
from fsl_jax.data.sources.labels import ALL, Labelled, counts_as_example, loosely
from fsl_jax.data.sources.locating import Index, Locator, missing_file
from fsl_jax.data.sources.trees import SORTING_RECORD, Folder, Parts, base_name, read_tree
from fsl_jax.errors import FewShotWarning, InputError, counted, some_of
from fsl_jax.system.files import reading

PICKLES = (".pkl", ".pickle", ".pt", ".pth")
PACKED = (".npz", ".parquet", *PICKLES)
# Kaggle's dummy answers, and the versions that the labelling page keeps.
NOT_LABELS = re.compile(r"submission|\.before-\d+\.csv$", re.IGNORECASE)


class Found(NamedTuple):
    """`empty` are class folders with no image. `folders` are the splits' own, if they label."""

    rows: list[Labelled]
    empty: Sequence[str] = ()
    folders: dict[str, Folder] | None = None


def labels_at(place: Path, reader: Reader = STRICT, leaves: bool = False) -> Found:
    """`place` is a table, a packed file, a folder or a zip."""
    with reading(place):
        suffix = "" if place.is_dir() else place.suffix.lower()
    if suffix in tables.SUFFIXES or suffix in PACKED:
        return Found(_of_file(place))
    root = read_tree(place, reader)
    if rows := _of_tables(root, leaves):
        return Found(rows)
    has_classes = sum(bool(folder.images) for parts, folder in root.walk() if parts) > 1
    if not has_classes and (rows := _of_packed(root)):
        return Found(rows)
    _refuse_guesses(root)
    splits = find_splits(root)
    rows = [row for split, top in splits.items() for row in folder_labels(top, split, leaves)]
    return Found(rows, [name for top in splits.values() for name in empty_classes(top)], splits)


def _refuse_guesses(root: Folder) -> None:
    for _, folder in root.walk():
        if folder.holds_guesses:
            raise InputError(
                f"a model sorted the images in {folder.name}, so their folders are guesses, not "
                "labels. Once you have checked them all, remove any folder _rejected and the "
                f"hidden file {SORTING_RECORD} there"
            )


def _of_file(path: Path) -> list[Labelled]:
    file = ImageFile.on_disk(path)
    if (sheet := _sheet_of(file)) is None:
        root = Folder(str(path))
        root.others.append(file)
        return _of_packed(root)
    if not (rows := list(tables.rows_of(sheet))):
        raise InputError(f"{path} has no row with a label")
    locate, labelled = Locator(path, rows), [_labelled(row, sheet.name) for row in rows]
    return [
        each._replace(image=locate(row)) if counts_as_example(each) else each
        for row, each in zip(rows, labelled, strict=True)
    ]


def _sheet_of(file: ImageFile) -> tables.Sheet | None:
    suffix = Path(file.name).suffix.lower()
    if suffix in tables.SUFFIXES:
        return tables.parse_sheet(file.name, tables.read_text(file))
    return packed.parquet_sheet(file) if suffix == ".parquet" else None


def _labelled(row: tables.Row, table: str, split: str = ALL) -> Labelled:
    split = SPLIT_FOLDERS.get(row.cells.get("split", "").lower(), split)
    image = ImageFile.on_disk(row.path)
    return Labelled(image, row.label, row.author, f"on line {row.line} of {table}", split)


def _of_tables(root: Folder, leaves: bool) -> list[Labelled]:
    """A table that labels the tree's images wins over the folders' names."""
    images = [
        ((*at, base_name(file)), file) for at, folder in root.walk() for file in folder.images
    ]
    others = [each for each in _others(root) if not NOT_LABELS.search(base_name(each[1]))]
    if not (images and others):
        return []
    index, places = Index(images), {file.name: parts for parts, file in images}
    rows = [row for at, file in others for row in _of_table(file, at, index, places, root)]
    if not rows:
        return []

    listed = {row.image.name for row in rows if counts_as_example(row)}  # type: ignore[union-attr]
    names, unlisted = {loosely(row.label) for row in rows}, []
    with warnings.catch_warnings(action="ignore"):
        tops = find_splits(root).items()
        by_folder = [row for split, top in tops for row in folder_labels(top, split, leaves)]
    if names & {loosely(row.label) for row in by_folder}:  # the table corrects class folders
        _refuse_guesses(root)
        unlisted = [row for row in by_folder if row.image.name not in listed]  # type: ignore[union-attr]
    known = {row.image.name for row in (*rows, *unlisted)}  # type: ignore[union-attr]
    if left := sorted(places.keys() - known):
        _require_one_reading(rows, [r for r in by_folder if r.image.name in listed], left)  # type: ignore[union-attr]
        message = f"left out {counted(len(left), 'image')} that no table labels: {some_of(left, 3)}"
        warnings.warn(message, FewShotWarning, 3)
    return rows + unlisted


def _require_one_reading(rows: list[Labelled], by_folder: list[Labelled], left: list[str]) -> None:
    """A table of only some images, from several folders, may be about something else.

    The labelling page's is not, and its rows are known by their author.
    """
    folders = {(r.split, r.label) for r in by_folder if r.label.lower() not in SPLIT_FOLDERS}
    row = next(filter(counts_as_example, rows))
    if len(folders) > len({split for split, _ in folders}) and not row.author:
        raise InputError(
            "a table labels only some images, and with other names than their folders: "
            f"{row.label} {row.place}, beside the folder {min(folders)[1]}. It lacks "
            f"{some_of(left, 3)}. Name the table to use it, or move it away to use the folders"
        )


def _of_table(
    table: ImageFile, at: Parts, index: Index, places: dict[str, Parts], root: Folder
) -> list[Labelled]:
    """Nothing, for a table of something else."""
    is_text = table.name.lower().endswith(".txt")
    try:
        if (sheet := _sheet_of(table)) is None:
            return []
        rows = list(tables.rows_of(sheet))
    except tables.NoSuchColumnsError:
        return [] if is_text else _of_unnamed_column(table, at, index, places)
    except InputError:
        if is_text:  # notes, most likely
            return []
        raise
    labelled, found, find = [], False, index.rule_for(rows, table.name, at)
    for row in rows:
        image = find(row)
        split = _split_of((*at, base_name(table)), places[image.name][:-1] if image else ())
        missing = missing_file(Path("/".join([root.name, *at, row.path])), row, table.name)
        labelled.append(_labelled(row, table.name, split)._replace(image=image or missing))
        found |= bool(image) and counts_as_example(labelled[-1])
    return labelled if found else []


def _of_unnamed_column(
    table: ImageFile, at: Parts, index: Index, places: dict[str, Parts]
) -> list[Labelled]:
    """A table of the images with one other column may be their labels, under any heading."""
    try:
        sheet = _sheet_of(table)
        (other,) = {name for name in sheet.headings if name not in ("", *tables.PATHS)}  # type: ignore[union-attr]
        rows = list(tables.rows_of(sheet, values=(other,)))  # type: ignore[arg-type]
    except (ValueError, AttributeError):
        return []
    find = index.rule_for(rows, table.name, at)
    found = [(find(row), row.label) for row in rows]
    pairs = [(places[image.name][:-1], label) for image, label in found if image]
    folders, values = ({pair[side] for pair in pairs} for side in (0, 1))
    if 1 < len(values) <= len(pairs) / 2 and len(set(pairs)) > min(len(folders), len(values)):
        raise InputError(
            f"the classes could be the folders, or the column {other} of {table.name}. Name that "
            "column label to use it, or move the table away to use the folders"
        )
    return []


def _of_packed(root: Folder) -> list[Labelled]:
    for suffix, read in ((".parquet", packed.from_parquet), (".npz", packed.from_npz)):
        files = [(at, file) for at, file in _others(root) if file.name.lower().endswith(suffix)]
        subsets = {_subset_of(at, base_name(file)): file.name for at, file in files}
        if len(subsets) > 1:
            first, second, *_ = subsets.values()
            raise InputError(
                f"{first} and {second} belong to different data sets; "
                "name the folder or the file of one"
            )
        if files:
            splits = [_split_of((*at, base_name(file))) for at, file in files]
            found = zip(splits, (file for _, file in files), strict=True)
            return [row._replace(split=split) for split, file in found for row in read(file)]
    for _, file in _others(root):
        if file.name.lower().endswith(PICKLES) or base_name(file) == "meta":
            raise InputError(
                f"{file.name} is a pickle, which can run any code, so it is never loaded. If you "
                "trust it, load it yourself, and save its uint8 images (count, height, width, "
                'channels) and class names: numpy.savez("train.npz", images=..., labels=...)'
            )
    return []


def _others(root: Folder) -> Iterator[tuple[Parts, ImageFile]]:
    for at, folder in root.walk():
        yield from ((at, file) for file in sorted(folder.others, key=lambda file: file.name))


def _words(name: str) -> list[str]:
    return re.findall("[a-z]+", name.rpartition(".")[0].lower())


def _split_of(file: Parts, image_folders: Parts = ()) -> str:
    """`train-0-of-2.parquet`, `mini_val.npz`, `test/metadata.csv`, or the image's folder."""
    words = [*_words(file[-1]), *map(str.lower, (*file[-2::-1], *image_folders[:1]))]
    return next((SPLIT_FOLDERS[word] for word in words if word in SPLIT_FOLDERS), ALL)


def _subset_of(folders: Parts, name: str) -> Parts:
    """What a packed file's place says, apart from its split and its number."""
    words = _words(name)
    split = next((n for n, word in enumerate(words) if word in SPLIT_FOLDERS), 0)
    return (*(part for part in folders if part.lower() not in SPLIT_FOLDERS), *words[:split])
