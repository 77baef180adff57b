"""How well a model tells same from different, on a user's list of pairs."""

import os
import warnings
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fsl_jax.data.images.reading import ImageSource, settled
from fsl_jax.data.sources.pair_lists import read_pairs
from fsl_jax.errors import FewShotWarning, InputError
from fsl_jax.evaluation.statistics import half_width
from fsl_jax.jobs.classifier import Classifier
from fsl_jax.jobs.compare import distinct, points_of
from fsl_jax.jobs.similarity import scores_of, similarity_for, threshold_of
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.seen_classes import seen_among
from fsl_jax.naming import argument
from fsl_jax.system.files import PathLike
from fsl_jax.verification import Trials, error_rates, figures_of


def verify(
    pairs: PathLike | Iterable[tuple[ImageSource, ImageSource, bool]],
    model: Encoder | PathLike | Classifier = "auto",
    *,
    cache: bool = True,
    false_accepts: float | None = None,
    impostors: str | None = None,
) -> dict[str, Any]:
    """How `compare` does on a list of pairs, at a `threshold` that is not chosen on them.

    `roc_auc`, `eer`, `tar_at_far` and `accuracy` are of all the pairs, and `impostors` has the
    figures of each kind. `ci95` counts no more trials than there are images to make separate pairs
    of. `left_out` are pairs of one image with its own copy, or of classes that the model has seen.

    Args:
        pairs: Two images and whether they show the same class, or a CSV of `a`, `b` and `same`.
        model: A model or its name, or a classifier, whose examples then set the threshold.
        cache: Keep the features of files on disk, and use those that are there.
        false_accepts: As in `compare`.
        impostors: With `_forg`, a pair from the folders `017` and `017_forg` is a skilled one.
    """
    listed = read_pairs(Path(pairs)) if isinstance(pairs, str | os.PathLike) else list(pairs)
    sources = [settled(image) for a, b, _ in listed for image in (a, b)]
    by_digest, places = distinct(sources)
    images, digests, places = list(by_digest.values()), list(by_digest), places.reshape(-1, 2)
    if isinstance(model, Classifier):
        similarity = similarity_for(images, model.model, model, cache)
    else:
        similarity = similarity_for(images, model, None, cache)
    threshold = threshold_of(similarity.operating, None, false_accepts)
    seen = np.array(seen_among(similarity.model, images, digests), bool)[places].any(axis=1)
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
    skilled = _are_skilled(sources, impostors)[counted] & ~same
    raw = similarity.of_pairs(points_of(similarity, images, cache), places[counted])
    scores_for = partial(scores_of, operating=similarity.operating)
    result = figures_of(
        Trials(raw[same], raw[skilled], raw[~same & ~skilled]), scores_for, threshold
    )
    if not impostors:  # nothing says of which kind they are
        result["impostors"] = {"all": result["impostors"]["random"]}
    accuracy = None if threshold is None else float(np.mean((scores_for(raw) >= threshold) == same))
    trials = min(len(same), len(images) // 2)
    return {
        "pairs": len(same),
        "same": int(same.sum()),
        "left_out": left_out,
        **result,
        **error_rates(raw[same], raw[~same]),
        "accuracy": accuracy,
        "ci95": None if accuracy is None else half_width(accuracy, trials),
    }


def _are_skilled(sources: list[Any], suffix: str | None) -> np.ndarray:
    folders = [Path(getattr(source, "name", "")).parent.name.casefold() for source in sources]
    both = (sorted(two, key=len) for two in zip(folders[::2], folders[1::2], strict=True))
    skilled = np.array([bool(suffix) and b == a + str(suffix).casefold() for a, b in both])
    if suffix and not skilled.any():
        raise InputError(
            f"no pair is from a folder and the same name with {suffix}, "
            f"as {argument('impostors')} says"
        )
    return skilled
