"""What an inspector keeps of its good examples, in memory that does not grow with their number."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fsl_jax.errors import InputError, some_of
from fsl_jax.jobs import copies
from fsl_jax.jobs.embedder import Embedded

MOST_PATCHES = 32_768  # in each layer's bank; of more, an even sample is kept


class GoodExample(NamedTuple):
    """Its share of the bank's `patches`, and its whole `maps` if the others are to judge it."""

    digest: int
    sketch: np.ndarray
    patches: list[np.ndarray]
    maps: tuple[np.ndarray, ...] = ()


def good_examples(images: Iterable[Embedded], count: int, most_judged: int) -> list[GoodExample]:
    """Each of `count` images once. Digests order and sample them, so the listing does not."""
    examples, judged = dict[int, GoodExample](), dict[int, tuple[np.ndarray, ...]]()
    blanks, others = list[str](), list[str]()
    for image in images:
        maps, is_blank = image.features.maps, image.digests == copies.NO_DIGEST
        (blanks if is_blank else others).append(str(image.paths))
        digest = copies.digest(maps[0]) if is_blank else int(image.digests)
        rng, share = np.random.default_rng(digest), MOST_PATCHES // count + 1
        layers = (each.reshape(-1, each.shape[-1]) for each in maps)
        patches = [layer[rng.permutation(len(layer))[:share]] for layer in layers]
        examples[digest], judged[digest] = GoodExample(digest, image.sketches, patches), maps
        if len(judged) > most_judged:
            del judged[max(judged)]
    if blanks and others:
        raise InputError(
            f"{len(blanks)} good example(s) are blank, unlike the others, and would let defects "
            f"pass; remove {some_of(blanks)}"
        )
    if not examples:
        raise InputError("there is no good example to read")
    return [examples[d]._replace(maps=judged.get(d, ())) for d in sorted(examples)]
