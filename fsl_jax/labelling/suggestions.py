"""Which images are most worth labelling next."""

import numpy as np

from fsl_jax.data.images.opening import Images
from fsl_jax.data.images.reader import Progress, Reader, unwatched
from fsl_jax.data.sources.folders import listed
from fsl_jax.features import Features
from fsl_jax.heads.metric import Metric, gains_of, parts_of, views_of
from fsl_jax.jobs.classifier import Classifier, caching_only_if, decisions
from fsl_jax.jobs.embedder import USUAL, Embedded
from fsl_jax.jobs.model_choice import embedder_for
from fsl_jax.models.encoder import Encoder
from fsl_jax.settings import require_range
from fsl_jax.system.files import PathLike

MOST_COMPARED = 2000  # a larger pool is stood in for by a sample, since the cost is quadratic
LEAST_DOUBT = 0.05  # a sure answer may still hide a class that nobody has named


def suggest(
    pool: Images,
    count: int,
    classifier: Classifier | None = None,
    *,
    model: Encoder | PathLike = "auto",
    skip_unreadable: bool = False,
    cache: bool = True,
    progress: Progress = unwatched,
) -> list[str]:
    """The paths of the `count` images most worth labelling next, best first.

    Each stands for many images that are in doubt, and that no example or earlier choice is like.

    Args:
        pool: Unlabelled images, or folders or zips of them. Examples among them are passed over.
        count: How many to name.
        classifier: What is labelled so far, if anything.
        model: Without a classifier, the model or its name.
        skip_unreadable: Skip and count the files that cannot be read.
        cache: Keep the features of files on disk, and use those that are there.
        progress: Called with the number of images that are embedded.
    """
    require_range("count", count, 1)
    reader = Reader(skip_unreadable, progress)
    sources = list(listed(pool, reader))
    classifier = classifier and caching_only_if(classifier, cache)
    embedder = classifier.embedder if classifier else embedder_for(model, sources, cache)
    found = embedder.through(reader).whole(sources, classifier.reads if classifier else USUAL)
    return found.paths[most_useful(found, count, classifier)].tolist()


def most_useful(pool: Embedded, count: int, classifier: Classifier | None) -> list[int]:
    doubt, taken, features = np.ones(len(pool)), np.zeros(len(pool), bool), pool.features
    if classifier:
        ((_, decision),) = decisions(classifier, [pool])
        doubt = doubts(decision.chances)
    examples = classifier.examples.images if classifier and len(classifier.examples) else None
    if examples:
        features, taken = features.only(examples.features.names), pool.copies_in(examples)
    coverage = Coverage(features, max(MOST_COMPARED, min(2 * count, 4 * MOST_COMPARED)))
    covered = np.zeros(len(coverage.sample), np.float32)
    if examples:
        covered = coverage.likeness(examples.features).max(axis=0)
    return coverage.choose(count, covered, doubt, taken)


def doubts(chances: np.ndarray) -> np.ndarray:
    """1 where the two best classes tie, and near 0 where the best is sure."""
    if chances.shape[1] < 2:
        return np.ones(len(chances))
    second, best = np.partition(chances, -2, axis=1)[:, -2:].T
    return 1 - (best - second) + LEAST_DOUBT


class Coverage:
    """Greedy facility location: choose the image that brings the most doubt nearer to a label."""

    def __init__(self, features: Features, most: int = MOST_COMPARED) -> None:
        self.sample = np.sort(np.random.default_rng(0).permutation(len(features))[:most])
        sampled = features[self.sample]
        parts = parts_of(sampled)
        self._metric = Metric.around(sampled, views_of(len(parts))[0] * gains_of(parts))
        self._directions = self._metric.directions(sampled)
        self._within = self.likeness(sampled)

    def likeness(self, features: Features) -> np.ndarray:
        """(images, sample), from 0 to 1."""
        return np.maximum(self._metric.directions(features) @ self._directions.T, 0)

    def choose(
        self, count: int, covered: np.ndarray, doubt: np.ndarray, taken: np.ndarray
    ) -> list[int]:
        """`covered` is each sampled image's likeness to a label. The others are of the pool."""
        weights = np.where(taken, 0, doubt)[self.sample].astype(np.float32)
        gains = np.maximum(self._within - covered[None], 0) @ weights
        gains[taken[self.sample]] = -np.inf
        chosen: list[int] = []
        while len(chosen) < count and np.isfinite(gains[best := int(gains.argmax())]):
            # Gains only fall, so a leader that is still ahead once it is updated has won.
            gain = np.maximum(self._within[best] - covered, 0) @ weights
            gains[best] = -np.inf
            if gain >= gains.max():
                chosen.append(int(self.sample[best]))
                covered = np.maximum(covered, self._within[best])
            else:
                gains[best] = gain
        rest = np.setdiff1d(np.flatnonzero(~taken), chosen)
        return (
            chosen + rest[np.argsort(-doubt[rest], kind="stable")][: count - len(chosen)].tolist()
        )
