"""Transductive refinement: the queries teach one another, with no belief that classes are even."""

import math

import numpy as np

from fsl_jax.calibration import softmax

LARGEST_POOL = 1500  # more are dealt into pools of this size, since the cost is cubic
ROUNDS, NEIGHBOURS = 3, 6
SHARPNESS, EXAMPLE_PENALTY, QUERY_PENALTY = 0.5, 0.02, 0.1
FULL_POOL = 4  # queries a class. Fewer have less to teach, and count for less.
# Weights in the logits. Clusters and neighbours fade with the shots, where they mislead.
OF_FIRST_ANSWER, OF_REGRESSION, OF_CLUSTERS, OF_NEIGHBOURS = 0.5, 4.0, 10.0, 2.0


def refine(
    examples: np.ndarray, labels: np.ndarray, queries: np.ndarray, logits: np.ndarray
) -> np.ndarray:
    """Better chances than softmax(`logits`). `examples` and `queries` are centred unit vectors."""
    chances = softmax(logits)
    pools, way = math.ceil(len(queries) / LARGEST_POOL), logits.shape[1]
    step = math.ceil(len(examples) / LARGEST_POOL)
    targets = np.eye(way)[labels[::step]]
    for first in range(pools):
        pool = slice(first, None, pools)
        vectors = np.concatenate([examples[::step], queries[pool]])
        refined = _refine_pool((vectors @ vectors.T).astype(float), targets, logits[pool])
        share = min(1, (len(refined) - 1) / (FULL_POOL * way))
        chances[pool] += share * (refined - chances[pool])
    return chances


def _refine_pool(cosines: np.ndarray, targets: np.ndarray, logits: np.ndarray) -> np.ndarray:
    known, shots = len(targets), max(1, len(targets) / targets.shape[1])
    links = OF_NEIGHBOURS / shots * _links(cosines)[known:]
    smoother = np.linalg.inv(np.diag(1 + links.sum(axis=1)) - links[:, known:])
    penalties = np.repeat([EXAMPLE_PENALTY, QUERY_PENALTY], [known, len(logits)])
    inverse = np.linalg.inv(np.exp(SHARPNESS * (cosines - 1)) + np.diag(penalties))

    def smoothed(logits: np.ndarray) -> np.ndarray:
        return smoother @ (softmax(logits) + links[:, :known] @ targets)

    chances = smoothed(logits)
    for _ in range(ROUNDS):
        beliefs = np.concatenate([targets, chances])
        by_the_others = beliefs - inverse @ beliefs / np.diag(inverse)[:, None]
        to_sums = cosines @ beliefs
        to_means = to_sums / np.sqrt(np.sum(beliefs * to_sums, axis=0).clip(1e-12))
        taught = OF_REGRESSION * by_the_others + OF_CLUSTERS / shots * to_means
        chances = smoothed(OF_FIRST_ANSWER * logits + taught[known:])
    return chances


def _links(cosines: np.ndarray) -> np.ndarray:
    others = np.maximum(cosines, 0)
    np.fill_diagonal(others, 0)
    rank = min(NEIGHBOURS, len(others))
    near = others >= np.partition(others, -rank, axis=1)[:, -rank, None]
    return others**3 * (near / 2 + near.T / 2)
