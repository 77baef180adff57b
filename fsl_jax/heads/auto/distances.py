"""Features as parts side by side, and the squared distances within each part."""

from collections.abc import Sequence
from typing import Any

import numpy as np

# How much each of a backbone's summaries counts in a view. The columns are the middle and the
# texture at three depths, and then the usual feature.
VIEWS = np.array(
    [
        [0, 1, 1, 0, 1, 0, 1],  # a little of everything
        [0, 0, 0, 0, 0, 0, 1],  # the usual feature alone
        [0, 0, 0, 0, 1, 0, 1],  # the last layer
        [1, 1, 1, 1, 1, 1, 1],
        [0, 1, 0, 1, 0, 1, 1],  # textures
        [1, 0, 1, 0, 1, 0, 0],  # the middle of the picture
    ]
)


def views_of(parts: int) -> np.ndarray:
    views = VIEWS if parts == VIEWS.shape[1] else np.ones((1, parts))
    return views / views.sum(axis=1, keepdims=True)


def with_cautious_view(parts: int, inner_share: float) -> np.ndarray:
    """Inner layers can mislead, so the view that comes first leans on the usual feature."""
    views = views_of(parts)
    if len(views) == 1:
        return views
    inner = views[0, :-1] / views[0, :-1].sum()
    return np.vstack([np.append(inner_share * inner, 1 - inner_share), views])


def part_distances(query: Any, examples: np.ndarray, sizes: Sequence[int]) -> Any:
    """(parts, queries, examples). `query` may be a JAX array, for export."""
    xp = query.__array_namespace__()
    origin = examples.mean(axis=0, keepdims=True)  # against cancellation
    query, examples = query - origin, examples - origin
    distances = []
    for end, size in zip(np.cumsum(sizes).tolist(), sizes, strict=True):
        a, b = query[:, end - size : end], examples[:, end - size : end]
        lengths = xp.sum(a * a, axis=1, keepdims=True) + np.sum(b * b, axis=1)[None]
        distances.append(xp.maximum(lengths - 2 * (a @ b.T), 0.0))
    return xp.stack(distances)


def part_gains(distances: np.ndarray) -> np.ndarray:
    """Factors that give each part of these images a variance of 1."""
    variances = distances.mean(axis=(1, 2), dtype=float) / 2
    return 1 / np.maximum(variances, 1e-9)


def spread_gains(features: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    """The same, from the features themselves."""
    variances = np.add.reduceat(features.var(axis=0), np.cumsum([0, *sizes[:-1]]))
    return 1 / np.maximum(variances, 1e-9)


def in_metric(
    features: np.ndarray, centre: np.ndarray, sizes: Sequence[int], metric: np.ndarray
) -> np.ndarray:
    """Unit vectors from `centre`, whose parts weigh as `metric` says."""
    factors = np.sqrt(metric).repeat(sizes).astype(np.float32)
    vectors = ((features - centre) * factors)[:, factors > 0]
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)
