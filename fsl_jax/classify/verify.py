"""How well a model tells same from different, on a user's list of pairs."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from fsl_jax.calibration import roc_auc
from fsl_jax.classify.classifier import Classifier
from fsl_jax.classify.compare import score_pairs
from fsl_jax.classify.model_choice import as_model
from fsl_jax.data.images.reading import ImageSource, content_digest, settled
from fsl_jax.data.sources.pair_lists import read_pairs
from fsl_jax.errors import FewShotWarning, InputError
from fsl_jax.evaluation.statistics import half_width
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.seen_classes import seen_among
from fsl_jax.system.files import PathLike


def verify(
    pairs: PathLike | Iterable[tuple[ImageSource, ImageSource, bool]],
    model: Encoder | PathLike | Classifier = "auto",
    *,
    cache: bool = True,
) -> dict[str, Any]:
    """`roc_auc`, and the `accuracy` of `compare`, whose `threshold` is not chosen on these pairs.

    `ci95` counts no more trials than there are images to make separate pairs of. `left_out` are
    pairs of one image with its own copy, or of classes that the model has seen. With no threshold,
    only `roc_auc` is known.

    Args:
        pairs: Two images and whether they show the same class, or a CSV of `a`, `b` and `same`.
        model: A model or its name, or a classifier, whose examples then set the threshold.
        cache: Keep the features of files on disk, and use those that are there.
    """
    listed = read_pairs(Path(pairs)) if isinstance(pairs, str | os.PathLike) else list(pairs)
    sources = [settled(image) for a, b, _ in listed for image in (a, b)]
    digests = [content_digest(source) for source in sources]
    _, firsts, places = np.unique(digests, return_index=True, return_inverse=True)
    places = places.reshape(-1, 2)
    images = [sources[first] for first in firsts]
    judge = model if isinstance(model, Classifier) else as_model(model, images)
    encoder = judge.model if isinstance(judge, Classifier) else judge
    seen = np.array(seen_among(encoder, sources, digests), bool).reshape(-1, 2).any(axis=1)
    twice = places[:, 0] == places[:, 1]
    for pairs_left, cause in [
        (twice, "being one image twice"),
        (seen, "since the model was trained or chosen on their classes"),
    ]:
        if pairs_left.any():
            warnings.warn(f"{pairs_left.sum()} pair(s) are left out, {cause}", FewShotWarning, 2)
    counted, left_out = ~(twice | seen), int(np.sum(twice | seen))
    same = np.array([answer for _, _, answer in listed], bool)[counted]
    if same.all() or not same.any():
        raise InputError("verification needs pairs of the same class and pairs of different ones")
    scores, threshold = score_pairs(judge, images, places[counted], cache)
    accuracy = None if threshold is None else float(np.mean((scores >= threshold) == same))
    return {
        "pairs": len(same),
        "same": int(same.sum()),
        "left_out": left_out,
        "roc_auc": roc_auc(scores, same),
        "accuracy": accuracy,
        "ci95": None
        if accuracy is None
        else half_width(accuracy, min(len(same), len(images) // 2)),
        "threshold": threshold,
    }
