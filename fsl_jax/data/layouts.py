"""Data sets as they are distributed, where tables or arrays say what folders otherwise would."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from fsl_jax.data import packed, tables
from fsl_jax.data.dataset import canonical
from fsl_jax.data.folders import SPLIT_FOLDERS
from fsl_jax.data.images import ImageFile, ImageSource
from fsl_jax.data.packed import Labelled
from fsl_jax.data.trees import Folder
from fsl_jax.errors import FewShotWarning, InputError

PICKLES = (".pkl", ".pickle", ".pt", ".pth")
FILE_SUFFIXES = (".npz", ".parquet", *PICKLES)
ALL = "all"

Splits = dict[str, dict[str, list[ImageSource]]]


def described_splits(root: Folder) -> Splits | None:
    """None where the folders are the classes, whatever lies beside them."""
    if _has_class_folders(root):
        return None
    files = list(_others(root))
    for suffix, read in _READERS.items():
        chosen = [(folder, file) for folder, file in files if _describes(file, suffix)]
        if chosen:
            rows = defaultdict[str, list[Labelled]](list)
            for folder, file in chosen:
                rows[_split_of(folder, file)] += read(folder, file)
            return _grouped(root.name, rows)
    for _, file in files:
        if file.name.lower().endswith(PICKLES) or PurePosixPath(file.name).name == "meta":
            raise InputError(
                f"{file.name} is a pickle, which can run any code, so it is never loaded. If you "
                "trust it, load it yourself, and save its uint8 images (count, height, width, "
                'channels) and class names: numpy.savez("train.npz", images=..., labels=...)'
            )
    return None


def _has_class_folders(folder: Folder) -> bool:
    filled = {name: inner for name, inner in folder.folders.items() if inner.all_images()}
    classes = [name for name in filled if name.lower() not in SPLIT_FOLDERS]
    if len(classes) > 1:
        return True
    return not _own_tables(folder) and any(map(_has_class_folders, filled.values()))


def _own_tables(folder: Folder) -> bool:
    return any(_describes(file, ".csv") for file in folder.others)


def _describes(file: ImageFile, suffix: str) -> bool:
    name = PurePosixPath(file.name.lower())
    return name.suffix == suffix and (suffix != ".csv" or name.stem in ("metadata", *SPLIT_FOLDERS))


def _others(folder: Folder) -> Iterator[tuple[Folder, ImageFile]]:
    yield from ((folder, file) for file in sorted(folder.others, key=lambda file: file.name))
    for name in sorted(folder.folders):
        yield from _others(folder.folders[name])


def _split_of(folder: Folder, file: ImageFile) -> str:
    """`train-00000-of-00002.parquet`, `mini_val.npz`, or `test/metadata.csv`."""
    words = re.findall("[a-z]+", PurePosixPath(file.name).stem.lower())
    words.append(PurePosixPath(folder.name).name.lower())
    return next((SPLIT_FOLDERS[word] for word in words if word in SPLIT_FOLDERS), ALL)


def _from_table(folder: Folder, table: ImageFile) -> Iterator[Labelled]:
    """A row names its image from the table's folder, or by a file name that occurs once."""
    by_path = {file.name.removeprefix(folder.name + "/"): file for file in folder.all_images()}
    by_name = defaultdict(list)
    for file in by_path.values():
        by_name[PurePosixPath(file.name).name].append(file)
    for row in tables.read_rows(table):
        path = row.path.replace("\\", "/").removeprefix("./")
        found = [by_path[path]] if path in by_path else by_name[path]
        if len(found) > 1:
            raise InputError(f"{path}, on line {row.line} of {table.name}, is {len(found)} files")
        if row.label:  # reading a missing file reports it, or skips it
            yield (found or [ImageFile.on_disk(f"{folder.name}/{path}")])[0], row.label


def _grouped(name: str, rows: Mapping[str, Sequence[Labelled]]) -> Splits:
    labels = {split: {canonical(label) for _, label in each} for split, each in rows.items()}
    everything = set().union(*labels.values())
    if not everything:
        raise InputError(f"{name} has no labelled image")
    overlap = sum(map(len, labels.values())) > len(everything)
    if overlap and all(map(str.isdecimal, everything)) and len(set(map(len, labels.values()))) > 1:
        raise InputError(
            f"each split of {name} numbers its classes anew, so one number may mean several "
            "classes; give them names, or numbers that run on from split to split"
        )
    if overlap:
        message = f"the splits of {name} share classes, so they are joined, and split by class"
        warnings.warn(message, FewShotWarning, 3)
    splits: Splits = {}
    for split, labelled in rows.items():
        classes = splits.setdefault(ALL if overlap or ALL in rows else split, {})
        for image, label in labelled:
            classes.setdefault(canonical(label), []).append(image)
    if len(splits) == 1:  # one split alone is all there is
        splits = {ALL: splits.popitem()[1]}
    return {split: dict(sorted(classes.items())) for split, classes in splits.items() if classes}


_READERS: dict[str, Callable[[Folder, ImageFile], Iterator[Labelled]]] = {
    ".csv": _from_table,
    ".parquet": lambda _, file: packed.from_parquet(file),
    ".npz": lambda _, file: packed.from_npz(file),
}
