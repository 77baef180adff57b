"""From the value of `--data` to a data set."""

import itertools
import shlex
from pathlib import Path

from fsl_jax.data import cifar, glyphs, omniglot
from fsl_jax.data.dataset import Dataset, canonical, of_classes
from fsl_jax.data.folders import Classes, classes_of, find_splits
from fsl_jax.data.images import ImageFile
from fsl_jax.data.layouts import ALL, FILE_SUFFIXES, described_splits
from fsl_jax.data.split_lists import with_splits
from fsl_jax.data.trees import Folder, read_tree
from fsl_jax.errors import InputError
from fsl_jax.files import PathLike, reading


def open_dataset(
    data: PathLike, *, skip_unreadable: bool = False, splits: PathLike | None = None
) -> Dataset:
    """List a data set's classes, without decoding its images.

    Args:
        data: `omniglot`, `omniglot-background`, `cifar-fs`, the synthetic `glyphs`, `tfds:NAME`,
            or a folder, zip, `.npz` or Parquet file in a layout of docs/concepts.md.
        skip_unreadable: Skip and count the files that cannot be read.
        splits: What lists each split's classes, in place of the data's own: JSON like a run's
            `splits.json`, a CSV of `class` and `split`, or a folder with `val.txt` and the like.

    >>> len(open_dataset("glyphs").splits["test"])
    200
    """
    dataset = _open(data, skip_unreadable, join_splits=splits is not None)
    return dataset if splits is None else with_splits(dataset, splits)


def _open(data: PathLike, skip_unreadable: bool, join_splits: bool) -> Dataset:
    if data == cifar.NAME and not Path(data).exists():  # a user's folder of that name came first
        return cifar.open_cifar_fs()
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
            raise InputError(
                f"{data} is not a folder, a zip, omniglot, cifar-fs, glyphs or tfds:NAME"
            )
    root = _tree(Path(data), skip_unreadable)
    splits = described_splits(root) or _folder_splits(root, join_splits)
    return of_classes(str(data), splits, skip_unreadable=skip_unreadable)


def _tree(path: Path, skip_unreadable: bool) -> Folder:
    if path.suffix.lower() not in FILE_SUFFIXES or path.is_dir():
        return read_tree(path, skip_unreadable)
    root = Folder(str(path))
    root.others.append(ImageFile.on_disk(path))
    return root


def _folder_splits(root: Folder, join: bool) -> dict[str, Classes]:
    folders = find_splits(root)
    splits = {split: classes_of(folder) for split, folder in folders.items()}
    if join:
        joined: Classes = {}
        for name, files in itertools.chain(*(classes.items() for classes in splits.values())):
            joined.setdefault(name, []).extend(files)
        return {ALL: joined}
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
