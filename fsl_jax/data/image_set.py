"""Decoded images, sorted by class."""

import itertools
import math
import mmap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fsl_jax.data.images.opening import ImageSource
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.data.images.reader import STRICT, Grouping, Reader, nothing_readable
from fsl_jax.naming import argument, either, if_offered
from fsl_jax.system.memory import allowed_bytes, require_memory

if TYPE_CHECKING:
    from fsl_jax.episodes import ImageBank

PART_BYTES = 2**26
DECODED_TOGETHER = 64
ALIGNMENT = 64  # bytes, which XLA asks of an array that it is to use in place
IMAGES_MAPPED = 32  # at once: the system maps far more than each one's own pages


@dataclass(frozen=True, eq=False)
class ImageSet:
    """Decoded and preprocessed images, sorted by class. `Dataset.read` gives one.

    Attributes:
        images: uint8 (images, height, width, channels), class after class in the order of `names`.
        names: The classes.
        counts: The number of images of each.
        orientations: With 4, evaluation takes each quarter turn of a class as a class of its own.
    """

    images: np.ndarray
    names: tuple[str, ...]
    counts: np.ndarray
    orientations: int = 1

    @property
    def labels(self) -> np.ndarray:
        """Each image's class, as an index into `names`, with the shape (images,)."""
        return np.arange(len(self.names)).repeat(self.counts)

    @property
    def sizes(self) -> dict[str, int]:
        """The number of images, by class name."""
        return dict(zip(self.names, self.counts.tolist(), strict=True))

    @property
    def groups(self) -> np.ndarray:
        """Each class's group, (classes,). Names such as `alphabet/letter` share one by alphabet."""
        return np.unique([name.rpartition("/")[0] for name in self.names], return_inverse=True)[1]

    def on_device(self) -> "ImageBank":
        """The images as an `ImageBank` on the device, for `sample_episode` and the train step."""
        import jax  # the rest of this package reads data without it

        from fsl_jax.episodes import ImageBank

        return ImageBank(*jax.device_put((self.images, self.counts, self.groups)))

    def select(self, names: Sequence[str]) -> "ImageSet":
        """An `ImageSet` of these classes alone, in this order."""
        by_name = dict(zip(self.names, np.split(self.images, self.counts.cumsum()), strict=False))
        chosen = [by_name[name] for name in names]
        counts = np.array([len(images) for images in chosen])
        return ImageSet(np.concatenate(chosen), tuple(names), counts, self.orientations)


def without_impostors(images: ImageSet, impostors: Mapping[str, str] | None) -> ImageSet:
    """They come last, as `Dataset.with_impostors` orders them, so nothing is copied."""
    kept = len(set(images.names) - set((impostors or {}).values()))
    if kept == len(images.names):
        return images
    counts = images.counts[:kept]
    return ImageSet(images.images[: counts.sum()], images.names[:kept], counts)


def take(images: ImageSet, indices: np.ndarray) -> np.ndarray:
    """`images.images[indices]`. Pages that were read from a disk are handed back at once."""
    stored = images.images
    if not (isinstance(stored.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED")):
        return stored[indices]
    taken = np.empty((indices.size, *stored.shape[1:]), stored.dtype)
    for start in range(0, indices.size, IMAGES_MAPPED):
        taken[start : start + IMAGES_MAPPED] = stored[
            indices.ravel()[start : start + IMAGES_MAPPED]
        ]
        stored.base.madvise(mmap.MADV_DONTNEED)
    return taken.reshape(*indices.shape, *stored.shape[1:])


def in_parts(images: ImageSet, rows: np.ndarray) -> list[np.ndarray]:
    """`rows`, in parts whose pixels are of a size to hold in memory."""
    return np.array_split(rows, math.ceil(len(rows) * images.images[:1].nbytes / PART_BYTES))


def read_classes(
    classes: Mapping[str, Sequence[ImageSource]],
    preprocessing: Preprocessing,
    reader: Reader = STRICT,
) -> ImageSet:
    sources = [source for files in classes.values() for source in files]
    labels = np.arange(len(classes)).repeat([len(files) for files in classes.values()])
    _require_room(len(sources), preprocessing)
    images, kept = _aligned((len(sources), *preprocessing.shape)), list[int]()
    groups = reader.read(sources, preprocessing, Grouping(DECODED_TOGETHER, DECODED_TOGETHER))
    for picture in itertools.chain.from_iterable(groups):
        images[len(kept)] = picture.pixels
        kept.append(picture.position)
    counts = np.bincount(labels[kept], minlength=len(classes))
    if empty := [name for name, count in zip(classes, counts, strict=True) if not count]:
        raise nothing_readable(f"class {', '.join(empty)}")
    return ImageSet(images[: len(kept)], tuple(classes), counts)


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    """Empty pixels, which every CPU device can share with no copy."""
    space = np.empty(math.prod(shape) + ALIGNMENT, np.uint8)
    return space[-space.ctypes.data % ALIGNMENT :][: math.prod(shape)].reshape(shape)


def _require_room(count: int, preprocessing: Preprocessing) -> None:
    """Half of the memory, since selecting classes or placing them on a device makes a copy."""
    size = either(command=argument("image_size"), python="the preprocessing's size")
    require_memory(
        count * math.prod(preprocessing.shape),
        f"{count:,} images of shape {preprocessing.shape}",
        if_offered("image_size", f"lower {size}, or ") + "use fewer images",
        allowed_bytes() // 2,
    )
