"""A file that says which classes are for training, for validation and for testing."""

import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path

from fsl_jax.data.dataset import Dataset, canonical
from fsl_jax.data.sources import tables
from fsl_jax.data.sources.folders import SPLIT_FOLDERS
from fsl_jax.errors import InputError, some_of
from fsl_jax.system.files import PathLike, reading


def with_splits(dataset: Dataset, listing: PathLike) -> Dataset:
    """Classes that the listing leaves out are for training, unless it names those too."""
    known = {canonical(name): name for name in dataset.sizes}
    split_of: dict[str, str] = {}
    with reading(listing):
        entries = list(_entries(Path(listing)))
    for name, typed in entries:
        if (split := SPLIT_FOLDERS.get(typed.lower())) is None:
            raise InputError(f"{listing} puts {name} in {typed!r}, not in train, val or test")
        if split_of.setdefault(canonical(name), split) != split:
            raise InputError(f"{listing} puts {name} in two splits")
    if missing := sorted(split_of.keys() - known.keys()):
        raise InputError(f"{dataset.name} lacks classes that {listing} names: {some_of(missing)}")
    if not split_of:
        raise InputError(f"{listing} names no class")
    if "train" not in split_of.values():
        split_of = dict.fromkeys(known, "train") | split_of
    splits: dict[str, list[str]] = {}
    for name in sorted(split_of):
        splits.setdefault(split_of[name], []).append(known[name])
    return dataclasses.replace(dataset, splits=splits)


def _entries(path: Path) -> Iterator[tuple[str, str]]:
    """Each class and its split."""
    if path.is_dir():
        for file in sorted(path.glob("*.txt")):
            if file.stem.lower() in SPLIT_FOLDERS:
                names = filter(None, map(str.strip, tables.read_text(file).splitlines()))
                yield from ((name, file.stem) for name in names)
    elif path.suffix.lower() == ".json":
        text = tables.read_text(path)
        try:
            lists = json.loads(text)
        except ValueError as error:
            raise InputError(f"cannot read {path}: {error}") from error
        if not (isinstance(lists, dict) and all(isinstance(v, list) for v in lists.values())):
            raise InputError(f"{path} must map train, val and test to lists of classes")
        yield from ((str(name), split) for split, names in lists.items() for name in names)
    else:
        rows = tables.read_rows(path, keys=("class", "classname", "label"), values=("split",))
        yield from ((row.path, row.label) for row in rows)
