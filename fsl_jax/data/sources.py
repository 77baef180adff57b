"""From the value of `--data` to a data set."""

import itertools
import shlex
from collections.abc import Sequence
from pathlib import Path

from fsl_jax.data import glyphs, omniglot
from fsl_jax.data.dataset import Dataset, canonical
from fsl_jax.data.folders import Classes, classes_of, find_splits
from fsl_jax.data.image_set import ImageSet, open_each, read_classes
from fsl_jax.data.images import ImageFile
from fsl_jax.data.preprocessing import Preprocessing, suggest_preprocessing
from fsl_jax.errors import InputError
from fsl_jax.files import PathLike

SAMPLED_CLASSES = 16


def open_dataset(data: PathLike, *, skip_unreadable: bool = False) -> Dataset:
    """`omniglot`, `omniglot-background`, `glyphs`, `tfds:NAME`, a folder or a zip."""
    if data in omniglot.SPLIT_RULES:
        return omniglot.open_omniglot(str(data))
    if data == "glyphs":
        return glyphs.open_glyphs()
    if isinstance(data, str) and data.startswith("tfds:"):
        from fsl_jax.data.tfds_bridge import prepared_classes

        splits = {"all": prepared_classes(data.removeprefix("tfds:"))}
    elif Path(data).exists() or any(parent.is_file() for parent in Path(data).parents):
        splits = _disjoint_splits(data)
    else:
        raise InputError(f"{data} is not a folder, a zip, omniglot, glyphs or tfds:NAME")
    classes = {name: files for split in splits.values() for name, files in split.items()}

    def read(names: Sequence[str], preprocessing: Preprocessing) -> ImageSet:
        return read_classes({name: classes[name] for name in names}, preprocessing, skip_unreadable)

    return Dataset(
        name=str(data),
        sizes={name: len(files) for name, files in classes.items()},
        splits={split: list(names) for split, names in splits.items()},
        preprocessing=suggest_preprocessing(
            image for _, image in open_each(_sample(classes), skip_unreadable)
        ),
        read=read,
    )


def _sample(classes: Classes) -> list[ImageFile]:
    return [files[0] for files in itertools.islice(classes.values(), SAMPLED_CLASSES)]


def _disjoint_splits(path: PathLike) -> dict[str, Classes]:
    folders = find_splits(path)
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
