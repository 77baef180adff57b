"""Whether two images show the same class."""

import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fsl_jax.data.images.opening import (
    Images,
    ImageSource,
    name_of,
    settled,
)
from fsl_jax.data.images.reader import Progress, Reader, unwatched
from fsl_jax.data.sources.folders import listed
from fsl_jax.data.sources.pair_lists import read_pairs
from fsl_jax.data.sources.support import Support
from fsl_jax.errors import InputError
from fsl_jax.jobs.classifier import Classifier
from fsl_jax.jobs.comparer import Comparer, without_repeats
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.similarity import Similarity
from fsl_jax.naming import argument
from fsl_jax.settings import require_range
from fsl_jax.system.files import PathLike

MOST_REFERENCES = 200


class Comparison(NamedTuple):
    """The result of `compare`: a score, and a verdict if a threshold applies.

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
    skip_unreadable: bool = False,
    cache: bool = True,
    progress: Progress = unwatched,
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
        false_accepts: The share of impostors that may pass, on average. A low one takes many
            validation classes, or classes in `support`. By default, the threshold makes the fewest
            mistakes.
        skip_unreadable: Skip and count the references and examples that cannot be read.
        cache: Keep the features of files on disk, and use those that are there.
        progress: Called with the number of images that are embedded.
    """
    reader = Reader(skip_unreadable, progress)
    # A copy would make the references seem to agree better than they do.
    references = list(without_repeats(list(listed(b, reader)), reader)[0].values())
    if not 0 < len(references) <= MOST_REFERENCES:
        raise InputError(f"give from 1 to {MOST_REFERENCES} references, not {len(references)}")
    images = [settled(a), *references]
    comparer = Comparer.of(images, model, support, cache, reader)
    positions, points = comparer.points(images)
    if positions[0] or len(points) < 2:
        raise InputError(f"{name_of(images[0], 0)}, or every one of its references, cannot be read")
    similarity, count = comparer.similarity, len(points) - 1
    least = _threshold(similarity, threshold, false_accepts, count)
    return _comparison(similarity.scores(similarity.against(points), count).item(), least)


def compare_pairs(
    pairs: PathLike | Iterable[Sequence[Any]],
    model: Encoder | PathLike = "auto",
    *,
    support: Support | Classifier | None = None,
    threshold: float | None = None,
    false_accepts: float | None = None,
    skip_unreadable: bool = False,
    cache: bool = True,
    progress: Progress = unwatched,
) -> list[Comparison | None]:
    """`compare` for each of the `pairs`, in order. No pair affects another.

    `pairs` are two images each, or a table with the columns `a` and `b`. A pair with an image that
    is skipped as unreadable gets None.
    """
    is_table = isinstance(pairs, str | os.PathLike)
    rows: Any = read_pairs(Path(pairs), answered=False) if is_table else pairs  # type: ignore[arg-type]
    reader = Reader(skip_unreadable, progress)
    by_digest, places = without_repeats([settled(one) for row in rows for one in row[:2]], reader)
    if not (images := list(by_digest.values())):
        return []
    indices, answers = places.reshape(-1, 2), dict[int, Comparison]()
    for comparer, some in Comparer.by_pair(images, indices, model, support, cache, reader):
        least = _threshold(comparer.similarity, threshold, false_accepts)
        scores = comparer.similarity.scores(comparer.of_pairs(images, indices[some])[0]).tolist()
        found = zip(some.tolist(), scores, strict=True)
        answers |= {row: _comparison(score, least) for row, score in found if not math.isnan(score)}
    if not answers:
        raise InputError("no pair has two images that can be read")
    return [answers.get(row) for row in range(len(indices))]


def _threshold(
    similarity: Similarity, given: float | None, false_accepts: float | None, references: int = 1
) -> float | None:
    if given is None:
        return similarity.threshold(false_accepts, references)
    require_range("threshold", given, 0, 1)
    if false_accepts is not None:
        raise InputError(f"give {argument('threshold')} or {argument('false_accepts')}, not both")
    return given


def _comparison(score: float, least: float | None) -> Comparison:
    return Comparison(None if least is None else score >= least, score, least)
