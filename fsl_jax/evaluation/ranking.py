"""Retrieval: each image looks for the others of its class."""

from collections.abc import Sequence

import numpy as np

from fsl_jax.data.image_set import ImageSet
from fsl_jax.errors import InputError
from fsl_jax.features import VECTOR
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.similarity import Similarity

QUERIES_AT_ONCE = 256


def retrieval(
    model: Encoder, images: ImageSet, *, ks: Sequence[int] = (1, 2, 4, 8)
) -> dict[str, float]:
    """The retrieval measures `recall@k` for each k and `map@r` (Musgrave et al., 2020).

    Each image is a query, and all the others are the gallery. An image that is alone in its class
    is only in the gallery.

    Args:
        model: The model to measure.
        images: Classes that it has not seen, prepared with its preprocessing.
        ks: Recall@k is the share of queries with an image of their class among the k best.
    """
    labels, similarity = images.labels, Similarity.of(model)
    points = similarity.points(model.features(images.images, [VECTOR]))
    relevant = images.counts[labels] - 1
    if not len(queries := np.flatnonzero(relevant)):
        raise InputError("retrieval needs a class with two images or more")
    depth = min(max(relevant.max(), *ks), len(labels) - 1)
    ranks, figures = np.arange(1, depth + 1), []
    for rows in np.array_split(queries, -(-len(queries) // QUERIES_AT_ONCE)):
        scores = similarity.of_all(points[rows], points)
        scores[np.arange(len(rows)), rows] = -np.inf
        hits = labels[np.argsort(-scores, axis=1, kind="stable")[:, :depth]] == labels[rows, None]
        precisions = hits * hits.cumsum(axis=1) / ranks * (ranks <= relevant[rows, None])
        recalls = [hits[:, :k].any(axis=1) for k in ks]
        figures.append(np.stack([*recalls, precisions.sum(axis=1) / relevant[rows]], axis=1))
    names = [*(f"recall@{k}" for k in ks), "map@r"]
    return dict(zip(names, np.concatenate(figures).mean(axis=0).tolist(), strict=True))
