"""What an inspector keeps of its good examples, in memory that does not grow with their number."""

import warnings
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fsl_jax.data.images.preprocessing import is_blank
from fsl_jax.data.images.reader import nothing_readable
from fsl_jax.errors import FewShotWarning, InputError, counted, some_of
from fsl_jax.jobs import copies
from fsl_jax.jobs.embedder import Embedded

MOST_PATCHES = 32_768  # in each layer's bank; of more, an even sample is kept
LEAST_CONTRAST = 0.1  # of the other examples'; a plain surface may look blank in all of them


class GoodExample(NamedTuple):
    """Its share of the bank's `patches`, and its whole `maps` if the others are to judge it."""

    path: str
    digest: int
    sketch: np.ndarray
    grid: tuple[int, ...]
    patches: list[np.ndarray]
    maps: tuple[np.ndarray, ...] = ()


def digest_of_part(image: Embedded) -> int:
    """A blank has no digest of its own, but a plain surface is a part like any other."""
    return int(image.digests) or copies.digest(image.features.maps[0])


def good_examples(images: Iterable[Embedded], count: int, most_judged: int) -> list[GoodExample]:
    """Each of `count` images once. Digests order and sample them, so the listing does not."""
    examples, judged = dict[int, GoodExample](), dict[int, tuple[np.ndarray, ...]]()
    contrasts, blanks = list[float](), dict[str, float]()
    for image in images:
        maps = image.features.maps
        contrasts.append(float(image.sketches.std(axis=(0, 1)).max()))
        if is_blank(image.sketches):  # in which a camera's noise is averaged away
            blanks[str(image.paths)] = contrasts[-1]
        digest = digest_of_part(image)
        rng, share = np.random.default_rng(digest), MOST_PATCHES // count + 1
        layers = (each.reshape(-1, each.shape[-1]) for each in maps)
        patches = [layer[rng.permutation(len(layer))[:share]] for layer in layers]
        facts = str(image.paths), digest, image.sketches, maps[0].shape[:2]
        # Copies, since a row of a chunk would keep all of the chunk in memory.
        examples[digest], judged[digest] = GoodExample(*facts, patches), tuple(map(np.copy, maps))
        if len(judged) > most_judged:
            del judged[max(judged)]
    if not examples:
        raise nothing_readable("the good examples")
    if repeats := len(contrasts) - len(examples):
        message = f"left out {counted(repeats, 'good example')} with the same pixels as another"
        warnings.warn(message, FewShotWarning, 3)
    least = LEAST_CONTRAST * np.quantile(contrasts, 0.75)
    if odd := [path for path, contrast in blanks.items() if contrast < least]:
        raise InputError(
            f"{counted(len(odd), 'good example is', 'good examples are')} blank, unlike the "
            f"others, and would let defects pass; remove {some_of(odd)}"
        )
    return [examples[d]._replace(maps=judged.get(d, ())) for d in sorted(examples)]
