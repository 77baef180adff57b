"""From the value of `--data` to a data set."""

import dataclasses
import itertools
import shlex
import warnings
from pathlib import Path

from fsl_jax.data.builtin import cifar, glyphs, omniglot
from fsl_jax.data.dataset import Dataset, of_classes
from fsl_jax.data.images.opening import ImageSource
from fsl_jax.data.images.reader import Reader
from fsl_jax.data.impostors import impostors_by_suffix, require_unrelated
from fsl_jax.data.sources.labels import ALL, Labelled, by_class, checked
from fsl_jax.data.sources.layouts import labels_at
from fsl_jax.data.sources.pair_lists import classes_of_pairs, lists_pairs, read_pairs
from fsl_jax.data.sources.split_lists import with_splits
from fsl_jax.data.sources.support import warn_of_empty
from fsl_jax.errors import FewShotWarning, InputError
from fsl_jax.system.files import PathLike, from_anywhere, is_there, reading


def open_dataset(
    data: PathLike,
    *,
    skip_unreadable: bool = False,
    splits: PathLike | None = None,
    leaf_classes: bool = False,
    impostors: str | None = None,
) -> Dataset:
    """List a data set's classes, without decoding its images.

    Args:
        data: `omniglot`, `omniglot-background`, `cifar-fs`, the synthetic `glyphs`, `tfds:NAME`,
            or a folder, zip, `.npz` or Parquet file in a layout of docs/data.md; or a table of
            pairs.
        skip_unreadable: Skip and count the files that cannot be read.
        splits: What lists each split's classes, in place of the data's own: JSON like a run's
            `splits.json`, a CSV of `class` and `split`, or a folder with `val.txt` and the like.
        leaf_classes: Of nested folders, each innermost one is a class, and not each outermost.
        impostors: With `_forg`, the class `017_forg` holds impostors of `017`. They are negatives
            of that class, positives of nothing, and always in its split.

    >>> len(open_dataset("glyphs").splits["test"])
    200
    """
    dataset = _open(data, Reader(skip_unreadable), splits is not None, leaf_classes)
    dataset = dataset if splits is None else with_splits(dataset, splits)
    arguments = {
        "data": from_anywhere(data) if dataset.sources else data,
        "splits": splits and from_anywhere(splits),
        "skip_unreadable": skip_unreadable,
        "leaf_classes": leaf_classes,
        "impostors": impostors,
    }
    dataset = dataclasses.replace(dataset, opened_with=arguments)
    if impostors is None and dataset.sources and not dataset.from_pairs:
        require_unrelated(dataset.sizes)
    if impostors is None or dataset.from_pairs:
        return dataset
    return _with_impostors(dataset, impostors_by_suffix(dataset.sizes, impostors))


def _with_impostors(dataset: Dataset, impostors: dict[str, str]) -> Dataset:
    hidden = set(impostors.values())
    splits = {s: [n for n in names if n not in hidden] for s, names in dataset.splits.items()}
    return dataclasses.replace(dataset, splits=splits, impostors=impostors)


def _open(data: PathLike, reader: Reader, join_splits: bool, leaves: bool) -> Dataset:
    if data == cifar.NAME and not Path(data).exists():  # a user's folder of that name came first
        return cifar.open_cifar_fs()
    if data in omniglot.SPLIT_RULES:
        return omniglot.open_omniglot(str(data))
    if data == "glyphs":
        return glyphs.open_glyphs()
    if isinstance(data, str) and data.startswith("tfds:"):
        from fsl_jax.data.builtin.tfds_bridge import prepared_classes

        return of_classes(
            data, {"all": prepared_classes(data.removeprefix("tfds:"))}, reader=reader
        )
    with reading(data):
        if not (is_there(data) or any(parent.is_file() for parent in Path(data).parents)):
            raise InputError(
                f"{data} is not a folder, a zip, omniglot, cifar-fs, glyphs or tfds:NAME"
            )
    if lists_pairs(Path(data)):
        classes, impostors = classes_of_pairs(read_pairs(Path(data)), str(data))
        dataset = of_classes(str(data), {ALL: classes}, reader=reader)
        return _with_impostors(dataclasses.replace(dataset, from_pairs=True), impostors)
    found = labels_at(Path(data), reader, leaves)
    if not (rows := [row for row in checked([found.rows], str(data)) if row.label]):
        raise InputError(f"{data} needs one sub-folder of images for each class, or a table")
    warn_of_empty(found.empty)
    names = {split: folder.name for split, folder in (found.folders or {}).items()}
    splits = {ALL: by_class(rows)} if join_splits else _by_split(rows, str(data), names)
    return of_classes(str(data), splits, reader=reader)


def _by_split(
    rows: list[Labelled], name: str, folders: dict[str, str]
) -> dict[str, dict[str, list[ImageSource]]]:
    """`folders` has each split's folder, if the folders' names are the labels."""
    present = sorted({row.split for row in rows}, key=["train", "val", "test", ALL].index)
    splits = {split: by_class(row for row in rows if row.split == split) for split in present}
    for first, second in itertools.combinations(splits, 2):
        if not (shared := splits[first].keys() & splits[second].keys()):
            continue
        if folders:
            support, queries = (shlex.quote(folders[split]) for split in (first, second))
            raise InputError(
                f"{first}/ and {second}/ hold the same classes (such as {min(shared)}), so "
                "neither is unseen. To score one with the other as the support set:\n"
                f"  fsl-jax evaluate --support {support} --data {queries}"
            )
        if _numbered_anew([list(classes) for classes in splits.values()], rows[0]):
            raise InputError(
                f"each split of {name} numbers its classes anew, so one number may mean several "
                "classes; give them names, or numbers that run on from split to split"
            )
        message = f"the splits of {name} share classes, so they are joined, and split by class"
        warnings.warn(message, FewShotWarning, 4)
        return {ALL: by_class(rows)}
    return splits if folders or (len(splits) > 1 and ALL not in splits) else {ALL: by_class(rows)}


def _numbered_anew(splits: list[list[str]], sample: Labelled) -> bool:
    """Each counts up from one number with no gap, and one has far fewer classes than another."""
    if not all(label.isdecimal() for labels in splits for label in labels):
        return False
    numbers = [sorted(map(int, labels)) for labels in splits]
    from_start = all(each == list(range(numbers[0][0], each[-1] + 1)) for each in numbers)
    fewest, most = min(map(len, numbers)), max(map(len, numbers))
    is_array = not hasattr(sample.image, "name")
    return from_start and 3 * fewest <= 2 * most and (is_array or most - fewest > 1)
