"""Omniglot (Lake, Salakhutdinov and Tenenbaum, 2015), and its splits."""

import dataclasses
from collections.abc import Sequence

from fsl_jax.data.builtin.omniglot_archives import find_archives
from fsl_jax.data.dataset import Dataset
from fsl_jax.data.decoded_cache import cached
from fsl_jax.data.image_set import ImageSet, read_classes
from fsl_jax.data.images.preprocessing import Preprocessing

VALIDATION = {"Armenian", "Bengali", "Early_Aramaic", "Hebrew", "Mkhedruli_(Georgian)"}
TEST = {
    *("Kannada", "Keble", "Malayalam", "Manipuri", "Mongolian", "Old_Church_Slavonic_(Cyrillic)"),
    *("Oriya", "Sylheti", "Syriac_(Serto)", "Tengwar", "Tibetan", "ULOG"),
}
TEST_CHARACTERS = {f"Gurmukhi/character{number}" for number in range(42, 46)}
EVALUATION = TEST | {
    *("Angelic", "Atemayar_Qelisayer", "Atlantean", "Aurek-Besh", "Avesta", "Ge_ez"),
    *("Glagolitic", "Gurmukhi"),
}


def standard_split(name: str) -> str:
    """The 1028 / 172 / 423 characters of Vinyals et al., as listed by Snell et al."""
    alphabet = name.partition("/")[0]
    if alphabet in TEST or name in TEST_CHARACTERS:
        return "test"
    return "val" if alphabet in VALIDATION else "train"


def background_split(name: str) -> str:
    """Lake's: the 20 evaluation alphabets are for testing, and nothing else is."""
    alphabet = name.partition("/")[0]
    if alphabet in EVALUATION:
        return "test"
    return "val" if alphabet in VALIDATION else "train"


SPLIT_RULES = {"omniglot": standard_split, "omniglot-background": background_split}


def open_omniglot(name: str) -> Dataset:
    archives = find_archives()

    def everything(preprocessing: Preprocessing) -> ImageSet:
        return cached(
            f"omniglot-{archives.fingerprint}",
            preprocessing,
            lambda: [read_classes(archives.characters(), preprocessing)],
        )

    def read(names: Sequence[str], preprocessing: Preprocessing) -> ImageSet:
        return dataclasses.replace(everything(preprocessing).select(names), orientations=4)

    sizes, splits = everything(Preprocessing()).sizes, dict[str, list[str]]()
    for character in sizes:
        splits.setdefault(SPLIT_RULES[name](character), []).append(character)
    return Dataset(name, sizes, splits, Preprocessing(), read, turnable=True)
