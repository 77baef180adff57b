"""Transductive refinement: the queries teach one another, with no belief that classes are even."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax


@dataclass(frozen=True)
class Refinement:
    """Rounds of regression, clustering and smoothing over neighbours.

    Attributes:
        largest_pool: More queries are dealt into pools of this size, since the cost is cubic.
        full_pool: Queries a class. Fewer have less to teach, and count for less.
        of_first_answer: This and the next three are weights in the logits. Clusters and neighbours
            fade with the shots, where they mislead.
    """

    largest_pool: int = 1500
    full_pool: int = 4
    rounds: int = 3
    neighbours: int = 6
    sharpness: float = 0.5
    example_penalty: float = 0.02
    query_penalty: float = 0.1
    of_first_answer: float = 0.5
    of_regression: float = 4.0
    of_clusters: float = 10.0
    of_neighbours: float = 2.0

    def refine(
        self, examples: np.ndarray, labels: np.ndarray, queries: np.ndarray, logits: np.ndarray
    ) -> np.ndarray:
        """Better chances than softmax(`logits`). `examples` and `queries` are directions."""
        chances = softmax(logits, axis=1)
        pools, way = math.ceil(len(queries) / self.largest_pool), logits.shape[1]
        step = math.ceil(len(examples) / self.largest_pool)
        targets = np.eye(way)[labels[::step]]
        for first in range(pools):
            pool = slice(first, None, pools)
            vectors = np.concatenate([examples[::step], queries[pool]])
            refined = self._of_pool((vectors @ vectors.T).astype(float), targets, logits[pool])
            share = min(1, (len(refined) - 1) / (self.full_pool * way))
            chances[pool] += share * (refined - chances[pool])
        return chances

    def _of_pool(self, cosines: np.ndarray, targets: np.ndarray, logits: np.ndarray) -> np.ndarray:
        known, shots = len(targets), max(1, len(targets) / targets.shape[1])
        links = self.of_neighbours / shots * self._links(cosines)[known:]
        smoother = np.linalg.inv(np.diag(1 + links.sum(axis=1)) - links[:, known:])
        penalties = np.repeat([self.example_penalty, self.query_penalty], [known, len(logits)])
        inverse = np.linalg.inv(np.exp(self.sharpness * (cosines - 1)) + np.diag(penalties))

        def smoothed(logits: np.ndarray) -> np.ndarray:
            return smoother @ (softmax(logits, axis=1) + links[:, :known] @ targets)

        chances = smoothed(logits)
        for _ in range(self.rounds):
            beliefs = np.concatenate([targets, chances])
            by_the_others = beliefs - inverse @ beliefs / np.diag(inverse)[:, None]
            to_sums = cosines @ beliefs
            to_means = to_sums / np.sqrt(np.sum(beliefs * to_sums, axis=0).clip(1e-12))
            taught = self.of_regression * by_the_others + self.of_clusters / shots * to_means
            chances = smoothed(self.of_first_answer * logits + taught[known:])
        return chances

    def _links(self, cosines: np.ndarray) -> np.ndarray:
        others = np.maximum(cosines, 0)
        np.fill_diagonal(others, 0)
        rank = min(self.neighbours, len(others))
        near = others >= np.partition(others, -rank, axis=1)[:, -rank, None]
        return others**3 * (near / 2 + near.T / 2)
