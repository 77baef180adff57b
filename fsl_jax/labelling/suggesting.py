"""Which images are most worth labelling next."""

import numpy as np

from fsl_jax.calibration import softmax
from fsl_jax.data.folders import listed
from fsl_jax.data.images import Images
from fsl_jax.files import PathLike
from fsl_jax.heads.auto.distances import in_metric, spread_gains, views_of
from fsl_jax.labelling.answering import Answerer
from fsl_jax.labelling.choosing import as_model
from fsl_jax.labelling.classifier import Classifier, answerer_of, caches
from fsl_jax.labelling.copies import copies
from fsl_jax.labelling.embedding import IMAGES_A_CHUNK, Embedded, Progress, embed_whole
from fsl_jax.models.head_choice import part_sizes, without_pixels
from fsl_jax.models.model import Model
from fsl_jax.settings import require_range

MOST_COMPARED = 2000  # a larger pool is stood in for by a sample, since the cost is quadratic
LEAST_DOUBT = 0.05  # a sure answer may still hide a class that nobody has named


def suggest(
    pool: Images,
    count: int,
    classifier: Classifier | None = None,
    *,
    model: Model | PathLike = "auto",
    skip_unreadable: bool = False,
    cache: bool = True,
    progress: Progress = lambda done: None,
) -> list[str]:
    """The paths of the `count` images most worth labelling next, best first.

    Each stands for many images that are in doubt, and that no example or earlier choice is like.

    Args:
        pool: Unlabelled images, or folders or zips of them. Examples among them are passed over.
        count: How many to name.
        classifier: What is labelled so far, if anything.
        model: Without a classifier, the model or its name.
        skip_unreadable: Skip and count the files that cannot be read.
        cache: Without a classifier, whether to keep and use features on disk.
        progress: Called with the number of images that are embedded.
    """
    require_range("count", count, 1)
    sources = list(listed(pool, skip_unreadable))
    model = classifier.model if classifier else as_model(model, sources)
    cache = caches(classifier) if classifier else cache
    found = embed_whole(model, sources, skip_unreadable, cache, progress)
    chosen = most_useful(model, found, count, answerer_of(classifier) if classifier else None)
    return found.names[chosen].tolist()


def most_useful(model: Model, pool: Embedded, count: int, answerer: Answerer | None) -> list[int]:
    doubt, taken = np.ones(len(pool.names)), np.zeros(len(pool.names), bool)
    features = answerer.as_stored(pool.features) if answerer else pool.features
    compared = max(MOST_COMPARED, min(2 * count, 4 * MOST_COMPARED))
    coverage = Coverage(model, without_pixels(model, features), compared)
    covered = np.zeros(len(coverage.sample), np.float32)
    if answerer:
        parts = np.array_split(features, -(-len(features) // IMAGES_A_CHUNK))
        doubt = doubts(softmax(np.concatenate([answerer.judge.verdict(p).logits for p in parts])))
    if answerer and len(answerer.examples):
        covered = coverage.likeness(without_pixels(model, answerer.examples.features)).max(axis=0)
        taken[copies(pool.sketches, answerer.examples.sketches)[:, 0]] = True
    return coverage.choose(count, covered, doubt, taken)


def doubts(chances: np.ndarray) -> np.ndarray:
    """1 where the two best classes tie, and near 0 where the best is sure."""
    if chances.shape[1] < 2:
        return np.ones(len(chances))
    second, best = np.partition(chances, -2, axis=1)[:, -2:].T
    return 1 - (best - second) + LEAST_DOUBT


class Coverage:
    """Greedy facility location: choose the image that brings the most doubt nearer to a label."""

    def __init__(self, model: Model, features: np.ndarray, most: int = MOST_COMPARED) -> None:
        self.sample = np.sort(np.random.default_rng(0).permutation(len(features))[:most])
        rows = features[self.sample].reshape(len(self.sample), -1)
        self._sizes, self._centre = part_sizes(model, features), rows.mean(axis=0)
        self._metric = views_of(len(self._sizes))[0] * spread_gains(rows, self._sizes)
        self._vectors = in_metric(rows, self._centre, self._sizes, self._metric)
        self._within = self.likeness(rows)

    def likeness(self, features: np.ndarray) -> np.ndarray:
        """(images, sample), from 0 to 1."""
        rows = features.reshape(len(features), -1)
        vectors = in_metric(rows, self._centre, self._sizes, self._metric)
        return np.maximum(vectors @ self._vectors.T, 0)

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
