"""From the images and arguments of a comparison to raw similarities."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fsl_jax.data.images.drawings import SAMPLED, are_photos
from fsl_jax.data.images.opening import (
    ImageFile,
    ImageSource,
    UnreadableImageError,
    content_digest,
    readable,
)
from fsl_jax.data.images.reader import Complaints, Reader
from fsl_jax.data.sources.support import Support, find_support
from fsl_jax.errors import InputError
from fsl_jax.features import VECTOR, concatenated
from fsl_jax.jobs.classifier import Classifier, caching_only_if
from fsl_jax.jobs.embedder import USUAL, Embedder
from fsl_jax.jobs.examples import Examples
from fsl_jax.jobs.model_choice import embedder_for
from fsl_jax.models.encoder import Encoder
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
        """From the arguments of `compare`. `auto` chooses the model by the `images`."""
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
            for_drawings = embedder.model.preprocessing.colour == "ink"
            is_misplaced = for_drawings and are_photos(readable(images[:SAMPLED]))
            own = Similarity() if is_misplaced else Similarity.of(embedder.model)
            return cls(embedder.through(reader), own)
        fitted = Similarity.fitted_to(embedder.model, *examples.for_pairs())
        return cls(embedder.through(reader), fitted)

    def points(self, images: Sequence[ImageSource]) -> tuple[np.ndarray, np.ndarray]:
        """The places of the images that could be read, and the similarity's points of them."""
        self.embedder.require_room(len(images), [VECTOR])
        chunks = self.embedder.chunks(images)
        if not (parts := [(c.positions, self.similarity.points(c.features)) for c in chunks]):
            raise InputError("there is no image to read")
        return concatenated(parts)

    def of_pairs(self, images: Sequence[ImageSource], pairs: np.ndarray) -> np.ndarray:
        """The raw score of each row of two indices into `images`, or NaN if one was skipped."""
        positions, points = self.points(images)
        raw, were_read = np.full(len(pairs), np.nan), np.isin(pairs, positions).all(axis=1)
        if not were_read.any():
            raise InputError("no pair has two images that can be read")
        rows = np.searchsorted(positions, pairs[were_read])
        raw[were_read] = self.similarity.of_pairs(points, rows)
        return raw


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
