"""From images to features, a chunk at a time, so that memory does not grow with their number."""

import dataclasses
import itertools
import math
from collections.abc import Collection, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import jax
import numpy as np

from fsl_jax.batches import batch_factor
from fsl_jax.data.images.drawings import SAMPLED, warn_unless_drawings
from fsl_jax.data.images.opening import ImageFile, ImageSource, content_digest, readable
from fsl_jax.data.images.reader import STRICT, Faults, Grouping, Picture, Reader, nothing_readable
from fsl_jax.features import BORDER, LAYERS, MAPS, VECTOR, Features, PendingMaps, bytes_of
from fsl_jax.heads.scenes import borders_of
from fsl_jax.jobs import copies
from fsl_jax.jobs.feature_cache import FeatureCache
from fsl_jax.models.encoder import Encoder, feature_shapes
from fsl_jax.system.memory import allowed_bytes, require_memory

USUAL = (VECTOR, LAYERS)  # every job asks for these, so that all of them share the cache
IMAGES_A_CHUNK, BYTES_A_CHUNK = 256, 2**25
PIXELS_A_DEVICE = 16 * 224**2  # a few seconds of a backbone, which is all that Ctrl-C can lose
# How an image's record in the cache starts. Its features follow, in shapes that depend on its own.
HEADER = [
    ("shape", np.int16, 3),
    ("faults", bool, len(Faults._fields)),
    ("digest", np.int64),
    ("checksum", np.int32, copies.CHECKSUMS),
    ("sketch", np.uint8, copies.SKETCH_SHAPE),
]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Embedded:
    """Images that could be read, with a row for each in every field.

    Attributes:
        positions: Their places in the input.
        paths: Their paths, or for an image in memory a name such as `<image 3>`.
        sources: What reads each again, or None for the examples of a saved classifier.
        features: Those that were asked for, and the border.
        sketches: Tiny copies of the images, by which one is known in another size or format.
        digests: What recognises the same pixels again.
        checksums: What does so in an exported file.
    """

    positions: np.ndarray
    paths: np.ndarray
    sources: np.ndarray
    features: Features
    sketches: np.ndarray
    digests: np.ndarray
    checksums: np.ndarray

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: Any) -> "Embedded":
        return jax.tree.map(lambda array: array[rows], self)

    def only(self, names: Collection[str]) -> "Embedded":
        """With these features and the border, and no others."""
        return dataclasses.replace(self, features=self.features.only({*names, BORDER}))

    def copies_in(self, other: "Embedded") -> np.ndarray:
        """Which of these images `other` holds. The oldest saved ones have only their sketches."""
        unknown = other.digests == copies.NO_DIGEST
        found = np.isin(self.digests, other.digests[~unknown])
        found[copies.alike(self.sketches, other.sketches[unknown])[:, 0]] = True
        return found


