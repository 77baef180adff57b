"""From images to features, a chunk at a time, so that memory does not grow with their number."""

import math
from collections.abc import Callable, Generator, Iterable, Sequence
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
from fsl_jax.methods import embed
from fsl_jax.models.head_choice import embed_all, usual_features
from fsl_jax.models.model import Model
from fsl_jax.models.pretrained import record_of

IMAGES_A_CHUNK = 256
PIXELS_A_CHUNK = 32 * 224**2  # a few seconds of a backbone, which is all that Ctrl-C can lose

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
    return jax.eval_shape(lambda x: embed(model.method, model.variables, x), images).shape[1:]


def embed_chunks(
    model: Model, sources: Iterable[ImageSource], skip_unreadable: bool, cache: bool
) -> Generator[Embedded, None, None]:
    """The images before one that cannot be read are yielded before the error is raised."""
    most_new = max(1, PIXELS_A_CHUNK // model.preprocessing.size**2)
    waiting: list[Entry] = []
    first_few: list[ImageSource] = []
    with Complaints(skip_unreadable) as complaints, closing(FeatureCache(model, cache)) as store:
        reader, new = _Reader(model, store), 0
        for position, source in enumerate(map(settled, sources)):
            try:
                entry = reader.read(position, source)
            except UnreadableImageError as error:
                if waiting and not skip_unreadable:
                    yield reader.finish(waiting)
                complaints.unreadable(error)
                continue
            complaints.note(entry.name, entry.faults)
            waiting.append(entry)
            new += entry.features is None
            if len(first_few) < SAMPLED:
                first_few.append(source)
            if len(waiting) >= IMAGES_A_CHUNK or new >= most_new:
                yield reader.finish(waiting)
                waiting, new = [], 0
        if waiting:
            yield reader.finish(waiting)
    if model.preprocessing.colour == "ink":
        warn_unless_drawings(readable(first_few))


class _Reader:
    """A cached entry is its two faults, its sketch and its features, as bytes."""

    def __init__(self, model: Model, store: FeatureCache) -> None:
        self._model, self._store = model, store
        self._shape: Any = None

    def read(self, position: int, source: ImageSource) -> Entry:
        name, cacheable = name_of(source, position), isinstance(source, ImageFile)
        digest = content_digest(source) if cacheable and self._store.enabled else None
        if digest and (content := self._store.get(digest)):
            self._shape = self._shape or feature_shape(self._model)
            small = np.frombuffer(content, np.uint8, math.prod(SKETCH), 2).reshape(SKETCH)
            features = np.frombuffer(content, "<f4", offset=2 + small.size).reshape(self._shape)
            return Entry(
                position, name, digest, Faults(*map(bool, content[:2])), small, None, features
            )
        pixels, faults = prepare(open_image(source), self._model.preprocessing)
        return Entry(position, name, digest, faults, sketch(pixels), pixels)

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
