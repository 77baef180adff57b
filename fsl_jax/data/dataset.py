"""A data set that is listed but not yet decoded, and its class-disjoint splits."""

import hashlib
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from fsl_jax.data.image_set import ImageSet
from fsl_jax.data.preprocessing import Preprocessing
from fsl_jax.errors import InputError

SHARES = {"test": 0.2, "val": 0.16}  # as in miniImageNet
DEFAULT_QUERIES = 15


@dataclass(frozen=True)
class Dataset:
    """`sizes` counts each class's images. `splits` are the data's own, or the one split "all"."""

    name: str
    sizes: Mapping[str, int]
    splits: Mapping[str, Sequence[str]]
    preprocessing: Preprocessing
    read: Callable[[Sequence[str], Preprocessing], ImageSet]
    synthetic: bool = False
    # In Omniglot a turned or mirrored character is another character. A user's may not be.
    turnable: bool = False

    def sizes_of(self, names: Sequence[str]) -> dict[str, int]:
        return {name: self.sizes[name] for name in names}


def split_classes(dataset: Dataset, way: int, seed: int) -> dict[str, list[str]]:
    """The data's own splits. A missing one is taken from the training classes by `seed`."""
    splits = {split: sorted(names) for split, names in dataset.splits.items()}
    pool = splits.pop("all", None) or splits.pop("train", [])
    wanted = {s: max(way, round(SHARES[s] * len(pool))) for s in SHARES if s not in splits}
    if len(pool) < (needed := sum(wanted.values()) + (way if wanted else 2)):
        raise InputError(
            f"{dataset.name} has {len(pool)} classes for training, and {way}-way episodes with "
            f"separate training, validation and test classes need {needed}. Lower --way, or use "
            "`fsl-jax predict` and `fsl-jax evaluate`, which need no training"
        )
    # A hash, unlike a random generator's stream, is the same in every library version.
    pool.sort(key=lambda name: hashlib.sha256(ascii((seed, canonical(name))).encode()).digest())
    for split, count in wanted.items():
        splits[split], pool = sorted(pool[:count]), pool[count:]
    return {"train": sorted(pool), "val": splits["val"], "test": splits["test"]}


def unseen(names: Sequence[str], seen: Collection[str]) -> list[str]:
    known = set(map(canonical, seen))
    return [name for name in names if canonical(name) not in known]


def canonical(name: str) -> str:
    """macOS stores an accent apart from its letter, and other systems together with it."""
    return unicodedata.normalize("NFC", name)


def most_queries(sizes: Mapping[str, int], shot: int) -> int:
    """The usual number of queries, or as many as the smallest class allows."""
    return max(1, min(DEFAULT_QUERIES, min(sizes.values(), default=0) - shot))


def require_episodes(
    sizes: Mapping[str, int], way: int, shot: int, query: int, *, split: str, prefix: str = "--"
) -> None:
    if len(sizes) < way:
        raise InputError(
            f"{prefix}way is {way}, but there are only {len(sizes)} {split} classes; lower it"
        )
    name = min(sizes, key=sizes.__getitem__)
    if sizes[name] < shot + query:
        advice = f"lower {prefix}shot or {prefix}query"
        if sizes[name] == 1:
            advice = "add images, or use `fsl-jax predict`, for which one a class is enough"
        raise InputError(
            f"{split} class {name} has {sizes[name]} image(s), but {prefix}shot {shot} and "
            f"{prefix}query {query} need {shot + query}; {advice}"
        )
