"""From images to features, a chunk at a time, so that memory does not grow with their number."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from fsl_jax.data.complaints import Complaints, Faults, prepare
from fsl_jax.data.folders import listed
from fsl_jax.data.images import (
    ImageFile,
    Images,
    ImageSource,
    UnreadableImageError,
    content_digest,
    name_of,
    open_image,
    readable,
    settled,
)
from fsl_jax.data.kinds import SAMPLED, warn_unless_drawings
from fsl_jax.errors import InputError
from fsl_jax.files import PathLike
from fsl_jax.labelling.cache import FeatureCache
from fsl_jax.labelling.choosing import as_model
from fsl_jax.labelling.copies import SKETCH, sketch
from fsl_jax.memory import allowed_bytes, require_memory
from fsl_jax.models.head_choice import all_features, embed_all, usual_features
from fsl_jax.models.model import Model, embedding_devices
from fsl_jax.models.pretrained import record_of

IMAGES_A_CHUNK = 256
PIXELS_A_DEVICE = 16 * 224**2  # a few seconds of a backbone, which is all that Ctrl-C can lose
DECODERS = 4  # threads, each of which may hold a whole photo

Progress = Callable[[int], None]


class Embedded(NamedTuple):
    """Images that could be read: their places in the input, their names, and what they gave."""

    positions: np.ndarray
    names: np.ndarray
    features: np.ndarray
    sketches: np.ndarray


@dataclass
class Entry:
    position: int
    name: str
    digest: str | None
    faults: Faults
    sketch: np.ndarray
    pixels: np.ndarray | None = None
    features: np.ndarray | None = None


def embed_images(
    images: Images,
    model: Model | PathLike = "auto",
    *,
    skip_unreadable: bool = False,
    cache: bool = True,
    progress: Progress = lambda done: None,
) -> tuple[np.ndarray, list[str]]:
    """What `fsl-jax embed` writes: a row of the model's features for each image, and its path.

    Args:
        images: Images, or folders or zips of them.
        model: A model or its name. `auto` chooses by the images.
        skip_unreadable: Skip and count the files that cannot be read.
        cache: Keep the features of files on disk, and use those that are there.
        progress: Called with the number of images that are done.
    """
    sources = list(listed(images, skip_unreadable))
    model = as_model(model, sources)
    found = embed_whole(model, sources, skip_unreadable, cache, progress)
    return usual_features(model, found.features).reshape(len(found.names), -1), found.names.tolist()


def embed_whole(
    model: Model,
    sources: Sequence[ImageSource],
    skip_unreadable: bool,
    cache: bool,
    progress: Progress = lambda done: None,
) -> Embedded:
    require_room(model, len(sources))
    chunks = []
    for chunk in embed_chunks(model, sources, skip_unreadable, cache):
        chunks.append(chunk)
        progress(int(chunk.positions[-1]) + 1)
    if not chunks:
        raise InputError("there is no image to read")
    return joined(chunks)


def joined(chunks: Sequence[Embedded]) -> Embedded:
    return Embedded(*map(np.concatenate, zip(*chunks, strict=True)))


def require_room(model: Model, count: int) -> None:
    each = 4 * math.prod(feature_shape(model)) + math.prod(SKETCH)
    what = f"the features of {count:,} images"
    require_memory(count * each, what, "take fewer at once", allowed_bytes() // 4)


def feature_shape(model: Model) -> tuple[int, ...]:
    if model.is_pretrained:
        return (sum(record_of(model).sizes),)
    images = jax.ShapeDtypeStruct((1, *model.preprocessing.shape), np.float32)
    return jax.eval_shape(lambda x: all_features(model, x), images).shape[1:]


def embed_chunks(
    model: Model, sources: Iterable[ImageSource], skip_unreadable: bool, cache: bool
) -> Generator[Embedded, None, None]:
    """The images before one that cannot be read are yielded before the error is raised."""
    first_few: list[ImageSource] = []

    def noted(source: ImageSource) -> ImageSource:
        source = settled(source)
        if len(first_few) < SAMPLED:
            first_few.append(source)
        return source

    with Complaints(skip_unreadable) as complaints, closing(_Reader(model, cache)) as reader:
        for group in reader.groups(map(noted, sources)):
            ready: list[Entry] = []
            for reading in group:
                try:
                    entry = reading.result()
                except UnreadableImageError as error:
                    if ready and not skip_unreadable:
                        yield reader.finish(ready)
                    complaints.unreadable(error)
                    continue
                complaints.note(entry.name, entry.faults)
                ready.append(entry)
            if ready:
                yield reader.finish(ready)
    if model.preprocessing.colour == "ink":
        warn_unless_drawings(readable(first_few))


class _Reader:
    """A cached entry is its two faults, its sketch and its features, as bytes."""

    def __init__(self, model: Model, cache: bool) -> None:
        self._model, self._store = model, FeatureCache(model, cache)
        self._threads = ThreadPoolExecutor(DECODERS)
        self._shape: Any = None

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        self._store.close()

    def groups(self, sources: Iterable[ImageSource]) -> Iterator[list[Future[Entry]]]:
        """Each group is as much as is embedded at once, and its photos are decoded in threads."""
        most_new = max(1, PIXELS_A_DEVICE // self._model.preprocessing.size**2)
        most_new *= len(embedding_devices(self._model))
        group, new = [], 0
        for position, source in enumerate(sources):
            reading = Future[Entry]()
            try:
                reading, cached = self._start(position, source)
                new += not cached
            except UnreadableImageError as error:
                reading.set_exception(error)
            group.append(reading)
            if len(group) >= IMAGES_A_CHUNK or new >= most_new:
                yield group
                group, new = [], 0
        yield group

    def _start(self, position: int, source: ImageSource) -> tuple[Future[Entry], bool]:
        name, file = name_of(source, position), source if isinstance(source, ImageFile) else None
        digest = content_digest(file) if file and self._store.enabled else None
        if digest and (content := self._store.get(digest)):
            self._shape = self._shape or feature_shape(self._model)
            small = np.frombuffer(content, np.uint8, math.prod(SKETCH), 2).reshape(SKETCH)
            features = np.frombuffer(content, "<f4", offset=2 + small.size).reshape(self._shape)
            faults = Faults(*map(bool, content[:2]))
            return _done(Entry(position, name, digest, faults, small, None, features)), True

        def decoded() -> Entry:
            pixels, faults = prepare(open_image(source), self._model.preprocessing)
            return Entry(position, name, digest, faults, sketch(pixels), pixels)

        # An archive or a caller's array may be shared, and finding ink holds Python's lock.
        apart = file and file.path and self._model.preprocessing.colour != "ink"
        return self._threads.submit(decoded) if apart else _done(decoded()), False

    def finish(self, entries: list[Entry]) -> Embedded:
        contents = {}
        if new := [entry for entry in entries if entry.features is None]:
            pixels = np.stack([entry.pixels for entry in new])  # type: ignore[misc]
            for entry, row in zip(new, embed_all(self._model, pixels), strict=True):
                entry.features = row.astype("<f4")
                if entry.digest:
                    parts = bytes(entry.faults), entry.sketch.tobytes(), entry.features.tobytes()
                    contents[entry.digest] = b"".join(parts)
        self._store.put(contents)
        return Embedded(
            np.array([entry.position for entry in entries]),
            np.array([entry.name for entry in entries], object),
            np.array([entry.features for entry in entries]),
            np.array([entry.sketch for entry in entries]),
        )


def _done(entry: Entry) -> Future[Entry]:
    future = Future[Entry]()
    future.set_result(entry)
    return future
