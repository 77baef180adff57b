"""Decoded images, sorted by class."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import jax
import numpy as np
import psutil
from PIL import Image

from fsl_jax.data.images import ImageSource, UnreadableImageError, open_image
from fsl_jax.data.preprocessing import Preprocessing
from fsl_jax.episodes import ImageBank
from fsl_jax.errors import FewShotWarning, InputError


@dataclass(frozen=True, eq=False)
class ImageSet:
    """uint8 NHWC `images`: `counts[0]` of class `names[0]`, then those of the next class.

    With 4 `orientations`, evaluation takes each quarter turn of a class as a class of its own.
    """

    images: np.ndarray
    names: tuple[str, ...]
    counts: np.ndarray
    orientations: int = 1

    @property
    def labels(self) -> np.ndarray:
        return np.arange(len(self.names)).repeat(self.counts)

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.names, self.counts.tolist(), strict=True))

    def on_device(self) -> ImageBank:
        """Classes named `alphabet/character` are grouped by alphabet."""
        _, groups = np.unique([name.rpartition("/")[0] for name in self.names], return_inverse=True)
        return ImageBank(*jax.device_put((self.images, self.counts, groups)))

    def select(self, names: Sequence[str]) -> "ImageSet":
        by_name = dict(zip(self.names, np.split(self.images, self.counts.cumsum()), strict=False))
        chosen = [by_name[name] for name in names]
        counts = np.array([len(images) for images in chosen])
        return ImageSet(np.concatenate(chosen), tuple(names), counts, self.orientations)


def read_classes(
    classes: Mapping[str, Sequence[ImageSource]],
    preprocessing: Preprocessing,
    skip_unreadable: bool = False,
) -> ImageSet:
    sources = [source for files in classes.values() for source in files]
    labels = np.arange(len(classes)).repeat([len(files) for files in classes.values()])
    require_memory(len(sources), preprocessing, host_budget())
    images, kept = np.empty((len(sources), *preprocessing.shape), np.uint8), list[int]()
    for index, image in open_each(sources, skip_unreadable):
        images[len(kept)] = preprocessing.apply(image)
        kept.append(index)
    counts = np.bincount(labels[kept], minlength=len(classes))
    if empty := [name for name, count in zip(classes, counts, strict=True) if not count]:
        raise InputError(f"no image to read in class {', '.join(empty)}")
    return ImageSet(images[: len(kept)], tuple(classes), counts)


def open_each(
    sources: Iterable[ImageSource], skip_unreadable: bool
) -> Iterator[tuple[int, Image.Image]]:
    """Each image with its position among `sources`."""
    skipped = []
    for index, source in enumerate(sources):
        try:
            yield index, open_image(source)
        except UnreadableImageError as error:
            if not skip_unreadable:
                raise InputError(f"{error} (--skip-unreadable skips such files)") from error
            skipped.append(str(error))
    if skipped:
        summary = f"skipped {len(skipped)} unreadable file(s): {'; '.join(skipped[:10])}"
        warnings.warn(summary, FewShotWarning, 2)


def host_budget() -> int:
    """A quarter of the memory: each CPU device holds a copy, and the step needs room too."""
    return psutil.virtual_memory().total // 4


def require_memory(count: int, preprocessing: Preprocessing, budget: int) -> None:
    needed = count * int(np.prod(preprocessing.shape))
    if needed > budget:
        raise InputError(
            f"{count:,} images of shape {preprocessing.shape} take {needed / 1e6:,.0f} MB, and "
            f"{budget / 1e6:,.0f} MB can be spared; lower --image-size or use fewer images"
        )
