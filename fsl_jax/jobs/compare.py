"""Whether two images show the same class."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fsl_jax.data.images.reading import ImageFile, Images, ImageSource, content_digest, settled
from fsl_jax.data.sources.folders import listed
from fsl_jax.data.sources.pair_lists import read_pairs
from fsl_jax.data.sources.support import Support
from fsl_jax.errors import InputError
from fsl_jax.features import VECTOR
from fsl_jax.jobs.classifier import Classifier
from fsl_jax.jobs.embedding import Progress, embed_chunks, require_room, unwatched
from fsl_jax.jobs.similarity import Similarity, scores_of, similarity_for, threshold_of
from fsl_jax.models.encoder import Encoder
from fsl_jax.system.files import PathLike

MOST_REFERENCES = 200


class Comparison(NamedTuple):
    """What `compare` says.

    Attributes:
        same: Whether `score` reaches `threshold`. It is None where no threshold applies.
        score: With a fitted threshold, the chance of "the same class". Otherwise it is a similarity
            from 0 to 1, which only ranks pairs.
        threshold: The least score that counts as the same, or None.
    """

    same: bool | None
    score: float
    threshold: float | None


def compare(
    a: ImageSource,
    b: Images,
    model: Encoder | PathLike = "auto",
    *,
    support: Support | Classifier | None = None,
    threshold: float | None = None,
    false_accepts: float | None = None,
    cache: bool = True,
) -> Comparison:
    """Whether two images show the same class. Their order does not matter.

    A trained model has a threshold from its validation classes. A pretrained backbone cannot know
    what "the same" means to you, so it gives a verdict only with `support` or `threshold`.

    Args:
        a: An image.
        b: Another, or several references of one class, which give a surer answer.
        model: An encoder or its name. `auto` chooses by the images.
        support: Labelled images of the same kind, as for `Classifier.from_examples`, or a
            classifier, whose model is then used. They show what "the same" means, and need not
            hold the classes of `a` and `b`.
        threshold: The least score that counts as the same, in place of the fitted one.
        false_accepts: Put the threshold where this share of impostors passed: those of the
            validation classes, or of `support`. By default, it makes the fewest mistakes.
        cache: Keep the features of files on disk, and use those that are there.
    """
    query, references = settled(a), list(listed(b))
    if len(references) > 1:  # a copy would make them seem to agree better than they do
        references = list(distinct(references)[0].values())
    if not 0 < len(references) <= MOST_REFERENCES:
        raise InputError(f"give from 1 to {MOST_REFERENCES} references, not {len(references)}")
    similarity = similarity_for([query, *references], model, support, cache)
    raw, operating = similarity.against(points_of(similarity, [query, *references], cache))
    cut = threshold_of(operating, threshold, false_accepts)
    return _comparisons(scores_of(raw, operating), cut)[0]


def compare_pairs(
    pairs: PathLike | Iterable[Sequence[Any]],
    model: Encoder | PathLike = "auto",
    *,
    support: Support | Classifier | None = None,
    threshold: float | None = None,
    false_accepts: float | None = None,
    cache: bool = True,
    progress: Progress = unwatched,
) -> list[Comparison]:
    """`compare` for each of the `pairs`, in order. Each image is embedded once.

    `pairs` are two images each, or a table with the columns `a` and `b`. `progress` is called
    with the number of images that are embedded.
    """
    is_table = isinstance(pairs, str | os.PathLike)
    rows: Any = read_pairs(Path(pairs), answered=False) if is_table else pairs  # type: ignore[arg-type]
    by_digest, places = distinct([settled(image) for row in rows for image in row[:2]])
    if not (images := list(by_digest.values())):
        return []
    similarity = similarity_for(images, model, support, cache)
    cut = threshold_of(similarity.operating, threshold, false_accepts)
    raw = similarity.of_pairs(points_of(similarity, images, cache, progress), places.reshape(-1, 2))
    return _comparisons(scores_of(raw, similarity.operating), cut)


def distinct(sources: Sequence[ImageSource]) -> tuple[dict[str, ImageSource], np.ndarray]:
    """Each picture once, by its digest, and the place of each of `sources` among them."""
    digests: dict[int | Path, str] = {}
    numbers: dict[str, tuple[int, ImageSource]] = {}
    places = []
    for source in sources:
        key = (isinstance(source, ImageFile) and source.path) or id(source)
        digests[key] = digests.get(key) or content_digest(source)
        places.append(numbers.setdefault(digests[key], (len(numbers), source))[0])
    return {digest: source for digest, (_, source) in numbers.items()}, np.array(places, int)


def points_of(
    similarity: Similarity,
    images: Sequence[ImageSource],
    cache: bool,
    progress: Progress = unwatched,
) -> np.ndarray:
    require_room(similarity.model, len(images), [VECTOR])
    parts = []
    for chunk in embed_chunks(similarity.model, images, cache=cache):
        parts.append(similarity.points(chunk.features))
        progress(int(chunk.positions[-1]) + 1)
    return np.concatenate(parts)


def _comparisons(scores: np.ndarray, cut: float | None) -> list[Comparison]:
    return [Comparison(None if cut is None else s >= cut, s, cut) for s in scores.tolist()]