@dataclass(frozen=True)
class Embedder:
    """A reader, joined to an encoder and to the cache of features. Every job embeds through one."""

    model: Encoder
    cache: bool = True
    reader: Reader = STRICT

    def through(self, reader: Reader) -> "Embedder":
        return dataclasses.replace(self, reader=reader)

    def chunks(
        self,
        sources: Iterable[ImageSource],
        names: Collection[str] = USUAL,
        uncached: Collection[str] = (),
        most: int | None = None,
    ) -> Generator[Embedded, None, None]:
        """The named features of the images, in order, and of up to `most` at a time.

        The features named `uncached` are not stored, so only a chunk of new images has them.
        """
        model, most, first_few = self.model, most or IMAGES_A_CHUNK, list[ImageSource]()
        records = _Records(self, set(names) - {BORDER})
        most_new = max(1, PIXELS_A_DEVICE // math.prod(model.preprocessing.shape[:2]))
        most_new = min(most, most_new * len(model.devices) * batch_factor())
        most = min(most, max(most_new, BYTES_A_CHUNK // self._bytes_each(names)))
        groups = self.reader.read(
            sources, model.preprocessing, Grouping(most, most_new, records.look_up)
        )
        with closing(records.store), closing(groups):
            for pictures in groups:
                first_few += [each.source for each in pictures[: SAMPLED - len(first_few)]]
                for _, of_one_shape in itertools.groupby(pictures, records.shape_of):
                    yield records.embedded(list(of_one_shape), uncached)
        if model.preprocessing.colour == "ink":
            warn_unless_drawings(readable(first_few))

    def whole(self, sources: Sequence[ImageSource], names: Collection[str] = USUAL) -> Embedded:
        """All the `chunks` as one."""
        self.require_room(len(sources), names)
        whole, count = None, 0
        for chunk in self.chunks(sources, names):
            if whole is None:  # filled in place: joining the chunks would take twice the memory
                whole = jax.tree.map(
                    lambda a: np.empty((len(sources), *a.shape[1:]), a.dtype), chunk
                )
            for array, part in zip(*map(jax.tree.leaves, (whole, chunk)), strict=True):
                array[count : count + len(chunk)] = part
            count += len(chunk)
        if whole is None:
            raise nothing_readable("the input")
        return whole[:count]

    def with_pending_maps(self, images: Embedded) -> Features:
        """Their features. Maps that they lack are computed for the rows that a head asks for."""

        def compute(sources: np.ndarray) -> tuple[Any, ...]:
            return self.whole(sources.tolist(), [*USUAL, MAPS]).features.maps

        maps: Any = images.features.maps or PendingMaps(images.sources, compute)
        return dataclasses.replace(images.features, maps=maps)

    def store(self, names: Collection[str]) -> FeatureCache:
        """The cache of the named features. Close it after use."""
        return FeatureCache(self.model, names, self.cache)

    def require_room(self, count: int, names: Collection[str]) -> None:
        needed, what = count * self._bytes_each(names), f"the features of {count:,} images"
        require_memory(needed, what, "take fewer at once", allowed_bytes() // 4)

    def _bytes_each(self, names: Collection[str]) -> int:
        return np.dtype(HEADER).itemsize + bytes_of(feature_shapes(self.model, names))


def objects(items: Sequence[Any]) -> np.ndarray:
    """An array of the items as they are. `np.array` would look inside an image."""
    return np.fromiter(items, object, len(items))


class _Records:
    """Each image's features as bytes: from the cache, or else from the encoder and into it."""

    def __init__(self, embedder: Embedder, names: Collection[str]) -> None:
        self.store, self._model, self._names = embedder.store(names), embedder.model, names
        self._keys, self._contents = dict[int, str](), dict[int, bytes]()
        self._layout = cache(partial(_layout, self._model, names))

    def look_up(self, position: int, source: ImageSource) -> Faults | None:
        if isinstance(source, ImageFile) and self.store.enabled:
            if content := self.store.get(key := content_digest(source)):
                self._contents[position] = content
                return Faults(*np.frombuffer(content, HEADER, 1)["faults"][0].tolist())
            self._keys[position] = key
        return None

    def shape_of(self, picture: Picture) -> tuple[int, ...]:
        if picture.pixels is not None:
            return picture.pixels.shape
        return tuple(
            np.frombuffer(self._contents[picture.position], HEADER, 1)["shape"][0].tolist()
        )

    def embedded(self, pictures: list[Picture], uncached: Collection[str]) -> Embedded:
        new = [picture for picture in pictures if picture.pixels is not None]
        computed = self._compute(new, uncached) if new else Features()
        layout, structure = self._layout(*self.shape_of(pictures[0]))
        content = b"".join(self._contents.pop(picture.position) for picture in pictures)
        records = np.frombuffer(content, layout)
        arrays = [records[str(number)].copy() for number in range(structure.num_leaves)]
        features = computed if len(new) == len(pictures) else structure.unflatten(arrays)
        return Embedded(
            np.array([picture.position for picture in pictures]),
            objects([picture.name for picture in pictures]),
            objects([picture.source for picture in pictures]),
            dataclasses.replace(features, border=borders_of(records["sketch"])),
            records["sketch"].copy(),
            records["digest"].copy(),
            records["checksum"].copy(),
        )

    def _compute(self, pictures: list[Picture], uncached: Collection[str]) -> Features:
        pixels = np.stack([picture.pixels for picture in pictures])
        features = self._model.features(pixels, [*self._names, *uncached])
        records = np.zeros(len(pixels), self._layout(*pixels.shape[1:])[0])
        records["shape"], records["faults"] = pixels.shape[1:], [each.faults for each in pictures]
        blank = [each.faults.blank or each.faults.off_scale for each in pictures]
        records["digest"] = np.where(blank, copies.NO_DIGEST, list(map(copies.digest, pixels)))
        records["checksum"] = copies.checksums_of(pixels)
        records["sketch"] = copies.sketches_of(pixels)
        for number, rows in enumerate(jax.tree.leaves(features.only(self._names))):
            records[str(number)] = rows
        contents = {p.position: row.tobytes() for p, row in zip(pictures, records, strict=True)}
        self.store.put({self._keys.pop(n): row for n, row in contents.items() if n in self._keys})
        self._contents |= contents
        return features


def _layout(model: Encoder, names: Collection[str], *shape: int) -> tuple[np.dtype, Any]:
    """The record of an image of this shape, and the structure of the features in it."""
    shapes, structure = jax.tree.flatten(feature_shapes(model, names, shape))
    fields = [(str(number), each.dtype, each.shape[1:]) for number, each in enumerate(shapes)]
    return np.dtype([*HEADER, *fields]), structure
