"""From the images and arguments of a comparison to raw similarities."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fsl_jax.data.images.drawings import looks_like_drawing
from fsl_jax.data.images.opening import (
    ImageFile,
    ImageSource,
    UnreadableImageError,
    content_digest,
    extremes_of,
    readable,
)
from fsl_jax.data.images.preprocessing import lacks_levels
from fsl_jax.data.images.reader import Complaints, Reader, nothing_readable
from fsl_jax.data.images.tones import levels_spanning
from fsl_jax.data.sources.support import Support, find_support
from fsl_jax.features import VECTOR, concatenated
from fsl_jax.jobs.classifier import Classifier, caching_only_if
from fsl_jax.jobs.copies import NO_DIGEST
from fsl_jax.jobs.embedder import USUAL, Embedder
from fsl_jax.jobs.examples import Examples
from fsl_jax.jobs.model_choice import by_looks, embedder_for
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.head_choice import AUTO
from fsl_jax.models.similarity import Similarity
from fsl_jax.system.files import PathLike


class Comparer(NamedTuple):
    """An embedder and a similarity, which `compare`, `search` and `verify` all score by."""

    embedder: Embedder
    similarity: Similarity

    @classmethod
    def of(
        cls,
        images: Sequence[ImageSource],
        model: Encoder | PathLike,
        support: Support | Classifier | None,
        cache: bool,
        reader: Reader,
    ) -> "Comparer":
        """From `compare`'s arguments. `support`, or else `images`, settle model and scale."""
        if isinstance(support, Classifier):
            embedder, examples = caching_only_if(support, cache).embedder, support.examples
        elif support is not None:
            classes = find_support(support, reader)
            embedder = embedder_for(model, classes, cache)
            examples = Examples.read(
                embedder.through(Reader(reader.skip_unreadable)), classes, USUAL
            )
        else:
            embedder = embedder_for(model, images, cache)
            return cls(embedder.through(reader), Similarity.of(embedder.model))
        fitted = Similarity.fitted_to(embedder.model, *examples.for_pairs())
        return cls(embedder.through(reader), fitted)

    @classmethod
    def by_pair(
        cls,
        images: Sequence[ImageSource],
        pairs: np.ndarray,
        model: Encoder | PathLike,
        support: Support | Classifier | None,
        cache: bool,
        reader: Reader,
    ) -> Iterator[tuple["Comparer", np.ndarray]]:
        """The comparer that each row of `pairs` would get alone, with all the rows that get it."""
        if support is not None:
            yield cls.of(images, model, support, cache, reader), np.arange(len(pairs))
            return
        for chosen, rows in _by_model(images, pairs, model).items():
            unscaled = cls.of([], model if chosen is None else chosen, None, cache, reader)
            for some in _by_scale(images, pairs, rows, unscaled):
                first = [images[place] for place in pairs[some[0]]]
                yield cls.of(first, unscaled.embedder.model, None, cache, reader), some

    def points(self, images: Sequence[ImageSource]) -> tuple[np.ndarray, np.ndarray]:
        """The places of the images that could be read, and the similarity's points of them."""
        self.embedder.require_room(len(images), [VECTOR])
        chunks = self.embedder.chunks(images)
        if not (parts := [(c.positions, self.similarity.points(c.features)) for c in chunks]):
            raise nothing_readable("the input")
        return concatenated(parts)

    def of_pairs(
        self, images: Sequence[ImageSource], pairs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each row of two indices into `images`, its raw score and its two digests.

        A pair with an image that is skipped gets NaN.
        """
        used, raw = np.unique(pairs), np.full(len(pairs), np.nan)
        digests = np.full(len(images), NO_DIGEST)
        self.embedder.require_room(len(used), [VECTOR])
        chunks = self.embedder.chunks([images[place] for place in used])
        parts = [(used[c.positions], c.digests, self.similarity.points(c.features)) for c in chunks]
        if parts:
            read, found, points = concatenated(parts)
            digests[read] = found
            if (whole := np.isin(pairs, read).all(axis=1)).any():
                raw[whole] = self.similarity.of_pairs(points, np.searchsorted(read, pairs[whole]))
        return raw, digests[pairs]


def _by_model(
    images: Sequence[ImageSource], pairs: np.ndarray, model: Encoder | PathLike
) -> dict[str | None, np.ndarray]:
    """The rows for each model that `auto` chooses. If it is not asked, all are under None."""
    if model != AUTO:
        return {None: np.arange(len(pairs))}
    drawn = np.array([all(map(looks_like_drawing, readable([image]))) for image in images])
    return _rows_by([by_looks(two) for two in drawn[pairs].tolist()])


def _by_scale(
    images: Sequence[ImageSource], pairs: np.ndarray, rows: np.ndarray, comparer: Comparer
) -> list[np.ndarray]:
    if not lacks_levels(comparer.embedder.model.preprocessing):
        return [rows]
    extremes = {place: extremes_of(images[place]) for place in np.unique(pairs[rows])}
    levels = [levels_spanning([extremes[a], extremes[b]]) for a, b in pairs[rows]]
    return [rows[some] for some in _rows_by(levels).values()]


def _rows_by(keys: Sequence[Any]) -> dict[Any, np.ndarray]:
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        rows[key].append(row)
    return {key: np.array(each) for key, each in rows.items()}


def without_repeats(
    sources: Sequence[ImageSource], reader: Reader
) -> tuple[dict[str, ImageSource], np.ndarray]:
    """Each picture once, by its digest, and the place of each of `sources` among them."""
    digests: dict[int | Path, str] = {}
    numbers: dict[str, tuple[int, ImageSource]] = {}
    places = []
    for source in sources:
        key = (isinstance(source, ImageFile) and source.path) or id(source)
        try:
            digests[key] = digests.get(key) or content_digest(source)
        except UnreadableImageError as error:
            Complaints(reader).unreadable(error)  # if it is skipped, embedding will count it
            digests[key] = str(key)
        places.append(numbers.setdefault(digests[key], (len(numbers), source))[0])
    return {digest: source for digest, (_, source) in numbers.items()}, np.array(places, int)
