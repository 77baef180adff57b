"""From images to features, a chunk at a time, so that memory does not grow with their number."""

import math
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

from fsl_jax.batches import batch_factor
from fsl_jax.data.images.drawings import SAMPLED, warn_unless_drawings
from fsl_jax.data.images.faults import Complaints, Faults, prepare
from fsl_jax.data.images.reading import (
    ImageFile,
    ImageSource,
    UnreadableImageError,
    content_digest,
    name_of,
    open_image,
    readable,
    settled,
)
from fsl_jax.errors import InputError
from fsl_jax.features import LAYERS, VECTOR, Features, bytes_of
from fsl_jax.jobs import copies
from fsl_jax.jobs.feature_cache import FeatureCache
from fsl_jax.models.encoder import Encoder, feature_shapes
from fsl_jax.system.memory import allowed_bytes, require_memory

USUAL = (VECTOR, LAYERS)  # every command asks for these, so that all of them share the cache
IMAGES_A_CHUNK, BYTES_A_CHUNK = 256, 2**25
PIXELS_A_DEVICE = 16 * 224**2  # a few seconds of a backbone, which is all that Ctrl-C can lose
DECODERS = 4  # threads, each of which may hold a whole photo

Progress = Callable[[int], None]


def unwatched(done: int) -> None:
    """The `progress` of a caller who shows none."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Embedded:
    """Images that could be read: their places in the input, their names, and what they gave.

    `sources` can be read again. `sketches` and `digests` let a copy be recognised.
    """

    positions: np.ndarray
    names: np.ndarray
    sources: np.ndarray
    features: Features
    sketches: np.ndarray
    digests: np.ndarray

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, rows: Any) -> "Embedded":
        return jax.tree.map(lambda array: array[rows], self)

    def copies_in(self, other: "Embedded") -> np.ndarray:
        """Which of these images show a picture that `other` holds."""
        found = np.isin(self.digests, other.digests) & (self.digests != copies.NO_DIGEST)
        found[copies.alike(self.sketches, other.sketches)[:, 0]] = True
        return found


def objects(items: Sequence[Any]) -> np.ndarray:
    """`np.array` would look inside an image."""
    return np.fromiter(items, object, len(items))


def embed_whole(
    model: Encoder,
    sources: Sequence[ImageSource],
    skip_unreadable: bool = False,
    cache: bool = True,
    progress: Progress = unwatched,
    names: Collection[str] = USUAL,
) -> Embedded:
    require_room(model, len(sources), names)
    whole, count = None, 0
    for chunk in embed_chunks(model, sources, skip_unreadable, cache, names):
        if whole is None:  # filled in place: joining the chunks would take twice the memory
            whole = jax.tree.map(lambda a: np.empty((len(sources), *a.shape[1:]), a.dtype), chunk)
        for array, part in zip(*map(jax.tree.leaves, (whole, chunk)), strict=True):
            array[count : count + len(chunk)] = part
        count += len(chunk)
        progress(int(chunk.positions[-1]) + 1)
    if whole is None:
        raise InputError("there is no image to read")
    return whole[:count]


def require_room(model: Encoder, count: int, names: Collection[str]) -> None:
    each = bytes_of(feature_shapes(model, names)) + math.prod(copies.SKETCH)
    what = f"the features of {count:,} images"
    require_memory(count * each, what, "take fewer at once", allowed_bytes() // 4)


def embed_chunks(
    model: Encoder,
    sources: Iterable[ImageSource],
    skip_unreadable: bool = False,
    cache: bool = True,
    names: Collection[str] = USUAL,
    in_passing: Collection[str] = (),
) -> Generator[Embedded, None, None]:
    """The images before one that cannot be read are yielded before the error is raised.

    The features named `in_passing` are never cached, so only a chunk of new images has them.
    """
    first_few: list[ImageSource] = []

    def noted(source: ImageSource) -> ImageSource:
        source = settled(source)
        if len(first_few) < SAMPLED:
            first_few.append(source)
        return source

    reader = _Reader(model, names, in_passing, cache)
    with Complaints(skip_unreadable) as complaints, closing(reader):
        for group in reader.groups(map(noted, sources)):
            ready: list[_Entry] = []
            for reading in group:
                try:
                    entry = reading.result()
                except UnreadableImageError as error:
                    if ready and not skip_unreadable:
                        yield reader.finish(ready)
                    complaints.unreadable(error)
                    continue
                complaints.note(name_of(entry.source, entry.position), entry.faults)
                ready.append(entry)
            if ready:
                yield reader.finish(ready)
    if model.preprocessing.colour == "ink":
        warn_unless_drawings(readable(first_few))


@dataclass
class _Entry:
    """`record` is what the cache holds. Until `pixels` are embedded, it lacks the features."""

    position: int
    source: ImageSource
    record: np.ndarray
    key: str | None = None
    pixels: np.ndarray | None = None

    @property
    def faults(self) -> Faults:
        return Faults(*self.record["faults"][0].tolist())


class _Reader:
    def __init__(
        self, model: Encoder, names: Collection[str], in_passing: Collection[str], cache: bool
    ) -> None:
        self._model, self._names, self._in_passing = model, names, in_passing
        self._store, self._threads = FeatureCache(model, names, cache), ThreadPoolExecutor(DECODERS)
        self._shapes, self._structure = jax.tree.flatten(feature_shapes(model, names))

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        self._store.close()

    def groups(self, sources: Iterable[ImageSource]) -> Iterator[list[Future[_Entry]]]:
        """Each group is as much as is embedded at once, and its photos are decoded in threads."""
        most_new = max(1, PIXELS_A_DEVICE // math.prod(self._model.preprocessing.shape[:2]))
        most_new *= len(self._model.devices) * batch_factor()
        most = min(IMAGES_A_CHUNK, max(most_new, BYTES_A_CHUNK // self._layout.itemsize))
        group, new = [], 0
        for position, source in enumerate(sources):
            reading = Future[_Entry]()
            try:
                reading, cached = self._start(position, source)
                new += not cached
            except UnreadableImageError as error:
                reading.set_exception(error)
            group.append(reading)
            if len(group) >= most or new >= most_new:
                yield group
                group, new = [], 0
        yield group

    def finish(self, entries: list[_Entry]) -> Embedded:
        found = Features()
        if new := [entry for entry in entries if entry.pixels is not None]:
            pixels = np.stack([entry.pixels for entry in new])  # type: ignore[misc]
            found = self._model.features(pixels, [*self._names, *self._in_passing])
            for number, rows in enumerate(jax.tree.leaves(found.only(self._names))):
                for entry, row in zip(new, rows, strict=True):
                    entry.record[str(number)] = row
            self._store.put({entry.key: entry.record.tobytes() for entry in new if entry.key})
        records = np.concatenate([entry.record for entry in entries])
        arrays = [np.ascontiguousarray(records[str(n)]) for n in range(len(self._shapes))]
        return Embedded(
            np.array([entry.position for entry in entries]),
            objects([name_of(entry.source, entry.position) for entry in entries]),
            objects([entry.source for entry in entries]),
            found if len(new) == len(entries) else jax.tree.unflatten(self._structure, arrays),
            records["sketch"].copy(),
            records["digest"].copy(),
        )

    @cached_property
    def _layout(self) -> np.dtype:
        own = [("faults", bool, len(Faults._fields)), ("sketch", np.uint8, copies.SKETCH)]
        features = [(str(n), each.dtype, each.shape[1:]) for n, each in enumerate(self._shapes)]
        return np.dtype([*own, ("digest", np.int64), *features])

    def _start(self, position: int, source: ImageSource) -> tuple[Future[_Entry], bool]:
        file = source if isinstance(source, ImageFile) else None
        key = content_digest(file) if file and self._store.enabled else None
        if key and (content := self._store.get(key)):
            return _done(_Entry(position, source, np.frombuffer(content, self._layout))), True

        def decoded() -> _Entry:
            pixels, faults = prepare(open_image(source), self._model.preprocessing)
            record = np.zeros(1, self._layout)
            record["faults"], record["sketch"] = faults, copies.sketch(pixels)
            record["digest"] = copies.NO_DIGEST if faults.blank else copies.digest(pixels)
            return _Entry(position, source, record, key, pixels)

        # An archive or a caller's array may be shared, and finding ink holds Python's lock.
        apart = file and file.path and not self._model.preprocessing.finds_ink
        return self._threads.submit(decoded) if apart else _done(decoded()), False


def _done(entry: _Entry) -> Future[_Entry]:
    future = Future[_Entry]()
    future.set_result(entry)
    return future
