"""How well a model tells same from different, on a user's list of pairs."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from fsl_jax.data.images.opening import ImageSource, settled
from fsl_jax.data.images.reader import Progress, Reader, unwatched
from fsl_jax.data.sources.pair_lists import read_pairs
from fsl_jax.errors import FewShotWarning, InputError, counted
from fsl_jax.evaluation.error_rates import Trials, error_rates, figures_of
from fsl_jax.evaluation.statistics import half_width
from fsl_jax.jobs import copies
from fsl_jax.jobs.classifier import Classifier
from fsl_jax.jobs.comparer import Comparer, without_repeats
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.seen_classes import is_pretrained, seen_among
from fsl_jax.naming import argument
from fsl_jax.system.files import PathLike


def verify(
    pairs: PathLike | Iterable[tuple[ImageSource, ImageSource, bool]],
    model: Encoder | PathLike | Classifier = "auto",
    *,
    cache: bool = True,
    false_accepts: float | None = None,
    impostors: str | None = None,
    skip_unreadable: bool = False,
    progress: Progress = unwatched,
) -> dict[str, Any]:
    """The error rates of `compare` on labelled pairs, at a threshold that is not chosen on them.

    `roc_auc`, `eer`, `tar_at_far` and `accuracy` are of all the pairs, and `impostors` has the
    figures of each kind. `ci95` counts no more trials than there are images to make separate pairs
    of. `eer_interval` is a 95% interval, with the identities resampled. `left_out` are pairs of one
    image with its own copy, of classes that the model has seen, or with one of a classifier's
    examples. One model, and one scale for 16-bit images, serve the whole list.

    Args:
        pairs: Two images and whether they show the same class, or a CSV of `a`, `b` and `same`.
        model: A model or its name, or a classifier, whose examples then set the threshold.
        cache: Keep the features of files on disk, and use those that are there.
        false_accepts: As in `compare`.
        impostors: With `_forg`, a pair from the folders `017` and `017_forg` is a skilled one.
        skip_unreadable: Leave out and count the pairs with a file that cannot be read.
        progress: Called with the number of images that are embedded.
    """
    listed = read_pairs(Path(pairs)) if isinstance(pairs, str | os.PathLike) else list(pairs)
    sources = [settled(image) for a, b, _ in listed for image in (a, b)]
    reader = Reader(skip_unreadable, progress)
    by_digest, places = without_repeats(sources, reader)
    images, digests, places = list(by_digest.values()), list(by_digest), places.reshape(-1, 2)
    support = model if isinstance(model, Classifier) else None
    encoder = model.model if isinstance(model, Classifier) else model
    comparer = Comparer.of(images, encoder, support, cache, reader)
    similarity, used = comparer.similarity, comparer.embedder.model
    threshold = similarity.threshold(false_accepts)
    raw, pixels = comparer.of_pairs(images, places)
    is_known, kept = pixels != copies.NO_DIGEST, ~np.isnan(raw)
    is_twice = np.equal(*places.T) | (np.equal(*pixels.T) & is_known[:, 0])
    is_seen = np.array(seen_among(used, images, digests), bool)[places]
    is_example = is_known & np.isin(pixels, support.examples.images.digests if support else [])
    for left, cause in [
        (is_twice, "being one image twice"),
        (is_seen.any(axis=1), "since the model was trained or chosen on their classes"),
        (is_example.any(axis=1), "since one of their images is in the support set"),
    ]:
        if count := np.sum(left & kept):
            warnings.warn(f"left out {counted(count, 'pair')}, {cause}", FewShotWarning, 2)
        kept &= ~left
    answers = np.array([answer for _, _, answer in listed], bool)
    identities = _identities(images, places, answers)[places[kept]]
    scores, same = similarity.scores(raw[kept]), answers[kept]
    if same.all() or not same.any():
        left_out = "" if kept.all() else f", and {np.sum(~kept)} of these were left out"
        raise InputError(
            f"verification needs pairs of the same class and pairs of different ones{left_out}"
        )
    skilled = _are_skilled(sources, impostors)[kept] & ~same
    kinds = same, skilled, ~same & ~skilled
    scored, owners = (Trials(*(each[kind] for kind in kinds)) for each in (scores, identities))
    result = figures_of(scored, owners, np.asarray, threshold)
    if not impostors:  # nothing says of which kind they are
        result["impostors"] = {"all": result["impostors"]["random"]}
    said = None if threshold is None else scores >= threshold
    accuracy = None if said is None else float(np.mean(said == same))
    trials = min(len(same), len(np.unique(places[kept])) // 2)
    return {
        "pairs": len(same),
        "same": int(same.sum()),
        "left_out": int(np.sum(~kept)),
        "pretrained": is_pretrained(used),
        **result,
        **error_rates(
            scores[same], scores[~same], np.vstack([identities[same], identities[~same]])
        ),
        "accuracy": accuracy,
        "ci95": None if accuracy is None else half_width(accuracy, trials),
    }


def _identities(images: list[Any], pairs: np.ndarray, same: np.ndarray) -> np.ndarray:
    """Each image's folder if the answers agree with that, and else its chain of same pairs."""
    from scipy.sparse import coo_array, csgraph

    names = [str(Path(getattr(image, "name", "")).parent) for image in images]
    folders = np.unique(names, return_inverse=True)[1]
    if (np.equal(*folders[pairs].T) == same).all():
        return folders
    links = coo_array((np.ones(same.sum()), pairs[same].T), (len(images),) * 2)
    return csgraph.connected_components(links, directed=False)[1]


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
