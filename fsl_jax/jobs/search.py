"""A query's nearest images in a gallery, by the similarity that `compare` uses."""

import io
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

import numpy as np

from fsl_jax.data.images.opening import ImageFile, Images, ImageSource, content_digest, name_of
from fsl_jax.data.images.reader import Progress, Reader, nothing_readable, unwatched
from fsl_jax.data.sources.folders import listed
from fsl_jax.data.sources.support import Support
from fsl_jax.features import VECTOR, Features, concatenated
from fsl_jax.jobs.classifier import Classifier
from fsl_jax.jobs.comparer import Comparer
from fsl_jax.jobs.embedder import USUAL, Embedder
from fsl_jax.models.encoder import Encoder
from fsl_jax.settings import require_range
from fsl_jax.system.files import PathLike, digest_of

SHELF = 1024  # images, on average


class Match(NamedTuple):
    """A result of `search`: a gallery image's `path`, and its `score` as in `compare`."""

    path: str
    score: float


def search(
    queries: Images,
    gallery: Images,
    model: Encoder | PathLike = "auto",
    *,
    top_k: int = 5,
    support: Support | Classifier | None = None,
    skip_unreadable: bool = False,
    cache: bool = True,
    progress: Progress = unwatched,
) -> list[tuple[str, list[Match]]]:
    """The images of a gallery that are most like each query.

    It gives each query's path, and its `top_k` matches, best first.

    A query that is in the gallery is not its own match, but a copy in another file is.
    Both are images, folders or zips. `progress` is called with the number of the gallery's images
    that are done. The other arguments are as in `compare`.
    """
    require_range("top_k", top_k, 1)
    reader = Reader(skip_unreadable)
    asked, held = list(listed(queries, reader)), list(listed(gallery, reader))
    comparer = Comparer.of(held, model, support, cache, reader)
    (read, points), similarity = comparer.points(asked), comparer.similarity
    names = USUAL if similarity.metric else [VECTOR]
    best, places = np.empty((len(read), 0), np.float32), np.empty((len(read), 0), int)
    for positions, features in _shelves(comparer.embedder, held, names, progress):
        best = np.concatenate(
            [best, similarity.of_all(points, similarity.points(features))], axis=1
        )
        places = np.concatenate([places, np.tile(positions, (len(read), 1))], axis=1)
        kept = np.argsort(-best, axis=1, kind="stable")[:, : top_k + 1]  # one may be the query
        best, places = (np.take_along_axis(each, kept, axis=1) for each in (best, places))
    if not places.size:
        raise nothing_readable("the gallery")
    found = []
    for number, row, scores in zip(read, places, similarity.scores(best).tolist(), strict=True):
        query, ranked = _whereabouts(asked[number]), zip(row, scores, strict=True)
        others = [
            Match(name_of(held[n], n), s) for n, s in ranked if _whereabouts(held[n]) != query
        ]
        found.append((name_of(asked[number], number), others[:top_k]))
    return found


def _whereabouts(image: ImageSource) -> str:
    """An image in memory has no path, so its content stands for one."""
    name = name_of(image, 0)
    return content_digest(image) if name.startswith("<") else os.path.realpath(name)


def _shelves(
    embedder: Embedder, images: Sequence[ImageSource], names: Sequence[str], progress: Progress
) -> Iterator[tuple[np.ndarray, Features]]:
    """The places of some images, and their named features.

    Reading each file, to find its features by its content, would take most of a search's time.
    So a shelf of files is cached too, by their sizes and times. The names decide where a shelf
    ends, and so a new file disturbs only its own.
    """
    ends = [
        number + 1
        for number, image in enumerate(images)
        if zlib.crc32(name_of(image, number).encode(errors="replace")) % SHELF == 0
    ]
    ends = sorted({*ends, len(images)} - {0})
    with closing(embedder.store(names)) as store:
        for start, end in zip([0, *ends], ends, strict=False):
            shelf = images[start:end]
            key = store.enabled and _identity(shelf)
            if key and (content := store.get(key)):
                *layers, vector = np.load(io.BytesIO(content)).values()
                yield np.arange(start, end), Features(vector, tuple(layers))
            else:
                found = []
                for chunk in embedder.chunks(shelf):
                    found.append((chunk.positions + start, chunk.features.only(names)))
                    progress(start + int(chunk.positions[-1]) + 1)
                if not found:
                    continue
                positions, features = concatenated(found)
                if key and len(positions) == len(shelf):
                    np.savez(stored := io.BytesIO(), *features.layers, features.vector)
                    store.put({key: stored.getvalue()})
                yield positions, features
            progress(end)


def _identity(shelf: Sequence[ImageSource]) -> str | None:
    """It changes whenever a file does. Only files on a disk have one."""
    paths = [image.path for image in shelf if isinstance(image, ImageFile) and image.path]
    with suppress(OSError):  # reading the file will say why
        states = (path.stat() for path in paths)
        facts = [(s.st_dev, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in states]
        return "shelf " + digest_of([repr(facts).encode()]) if len(paths) == len(shelf) else None
    return None
