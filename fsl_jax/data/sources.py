"""From the value of `--data` to a data set."""

import itertools
import shlex
from pathlib import Path

from fsl_jax.data import glyphs, omniglot
from fsl_jax.data.dataset import Dataset, canonical, of_classes
from fsl_jax.data.folders import Classes, classes_of, find_splits
from fsl_jax.errors import InputError
from fsl_jax.files import PathLike, reading


def open_dataset(data: PathLike, *, skip_unreadable: bool = False) -> Dataset:
    """List a data set's classes, without decoding its images.

    Args:
        data: `omniglot`, `omniglot-background`, the synthetic `glyphs`, `tfds:NAME`, or a folder
            or zip with a sub-folder a class, with or without `train`, `val` and `test` above them.
        skip_unreadable: Skip and count the files that cannot be read.

    >>> len(open_dataset("glyphs").splits["test"])
    200
    """
    if data in omniglot.SPLIT_RULES:
        return omniglot.open_omniglot(str(data))
    if data == "glyphs":
        return glyphs.open_glyphs()
    if isinstance(data, str) and data.startswith("tfds:"):
        from fsl_jax.data.tfds_bridge import prepared_classes

        return of_classes(
            data,
            {"all": prepared_classes(data.removeprefix("tfds:"))},
            skip_unreadable=skip_unreadable,
        )
    with reading(data):
        if not (Path(data).exists() or any(parent.is_file() for parent in Path(data).parents)):
            raise InputError(f"{data} is not a folder, a zip, omniglot, glyphs or tfds:NAME")
    splits = _disjoint_splits(data, skip_unreadable)
    return of_classes(str(data), splits, skip_unreadable=skip_unreadable)


def _disjoint_splits(path: PathLike, skip_unreadable: bool) -> dict[str, Classes]:
    folders = find_splits(path, skip_unreadable)
    splits = {split: classes_of(folder) for split, folder in folders.items()}
    for first, second in itertools.combinations(splits, 2):
        shared = set(map(canonical, splits[first])) & set(map(canonical, splits[second]))
        if shared:
            support, queries = (shlex.quote(folders[split].name) for split in (first, second))
            raise InputError(
                f"{first}/ and {second}/ hold the same classes (such as {min(shared)}), so "
                "neither is unseen. To score one with the other as the support set:\n"
                f"  fsl-jax evaluate --support {support} --data {queries}"
            )
    return splits
