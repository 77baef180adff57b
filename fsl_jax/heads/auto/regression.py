"""Kernel ridge regression, with each example's leave-one-out answer in closed form."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cholesky, get_lapack_funcs

ROWS_AT_ONCE = 1024


class Solution(NamedTuple):
    """A query's scores are its kernel to the anchors, times `weights`.

    `whitener` is L⁻¹, where L·Lᵀ is the anchors' own kernel plus the penalty.
    """

    whitener: np.ndarray
    weights: np.ndarray
    penalty: float

    def doubt(self, kernel: Any) -> Any:
        """(queries, 1): the variance of the Gaussian process that the fit amounts to."""
        known = kernel @ self.whitener.T
        return 1 + self.penalty - (known * known).sum(axis=1, keepdims=True)


class Solved(NamedTuple):
    """`errors` and `doubts` are each example's, had it been left out."""

    solution: Solution
    errors: np.ndarray
    doubts: np.ndarray


def squared_distances(first: Any, second: np.ndarray) -> Any:
    """Of centred rows, so that nothing cancels. `first` may be a JAX array, for export."""
    xp = first.__array_namespace__()
    lengths = xp.sum(first * first, axis=1, keepdims=True) + np.sum(second * second, axis=1)[None]
    return xp.maximum(lengths - 2 * (first @ second.T), 0.0)


def kernel_of(distances: Sequence[Any], factors: np.ndarray) -> Any:
    """exp(−Σ factor·d²) over the parts. One with no factor needs no distances."""
    terms = [-factor * distances[n] for n, factor in enumerate(factors.tolist()) if factor]
    return terms[0].__array_namespace__().exp(sum(terms))


def solve(kernel: np.ndarray, targets: np.ndarray, penalty: float) -> Solved:
    """Exactly, with every example as an anchor."""
    whitener = _inverse_factor(kernel, penalty)
    weights, doubts = whitener.T @ (whitener @ targets), 1 / np.sum(whitener**2, axis=0)
    solution = Solution(whitener.astype(np.float32), weights.astype(np.float32), penalty)
    return Solved(solution, (weights * doubts[:, None]).astype(np.float32), doubts)


def solve_through_anchors(
    kernel_to_anchors: Callable[[np.ndarray], np.ndarray],
    anchors: np.ndarray,
    targets: np.ndarray,
    penalty: float,
) -> Solved:
    """Nyström's method: every example counts, at a cost that is linear in their number.

    `anchors` are some of the rows of `targets`, and `kernel_to_anchors` takes rows too.
    """
    whitener = _inverse_factor(kernel_to_anchors(anchors), penalty).astype(np.float32)
    blocks = np.array_split(np.arange(len(targets)), -(-len(targets) // ROWS_AT_ONCE))
    inputs = np.empty((len(targets), len(anchors)), np.float32)
    for rows in blocks:
        inputs[rows] = kernel_to_anchors(rows) @ whitener.T
    doubts = 1 + penalty - np.einsum("nd,nd->n", inputs, inputs)
    doubts[anchors] = 1 / np.sum(whitener**2, axis=0)

    gram = sum((inputs[rows].T @ inputs[rows]).astype(float) for rows in blocks)
    root = _inverse_factor(gram, penalty).astype(np.float32)
    coefficients = root.T @ (root @ (inputs.T @ targets))
    errors = np.empty_like(targets)
    for rows in blocks:
        leverage = np.sum((inputs[rows] @ root.T) ** 2, axis=1, keepdims=True)
        errors[rows] = (targets[rows] - inputs[rows] @ coefficients) / (1 - leverage)
    return Solved(Solution(whitener, whitener.T @ coefficients, penalty), errors, doubts)


def _inverse_factor(matrix: Any, penalty: float) -> np.ndarray:
    factor = cholesky(matrix + penalty * np.eye(len(matrix)), lower=True, check_finite=False)
    return get_lapack_funcs("trtri", (factor,))(factor, lower=True)[0]
